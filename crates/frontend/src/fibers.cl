// OpenCL C's calls, for kernels on fibers, in terms of the engine's `dataflow.h`.

// Only the exact checks give these a meaning.
#ifndef FPGART_MORE_PARAMETERS
#define FPGART_MORE_PARAMETERS
#define FPGART_MORE_ARGUMENTS
#define FPGART_NO_MORE_ARGUMENTS
#define FPGART_BEFORE_VALUE
#define FPGART_SENDING(ring)
#define FPGART_NOT_SENT(ring)
#define FPGART_RECEIVED(ring)
#endif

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
        fpgart_move(FPGART_ORIGINAL(fpgart), FPGART_RING(fpgart_channel), (void*)&fpgart_value, sizeof fpgart_value, false, waits, site); \
    if (fpgart_done) { FPGART_RECEIVED(FPGART_RING(fpgart_channel)) } \
    then; })
#define FPGART_PUT(channel, waits, site, value) ({ \
    __auto_type fpgart_channel = channel; \
    FPGART_BEFORE_VALUE \
    __typeof__(*fpgart_channel) fpgart_value = value; \
    FPGART_SENDING(FPGART_RING(fpgart_channel)) \
    bool fpgart_done = \
        fpgart_move(FPGART_ORIGINAL(fpgart), FPGART_RING(fpgart_channel), (void*)&fpgart_value, sizeof fpgart_value, true, waits, site); \
    if (!fpgart_done) { FPGART_NOT_SENT(FPGART_RING(fpgart_channel)) } \
    fpgart_done; })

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
    fpgart_ask(FPGART_ORIGINAL(fpgart), fpgart_is_stalled(fpgart_counted, false) ? FPGART_POLL_DATA : FPGART_POLL_ROOM, (size_t)fpgart_counted, site); \
    fpgart_ask(FPGART_ORIGINAL(fpgart), fpgart_is_stalled(fpgart_counted, true) ? FPGART_POLL_ROOM : FPGART_POLL_DATA, (size_t)fpgart_counted, site); \
    (uint)fpgart_fill(fpgart_counted); })

FPGART_INLINE void fpgart_barrier(fpgart_item* item, ulong flags) {
    if (item->has_peers) fpgart_ask(item, FPGART_BARRIER, 0, 0);
}

// Kernels switch only in fpgart_ask, which already orders all memory.
#define fpgart_mem_fence(item, flags) ((void)(flags))
#define fpgart_read_mem_fence fpgart_mem_fence
#define fpgart_write_mem_fence fpgart_mem_fence

#define fpgart_wait_group_events(item, count, events) fpgart_barrier(item, 0)

// Gives a function of the fallback's an item that has only a `subject` and `args`.
static __attribute__((noinline, unused)) void fpgart_call_back(ulong function, ulong subject, ulong* args) {
    fpgart_item item = {.host = function, .args = (size_t)args};
    fpgart_ask_here(&item, 0, subject, 0);
}
