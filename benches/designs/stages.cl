// A pipeline whose two ends and STAGES autorun kernels each run Newton's method on every item.
#pragma OPENCL EXTENSION cl_intel_channels : enable
channel float links[STAGES + 1] __attribute__((depth(65536)));

float root_of_next(float x) {
    float root = 1;
    for (int i = 0; i < 16; i++) root = 0.5f * (root + (x + 1) / root);
    return root;
}

kernel void first(global const float* restrict in, global float* restrict out, int n) {
    for (int i = 0; i < n; i++) write_channel_intel(links[0], root_of_next(in[i]));
}

#if STAGES
__attribute__((max_global_work_dim(0), autorun, num_compute_units(STAGES)))
kernel void stage(void) {
    for (;;) write_channel_intel(links[get_compute_id(0) + 1], root_of_next(read_channel_intel(links[get_compute_id(0)])));
}
#endif

kernel void second(global const float* restrict in, global float* restrict out, int n) {
    for (int i = 0; i < n; i++) out[i] = root_of_next(read_channel_intel(links[STAGES]));
}
