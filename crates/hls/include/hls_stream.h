// `hls::stream`. It has the guards of AMD's header, so that a project's own copy of that is left out.

#ifndef X_HLS_STREAM_SIM_H
#define X_HLS_STREAM_SIM_H
#define X_HLS_STREAM_H

// Designs count on these, as AMD's header includes them.
#include <array>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <limits>
#include <queue>
#include <sstream>
#include <string>
// Only test benches do on these, which would slow the build of every kernel.
#if defined(FPGART_BENCH) || !defined(FPGART_ENGINE_H)
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <typeinfo>
#include <unordered_map>
#endif

#include "fpgart/stream.h"

namespace hls {
// Designs with threads tell AMD's search for deadlocks of them. The engine knows its tasks.
template <bool = false> struct stream_globals {
    static void incr_task_counter() {}
    static void decr_task_counter() {}
};
} // namespace hls

#endif
