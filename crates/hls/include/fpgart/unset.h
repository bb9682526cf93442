// What `unset.rs` calls under `--check`, to find the use of a value that was never set.

#ifndef FPGART_UNSET_H
#define FPGART_UNSET_H

#include "bounds.h"
#include "shadow.h"

namespace fpgart {

// An origin is a position in this table.
struct Declared {
    const char* name;
    Site site;
};
constexpr shadow::Origin MOST_DECLARED = 8191;
inline Declared declared[MOST_DECLARED];

// `bits` are the low ones of each element that hold its value.
FPGART_UNTRACKED inline void mark_unset(void* start, size_t size, size_t element_size, size_t bits, const char* name, Site site) {
    shadow::Origin origin = ((size_t)name + (site.word >> 48)) % MOST_DECLARED;
    for (size_t tries = 0; declared[origin].name && (declared[origin].name != name || declared[origin].site.word != site.word); tries++) {
        if (tries == MOST_DECLARED) return;
        origin = (origin + 1) % MOST_DECLARED;
    }
    declared[origin].name = name, declared[origin].site.word = site.word;
    const shadow::Place place = shadow::find(start, size);
    for (size_t at = 0; place.mask && at < size; at++) {
        const size_t below = at % element_size * 8;
        place.mask[at] = below >= bits ? 0 : bits - below >= 8 ? 0xff : (1 << (bits - below)) - 1;
        place.origin[((size_t)start % 4 + at) / 4] = origin | shadow::IS_FRESH;
        if (place.mask[at] == 0xff) static_cast<unsigned char*>(start)[at] = shadow::PATTERN;
    }
}

// Only numbers are followed. A class may have a constructor, or padding that nothing ever sets.
template <class T> void unset(T* first, size_t size, const char* name, Site site = Site::here()) {
    using Number = std::remove_cv_t<std::remove_all_extents_t<T>>;
    const size_t bits = std::is_same<Number, bool>::value ? 1 : std::is_arithmetic<Number>::value ? 8 * sizeof(Number) : Width<Number>::value;
    if (bits && !std::is_same<Number, long double>::value) mark_unset((void*)first, size, sizeof(Number), bits, name, site);
}

[[noreturn]] inline void report_unset(const volatile void* address, const char* use) {
    const Declared source = declared[(*shadow::find(address, 1).origin & ~shadow::IS_FRESH) % MOST_DECLARED];
    char text[768];
    __builtin_snprintf(text, sizeof text, "depends on a read of `%.60s`, declared at %.200s:%u, which was never set. %s", source.name ? source.name : "?",
                       source.name ? source.site.file() : "?", source.site.line(), use);
    fail(text);
}

inline bool decided(const bool& condition, Site site = Site::here()) {
    if (shadow::first_unset(&condition, 1)) return condition;
    char use[256];
    __builtin_snprintf(use, sizeof use, "The value decides a branch at %.200s:%u", site.file(), site.line());
    report_unset(&condition, use);
}

inline void check_buffers() {
    for (const fpgart_region* it = buffers; it != buffers + buffer_count; it++) {
        const size_t at = shadow::first_unset(FPGART_AT(void, it->start), it->size);
        if (at == it->size) continue;
        char use[128];
        __builtin_snprintf(use, sizeof use, "The value is left at byte %zu of a buffer of %zu bytes", at, (size_t)it->size);
        report_unset(FPGART_AT(char, it->start) + at, use);
    }
}

} // namespace fpgart

#endif
