// Channels and tasks on fpgart's engine. A library's code runs on fibers, one at a time.
//
// This is forced into every file of a kernel, so it includes no header that declares common names.

#ifndef FPGART_ENGINE_H
#define FPGART_ENGINE_H

#include <new>

#include "events.h"
#ifdef FPGART_TRACKS
#include "shadow.h"
#endif

#ifndef FPGART_FIFO_DEPTH
#define FPGART_FIFO_DEPTH 2
#endif

// A library has this symbol only if its code looks at a stream without waiting. `code.rs` asks.
extern "C" {
__attribute__((visibility("default"))) inline bool fpgart_polls;
}

// For code that sets a region up. Inlined, it would take longer to compile than the design does.
#define FPGART_ONCE __attribute__((noinline, minsize))

namespace fpgart {

// The item of a test bench's `main`, and how many regions it has open.
inline fpgart_item* bench;
inline unsigned bench_regions;

[[noreturn]] inline void fail(const char* text) {
    if (!current) __builtin_trap();
    if (mode & IS_EXACT) fpgart_ask(current, FPGART_SERVICE + (unsigned)Event::FAULT, 0, 0);
    fpgart_fail(current, text);
    __builtin_trap();
}

// Whether the code that runs is a test bench's own, and not a part of the hardware.
inline bool is_in_bench() {
#ifdef FPGART_BENCH
    return current == bench && bench_regions == 0;
#else
    return false;
#endif
}

class Channel;

// Every channel that exists, by address. C++ cannot list the members of a type, and this is how
// a pragma on a struct or on an array finds the streams in it.
class Registry {
public:
    struct Range {
        Channel **first, **last;
        Channel** begin() const { return first; }
        Channel** end() const { return last; }
        size_t size() const { return last - first; }
    };

    FPGART_ONCE Range within(const volatile void* start, size_t size) const {
        return {all + position((size_t)start), all + position((size_t)start + size)};
    }

    FPGART_ONCE void add(Channel* channel) {
        if (count == room) {
            room = 2 * room + 64;
            all = static_cast<Channel**>(__builtin_realloc(all, room * sizeof(void*)));
            if (!all) fail("the host has no room for another stream");
        }
        const size_t at = position((size_t)channel);
        __builtin_memmove(all + at + 1, all + at, (count++ - at) * sizeof(void*));
        all[at] = channel;
    }

