// A streaming low-pass filter: source -> smooth -> decimate -> sink.
#pragma OPENCL EXTENSION cl_intel_channels : enable

#define TAPS 8
#define DECIMATION 4

constant int weights[TAPS] = {1, 7, 21, 35, 35, 21, 7, 1};

channel short raw __attribute__((depth(16)));
channel int smoothed __attribute__((depth(16)));
channel int decimated __attribute__((depth(16)));

kernel void source(global const short* restrict samples, int count) {
    for (int i = 0; i < count; i++) write_channel_intel(raw, samples[i]);
}

// Its shift register lasts from one launch to the next, so a signal can come in blocks.
__attribute__((max_global_work_dim(0), autorun))
kernel void smooth(void) {
    short window[TAPS] = {0};
    while (1) {
        #pragma unroll
        for (int tap = TAPS - 1; tap > 0; tap--) window[tap] = window[tap - 1];
        window[0] = read_channel_intel(raw);

        int sum = 0;
        #pragma unroll
        for (int tap = 0; tap < TAPS; tap++) sum += weights[tap] * window[tap];
        write_channel_intel(smoothed, sum);
    }
}

__attribute__((max_global_work_dim(0), autorun))
kernel void decimate(void) {
    for (uint phase = 0;; phase++) {
        int sample = read_channel_intel(smoothed);
        if (phase % DECIMATION == 0) write_channel_intel(decimated, sample);
    }
}

kernel void sink(global int* restrict filtered, int count) {
    for (int i = 0; i < count; i++) filtered[i] = read_channel_intel(decimated);
}
