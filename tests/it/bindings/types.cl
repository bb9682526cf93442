// Each kind of type that a kernel can take, with names that Rust has uses for.
typedef struct point { float x, y; } Point;
typedef enum { SLOW, FAST = 7, BACK = -2 } Mode;
typedef union { uint bits; float real; uchar bytes[6]; } Word;
typedef struct __attribute__((packed)) { char tag; int count; short3 at; } Packed;
typedef struct __attribute__((aligned(64))) { char flag; } Line;
typedef struct {
    char kind;
    float3 normal;
    Point corners[2][3];
    half weight;
    Mode mode;
    Word word;
    struct { long id; uchar live; } inner;
    union { int as_int; float as_float; };
    Packed packed;
    float3 rays[2];
    int type, self, fn;
    Line line;
    bool flag;
} Scene;
typedef struct { int größe; } Result;
typedef struct { short a$b; } u8;
typedef struct { int n; } Kernels;
typedef float real;

// Writes each field, so that the host sees where the compiler has put it.
kernel void fill(global Scene* scenes, int at) {
    global Scene* s = scenes + at;
    s->kind = -3;
    s->normal = (float3)(1, 2, 3);
    s->corners[1][2].y = 4;
    vstore_half(0.5f, 0, &s->weight);
    s->mode = BACK;
    s->word.real = 1;
    s->inner.id = 1L << 40;
    s->inner.live = 5;
    s->as_int = 6;
    s->packed.count = 7;
    s->packed.at = (short3)(8, 9, 10);
    s->rays[1].z = 11;
    s->type = 12, s->self = 13, s->fn = 14;
    s->line.flag = 15;
    s->flag = true;
}

kernel void load(global real* out, Point in, constant struct point* more, float3 v, Mode mode,
                 global const float3* rows, local Point* tile, global const void* any) {
    tile[1] = more[1];
    *out = in.y + tile[1].x + v.z + mode + rows[1].x + *(global const uchar*)any;
}

kernel void match(global Result* r, u8 self, Kernels kernels) {
    r[get_global_id(0)].größe = self.a$b + kernels.n;
}

kernel void picture(read_only image2d_t image) {}
