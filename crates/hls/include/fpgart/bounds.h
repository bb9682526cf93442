// The checks that `bounds.rs` puts around elements of buffers and arrays, and that of divisions.

#ifndef FPGART_BOUNDS_H
#define FPGART_BOUNDS_H

#include "region.h"

namespace fpgart {

// An array, for as long as the call lasts that it is passed to. Each task has a list of them.
class Passed {
public:
    __attribute__((always_inline)) Passed(const volatile void* start, size_t size) : own{(size_t)start, size} {
        if (item) outer = FPGART_AT(const Passed, item->arrays), item->arrays = (size_t)this;
    }
    // An array of one element may stand for the rest of a buffer.
    template <class T, size_t N> __attribute__((always_inline)) explicit Passed(T (&array)[N]) : Passed(N > 1 ? array : nullptr, N > 1 ? sizeof array : 0) {}
    // A namesake of an array.
    template <class T, class = std::enable_if_t<!std::extent<T>::value>> explicit Passed(const T&) : item(nullptr) {}
    Passed(const Passed&) = delete;

    __attribute__((always_inline)) ~Passed() {
        if (item) item->arrays = (size_t)outer;
    }

    fpgart_region own = {};
    const Passed* outer = nullptr;

private:
    // It is null in the constructor of a global.
    fpgart_item* const item = current;
};

constexpr fpgart_word ANYWHERE = SIZE_MAX;

// Where two overlap, the one that goes on furthest counts.
inline void widen(fpgart_region& found, fpgart_region other) {
    if (!found.start || other.start + other.size > found.start + found.size) found = other;
}

// The buffer that an address is in or just behind.
inline fpgart_region find_buffer(size_t address) {
    fpgart_region found = {0, ANYWHERE};
    for (const fpgart_region* it = buffers; it != buffers + buffer_count; it++) {
        if (address - it->start <= it->size) widen(found, *it);
    }
    return found;
}

// That, or the array that it is in, or else all memory. Just behind an array is some other variable.
__attribute__((noinline, pure)) inline fpgart_region find_memory(size_t address) {
    fpgart_region found = find_buffer(address);
    for (auto* it = current && !found.start ? FPGART_AT(const Passed, current->arrays) : nullptr; it; it = it->outer) {
        if (address - it->own.start < it->own.size) widen(found, it->own);
    }
    return found;
}

// Any access in here is right. `stray` judges the others.
struct Bounds {
    size_t start, size;
    // What the access goes through, or 0 if it names an array.
    size_t pointer;
};

inline Bounds bounds_of_array(const volatile void* start, size_t size) { return {(size_t)start, size, 0}; }

// Once a function is inlined, the compiler knows the rest of the array. Then there is no search, and often no check.
__attribute__((always_inline)) inline Bounds bounds_of(const volatile void* pointer) {
    const size_t rest = __builtin_dynamic_object_size(const_cast<const void*>(pointer), 0);
    if (rest != 0 && rest != ANYWHERE) return {(size_t)pointer, rest, (size_t)pointer};
    const fpgart_region found = find_memory((size_t)pointer);
    return {(size_t)found.start, (size_t)found.size, (size_t)pointer};
}

// The memory that an access has left. It is all memory if the access may be right after all.
inline fpgart_region left_by(size_t address, const Bounds& bounds) {
    const fpgart_region given = {bounds.start, bounds.size}, anywhere = {0, ANYWHERE};
    if (!bounds.pointer) return given;
    const fpgart_region found = find_memory(bounds.pointer), other = find_memory(address);
    if (!found.start) return address < bounds.pointer ? anywhere : given;
    // Otherwise the pointer may have strayed here from the other memory, or stand at the end of that.
    const bool is_certain = found.start != given.start || (bounds.pointer == found.start && (address > found.start || find_buffer(found.start).start));
    const bool is_in_other = other.start && address - other.start < other.size;
    return address - found.start < found.size || (is_in_other && !is_certain) ? anywhere : found;
}

// Returns whether a read is to get junk instead. It does not return from an access that is a fault.
__attribute__((cold)) FPGART_ONCE inline bool stray(size_t address, size_t size, bool writes, const Bounds& bounds, const char* name, Site site) {
    const fpgart_region left = left_by(address, bounds);
    if (left.size == ANYWHERE) return false;
    const bool is_buffer = bounds.pointer && find_buffer(left.start).start;
    const auto offset = (ptrdiff_t)(address - left.start), step = (ptrdiff_t)size;
    // A board has room around a buffer, and designs read ahead into it.
    const size_t padding = 256;
    const bool is_near = address + padding - left.start < left.size + 2 * padding;
    const bool is_meant = is_buffer ? mode & ALLOWS_OVERREAD : !(mode & IS_EXACT);
    char text[512];
    if (writes || !(is_meant || (is_near && !(mode & IS_EXACT)))) {
        __builtin_snprintf(
            text, sizeof text, "%s outside %s `%.60s`: index %td, and it has %zu elements of %zu bytes, at %.200s:%u", writes ? "writes" : "reads",
            is_buffer ? "buffer" : "array", name, (offset - (offset < 0 ? step - 1 : 0)) / step, (size_t)left.size / size, size, site.file(), site.line());
        fail(text);
    }
    static size_t last_site;
    if (!is_meant && last_site != site.word) {
        last_site = site.word;
        __builtin_snprintf(text, sizeof text, "reads just outside buffer `%.60s` at %.200s:%u. That is harmless only if it discards the value", name, site.file(), site.line());
        fpgart_warn(Running(), text);
    }
    return true;
}

// The highest value of a counter that is less than a limit, which may have a fraction.
template <class T, class Limit> __attribute__((always_inline)) inline T below(Limit limit) {
    const auto whole = static_cast<T>(limit);
    return whole < limit ? whole : whole - 1;
}

// For `loops.rs`: whether the elements of a loop's first and last passes are inside.
template <class T> __attribute__((always_inline)) inline bool holds(Bounds bounds, T& first, T& last) {
    return (size_t)__builtin_addressof(first) - bounds.start < bounds.size && (size_t)__builtin_addressof(last) - bounds.start < bounds.size;
}

// An element counts as inside if it starts there, since hosts end a buffer in the middle of a wide word.
// Clang works out `bounds` first, and so before the step in `*p++`.
template <bool writes, class T> __attribute__((always_inline)) inline T& element(bool is_inside, Bounds bounds, const char* name, T& it, Site site = Site::here()) {
    const auto address = (size_t)__builtin_addressof(it);
    // A loop may wait for another kernel to change it.
    if (std::is_volatile<T>::value && !writes && current) fpgart_tick(Running());
    tell_name(__builtin_addressof(it), SizeOf<T>::value, std::is_volatile<T>::value, name, site);
    if (__builtin_expect(is_inside || address - bounds.start < bounds.size, 1)) return it;
    // Only this copy has its address taken, so `bounds` stays in registers, and the compiler can drop a check that always holds.
    const Bounds copy = {bounds.start, bounds.size, bounds.pointer};
    // Junk cannot stand for a stream.
    if (!stray(address, SizeOf<T>::value, writes || std::is_convertible<T*, const Channel*>::value, copy, name, site)) return it;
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
    __attribute__((always_inline)) T& step(T& it, std::false_type) const { return element<writes>(false, bounds, name, it, site); }
};

// An array of one element may stand for the rest of a buffer.
template <bool writes, int COUNT, class T, size_t N, class = std::enable_if_t<(N > 1)>>
__attribute__((always_inline)) inline Subscripted<writes, COUNT, T> subscripted(T (&array)[N], const char* name, Site site = Site::here()) {
    return {array, bounds_of_array(array, sizeof array), name, site};
}
template <bool writes, int COUNT, class T, class = std::enable_if_t<!std::is_pointer<std::remove_reference_t<T>>::value && std::extent<std::remove_reference_t<T>>::value <= 1>>
__attribute__((always_inline)) inline T&& subscripted(T&& other, const char*) {
    return static_cast<T&&>(other);
}
template <bool writes, int COUNT, class T> __attribute__((always_inline)) inline Subscripted<writes, COUNT, T> subscripted(T* const& pointer, const char* name, Site site = Site::here()) {
    return {pointer, bounds_of(pointer), name, site};
}

// Checks the bytes that a call of the C library is given. Returns how many of them may be used.
__attribute__((always_inline)) inline size_t usable(const volatile void* start, size_t size, bool writes, const char* name, Site site) {
    tell_name(start, 1, false, name, site);
    const Bounds bounds = bounds_of(start);
    const size_t room = bounds.size - ((size_t)start - bounds.start);
    if (__builtin_expect(size <= room, 1)) return size;
    const fpgart_region found = find_memory((size_t)start);
    const size_t first = found.start ? found.start : bounds.start;
    return stray((size_t)start + size - 1, 1, writes, {first, bounds.start + bounds.size - first, first}, name, site) ? room : size;
}

__attribute__((always_inline)) inline void* checked_memcpy(const char* to_name, const char* from_name, void* to, const void* from, size_t size, Site site = Site::here()) {
    const size_t count = usable(from, usable(to, size, true, to_name, site), false, from_name, site);
    // The usual case keeps a size that the compiler knows.
    return __builtin_expect(count == size, 1) ? __builtin_memmove(to, from, size) : __builtin_memmove(to, from, count);
}

__attribute__((always_inline)) inline void* checked_memset(const char* name, const char*, void* to, int byte, size_t size, Site site = Site::here()) {
    return usable(to, size, true, name, site), __builtin_memset(to, byte, size);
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
