// Transforms of 512 complex points, in place in on-chip memory, by one work-item.
#define POINTS 512
kernel void first(global const float* restrict in, global float* restrict out, int n) {
    float2 twiddles[POINTS / 2], points[POINTS];
    for (int i = 0; i < POINTS / 2; i++) twiddles[i] = (float2)(cospi(2.0f * i / POINTS), -sinpi(2.0f * i / POINTS));
    for (int start = 0; start < n; start += 2 * POINTS) {
        for (int i = 0; i < POINTS; i++) points[i] = vload2(i, in + start);
        for (int gap = POINTS / 2, step = 1; gap > 0; gap /= 2, step *= 2) {
            for (int pair = 0; pair < POINTS / 2; pair++) {
                const int within = pair & (gap - 1), low = 2 * (pair - within) + within;
                const float2 a = points[low], b = points[low + gap], turn = twiddles[within * step], less = a - b;
                points[low] = a + b;
                points[low + gap] = (float2)(less.x * turn.x - less.y * turn.y, less.x * turn.y + less.y * turn.x);
            }
        }
        for (int i = 0; i < POINTS; i++) vstore2(points[i], i, out + start);
    }
}
