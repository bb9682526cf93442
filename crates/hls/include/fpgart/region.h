// What `regions.rs` turns a DATAFLOW region and its pragmas into.
//
// Each process comes with the objects that it names. Streams order processes by themselves. Any other
// object that two of them share makes the later one wait, which is the order of C simulation.

#ifndef FPGART_REGION_H
#define FPGART_REGION_H

#include <initializer_list>

#include "uses.h"

namespace fpgart {

template <class T> FPGART_ONCE void declare(const char* name, T& variable) {
    const auto streams = extent(variable).streams();
    size_t index = 0;
    for (Channel* stream : streams) stream->declare(name, index++, streams.size() == 1);
}

template <class T> FPGART_ONCE void set_depth(const char* name, T&& variable, long long depth, bool applies) {
    declare(name, variable);
    if (!applies) return;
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
        while (Watch* watch = watches) {
            watches = watch->next;
            watch->compare();
            delete watch;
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
            region->watch(*this);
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

    FPGART_ONCE void watch(const Process& own) {
        for (const Use* use = own.uses; use != own.uses + own.use_count; use++) {
            if (!Watch::suits(*use)) continue;
            const Process* partner = nullptr;
            bool is_written = false;
            for (const Process* other = first; other; other = other->next) {
                for (size_t at = 0; at < other->use_count && other != &own && !other->has_ended; at++) {
                    if (other->uses[at].overlaps(*use)) partner = other, is_written |= other->uses[at].flags & WRITES;
                }
            }
            if (partner && !is_written) watches = new Watch(*use, partner->name, own.name, watches);
        }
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
        for (Watch* watch = watches; watch; watch = watch->next) {
            for (const Use* use = uses; use != uses + count; use++) {
                if (use->flags & WRITES && use->overlaps(watch->use)) watch->use.size = 0;
            }
        }
    }

    const unsigned ending;
    Watch* watches = nullptr;
    Process *first = nullptr, **last = &first;
    bool is_ordered = false, repeats = false;
};

// Ends a region at the end of a statement, while the variables of its block still live.
struct Joining {
    Region& region;
    ~Joining() { region.join(); }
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
