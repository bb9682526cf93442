// One work-item for each element, with next to no work.
__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void first(global const float* restrict in, global float* restrict out, int n) {
    const int i = get_global_id(0);
    if (i < n) out[i] = 2 * in[i] + 1;
}
