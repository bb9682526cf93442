// Channels with several readers or several writers.
//
// They need no task of their own. With round robin, the single port stands for each of the others
// in turn. With load balancing, all the ports stand for the single one.

#ifndef X_HLS_NP_CHANNEL_SIM_H
#define X_HLS_NP_CHANNEL_SIM_H

#include "hls_stream.h"

namespace fpgart {

// The hardware has a FIFO on each side. One FIFO here has the room that an element can find in both.
template <class T, size_t Count> void take_turns(hls::stream<T>& one, hls::stream<T> (&many)[Count], size_t depth, size_t depth_of_many) {
    one.route(many, Count);
    for (auto& port : many) port.set_depth(depth + depth_of_many);
}

template <class T, size_t Count> void balance(hls::stream<T>& one, hls::stream<T> (&many)[Count], size_t depth, size_t depth_of_many) {
    one.set_depth(depth + Count * depth_of_many);
    for (auto& port : many) port.route(&one, 1);
}

} // namespace fpgart

#define FPGART_N_PORTS(policy, join, one, many)                                                    \
    template <class T, unsigned Count, unsigned Depth = 2, unsigned PortDepth = 0> struct policy { /* NOLINT(bugprone-macro-parentheses) */ \
        stream<T> one, many[Count]; /* NOLINT(bugprone-macro-parentheses) */                           \
        policy(const char* name = nullptr) : one(name) { fpgart::join(one, many, Depth, PortDepth); } \
    }

namespace hls {
namespace split {
FPGART_N_PORTS(round_robin, take_turns, in, out);
FPGART_N_PORTS(load_balance, balance, in, out);
} // namespace split
namespace merge {
FPGART_N_PORTS(round_robin, take_turns, out, in);
FPGART_N_PORTS(load_balance, balance, out, in);
} // namespace merge
} // namespace hls

#undef FPGART_N_PORTS

#endif
