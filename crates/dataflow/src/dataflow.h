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

// What runs tasks on one thread.
typedef struct {
    // The scheduler's suspended stack, and the item that has the thread in its place.
    fpgart_word stack, running;
    // The items that can go on are `queue[i & mask]`, for `i` from `head` to before `tail`.
    fpgart_word queue, mask, head, tail;
    // The first of the rings that were watched and have moved.
    fpgart_word woken;
    // Whether a task that stalls may hand the thread to the next, past the scheduler.
    fpgart_word switches;
    // Other threads run too unless it is 0. Only rings with the same `part` are then its own.
    fpgart_word part;
} fpgart_runner;

// The item that is running. A task is a grid of groups of items, and often just one item.
typedef struct {
    fpgart_word host, stack, runner;
    fpgart_word request, subject, site, has_moved, budget, actor;
    // The address of the value in a move that is not done.
    fpgart_word handoff;
    fpgart_word rings, has_peers;
    // Whether the group is one that the host has proved to need fewer checks.
    fpgart_word is_proved;
    fpgart_word kernel_number, args, locals, extra[2];
    // Code may keep a copy of the item, but makes its requests through the one at `original`.
    fpgart_word original, host_data;
    // The memory that the task was given: a region for each argument, and then its local variables.
    fpgart_word regions, region_count;
    fpgart_word dimensions, local_id[3], group_id[3], local_size[3], groups[3], offset[3], compute_id[3];
    // The engine leaves these to the code.
    fpgart_word saved, is_waiting, arrays;
} fpgart_item;

typedef struct {
    fpgart_word start, size;
} fpgart_region;

// One end of a ring. It fills a line of the cache, since another thread may have the other end.
typedef struct {
    // Its `user` moves items with no look at anything else, until `count` has reached `limit`.
    // Whoever must hear of the next move lowers the limit.
    fpgart_word count, limit, user;
    // The item that sleeps until it can move.
    fpgart_word waiter;
    fpgart_word stalls, padding[3];
} fpgart_end;

typedef struct {
    fpgart_word slots, mask, depth, peak, part, is_watched, next_woken, number;
    // The reader's, and the writer's.
    fpgart_end ends[2];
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

// The registers that a call in C need not keep.
#if defined(__x86_64__) && defined(__AVX512F__)
#define FPGART_WIDE_REGISTERS \
    "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25", "xmm26", \
    "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7",
#elif defined(__ARM_FEATURE_SVE)
#define FPGART_WIDE_REGISTERS \
    "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13", "p14", "p15",
#else
#define FPGART_WIDE_REGISTERS
#endif
#if defined(__x86_64__)
#define FPGART_SCRATCH \
    FPGART_WIDE_REGISTERS "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "memory", "cc", "xmm0", "xmm1", "xmm2", \
    "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"
#elif defined(__aarch64__)
#define FPGART_SCRATCH \
    FPGART_WIDE_REGISTERS "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", \
    "x14", "x15", "x16", "x17", "x18", "memory", "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", \
    "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", \
    "v26", "v27", "v28", "v29", "v30", "v31"
#endif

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
        "mov %%rsp,%%rbx; and $-16,%%rsp; call *(%%rdi); mov %%rbx,%%rsp;"
        "pop %%r15; pop %%r14; pop %%r13; pop %%r12; pop %%rbp; pop %%rbx; add $128,%%rsp; xor %%eax,%%eax"
        : "+D"(item) : : "rsi", FPGART_SCRATCH);
#elif defined(__aarch64__)
    __asm__ volatile(
        "mov x0,%0\n stp x29,x30,[sp,#-16]!\n stp x19,x20,[sp,#-16]!\n stp x21,x22,[sp,#-16]!\n"
        "stp x23,x24,[sp,#-16]!\n stp x25,x26,[sp,#-16]!\n stp x27,x28,[sp,#-16]!\n"
        "ldr x1,[x0]\n blr x1\n add sp,sp,#80\n ldp x29,x30,[sp],#16"
        : : "r"(item) : FPGART_SCRATCH);
