// The kernels of `fpgart selftest` and of the tests, which read each signature from its one line.

typedef struct {
    int offset;
    float gain;
    int shift;
} Params;

typedef float sample_t;

kernel void vadd(global const float* a, global const float* b, global float* sum, uint n) {
    for (uint i = 0; i < n; i++) sum[i] = a[i] + b[i];
}

kernel void step_up(global int* x, int factor, int term) {
    x[0] = x[0] * factor + term;
}

kernel void copy_one(global const int* from, global int* to) {
    to[0] = from[0];
}

kernel void mixed(global sample_t* out, Params by_value, constant Params* by_pointer, float4 four, int3 three, uchar small, ulong large) {
    out[0] = by_value.offset + by_value.gain * by_value.shift;
    out[1] = by_pointer->offset + by_pointer->gain * by_pointer->shift;
    out[2] = four.x + four.w;
    out[3] = three.x + three.z;
    out[4] = small + (large >> 40);
}

__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void reverse_groups(global int* x, local int* tile) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = tile[3 - get_local_id(0)];
}

kernel void coordinates(global int* out) {
    out[get_global_id(1) * get_global_size(0) + get_global_id(0)] = 10 * get_global_id(1) + get_global_id(0);
}

kernel void nothing(void) {}
