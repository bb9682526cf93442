// OpenCL C's calls, for kernels on fibers, in terms of the engine's `dataflow.h`.

// An address in this code, by which the host finds the library that pocl has made of it.
FPGART_INLINE size_t fpgart_here(void) {
    size_t address;
#if defined(__x86_64__)
    __asm__ volatile("lea 0(%%rip),%0" : "=r"(address));
#elif defined(__aarch64__)
    __asm__ volatile("adr %0,." : "=r"(address));
#else
    __asm__ volatile("mov %0,pc" : "=r"(address));
#endif
    return address;
}

// Points must compare in the order of the program across calls, so they are binary fractions. The
// lowest set bit of a call's point tells how far the caller's points are apart. The callee fits
// 2,048 of its own into that gap, as odd multiples of a unit that is twelve bits further down.
#define FPGART_POINT(n) (fpgart_caller + (2 * n + 1) * ((fpgart_caller & -fpgart_caller) >> 12))

// A channel is the address of its ring, with the type of a pointer to its element.
#define FPGART_RING(channel) FPGART_AT(fpgart_ring, channel)
#define FPGART_GET(channel, waits, site, then) ({ \
    __auto_type fpgart_channel = channel; \
    __typeof__(*fpgart_channel) fpgart_value; \
    bool fpgart_done __attribute__((unused)) = \
        fpgart_move(fpgart, FPGART_RING(fpgart_channel), (void*)&fpgart_value, sizeof fpgart_value, false, waits, site); \
    then; })
#define FPGART_PUT(channel, waits, site, value) ({ \
    __auto_type fpgart_channel = channel; \
    __typeof__(*fpgart_channel) fpgart_value = value; \
    fpgart_move(fpgart, FPGART_RING(fpgart_channel), (void*)&fpgart_value, sizeof fpgart_value, true, waits, site); })

#define fpgart_read_channel(site, channel) FPGART_GET(channel, true, site, fpgart_value)
#define fpgart_read_channel_nb(site, channel, valid) FPGART_GET(channel, false, site, *valid = fpgart_done; fpgart_value)
#define fpgart_write_channel(site, channel, value) ((void)FPGART_PUT(channel, true, site, value))
#define fpgart_write_channel_nb(site, channel, value) FPGART_PUT(channel, false, site, value)
#define FPGART_READ_PIPE(pipe, waits, site, to) \
    ({ __auto_type fpgart_to = to; FPGART_GET(pipe, waits, site, if (fpgart_done) *fpgart_to = fpgart_value; fpgart_done - 1); })
#define fpgart_read_pipe(site, pipe, to) FPGART_READ_PIPE(pipe, false, site, to)
#define fpgart_read_pipe_block(site, pipe, to) FPGART_READ_PIPE(pipe, true, site, to)
#define fpgart_write_pipe(site, pipe, from) (FPGART_PUT(pipe, false, site, *from) - 1)
#define fpgart_write_pipe_block(site, pipe, from) (FPGART_PUT(pipe, true, site, *from) - 1)
#define fpgart_get_pipe_max_packets(site, pipe) ((uint)FPGART_RING(pipe)->depth)
#define fpgart_get_pipe_num_packets(site, pipe) ({ \
    fpgart_ring* fpgart_counted = FPGART_RING(pipe); \
    fpgart_ask(fpgart, fpgart_counted->written == fpgart_counted->read ? FPGART_POLL_DATA : FPGART_POLL_ROOM, (size_t)fpgart_counted, site); \
    fpgart_ask(fpgart, fpgart_is_stalled(fpgart_counted, true) ? FPGART_POLL_ROOM : FPGART_POLL_DATA, (size_t)fpgart_counted, site); \
    (uint)(fpgart_counted->written - fpgart_counted->read); })

FPGART_INLINE void fpgart_barrier(fpgart_item* item, ulong flags) {
    if (item->has_peers) fpgart_ask(item, FPGART_BARRIER, 0, 0);
}

// Kernels switch only in fpgart_ask, which already orders all memory.
#define fpgart_mem_fence(item, flags) ((void)(flags))
#define fpgart_read_mem_fence fpgart_mem_fence
#define fpgart_write_mem_fence fpgart_mem_fence

#define fpgart_wait_group_events(item, count, events) fpgart_barrier(item, 0)

FPGART_INLINE size_t fpgart_local(fpgart_item* item, uint number, size_t size) {
    if (!FPGART_AT(ulong, item->locals)[number]) fpgart_ask(item, FPGART_ALLOCATE, size, number);
    return FPGART_AT(ulong, item->locals)[number];
}

// The condition promotes a value as a variadic call would.
#define fpgart_print_value(value) ({ \
    __auto_type fpgart_given = value; \
    __auto_type fpgart_promoted = 1 ? fpgart_given : (char)0; \
    fpgart_ask(fpgart, FPGART_PRINT_VALUE, (size_t)&fpgart_promoted, sizeof fpgart_promoted); })
#define fpgart_print(count, format) ({ fpgart_ask(fpgart, FPGART_PRINT, (size_t)format, count); 0; })
