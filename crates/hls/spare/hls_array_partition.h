// `hls::gather`: several elements of an array, which the board reads from its banks in one cycle.

#ifndef FPGART_HLS_ARRAY_PARTITION_H
#define FPGART_HLS_ARRAY_PARTITION_H

#include "hls_vector.h"

namespace hls {

template <class T, size_t Count> vector<T, Count> gather(const T* array, const vector<size_t, Count>& indices) {
    vector<T, Count> values;
    for (size_t lane = 0; lane < Count; lane++) values[lane] = array[indices[lane]];
    return values;
}

} // namespace hls

#endif
