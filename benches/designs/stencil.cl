// A five-point stencil with one work-item for each cell, on rows of 1,024.
__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void first(global const float* restrict in, global float* restrict out, int n) {
    const int at = get_global_id(0), x = at % 1024, y = at / 1024, rows = n / 1024;
    const float west = in[x > 0 ? at - 1 : at], east = in[x < 1023 ? at + 1 : at];
    const float north = in[y > 0 ? at - 1024 : at], south = in[y < rows - 1 ? at + 1024 : at];
    out[at] = 0.5f * in[at] + 0.125f * (west + east + north + south);
}
