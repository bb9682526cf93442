// These two meet the test at a flag in its own memory, which a device on the CPU can reach.
kernel void await_flag(ulong flag, global const int* in, global int* out) {
    while (!*(volatile global int*)flag) {}
    out[0] = in[0] + 1;
}

kernel void raise_flag(ulong flag, global int* out) {
    out[1] = 7;
    *(volatile global int*)flag = 1;
}
