// What kernels on fibers run on. The ring and the requests mirror `engine/abi.rs`.

typedef struct {
    ulong written, read, depth, mask, slots;
    ulong is_watched, next_woken, writer, reader;
    ulong peak, write_stalls, read_stalls, handoffs[2];
} fpgart_ring;

enum {
    FPGART_YIELD, FPGART_AWAIT_DATA, FPGART_AWAIT_ROOM, FPGART_POLL_DATA, FPGART_POLL_ROOM,
    FPGART_PASS, FPGART_BARRIER, FPGART_ALLOCATE, FPGART_BAD_INDEX, FPGART_PRINT_VALUE,
    FPGART_PRINT
};

// pocl allows no function pointers, so the call to the host is assembly. It leaves every register
// that outlives the call on the stack, where the scheduler can see whether a poll changed anything.
FPGART_INLINE void fpgart_ask_here(fpgart_item* item, uint request, size_t subject, uint site) {
    item->request = request;
    item->subject = subject;
    item->site = site;
#if defined(__x86_64__)
    __asm__ volatile(
        "sub $128,%%rsp; push %%rbx; push %%rbp; push %%r12; push %%r13; push %%r14; push %%r15;"
        "mov %%rsp,8(%%rdi); mov %%rsp,%%rbx; and $-16,%%rsp; call *(%%rdi); mov %%rbx,%%rsp;"
        "pop %%r15; pop %%r14; pop %%r13; pop %%r12; pop %%rbp; pop %%rbx; add $128,%%rsp; xor %%eax,%%eax"
        : "+D"(item) :
        : "rax", "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "memory", "cc",
#ifdef __AVX512F__
          "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",
          "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7",
#endif
          "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
          "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
#elif defined(__aarch64__)
    __asm__ volatile(
        "mov x0,%0\n stp x29,x30,[sp,#-16]!\n stp x19,x20,[sp,#-16]!\n stp x21,x22,[sp,#-16]!\n"
        "stp x23,x24,[sp,#-16]!\n stp x25,x26,[sp,#-16]!\n stp x27,x28,[sp,#-16]!\n"
        "mov x1,sp\n str x1,[x0,#8]\n ldr x1,[x0]\n blr x1\n add sp,sp,#80\n ldp x29,x30,[sp],#16"
        : : "r"(item)
        : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
          "x14", "x15", "x16", "x17", "x18", "memory", "cc",
#ifdef __ARM_FEATURE_SVE
          "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13", "p14", "p15",
#endif
          "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16",
          "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31");
#elif defined(__arm__)
    __asm__ volatile(
        "mov r0,%0\n push {r4-r11}\n vpush {d8-d15}\n mov r4,sp\n str r4,[r0,#8]\n bic r1,r4,#7\n mov sp,r1\n"
        "ldr r1,[r0]\n blx r1\n mov sp,r4\n vpop {d8-d15}\n pop {r4-r11}"
        : : "r"(item)
        : "r0", "r1", "r2", "r3", "r12", "lr", "memory", "cc", "d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7",
          "d16", "d17", "d18", "d19", "d20", "d21", "d22", "d23", "d24", "d25", "d26", "d27", "d28", "d29", "d30", "d31");
#else
#error "channels need an x86-64 or Arm processor"
#endif
}

static __attribute__((noinline)) void fpgart_ask(fpgart_item* item, uint request, size_t subject, uint site) {
    fpgart_ask_here(item, request, subject, site);
}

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

// Lets other kernels run now and then.
FPGART_INLINE void fpgart_tick(fpgart_item* item) {
    if (__builtin_expect(--item->budget == 0, 0)) fpgart_ask(item, FPGART_YIELD, 0, 0);
}

// Points must compare in the order of the program across calls, so they are binary fractions. The
// lowest set bit of a call's point tells how far the caller's points are apart. The callee fits
// 2,048 of its own into that gap, as odd multiples of a unit that is twelve bits further down.
#define FPGART_POINT(n) (fpgart_caller + (2 * n + 1) * ((fpgart_caller & -fpgart_caller) >> 12))

// Lets the rest of the work-group catch up.
FPGART_INLINE void fpgart_pass(fpgart_item* item, ulong point) {
    if (!item->has_peers) return;
    item->extra[0] = point;
    fpgart_ask(item, FPGART_PASS, 0, 0);
}

FPGART_INLINE size_t fpgart_index(fpgart_item* item, long index, size_t bound, uint site) {
    if (__builtin_expect((ulong)index >= bound, 0)) {
        item->extra[0] = index;
        fpgart_ask(item, FPGART_BAD_INDEX, bound, site);
    }
    return index;
}

#define FPGART_SLOT(ring, count, size) (FPGART_AT(char, ring->slots) + (count & ring->mask) * size)

FPGART_INLINE bool fpgart_is_stalled(fpgart_ring* ring, bool writes) {
    return ring->written - ring->read == (writes ? ring->depth : 0);
}

// A kernel that waits leaves its value's address as a handoff, for its partner to make the move as
// soon as that is possible. It saves two in three switches on a shallow channel.
// Returns whether the partner has made it.
static __attribute__((noinline, unused)) bool fpgart_await(fpgart_item* item, fpgart_ring* ring, void* value, bool writes, uint site) {
    ulong* handoff = &ring->handoffs[writes];
    bool is_first = !*handoff;
    if (is_first) *handoff = (size_t)value;
    do {
        fpgart_ask_here(item, writes ? FPGART_AWAIT_ROOM : FPGART_AWAIT_DATA, (size_t)ring, site);
        if (is_first && *handoff != (size_t)value) return true;
    } while (fpgart_is_stalled(ring, writes));
    if (is_first) *handoff = 0;
    return false;
}

FPGART_INLINE void fpgart_shift(fpgart_ring* ring, void* value, size_t size, bool writes) {
    if (writes) {
        __builtin_memcpy(FPGART_SLOT(ring, ring->written, size), value, size);
        ulong fill = ++ring->written - ring->read;
        if (fill > ring->peak) ring->peak = fill;
    } else {
        __builtin_memcpy(value, FPGART_SLOT(ring, ring->read, size), size);
        ring->read++;
    }
}

// Returns whether the item has moved.
FPGART_INLINE bool fpgart_move(fpgart_item* item, fpgart_ring* ring, void* value, size_t size, bool writes, bool waits, uint site) {
    bool is_done = false;
    if (__builtin_expect(fpgart_is_stalled(ring, writes), 0)) {
        ++*(writes ? &ring->write_stalls : &ring->read_stalls);
        if (!waits) {
            if (!writes) __builtin_memset(value, 0, size);
            fpgart_ask(item, writes ? FPGART_POLL_ROOM : FPGART_POLL_DATA, (size_t)ring, site);
            return false;
        }
        is_done = fpgart_await(item, ring, value, writes, site);
    }
    if (!is_done) fpgart_shift(ring, value, size, writes);
    *(writes ? &ring->writer : &ring->reader) = item->actor;
    item->has_moved = 1;
    if (ring->is_watched && !is_done) {
        ring->is_watched = 0;
        ring->next_woken = item->woken;
        item->woken = (size_t)ring;
        if (ring->handoffs[!writes]) {
            fpgart_shift(ring, FPGART_AT(void, ring->handoffs[!writes]), size, !writes);
            ring->handoffs[!writes] = 0;
        }
    }
    fpgart_tick(item);
    return true;
}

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
