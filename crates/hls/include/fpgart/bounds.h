// The checks that `bounds.rs` puts around elements of buffers and arrays, and that of divisions.

#ifndef FPGART_BOUNDS_H
#define FPGART_BOUNDS_H

#include "region.h"

namespace fpgart {

// `code.rs` has these too.
enum : unsigned { IS_AUTORUN = 1, IS_EXACT = 2, ALLOWS_OVERREAD = 4 };
inline unsigned mode;

// The buffers of the unit's latest launch. Tasks outlive a launch, so this is a copy.
inline fpgart_region buffers[256];
inline size_t buffer_count;

inline void note_buffers(const fpgart_item* item) {
    buffer_count = 0;
    for (size_t at = 0; at < item->region_count && buffer_count < sizeof buffers / sizeof *buffers; at++) {
        const fpgart_region given = FPGART_AT(fpgart_region, item->regions)[at];
        if (given.start) buffers[buffer_count++] = given;
    }
}

struct Bounds {
    size_t start, size;
    bool is_buffer;
    // Otherwise the pointer may have strayed here from another buffer.
    bool is_certain;
};

// Those of the buffer that a pointer is in or just behind, or else of all memory.
inline Bounds bounds_of(const volatile void* pointer) {
    Bounds found = {0, SIZE_MAX, false, false};
    for (const fpgart_region* it = buffers; it != buffers + buffer_count; it++) {
        const size_t offset = (size_t)pointer - it->start;
        // Where buffers overlap, the one that goes on furthest counts.
        if (offset <= it->size && (!found.is_buffer || it->start + it->size > found.start + found.size)) {
            found = {(size_t)it->start, (size_t)it->size, true, offset == 0};
        }
    }
    return found;
}

inline Bounds bounds_of_array(const volatile void* start, size_t size) { return {(size_t)start, size, false, true}; }

// Returns whether a read is to get junk instead. It does not return from an access that is a fault.
__attribute__((noinline, cold)) inline bool stray(size_t address, size_t size, bool writes, const Bounds& bounds, const char* name, Site site) {
    const Bounds other = bounds_of(FPGART_AT(void, address));
    if (!bounds.is_certain && other.is_buffer && address - other.start < other.size) return false;
    const auto offset = (ptrdiff_t)(address - bounds.start), step = (ptrdiff_t)size;
    char text[512];
    __builtin_snprintf(
        text, sizeof text, "%s outside %s `%.60s`: index %td, and it has %zu elements of %zu bytes, at %.200s:%u", writes ? "writes" : "reads",
        bounds.is_buffer ? "buffer" : "array", name, (offset - (offset < 0 ? step - 1 : 0)) / step, bounds.size / size, size, site.file(), site.line());
    // A board has room around a buffer, and designs read ahead into it.
    const size_t padding = 256;
    const bool is_near = address + padding - bounds.start < bounds.size + 2 * padding;
    const bool is_meant = bounds.is_buffer ? mode & ALLOWS_OVERREAD : !(mode & IS_EXACT);
    if (writes || !(is_meant || (is_near && !(mode & IS_EXACT)))) fail(text);
    static size_t last_site;
    if (!is_meant && last_site != site.word) {
        last_site = site.word;
        __builtin_snprintf(text, sizeof text, "reads just outside buffer `%.60s` at %.200s:%u. That is harmless only if it discards the value", name, site.file(), site.line());
        fpgart_warn(Running(), text);
    }
    return true;
}

// An element counts as inside if it starts there, since hosts end a buffer in the middle of a wide word.
template <bool writes, class T> __attribute__((always_inline)) inline T& element(T& it, Bounds bounds, const char* name, Site site = Site::here()) {
    const auto address = (size_t)__builtin_addressof(it);
    if (__builtin_expect(address - bounds.start < bounds.size, 1)) return it;
    // Only this copy has its address taken, so `bounds` stays in registers, and the compiler can drop a check that always holds.
    const Bounds copy = {bounds.start, bounds.size, bounds.is_buffer, bounds.is_certain};
    if (!stray(address, SizeOf<T>::value, writes, copy, name, site)) return it;
    alignas(64) static char junk[SizeOf<T>::value];
    return *static_cast<T*>(__builtin_memset(junk, 0xaa, sizeof junk));
}

// An array that is about to get COUNT subscripts. Only the compiler knows that it is one.
template <bool writes, int COUNT, class T> struct Subscripted {
    T* first;
    Bounds bounds;
    const char* name;
    Site site;

    __attribute__((always_inline)) decltype(auto) operator[](ptrdiff_t index) const {
        return step(first[index], std::integral_constant<bool, (COUNT > 1) && std::is_array<T>::value>());
    }
    __attribute__((always_inline)) auto step(T& row, std::true_type) const {
        return Subscripted<writes, COUNT - 1, std::remove_extent_t<T>>{row, bounds, name, site};
    }
    __attribute__((always_inline)) T& step(T& it, std::false_type) const { return element<writes>(it, bounds, name, site); }
};

// An array of one element may stand for the rest of a buffer.
template <bool writes, int COUNT, class T, size_t N, class = std::enable_if_t<(N > 1)>>
__attribute__((always_inline)) inline Subscripted<writes, COUNT, T> subscripted(T (&array)[N], const char* name, Site site = Site::here()) {
    return {array, bounds_of_array(array, sizeof array), name, site};
}
template <bool writes, int COUNT, class T> __attribute__((always_inline)) inline T&& subscripted(T&& other, const char*) { return static_cast<T&&>(other); }

// Checks the bytes that a call of the C library is given. Returns how many of them may be used.
inline size_t usable(const volatile void* start, size_t size, bool writes, const char* name, Site site) {
    const Bounds bounds = bounds_of(start);
    const size_t room = bounds.size - ((size_t)start - bounds.start);
    if (size <= room) return size;
    return stray((size_t)start + size - 1, 1, writes, {bounds.start, bounds.size, true, true}, name, site) ? room : size;
}

inline void* copy(const char* to_name, const char* from_name, void* to, const void* from, size_t size, Site site = Site::here()) {
    return __builtin_memmove(to, from, usable(from, usable(to, size, true, to_name, site), false, from_name, site));
}

struct SourceLocation {
    const char* file;
    unsigned line, column;
};

} // namespace fpgart

// What `-fsanitize=integer-divide-by-zero` calls.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" inline __attribute__((used)) void __ubsan_handle_divrem_overflow(const fpgart::SourceLocation* place, size_t, size_t) {
    char text[512];
    __builtin_snprintf(text, sizeof text, "divides by zero at %.400s:%u", place->file, place->line);
    fpgart::fail(text);
}

#endif
