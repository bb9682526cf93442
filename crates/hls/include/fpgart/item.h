// The task that is running, and what its launch was given.

#ifndef FPGART_ITEM_H
#define FPGART_ITEM_H

#include "dataflow.h"

namespace fpgart {

// The item of the running fiber. Any request may run other fibers, so each sets it again afterwards.
inline fpgart_item* current;

// It restores `current` at the end of the whole expression, so a request must be all that this does.
struct Running {
    fpgart_item* const item = current;
    ~Running() { current = item; }
    operator fpgart_item*() const { return item; }
};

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

// The start of the buffer that an address is in, or 0.
__attribute__((always_inline)) inline size_t buffer_at(const volatile void* address) {
    for (const fpgart_region* it = buffers; it != buffers + buffer_count; it++) {
        if ((size_t)address - it->start < it->size) return it->start;
    }
    return 0;
}

} // namespace fpgart

#endif
