// C = A * B on a grid of 8 x 8 cells. Each cell sums one element of a tile of C, while the rows of
// A flow through the grid to the right and the columns of B flow down.
#pragma OPENCL EXTENSION cl_intel_channels : enable

#define SIDE 8

typedef struct {
    float value;
    int is_last;  // Ends a sum, so that the cells need not know the size.
} term;

channel term across[SIDE][SIDE] __attribute__((depth(16)));
channel float down[SIDE][SIDE] __attribute__((depth(16)));
channel float sums[SIDE][SIDE] __attribute__((depth(2)));

// The matrices are n x n, and n is a multiple of SIDE.
kernel void feed(global const float* restrict a, global const float* restrict b, int n) {
    for (int top = 0; top < n; top += SIDE)
        for (int left = 0; left < n; left += SIDE)
            for (int k = 0; k < n; k++) {
                #pragma unroll
                for (int i = 0; i < SIDE; i++) {
                    write_channel_intel(across[i][0], ((term){a[(top + i) * n + k], k == n - 1}));
                    write_channel_intel(down[0][i], b[k * n + left + i]);
                }
            }
}

__attribute__((max_global_work_dim(0), autorun, num_compute_units(SIDE, SIDE)))
kernel void cell(void) {
    const int row = get_compute_id(0), column = get_compute_id(1);
    float sum = 0;
    while (1) {
        term a = read_channel_intel(across[row][column]);
        float b = read_channel_intel(down[row][column]);
        if (column + 1 < SIDE) write_channel_intel(across[row][column + 1], a);
        if (row + 1 < SIDE) write_channel_intel(down[row + 1][column], b);
        sum += a.value * b;
        if (a.is_last) {
            write_channel_intel(sums[row][column], sum);
            sum = 0;
        }
    }
}

kernel void collect(global float* restrict c, int n) {
    for (int top = 0; top < n; top += SIDE)
        for (int left = 0; left < n; left += SIDE) {
            #pragma unroll
            for (int i = 0; i < SIDE * SIDE; i++) {
                int row = i / SIDE, column = i % SIDE;
                c[(top + row) * n + left + column] = read_channel_intel(sums[row][column]);
            }
        }
}
