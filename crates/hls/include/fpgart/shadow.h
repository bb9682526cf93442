// For `--check`: which bits have never been set, and which variable they come from.
//
// Clang's `-fsanitize=kernel-memory` follows them through the code. Unlike its sanitizer for
// programs, it leaves the memory for that to the functions here, so it works in a loaded library.
// Only the variables that `unset.rs` names start as not set.

#ifndef FPGART_SHADOW_H
#define FPGART_SHADOW_H

#include "events.h"

// The sanitizer of clang 14 crashes on a function that has destructors to run.
#if __clang_major__ < 15 && !defined(__clang_analyzer__)
#error "--check needs clang 15 or later for HLS C++; install one, or name it in FPGART_CLANG"
#endif

namespace fpgart {
namespace shadow {

using Origin = uint32_t;
// In an origin: the bytes are still those of the declaration, so they hold `PATTERN`.
constexpr Origin IS_FRESH = 1U << 31;
constexpr unsigned char PATTERN = 0xaa;
constexpr size_t ADDRESS_BITS = 47, CHUNK_BITS = 24, CHUNK = size_t(1) << CHUNK_BITS;

// For some bytes: a mask of the bits that are not set, and an origin for each aligned four bytes.
struct Place {
    unsigned char* mask;
    Origin* origin;
};

inline unsigned char** chunks;

// It is null for bytes that lie in two chunks. The system gives memory only to the pages in use.
__attribute__((always_inline)) inline Place find(const volatile void* start, size_t size) {
    const auto address = (size_t)start, offset = address % CHUNK;
    if (!chunks) chunks = static_cast<unsigned char**>(__builtin_calloc(size_t(1) << (ADDRESS_BITS - CHUNK_BITS), sizeof *chunks));
    if (!chunks || address >> ADDRESS_BITS || offset + size > CHUNK) return {};
    unsigned char*& chunk = chunks[address >> CHUNK_BITS];
    if (!chunk) chunk = static_cast<unsigned char*>(__builtin_calloc(2, CHUNK));
    if (!chunk) return {};
    return {chunk + offset, reinterpret_cast<Origin*>(chunk + CHUNK) + offset / 4};
}

FPGART_UNTRACKED inline void clear(const volatile void* start, size_t size) {
    for (auto* at = (const char*)start; size;) {
        const size_t room = CHUNK - (size_t)at % CHUNK, step = size < room ? size : room;
        if (unsigned char* const mask = find(at, step).mask) __builtin_memset(mask, 0, step);
        at += step, size -= step;
    }
}

// The first byte with a bit that is not set, or `size`.
FPGART_UNTRACKED inline size_t first_unset(const volatile void* start, size_t size) {
    for (size_t at = 0; at < size;) {
        const size_t room = CHUNK - ((size_t)start + at) % CHUNK, end = size - at < room ? size : at + room;
        const unsigned char* mask = find((const char*)start + at, end - at).mask;
        for (; mask && at < end; at++) {
            if (*mask++) return at;
        }
        at = end;
    }
    return size;
}

// The C library writes to variables unseen, as `frexp` does. Then they no longer hold the pattern.
__attribute__((always_inline)) inline Place find_to_read(const volatile void* start, size_t size) {
    const Place place = find(start, size);
    uint64_t unset = size > sizeof unset;
    if (place.mask && !unset) __builtin_memcpy(&unset, place.mask, size);
    for (size_t at = 0; place.mask && unset && at < size; at++) {
        const bool is_fresh = place.mask[at] == 0xff && (place.origin[((size_t)start % 4 + at) / 4] & IS_FRESH);
        if (is_fresh && ((const unsigned char*)start)[at] != PATTERN) clear(start, size);
    }
    return place;
}

// Stands in where there is no place.
inline Origin spare[2][1024];

__attribute__((always_inline)) inline Place for_load(void* start, size_t size) {
    tell_access(Event::READ, start, size);
    const Place place = find_to_read(start, size);
    return place.mask ? place : Place{reinterpret_cast<unsigned char*>(spare[0]), spare[0]};
}

__attribute__((always_inline)) inline Place for_store(void* start, size_t size) {
    tell_access(Event::WRITE, start, size);
    const Place place = find(start, size);
    if (!place.mask) clear(start, size);
    return place.mask ? place : Place{reinterpret_cast<unsigned char*>(spare[1]), spare[1]};
}

FPGART_UNTRACKED inline void copy(void* to, const volatile void* from, size_t size) {
    const Place source = find_to_read(from, size), target = find(to, size);
    if (!source.mask || !target.mask) return clear(to, size);
    for (size_t at = 0; at < size; at++) {
        if (source.mask[at]) target.origin[((size_t)to % 4 + at) / 4] = source.origin[((size_t)from % 4 + at) / 4] & ~IS_FRESH;
    }
    __builtin_memmove(target.mask, source.mask, size);
}

// The masks of the elements in one stream. The engine moves their bytes unseen, so the ring has none.
class Queue {
public:
    // Lives while one element is written or read.
    class Move {
    public:
        FPGART_UNTRACKED Move(Queue* queue, void* value, size_t size, bool writes) : queue(queue), value(value), size(size), writes(writes) {
            if (!writes) return;
            const size_t number = queue ? queue->written++ : 0;
            if (queue && find_to_read(value, size).mask && first_unset(value, size) < size) queue->add(number, value, size);
            clear(value, size);
        }
        Move(const Move&) = delete;

