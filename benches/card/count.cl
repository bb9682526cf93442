kernel void count(global int* total) { *total += 1; }
