// A row of four cells. Each holds eight taps of a filter, and passes the samples and the sums on.
#pragma OPENCL EXTENSION cl_intel_channels : enable
#define CELLS 4
channel float samples[CELLS + 1] __attribute__((depth(65536))), sums[CELLS + 1] __attribute__((depth(65536)));

kernel void first(global const float* restrict in, global float* restrict out, int n) {
    for (int i = 0; i < n; i++) {
        write_channel_intel(samples[0], in[i]);
        write_channel_intel(sums[0], 0.0f);
    }
}

__attribute__((max_global_work_dim(0), autorun, num_compute_units(CELLS)))
kernel void cell(void) {
    const int place = get_compute_id(0);
    float window[9] = {0};
    for (;;) {
        #pragma unroll
        for (int i = 8; i > 0; i--) window[i] = window[i - 1];
        window[0] = read_channel_intel(samples[place]);
        float sum = read_channel_intel(sums[place]);
        #pragma unroll
        for (int i = 0; i < 8; i++) sum += window[i] / (8 * place + i + 1);
        write_channel_intel(samples[place + 1], window[8]);
        write_channel_intel(sums[place + 1], sum);
    }
}

kernel void second(global const float* restrict in, global float* restrict out, int n) {
    for (int i = 0; i < n; i++) {
        read_channel_intel(samples[CELLS]);
        out[i] = read_channel_intel(sums[CELLS]);
    }
}
