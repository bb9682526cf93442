// Where a stream is used, for reports of deadlocks.

#ifndef FPGART_SITE_H
#define FPGART_SITE_H

#include <stddef.h>
#include <stdint.h>

namespace fpgart {

// The address of a file's name, with the line in the top bits that an address leaves free. It costs
// nothing until a stream stalls. `code.rs` takes it apart.
struct Site {
    size_t word;

    static Site here(const char* file = __builtin_FILE(), unsigned line = __builtin_LINE()) {
        return {(size_t)file + (size_t)((uint64_t)(line < 1 << 16 ? line : 0) << 48)};
    }

    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char* file() const { return (const char*)(size_t)((uint64_t)word << 16 >> 16); }
    unsigned line() const { return (uint64_t)word >> 48; }
};

} // namespace fpgart

#endif
