// `hls::fence`. The processor already makes a process's accesses in the order of its source.

#ifndef FPGART_HLS_FENCE_H
#define FPGART_HLS_FENCE_H

#include "hls_streamofblocks.h"

namespace fpgart {
struct FenceGroup {
    template <class... Args> FenceGroup(const Args&...) {}
};
} // namespace fpgart

namespace hls {
template <unsigned Delay = 1> void fence(const fpgart::FenceGroup&, const fpgart::FenceGroup&) {}
template <unsigned Delay = 1, class... Args> void fence(const Args&...) {}
} // namespace hls

#endif
