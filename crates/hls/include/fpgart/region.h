// What `regions.rs` turns a DATAFLOW region and its pragmas into.
//
// Each process comes with the objects that it names. Streams order processes by themselves. Any other
// object that two of them share makes the later one wait, which is the order of C simulation.

#ifndef FPGART_REGION_H
#define FPGART_REGION_H

#include <initializer_list>
#include <type_traits>

#include "engine.h"

namespace fpgart {

// `uses.rs` writes these names.
enum : unsigned {
    READS = 0,
    WRITES = 1,
    // Which end of a stream it has.
    POPS = 2,
    PUSHES = 4,
    // An array of the region, which the hardware hands from one process to the next.
    BUFFER = 8,
    // Memory that a pointer leads to, whose reads and later writes the hardware does not order.
    OUTSIDE = 16,
};

struct Use {
    const char* name;
    unsigned flags;
    // Uses through one pointer have the same base. One with no size may reach anything behind it.
    size_t base, start, size;
    bool is_stream;

    FPGART_ONCE bool is_in_buffer() const { return buffer_at(FPGART_AT(void, start)); }

    bool overlaps(const Use& other) const {
        if (base == other.base && !(size && other.size)) return true;
        return start < other.start + other.size + !other.size && other.start < start + size + !size;
    }
};

template <class T, class = void> struct SizeOf : std::integral_constant<size_t, 1> {};
template <class T> struct SizeOf<T, decltype(void(sizeof(T)))> : std::integral_constant<size_t, sizeof(T)> {};

// The bits of one of AMD's numbers, and 0 for any other type.
template <class T, class = void> struct Width : std::integral_constant<uint64_t, 0> {};
template <class T> struct Width<T, decltype(void(&T::width), void(std::declval<T&>().to_double()))> : std::integral_constant<uint64_t, T::width> {};

// The memory that a variable stands for: its own, or what it points to.
struct Extent {
    size_t start, size;
    bool is_open;
    Registry::Range streams() const { return channels.within(FPGART_AT(void, start), size); }
};

template <class T> Extent extent(const volatile T& object, std::false_type) { return {(size_t)__builtin_addressof(object), SizeOf<T>::value, false}; }
template <class T> Extent extent(T* pointer, std::true_type) { return {(size_t)pointer, SizeOf<T>::value, true}; }
template <class T> Extent extent(const volatile T& object) {
    return extent(const_cast<T&>(object), std::is_pointer<T>());
}

// An element of an array. A class has an operator of its own, so it counts as a whole.
template <class T, class I> decltype(auto) at(T& array, const I& index, std::true_type) { return array[(ptrdiff_t)index]; }
template <class T, class I> T& at(T& object, const I&, std::false_type) { return object; }
template <class T, class I> decltype(auto) at(T&& object, const I& index) {
    return at(object, index, std::is_pointer<std::decay_t<T>>());
}

FPGART_ONCE inline Use use_of(const char* name, unsigned flags, size_t base, Extent own) {
    const size_t streams = own.streams().size();
    const bool is_stream = streams && streams * sizeof(Channel) == own.size;
    // Two processes may each have another stream of an array.
    if (!is_stream || streams > 1) flags &= ~(POPS | PUSHES);
    const size_t size = own.is_open && !is_stream ? 0 : own.size;
    return {name, is_stream ? flags & (POPS | PUSHES) : flags, base, own.start, size, is_stream};
}
template <class T, class Part> FPGART_ONCE Use use(const char* name, unsigned flags, T&& variable, Part&& part) {
    return use_of(name, flags, extent(variable).start, extent(part));
}

// A global variable or a member, which is known only by its number. No object has so low an address.
inline Use use(const char* name, unsigned flags, size_t number) { return {name, flags, number, number, 1, false}; }

template <class T> FPGART_ONCE void declare(const char* name, T& variable) {
    const auto streams = extent(variable).streams();
    size_t index = 0;
    for (Channel* stream : streams) stream->declare(name, index++, streams.size() == 1);
}

template <class T> FPGART_ONCE void set_depth(const char* name, T&& variable, long long depth) {
    declare(name, variable);
    for (Channel* stream : extent(variable).streams()) stream->set_depth(depth < 1 ? 1 : depth);
}

// Whether the engine calls the kernel in a loop, as it does one with `ap_ctrl_none`.
inline bool is_free_running;

class Region {
public:
    // `ending` is the order with which it waits for its processes.
    explicit Region(unsigned ending = FPGART_REQUIRED) : ending(ending) { bench_regions += current == bench; }
    Region(const Region&) = delete;
    FPGART_ONCE ~Region() {
        join();
        bench_regions -= current == bench;
    }

    template <class Body> void spawn(const char* name, std::initializer_list<Use> uses, Body body, Site site = Site::here()) {
        struct Closure : Process {
            Body body;
            explicit Closure(Body& body) : body(body) {}
            void call() override { body(); }
        };
        add(name, uses, new Closure(body), site);
    }

    // For a statement that the region runs itself.
    void await(std::initializer_list<Use> uses) { await(uses.begin(), uses.size(), nullptr); }

    FPGART_ONCE void join() {
        for (Process* process = first; process; process = process->next) {
            if (!process->has_ended) fpgart_await_task(Running(), process->actor, ending, nullptr);
        }
        while (Process* process = first) {
            first = process->next;
            tell(Event::ACQUIRE, process);
            delete process;
        }
        last = &first;
    }

