// An edge filter over a line buffer, which is a shift register of two rows and three pixels.
#ifndef WIDTH
#define WIDTH 1920
#endif
kernel void first(global const float* restrict in, global float* restrict out, int n) {
    float rows[2 * WIDTH + 3];
    #pragma unroll
    for (int i = 0; i < 2 * WIDTH + 3; i++) rows[i] = 0;
    for (int pixel = 0; pixel < n; pixel++) {
        #pragma unroll
        for (int i = 2 * WIDTH + 2; i > 0; i--) rows[i] = rows[i - 1];
        rows[0] = in[pixel];
        float across = 0, down = 0;
        #pragma unroll
        for (int i = 0; i < 3; i++) {
            const float weight = i == 1 ? 2 : 1;
            across += weight * (rows[i * WIDTH] - rows[i * WIDTH + 2]);
            down += weight * (rows[i] - rows[2 * WIDTH + i]);
        }
        out[pixel] = fabs(across) + fabs(down);
    }
}
