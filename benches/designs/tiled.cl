// The square of a matrix of 256 by 256, once for each 65,536 elements, in tiles of local memory.
#define SIDE 256
#define TILE 16
#ifdef CHANNEL
#pragma OPENCL EXTENSION cl_intel_channels : enable
channel float results __attribute__((depth(4096)));
kernel void second(global const float* restrict in, global float* restrict out, int n) {
    for (int i = 0; i < n; i++) out[i] = read_channel_intel(results);
}
#endif

__attribute__((reqd_work_group_size(TILE * TILE, 1, 1)))
kernel void first(global const float* restrict in, global float* restrict out, int n) {
    local float left[TILE][TILE], right[TILE][TILE];
    const int x = get_local_id(0) % TILE, y = get_local_id(0) / TILE, tiles = SIDE / TILE;
    const int group = get_group_id(0), column = group % tiles * TILE, row = group / tiles % tiles * TILE;
    global const float* matrix = in + group / (tiles * tiles) * SIDE * SIDE;
    float sum = 0;
    for (int start = 0; start < SIDE; start += TILE) {
        left[y][x] = matrix[(row + y) * SIDE + start + x];
        right[y][x] = matrix[(start + y) * SIDE + column + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#ifdef CHANNEL
    write_channel_intel(results, sum);
#else
    out[get_global_id(0)] = sum;
#endif
}
