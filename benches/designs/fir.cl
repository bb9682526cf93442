// A filter of 64 taps over a short shift register.
#define TAPS 64
kernel void first(global const float* restrict in, global float* restrict out, int n) {
    float window[TAPS], taps[TAPS];
    for (int i = 0; i < TAPS; i++) window[i] = 0, taps[i] = in[i] / TAPS;
    for (int sample = 0; sample < n; sample++) {
        #pragma unroll
        for (int i = 0; i < TAPS - 1; i++) window[i] = window[i + 1];
        window[TAPS - 1] = in[sample];
        float sum = 0;
        #pragma unroll
        for (int i = 0; i < TAPS; i++) sum += window[i] * taps[i];
        out[sample] = sum;
    }
}
