// A producer, an autorun stage and a consumer, in Intel's dialect.
#pragma OPENCL EXTENSION cl_intel_channels : enable

channel int raw __attribute__((depth(64)));
channel int tripled __attribute__((depth(64)));

kernel void produce(global const int* restrict in, int n) {
    for (int i = 0; i < n; i++) write_channel_intel(raw, in[i]);
}

__attribute__((max_global_work_dim(0), autorun))
kernel void triple(void) {
    while (1) write_channel_intel(tripled, 3 * read_channel_intel(raw));
}

kernel void consume(global int* restrict out, int n) {
    for (int i = 0; i < n; i++) out[i] = read_channel_intel(tripled);
}

// It has no arguments, but it is not autorun.
channel int ticks __attribute__((depth(1)));

kernel void tick(void) {
    write_channel_intel(ticks, 42);
}

kernel void count(global int* restrict out) {
    *out = read_channel_intel(ticks);
}
