// The engine's interface to the code that it runs, in C, C++ or OpenCL C.
// A test compares the structs and the requests with `abi.rs`.

#ifndef FPGART_DATAFLOW_H
#define FPGART_DATAFLOW_H

#ifdef __OPENCL_C_VERSION__
typedef ulong fpgart_word;
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef uint64_t fpgart_word;
#endif

// The item that is running. A task is a grid of groups of items, and often just one item.
typedef struct {
    fpgart_word host, stack, yielder;
    fpgart_word request, subject, site, woken, has_moved, budget, actor, rings, has_peers;
    fpgart_word kernel_number, args, locals, extra[2];
    // Code may keep a copy of the item, but makes its requests through the one at `original`.
    fpgart_word original, host_data;
    // The memory that the task was given: a region for each argument, and then its local variables.
    fpgart_word regions, region_count;
    fpgart_word dimensions, local_id[3], group_id[3], local_size[3], groups[3], offset[3], compute_id[3];
    // The engine leaves these to the code.
    fpgart_word saved, is_waiting;
} fpgart_item;

typedef struct {
    fpgart_word start, size;
} fpgart_region;

typedef struct {
    fpgart_word written, read, depth, mask, slots;
    fpgart_word is_watched, next_woken, number, writer, reader;
    fpgart_word peak, write_stalls, read_stalls, handoffs[2];
} fpgart_ring;

enum {
    FPGART_YIELD, FPGART_AWAIT_DATA, FPGART_AWAIT_ROOM, FPGART_POLL_DATA, FPGART_POLL_ROOM,
    FPGART_PASS, FPGART_BARRIER, FPGART_MAKE_CHANNEL, FPGART_FREE_CHANNEL, FPGART_START_TASK,
    FPGART_AWAIT_TASK, FPGART_SET_DEPTH, FPGART_SHARE, FPGART_WARN, FPGART_FAIL,
    FPGART_JOIN, FPGART_ALLOCATE, FPGART_BAD_INDEX, FPGART_PRINT_VALUE, FPGART_PRINT,
    // Those from here on go to the code's own `serve`, at once and with no switch of stacks.
    FPGART_SERVICE
};

#define FPGART_INLINE static __inline__ __attribute__((always_inline, unused))
#define FPGART_AT(type, address) ((type*)(size_t)(address)) // NOLINT(performance-no-int-to-ptr)

// Suspends the item until the scheduler has dealt with a request. The call is assembly, since it
// must leave every register that outlives it on the stack, where the scheduler can see whether a
// poll changed anything. It also serves languages that have no function pointers.
FPGART_INLINE void fpgart_ask_here(fpgart_item* item, unsigned request, size_t subject, size_t site) {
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
    __asm__ volatile(".error \"channels need an x86-64 or Arm processor\"");
#endif
}

static __attribute__((noinline, unused)) void fpgart_ask(fpgart_item* item, unsigned request, size_t subject, size_t site) {
    fpgart_ask_here(item, request, subject, site);
}

// Lets other kernels run now and then.
FPGART_INLINE void fpgart_tick(fpgart_item* item) {
    if (__builtin_expect(--item->budget == 0, 0)) fpgart_ask(item, FPGART_YIELD, 0, 0);
}

// Lets the rest of the work-group catch up.
FPGART_INLINE void fpgart_pass(fpgart_item* item, fpgart_word point) {
    if (!item->has_peers) return;
    item->extra[0] = point;
    fpgart_ask(item, FPGART_PASS, 0, 0);
}

FPGART_INLINE size_t fpgart_index(fpgart_item* item, fpgart_word index, size_t bound, size_t site) {
    if (__builtin_expect(index >= bound, 0)) {
        item->extra[0] = index;
        fpgart_ask(item, FPGART_BAD_INDEX, bound, site);
    }
    return index;
}

#define FPGART_SLOT(ring, count, size) (FPGART_AT(char, (ring)->slots) + ((count) & (ring)->mask) * (size))

FPGART_INLINE bool fpgart_is_stalled(fpgart_ring* ring, bool writes) {
    return ring->written - ring->read == (writes ? ring->depth : 0);
}

