// `hls::fence`. The processor already makes a process's accesses in the order of its source.

#ifndef FPGART_HLS_FENCE_H
#define FPGART_HLS_FENCE_H

#include "hls_streamofblocks.h"

namespace fpgart {
struct FenceGroup {
    template <class... A> FenceGroup(const A&...) {}
};
} // namespace fpgart

namespace hls {
template <unsigned DELAY = 1> void fence(const fpgart::FenceGroup&, const fpgart::FenceGroup&) {}
template <unsigned DELAY = 1, class... A> void fence(const A&...) {}
} // namespace hls

#endif
