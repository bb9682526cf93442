// The simulated board counts at the rates that the remarks state.

kernel void gather(global const int* in, global const int* order, global int* out, int n, int rounds) {
    for (int round = 0; round < rounds; round++)
        for (int i = 0; i < n; i++) {
            int from = order[i] % n; // global read, stalls 4%
            out[i] += in[from] + round; // global read, stalls 62%
        }
}

kernel void smooth(global int* x, int n, int rounds) {
    for (int round = 0; round < rounds; round++)
        for (int i = 1; i < n; i++)
            x[i] = (x[i - 1] + x[i]) / 2; // global write, stalls 21%
}
