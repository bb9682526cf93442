// The objects that a statement of a region names, and what it does to them.

#ifndef FPGART_USES_H
#define FPGART_USES_H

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

constexpr size_t LOWEST_ADDRESS = 1 << 16;

// A global variable or a member, which is known only by its number. No object has so low an address.
inline Use use(const char* name, unsigned flags, size_t number) { return {name, flags, number, number, 1, false}; }

// The tokens do not show every write, as of one through a reference that a class keeps. So a variable
// that two processes seem only to read is compared with a copy when both have ended.
struct Watch {
    Use use;
    const char *earlier, *later;
    Watch* next;
    // Of a large table, only the start is worth the time.
    unsigned char bytes[4096];

    // What a pointer leads to may not exist, and a stream in a struct changes by itself.
    FPGART_ONCE static bool suits(const Use& use) {
        return !(use.flags & (WRITES | OUTSIDE)) && use.start >= LOWEST_ADDRESS && use.size && !channels.within(FPGART_AT(void, use.start), use.size).size();
    }

    FPGART_ONCE Watch(const Use& use, const char* earlier, const char* later, Watch* next) : use(use), earlier(earlier), later(later), next(next) {
        __builtin_memcpy(bytes, FPGART_AT(void, use.start), size());
    }

    size_t size() const { return use.size < sizeof bytes ? use.size : sizeof bytes; }

    FPGART_ONCE void compare() const {
        if (!__builtin_memcmp(bytes, FPGART_AT(void, use.start), size())) return;
        char text[512];
        __builtin_snprintf(text, sizeof text,
                           "%.60s and %.60s have run together, since both seemed only to read `%.60s`, but it has changed. The result may be "
                           "wrong. Assign to it by its name, so that the later one waits",
                           earlier, later, use.name);
        fpgart_warn(Running(), text);
    }
};

} // namespace fpgart

#endif
