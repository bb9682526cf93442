// Adds two vectors. It is a single work-item kernel, which FPGA compilers turn into a pipeline.
kernel void vadd(global const float* restrict a, global const float* restrict b,
                 global float* restrict sum, uint n) {
    for (uint i = 0; i < n; i++) {
        sum[i] = a[i] + b[i];
    }
}