        FPGART_UNTRACKED ~Move() {
            if (writes) return;
            clear(value, size);
            const size_t number = queue ? queue->read++ : 0;
            if (queue && queue->first && queue->first->number == number) queue->take(value, size);
        }

    private:
        Queue* queue;
        void* value;
        size_t size;
        bool writes;
    };

private:
    // The mask of the bytes behind it is the element's.
    struct Node {
        Node* next;
        size_t number;
    };

    FPGART_UNTRACKED void add(size_t number, const void* value, size_t size) {
        auto* const node = static_cast<Node*>(__builtin_calloc(1, sizeof(Node) + size));
        if (!node) return;
        node->number = number;
        copy(node + 1, value, size);
        (first ? last->next : first) = node;
        last = node;
    }

    FPGART_UNTRACKED void take(void* value, size_t size) {
        Node* const node = first;
        copy(value, node + 1, size);
        clear(node + 1, size);
        first = node->next;
        __builtin_free(node);
    }

    Node *first = nullptr, *last = nullptr;
    size_t written = 0, read = 0;
};

// Where clang passes the masks of arguments and results: five blocks of 800 bytes, and three words.
inline uint64_t context[512];

} // namespace shadow
} // namespace fpgart

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define FPGART_CALLBACK extern "C" inline __attribute__((used)) FPGART_UNTRACKED
#define FPGART_ACCESSES(suffix, size, ...)                                                                                                        \
    FPGART_CALLBACK fpgart::shadow::Place __msan_metadata_ptr_for_load_##suffix(__VA_ARGS__) { return fpgart::shadow::for_load(start, size); } \
    FPGART_CALLBACK fpgart::shadow::Place __msan_metadata_ptr_for_store_##suffix(__VA_ARGS__) { return fpgart::shadow::for_store(start, size); }

FPGART_ACCESSES(1, 1, void* start)
FPGART_ACCESSES(2, 2, void* start)
FPGART_ACCESSES(4, 4, void* start)
FPGART_ACCESSES(8, 8, void* start)
FPGART_ACCESSES(n, size, void* start, size_t size)

FPGART_CALLBACK void* __msan_get_context_state() { return fpgart::shadow::context; }
FPGART_CALLBACK fpgart::shadow::Origin __msan_chain_origin(fpgart::shadow::Origin origin) { return origin & ~fpgart::shadow::IS_FRESH; }
// AMD's types branch on bits that they go on to replace, so only a design's own conditions count.
FPGART_CALLBACK void __msan_warning(fpgart::shadow::Origin) {}
FPGART_CALLBACK void __msan_poison_alloca(void* start, size_t size, char*) { fpgart::shadow::clear(start, size); }
FPGART_CALLBACK void __msan_unpoison_alloca(void* start, size_t size) { fpgart::shadow::clear(start, size); }
FPGART_CALLBACK void __msan_instrument_asm_store(void* start, size_t size) { fpgart::shadow::clear(start, size); }
FPGART_CALLBACK void* __msan_memset(void* to, int byte, size_t size) {
    fpgart::tell_access(fpgart::Event::WRITE, to, size);
    return fpgart::shadow::clear(to, size), __builtin_memset(to, byte, size);
}
FPGART_CALLBACK void* __msan_memmove(void* to, const void* from, size_t size) {
    fpgart::tell_access(fpgart::Event::READ, from, size), fpgart::tell_access(fpgart::Event::WRITE, to, size);
    return fpgart::shadow::copy(to, from, size), __builtin_memmove(to, from, size);
}
FPGART_CALLBACK void* __msan_memcpy(void* to, const void* from, size_t size) { return __msan_memmove(to, from, size); }
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

#undef FPGART_CALLBACK
#undef FPGART_ACCESSES

#endif
