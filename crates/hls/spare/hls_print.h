// `hls::print`.

#ifndef FPGART_HLS_PRINT_H
#define FPGART_HLS_PRINT_H

#include <cstdio>

namespace hls {

template <class T = int> void print(const char* format, T value = 0) {
    std::printf("HLS_PRINT: ");
    std::printf(format, value);
}

} // namespace hls

#endif