#elif defined(__arm__)
    __asm__ volatile(
        "mov r0,%0\n push {r4-r11}\n vpush {d8-d15}\n mov r4,sp\n bic r1,r4,#7\n mov sp,r1\n"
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

// Suspends one item and resumes another, as `switch.rs` does. It is inline so that no return crosses
// from one stack to another, which the processor would mispredict.
FPGART_INLINE void fpgart_switch(fpgart_item* item, fpgart_item* next) {
#if defined(__x86_64__)
    __asm__ volatile(
        "lea -128(%%rsp),%%rsp; push %%rbx; push %%rbp; lea 1f(%%rip),%%rax; push %%rax;"
        "mov %%rsp,8(%%rdi); mov 8(%%rsi),%%rsp; pop %%rax; jmp *%%rax;"
        "1: pop %%rbp; pop %%rbx; lea 128(%%rsp),%%rsp"
        : "+D"(item), "+S"(next) : : "r12", "r13", "r14", "r15", FPGART_SCRATCH);
#elif defined(__aarch64__)
    __asm__ volatile(
        "mov x0,%0\n ldr x1,[%1,#8]\n stp x19,x20,[sp,#-16]!\n stp x29,x30,[sp,#-16]!\n stp x21,x22,[sp,#-16]!\n"
        "adr x2,1f\n str x2,[sp,#-16]!\n mov x2,sp\n str x2,[x0,#8]\n mov sp,x1\n ldr x2,[sp],#16\n br x2\n"
        "1: hint #36\n ldp x21,x22,[sp],#16\n ldp x29,x30,[sp],#16\n ldp x19,x20,[sp],#16"
        : : "r"(item), "r"(next) : "x23", "x24", "x25", "x26", "x27", "x28", FPGART_SCRATCH);
#else
    // Only the scheduler switches here, so no runner has `switches`.
    (void)item, (void)next;
#endif
}

FPGART_INLINE fpgart_word fpgart_fill(const fpgart_ring* ring) { return ring->ends[1].count - ring->ends[0].count; }

FPGART_INLINE bool fpgart_is_stalled(const fpgart_ring* ring, bool writes) {
    return fpgart_fill(ring) == (writes ? ring->depth : 0);
}

FPGART_INLINE void fpgart_copy(size_t slots, size_t position, void* value, size_t size, bool writes) {
    void* slot = FPGART_AT(char, slots) + position * size;
    __builtin_memcpy(writes ? slot : value, writes ? value : slot, size);
}

// Makes a move if it is within its end's limit, as most are.
FPGART_INLINE bool fpgart_move_quickly(fpgart_item* item, fpgart_ring* ring, void* value, size_t size, bool writes) {
    fpgart_end* own = &ring->ends[writes];
    const fpgart_word count = own->count;
    if (__builtin_expect(own->user != item->actor || count == own->limit, 0)) return false;
    fpgart_copy(ring->slots, count & ring->mask, value, size, writes);
    own->count = count + 1, item->has_moved = 1;
    return true;
}

// All that is rare in a slow move. Unless it returns `true`, the move must be tried again from the start.
static __attribute__((noinline, cold, unused)) bool fpgart_claim(fpgart_item* item, fpgart_ring* ring, bool writes) {
    const fpgart_runner* runner = FPGART_AT(fpgart_runner, item->runner);
    if (runner->part && runner->part != ring->part) return fpgart_ask_here(item, FPGART_YIELD, 0, 0), false;
    if (ring->ends[writes].user != item->actor) ring->ends[writes].user = item->actor, ring->part = 0;
    return true;
}

// Puts an item to sleep at a stalled end. Returns the item to switch to, unless the scheduler has done that.
FPGART_INLINE fpgart_item* fpgart_stall(fpgart_item* item, fpgart_ring* ring, bool writes, size_t site) {
    fpgart_runner* runner = FPGART_AT(fpgart_runner, item->runner);
    fpgart_end *own = &ring->ends[writes], *other = &ring->ends[!writes];
    const unsigned request = writes ? FPGART_AWAIT_ROOM : FPGART_AWAIT_DATA;
    own->stalls++;
    if (__builtin_expect(!own->waiter, 1)) {
        own->waiter = (size_t)item, other->limit = other->count;
        const fpgart_word head = runner->head, budget = item->budget - 1;
        if (__builtin_expect(runner->switches && head != runner->tail && budget, 1)) {
            fpgart_item* next = FPGART_AT(fpgart_item, FPGART_AT(fpgart_word, runner->queue)[head & runner->mask]);
            item->request = request, item->subject = (size_t)ring, item->site = site;
            runner->head = head + 1, runner->running = (size_t)next;
            next->runner = (size_t)runner, next->budget = budget;
            return next;
        }
    }
    fpgart_ask(item, request, (size_t)ring, site);
    return 0;
}

// Makes a move at an end that is not stalled, and sets its limit anew.
FPGART_INLINE void fpgart_advance(fpgart_item* item, fpgart_ring* ring, void* value, size_t size, bool writes) {
    fpgart_end *own = &ring->ends[writes], *other = &ring->ends[!writes];
    fpgart_runner* runner = FPGART_AT(fpgart_runner, item->runner);
    const fpgart_word count = own->count + 1, slots = ring->slots, mask = ring->mask;
    fpgart_copy(slots, (count - 1) & mask, value, size, writes);
    item->handoff = 0, item->has_moved = 1, own->count = count;
    fpgart_word theirs = other->count;
    if (writes && __builtin_expect(count - theirs > ring->peak, 0)) ring->peak = count - theirs;
    // To make the partner's move for it saves two in three switches on a shallow channel.
    fpgart_item* partner = FPGART_AT(fpgart_item, other->waiter);
    if (__builtin_expect(partner != 0, 1)) {
        fpgart_copy(slots, theirs & mask, FPGART_AT(void, partner->handoff), size, !writes);
        other->count = other->limit = ++theirs;
        other->waiter = partner->handoff = 0;
        FPGART_AT(fpgart_word, runner->queue)[runner->tail++ & runner->mask] = (size_t)partner;
    }
    if (__builtin_expect(ring->is_watched != 0, 0)) {
        ring->is_watched = 0, ring->next_woken = runner->woken;
        runner->woken = (size_t)ring, runner->switches = 0;
    }
    // The quick moves are paid for now. None of them may raise the peak, which they do not record.
    fpgart_word granted = theirs + (writes ? ring->peak : 0) - count;
    if (__builtin_expect(granted >= item->budget / 4, 0)) granted = item->budget / 4;
    own->limit = count + granted, item->budget -= granted;
    fpgart_tick(item);
}

// The most common size gets code of its own, with no call of `memcpy`.
#define FPGART_ADVANCE(name, size, writes) \
    static __attribute__((noinline, unused)) void name(fpgart_item* item, fpgart_ring* ring, void* value, size_t any) { \
        (void)any; \
        fpgart_advance(item, ring, value, size, writes); \
    }
FPGART_ADVANCE(fpgart_read_4, 4, false)
FPGART_ADVANCE(fpgart_write_4, 4, true)
FPGART_ADVANCE(fpgart_read_any, any, false)
FPGART_ADVANCE(fpgart_write_any, any, true)
static __attribute__((noinline, unused)) fpgart_item* fpgart_await_data(fpgart_item* item, fpgart_ring* ring, size_t site) { return fpgart_stall(item, ring, false, site); }
static __attribute__((noinline, unused)) fpgart_item* fpgart_await_room(fpgart_item* item, fpgart_ring* ring, size_t site) { return fpgart_stall(item, ring, true, site); }

// Makes any move, and waits if it must.
FPGART_INLINE void fpgart_move_slowly(fpgart_item* item, fpgart_ring* ring, void* value, size_t size, bool writes, size_t site) {
    item->handoff = (size_t)value;
    do {
        const bool is_usual = ring->ends[writes].user == item->actor && !FPGART_AT(fpgart_runner, item->runner)->part;
        if (__builtin_expect(!is_usual, 0) && !fpgart_claim(item, ring, writes)) continue;
        if (!fpgart_is_stalled(ring, writes)) {
            if (size == 4) writes ? fpgart_write_4(item, ring, value, size) : fpgart_read_4(item, ring, value, size);
            else writes ? fpgart_write_any(item, ring, value, size) : fpgart_read_any(item, ring, value, size);
            return;
        }
        fpgart_item* next = writes ? fpgart_await_room(item, ring, site) : fpgart_await_data(item, ring, site);
        if (next) fpgart_switch(item, next);
    } while (item->handoff);
}

// A call that does not wait has found its end stalled, and lets the others move.
static __attribute__((noinline, unused)) void fpgart_fail_poll(fpgart_item* item, fpgart_ring* ring, bool writes, size_t site) {
    ring->ends[writes].stalls++;
    fpgart_ask_here(item, writes ? FPGART_POLL_ROOM : FPGART_POLL_DATA, (size_t)ring, site);
}

// Returns whether the item has moved.
FPGART_INLINE bool fpgart_move(fpgart_item* item, fpgart_ring* ring, void* value, size_t size, bool writes, bool waits, size_t site) {
    if (fpgart_move_quickly(item, ring, value, size, writes)) return true;
    if (!waits && fpgart_is_stalled(ring, writes)) {
        if (!writes) __builtin_memset(value, 0, size);
        fpgart_fail_poll(item, ring, writes, site);
        return false;
    }
    fpgart_move_slowly(item, ring, value, size, writes, site);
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
    FPGART_PREFERRED,
    // It ends a pass, where the hardware starts the next at once. Channels grow to end it, with a warning.
    FPGART_OVERLAPPED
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
