// For `--check`: tells fpgart of each access to a buffer, and of all that orders two tasks on the
// board. fpgart finds the races among them.

#ifndef FPGART_EVENTS_H
#define FPGART_EVENTS_H

#include "item.h"
#include "site.h"

#define FPGART_UNTRACKED __attribute__((disable_sanitizer_instrumentation, noinline))

namespace fpgart {

// `events.rs` says what goes with each.
enum class Event : unsigned { FAULT, READ, WRITE, NAME, NAME_VOLATILE, SEND, RECEIVE, PEEK, FREE, START, ENTER, END, ACQUIRE, LAUNCH };

#if defined(FPGART_TRACKS) && !defined(FPGART_BENCH)
FPGART_UNTRACKED inline void tell(Event event, const volatile void* subject, size_t first = 0, size_t second = 0, Site site = {}) {
    // An `.xo` file that was built with the checks may be run without them.
    if (!(mode & IS_EXACT)) return;
    current->extra[0] = first, current->extra[1] = second;
    fpgart_ask_here(current, FPGART_SERVICE + (unsigned)event, (size_t)subject, site.word);
}

// Clang's sanitizer sees every access, but not where it is in the source. `bounds.h` knows that of
// most, but not always whether they read or write. So it names the bytes first.
FPGART_UNTRACKED inline void tell_name(const volatile void* start, size_t size, bool is_volatile, const char* name, Site site) {
    if (buffer_at(start)) tell(is_volatile ? Event::NAME_VOLATILE : Event::NAME, start, size, (size_t)name, site);
}
#else
// A test bench has no buffers.
inline void tell(Event, const volatile void*, size_t = 0, size_t = 0, Site = {}) {}
inline void tell_name(const volatile void*, size_t, bool, const char*, Site) {}
#endif

__attribute__((always_inline)) inline void tell_access(Event event, const volatile void* start, size_t size) {
    if (const size_t buffer = buffer_at(start)) tell(event, start, size, buffer);
}

} // namespace fpgart

#endif
