// Three dense layers of 32 neurons, as autorun kernels that pass whole vectors on.
#pragma OPENCL EXTENSION cl_intel_channels : enable
#define WIDTH 32
typedef struct { float at[WIDTH]; } Vector;
channel Vector links[4] __attribute__((depth(1024)));

kernel void first(global const float* restrict in, global float* restrict out, int n) {
    for (int start = 0; start < n; start += WIDTH) {
        Vector given;
        #pragma unroll
        for (int i = 0; i < WIDTH; i++) given.at[i] = in[start + i];
        write_channel_intel(links[0], given);
    }
}

__attribute__((max_global_work_dim(0), autorun, num_compute_units(3)))
kernel void layer(void) {
    const int place = get_compute_id(0);
    float weights[WIDTH][WIDTH];
    for (int i = 0; i < WIDTH; i++)
        for (int j = 0; j < WIDTH; j++) weights[i][j] = ((i * 7 + j * 3 + place) % 11 - 4) / 32.0f;
    for (;;) {
        const Vector given = read_channel_intel(links[place]);
        Vector result;
        for (int j = 0; j < WIDTH; j++) result.at[j] = 0;
        for (int i = 0; i < WIDTH; i++)
            for (int j = 0; j < WIDTH; j++) result.at[j] += weights[i][j] * given.at[i];
        for (int j = 0; j < WIDTH; j++) result.at[j] = result.at[j] > 0 ? result.at[j] : 0;
        write_channel_intel(links[place + 1], result);
    }
}

kernel void second(global const float* restrict in, global float* restrict out, int n) {
    for (int start = 0; start < n; start += WIDTH) {
        const Vector result = read_channel_intel(links[3]);
        #pragma unroll
        for (int i = 0; i < WIDTH; i++) out[start + i] = result.at[i];
    }
}
