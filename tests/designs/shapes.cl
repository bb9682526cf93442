// Shapes that defeat text rewriting. `collect` writes 1, 2, 3 and so on if all of them hold.
#pragma OPENCL EXTENSION cl_altera_channels : enable;

#define FIFO channel
#define get read_channel_altera
#define NAMED(n) lane_##n
#define WIDTH 2

enum { ROWS = 2 };
constant int COLUMNS_DEEP = 3;
const int unplaced = 11;
typedef int channel_vec;
typedef union { float f[3]; int i; } float12;

extern channel int late;
FIFO int NAMED(a), NAMED(b) __attribute((depth(sizeof(int) * WIDTH)));
__attribute__((depth(COLUMNS_DEEP))) channel int2 grid[ROWS][3][2];
channel struct pair { char tag; long values[2]; } pairs, more_pairs __attribute__((depth(0))) __attribute__((depth(2)));
channel bool flags;
typedef enum { LOW, HIGH = 9 } level;
channel level __attribute__((depth(4))) levels;
channel float12 unions;
channel int late __attribute__((depth(5)));
channel unsigned char narrow;

// read_channel_intel(in_a_comment);
int through(channel int from);
static void put(channel int to, int value) { write_channel_intel(to, value); }
int through(channel int from) { return get(from); }

int scaled(int x) {
    constant int table[2] = {1, 2};
    static const int unit = 1;
    return x * table[1] * unit;
}

kernel void produce(void) {
    put(lane_a, 1);
    write_channel_intel((lane_b), 2.9f);
    int i = 0;
    write_channel_intel(grid[i++][2][1], ((int2)(3, 4)));
    write_channel_intel(pairs, (struct pair){1, {5, 6}});
    write_channel_intel(more_pairs, read_channel_intel(pairs));
    (void)write_channel_nb_altera(flags, 77);
    write_channel_intel(levels, HIGH);
    {
        channel_vec lane_a = 10, grid = lane_a;
        write_channel_intel(unions, ((float12){.i = __fpga_reg(__fpga_reg(grid))}));
    }
    #pragma unroll WIDTH
    again: for (int k = 0; k < 2; k++) write_channel_intel(i == 1 ? late : lane_b, unplaced + k);
    write_channel_intel(narrow, 256 + 13);
    write_channel_intel(late, write_channel_nb_intel(narrow, 0) ? 0 : scaled(7));
}

kernel void collect(global int out[]) {
    *out++ = through(lane_a);
    *out++ = get(NAMED(b));
    int2 two = get(grid[0][2][1]);
    *out++ = two.x;
    *out++ = two.y;
    struct pair pair = get(more_pairs);
    *out++ = pair.values[0];
    *out++ = pair.values[1];
    *out++ = get(flags) + 6;
    bool valid = true;
    read_channel_nb_intel(flags, &valid);
    *out++ = valid ? 0 : 8;
    *out++ = get(levels);
    mem_fence(CLK_GLOBAL_MEM_FENCE | CLK_CHANNEL_MEM_FENCE);
    *out++ = get(unions).i;
    *out++ = get(late);
    *out++ = get(late);
    int last = get(late);
    __pipelined_store(out++, get(narrow));
    *out++ = last;
}