    FPGART_ONCE void remove(Channel* channel) {
        const size_t at = position((size_t)channel);
        if (at == count || all[at] != channel) fail("a stream has been moved in memory");
        __builtin_memmove(all + at, all + at + 1, (--count - at) * sizeof(void*));
    }

private:
    FPGART_ONCE size_t position(size_t address) const {
        size_t low = 0, high = count;
        while (low < high) {
            const size_t middle = (low + high) / 2;
            if ((size_t)all[middle] < address) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    Channel** all = nullptr;
    size_t count = 0, room = 0;
};

inline Registry channels;

// It gets its ring when it is first used, since its name and its depth come after its declaration.
class Channel {
public:
    FPGART_ONCE Channel(size_t element_size, size_t depth, const char* name, Site site)
        : element_size(element_size), depth(depth), owner(current ? current->actor : 0), site(site), grows(is_in_bench()) {
        if (name) set_name(name);
        channels.add(this);
    }
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;

    FPGART_ONCE ~Channel() {
        channels.remove(this);
        if (!ring || is_port) return;
        tell(Event::FREE, ring);
        fpgart_free_channel(Running(), ring);
    }

    template <bool writes> __attribute__((always_inline)) void move(void* value, size_t size, Site site) {
#ifdef FPGART_TRACKS
        const shadow::Queue::Move tracked(is_port || targets ? nullptr : &masks, value, size, writes);
#endif
        fpgart_ring* const own = __builtin_expect(ring != nullptr, 1) ? ring : locate(true);
#ifdef FPGART_BENCH
        if (writes && grows && fpgart_is_stalled(own, true)) fpgart_set_depth(Running(), own, 2 * own->depth);
#endif
        if (writes) tell(Event::SEND, own, fpgart_fill(own), 0, site);
        if (!fpgart_move_quickly(current, own, value, size, writes)) fpgart_move_slowly(Running(), own, value, size, writes, site.word);
        if (!writes) tell(Event::RECEIVE, own, 0, 0, site);
    }

    // A test that fails lets the others move, or else a loop around it would never end.
    template <bool writes> __attribute__((always_inline)) bool is_stalled(Site site) {
        fpgart_polls = true;
        fpgart_ring* const own = ring ? ring : locate(false);
        const bool can_move = (writes && grows) || !fpgart_is_stalled(own, writes);
        if (can_move) fpgart_tick(Running());
        else fpgart_fail_poll(Running(), own, writes, site.word);
        if (!writes) tell(Event::PEEK, own, !fpgart_is_stalled(own, false));
        return !can_move && fpgart_is_stalled(own, writes);
    }

    size_t fill() {
        fpgart_polls = true;
        fpgart_tick(Running());
        fpgart_ring* const own = ring ? ring : locate(false);
        tell(Event::PEEK, own, fpgart_fill(own));
        return fpgart_fill(own);
    }

    size_t capacity() { return grows ? SIZE_MAX : (ring ? ring : locate(false))->depth; }

    // The text may be a temporary.
    void set_name(const char* text) { __builtin_snprintf(name, sizeof name, "%s", text); }

    // The name of the variable that it is, or that it is the `index`th of several in.
    FPGART_ONCE void declare(const char* variable, size_t index, bool is_alone) {
        if (name[0]) return;
        if (is_alone) set_name(variable);
        else __builtin_snprintf(name, sizeof name, "%.40s[%zu]", variable, index);
    }

    // Where several depths are stated for one stream, the largest counts.
    FPGART_ONCE void set_depth(size_t stated) {
        if (stated > depth) depth = stated;
        if (ring && !is_port && depth > ring->depth) fpgart_set_depth(Running(), ring, depth);
    }

    // Makes it stand for each of some channels in turn.
    void route(Channel* first, size_t count) { targets = first, target_count = count; }

    // Makes it an end of a stream between kernels.
    void attach(fpgart_ring* outer) { ring = outer, is_port = true; }

private:
    FPGART_ONCE fpgart_ring* locate(bool advances) {
        if (targets) {
            Channel& target = targets[next_target];
            if (advances) next_target = (next_target + 1) % target_count;
            return target.ring ? target.ring : target.locate(advances);
        }
        if (!current) fail("a stream is used before the kernel starts");
        if (!name[0]) __builtin_snprintf(name, sizeof name, "(stream of line %u)", site.line());
        const size_t slots = depth ? depth : FPGART_FIFO_DEPTH;
        return ring = fpgart_make_channel(Running(), owner ? owner : current->actor, name, element_size, slots);
    }

    fpgart_ring* ring = nullptr;
    Channel* targets = nullptr;
    size_t target_count = 0, next_target = 0, element_size, depth, owner;
    Site site;
    // A test bench fills its inputs before the call and reads the outputs after it.
    bool grows;
    bool is_port = false;
    char name[54] = {};
#ifdef FPGART_TRACKS
    shadow::Queue masks;
#endif
};

inline Site kernel_site;

// What a fiber is started with.
struct Job {
    // Tells whose copy of an `hls_thread_local` variable it uses.
    fpgart_word task = current->saved;
    // The latest `Passed` array that outlives it.
    fpgart_word arrays = 0;
    // Where it is started, or else where its kernel is.
    Site site = kernel_site;
    virtual ~Job() = default;
    virtual void run() = 0;
};

// Set in the `kernel_number` of an item whose `args` is a `Job`. `code.rs` has it too.
constexpr fpgart_word IS_JOB = fpgart_word(1) << 32;

inline size_t start(const char* name, Job* job) {
    tell(Event::START, job, (size_t)name);
    return fpgart_start_task(Running(), name, current->kernel_number | IS_JOB, job);
}

// The linker puts these first and last among a library's variables.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" __attribute__((visibility("hidden"))) void *__dso_handle, *_end;

// A poll that counts in a static variable is not idle.
inline void share_statics() { fpgart_share(Running(), &__dso_handle, (size_t)&_end - (size_t)&__dso_handle); }

inline bool has_tasks;

template <class Body> void run_for_ever(const char* name, Body body) {
    struct Loop : Job {
        Body body;
        explicit Loop(Body& body) : body(body) { task = (size_t)this; }
        void run() override {
            share_statics();
            for (;; fpgart_tick(Running())) body();
        }
    };
    has_tasks = true;
    start(name, new Loop(body));
}

template <class T> struct Whole {
    T value;
};

// One task's or one process's copy of a static variable. Each declaration has a `Make` of its own.
template <class T, class Make> T& copy_for(fpgart_word key, Make make) {
    struct Copy {
        alignas(T) char bytes[sizeof(T)];
        fpgart_word key;
        Copy* next;
    };
    static Copy* copies;
    Copy* copy = copies;
    while (copy && copy->key != key) copy = copy->next;
    if (!copy) {
        copy = copies = new Copy{{}, key, copies};
        fpgart_share(Running(), copy->bytes, sizeof(T));
        // The streams between tasks are hardware, also where no region is open.
        const unsigned opens = current == bench;
        bench_regions += opens;
        make(copy->bytes);
        bench_regions -= opens;
    }
    return *reinterpret_cast<T*>(copy->bytes);
}

} // namespace fpgart

#endif
