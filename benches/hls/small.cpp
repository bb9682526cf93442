// The usual first kernel, for timing a build.

#include <hls_stream.h>

static void load(const int* from, hls::stream<int>& to, int count) {
    for (int at = 0; at < count; at++) to.write(from[at]);
}

static void add(hls::stream<int>& left, hls::stream<int>& right, hls::stream<int>& sums, int count) {
    for (int at = 0; at < count; at++) sums.write(left.read() + right.read());
}

static void store(hls::stream<int>& from, int* to, int count) {
    for (int at = 0; at < count; at++) to[at] = from.read();
}

extern "C" void vadd(const int* a, const int* b, int* sum, int count) {
#pragma HLS DATAFLOW
    hls::stream<int> left, right, sums;
    load(a, left, count);
    load(b, right, count);
    add(left, right, sums, count);
    store(sums, sum, count);
}