// A kernel that waits leaves its value's address as a handoff, for its partner to make the move as
// soon as that is possible. It saves two in three switches on a shallow channel.
// Returns whether the partner has made it.
static __attribute__((noinline, unused)) bool fpgart_await(fpgart_item* item, fpgart_ring* ring, void* value, bool writes, size_t site) {
    fpgart_word* handoff = &ring->handoffs[writes];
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
        fpgart_word fill = ++ring->written - ring->read;
        if (fill > ring->peak) ring->peak = fill;
    } else {
        __builtin_memcpy(value, FPGART_SLOT(ring, ring->read, size), size);
        ring->read++;
    }
}

// Returns whether the item has moved.
FPGART_INLINE bool fpgart_move(fpgart_item* item, fpgart_ring* ring, void* value, size_t size, bool writes, bool waits, size_t site) {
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

#ifndef __OPENCL_C_VERSION__
// A channel beside those that the design declares. Reports know it as `owner.name`, where the owner
// is the `actor` of some task's item.
FPGART_INLINE fpgart_ring* fpgart_make_channel(fpgart_item* item, size_t owner, const char* name, size_t element_size, size_t depth) {
    item->extra[0] = element_size;
    item->extra[1] = depth;
    fpgart_ask(item, FPGART_MAKE_CHANNEL, (size_t)name, owner);
    return FPGART_AT(fpgart_ring, item->subject);
}

// No task may use it afterwards.
FPGART_INLINE void fpgart_free_channel(fpgart_item* item, fpgart_ring* ring) {
    fpgart_ask(item, FPGART_FREE_CHANNEL, (size_t)ring, 0);
}

// Makes a channel deeper, if it is not that deep already.
FPGART_INLINE void fpgart_set_depth(fpgart_item* item, fpgart_ring* ring, size_t depth) {
    fpgart_ask(item, FPGART_SET_DEPTH, (size_t)ring, depth);
}

// Starts a task of one item, which enters the code with this `kernel_number` and these `args`, and
// has the next turn. It gets as large a stack as the caller has, and goes on if the caller ends first.
// Returns its `actor`.
FPGART_INLINE size_t fpgart_start_task(fpgart_item* item, const char* name, fpgart_word kernel_number, void* args) {
    item->extra[0] = kernel_number;
    item->extra[1] = (size_t)args;
    fpgart_ask(item, FPGART_START_TASK, (size_t)name, 0);
    return item->subject;
}

// Waits until all the tasks that this one has started have ended.
FPGART_INLINE void fpgart_join(fpgart_item* item) { fpgart_ask(item, FPGART_JOIN, 0, 0); }

// What a wait for a task stands for, which decides what happens if it leads to a deadlock.
enum {
    // The hardware waits too, so the deadlock is the design's.
    FPGART_REQUIRED,
    // It keeps the order of the source. Channels grow to keep it, with a warning.
    FPGART_ASSUMED,
    // The hardware does not wait, so the wait is given up.
    FPGART_PREFERRED
};

// Waits for the end of one task that is running. `shared` is null, or names what both of them use.
FPGART_INLINE void fpgart_await_task(fpgart_item* item, size_t actor, unsigned order, const char* shared) {
    item->extra[0] = order;
    item->extra[1] = (size_t)shared;
    fpgart_ask(item, FPGART_AWAIT_TASK, actor, 0);
}

// Tells of memory beyond its stack and arguments that the task may change, so that a poll which
// changes it is not taken for idle. The memory must outlive the task and those that it starts.
FPGART_INLINE void fpgart_share(fpgart_item* item, const void* start, size_t size) {
    fpgart_ask(item, FPGART_SHARE, (size_t)start, size);
}

// Logs a warning, unless the design has logged the same before.
FPGART_INLINE void fpgart_warn(fpgart_item* item, const char* text) { fpgart_ask(item, FPGART_WARN, (size_t)text, 0); }

// Stops the design with a fault, and so does not return.
FPGART_INLINE void fpgart_fail(fpgart_item* item, const char* text) { fpgart_ask(item, FPGART_FAIL, (size_t)text, 0); }
#endif

#endif