    // In a free-running kernel each process starts again by itself, so they need not keep in step.
    // That can be followed only if streams are all that they share.
    FPGART_ONCE void repeat() {
        if (!is_free_running || is_ordered || !first) return join();
        repeats = true;
        for (Process* process = first; process; process = process->next) {
            if (process->has_ended) start(process->name, process);
        }
        fpgart_join(Running());
    }

private:
    struct Process : Job {
        Region* region = nullptr;
        Process* next = nullptr;
        const char* name = nullptr;
        Use* uses = nullptr;
        size_t use_count = 0, actor = 0;
        bool has_ended = false;
        // Whether it may write a stream or a variable, and so can tell another process how far it is.
        bool signals = false;

        ~Process() override { delete[] uses; }
        virtual void call() = 0;

        void run() override {
            region->await(uses, use_count, this);
            call();
            for (; region->repeats; call()) fpgart_tick(Running());
            has_ended = true;
        }
    };

    FPGART_ONCE void add(const char* name, std::initializer_list<Use> uses, Process* process, Site site) {
        process->region = this, process->name = name, process->uses = new Use[uses.size()];
        process->site = site, process->arrays = current->arrays;
        for (Use use : uses) {
            const bool may_write = use.is_stream ? use.flags != POPS : use.flags & WRITES;
            if (!use.is_in_buffer()) process->signals |= may_write || (use.flags & BUFFER && !is_named(use));
            else if (!may_write) warn_of_silent_writer(name, use);
            if (use.is_stream && !use.flags) continue;
            // Whoever names a buffer first fills it, whatever its code seemed to say.
            if (use.flags & BUFFER) use.flags = is_named(use) ? use.flags & ~BUFFER : use.flags | WRITES;
            process->uses[process->use_count++] = use;
        }
        if (is_free_running) {
            for (const Process* earlier = first; earlier; earlier = earlier->next) {
                is_ordered |= conflict(*earlier, process->uses, process->use_count).name != nullptr;
            }
        }
        *last = process, last = &process->next;
        process->actor = start(name, process);
    }

    FPGART_ONCE void warn_of_silent_writer(const char* reader, const Use& use) const {
        for (const Process* earlier = first; earlier; earlier = earlier->next) {
            for (size_t at = 0; at < earlier->use_count && !earlier->signals; at++) {
                if (!(earlier->uses[at].flags & WRITES) || !earlier->uses[at].overlaps(use)) continue;
                char text[512];
                __builtin_snprintf(text, sizeof text,
                                   "%.60s reads buffer `%.60s`, which %.60s writes, and no stream tells it when. Here they run in that order, but a board "
                                   "starts them together. --check tells whether they use the same elements",
                                   reader, use.name, earlier->name);
                return fpgart_warn(Running(), text);
            }
        }
    }

    FPGART_ONCE bool is_named(const Use& use) const {
        for (const Process* earlier = first; earlier; earlier = earlier->next) {
            for (size_t at = 0; at < earlier->use_count; at++) {
                if (earlier->uses[at].overlaps(use)) return true;
            }
        }
        return false;
    }

    struct Conflict {
        const char* name;
        unsigned order;
        // Whether they share more than buffers, which order nothing on the board.
        bool is_on_chip;
    };

    // The strongest reason to wait for an earlier process. It has no name if there is none.
    FPGART_ONCE static Conflict conflict(const Process& earlier, const Use* uses, size_t count) {
        Conflict found = {nullptr, FPGART_PREFERRED, false};
        for (const Use* theirs = earlier.uses; theirs != earlier.uses + earlier.use_count; theirs++) {
            for (const Use* ours = uses; ours != uses + count; ours++) {
                const unsigned either = theirs->flags | ours->flags, both = theirs->flags & ours->flags;
                if (!((either & WRITES) || (both & (POPS | PUSHES))) || !theirs->overlaps(*ours)) continue;
                unsigned order = FPGART_ASSUMED;
                if ((theirs->flags & BUFFER) && !(ours->flags & WRITES)) order = FPGART_REQUIRED;
                if ((both & OUTSIDE) && !(theirs->flags & WRITES)) order = FPGART_PREFERRED;
                if (order <= found.order) found.name = ours->name, found.order = order;
                found.is_on_chip |= !ours->is_in_buffer();
            }
        }
        return found;
    }

    FPGART_ONCE void await(const Use* uses, size_t count, const Process* own) {
        for (const Process* earlier = first; count && earlier != own; earlier = earlier->next) {
            if (earlier->has_ended && !(mode & IS_EXACT)) continue;
            const Conflict found = conflict(*earlier, uses, count);
            if (found.name && !earlier->has_ended) fpgart_await_task(Running(), earlier->actor, found.order, found.name);
            if (found.is_on_chip) tell(Event::ACQUIRE, earlier);
        }
    }

    const unsigned ending;
    Process *first = nullptr, **last = &first;
    bool is_ordered = false, repeats = false;
};

// Lives while a function runs that changes a static variable. C++ has one such variable, where the
// hardware may have one for each process.
class Visit {
public:
    Visit(unsigned& visitors, const char* warning) : visitors(visitors) {
        if (visitors++ && current) fpgart_warn(Running(), warning);
    }
    Visit(const Visit&) = delete;
    ~Visit() { visitors--; }

private:
    unsigned& visitors;
};

} // namespace fpgart

#endif
