// A test of memory bandwidth, which reads and writes sixteen words at a time.
#pragma OPENCL EXTENSION cl_intel_channels : enable
typedef struct { float at[16]; } Burst;
channel Burst bursts __attribute__((depth(4096)));

kernel void first(global const float* restrict in, global float* restrict out, int n) {
    for (int start = 0; start < n; start += 16) {
        Burst burst;
        #pragma unroll
        for (int i = 0; i < 16; i++) burst.at[i] = in[start + i];
        write_channel_intel(bursts, burst);
    }
}

kernel void second(global const float* restrict in, global float* restrict out, int n) {
    for (int start = 0; start < n; start += 16) {
        const Burst burst = read_channel_intel(bursts);
        #pragma unroll
        for (int i = 0; i < 16; i++) out[start + i] = burst.at[i];
    }
}
