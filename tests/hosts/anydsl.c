/* Drives libruntime.so as AnyDSL's generated code does. Its argument picks what it does. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
    do { if (!(condition)) { printf("line %d: not %s\n", __LINE__, #condition); exit(3); } } while (0)

void anydsl_info(void), anydsl_synchronize(int32_t), anydsl_random_seed(uint32_t), anydsl_sync_thread(int32_t);
const char* anydsl_device_name(int32_t);
bool anydsl_device_check_feature_support(int32_t, const char*);
void *anydsl_alloc(int32_t, int64_t), *anydsl_alloc_host(int32_t, int64_t), *anydsl_alloc_unified(int32_t, int64_t);
void *anydsl_get_device_ptr(int32_t, void*), *anydsl_aligned_malloc(size_t, size_t);
void anydsl_release(int32_t, void*), anydsl_release_host(int32_t, void*), anydsl_aligned_free(void*);
void anydsl_copy(int32_t, const void*, int64_t, int32_t, void*, int64_t, int64_t);
void anydsl_launch_kernel(int32_t, const char*, const char*, const uint32_t*, const uint32_t*, void**,
                          const uint32_t*, const uint32_t*, const uint32_t*, const uint8_t*, uint32_t);
uint64_t anydsl_get_micro_time(void), anydsl_get_nano_time(void), anydsl_get_kernel_time(void), anydsl_random_val_u64(void);
float anydsl_random_val_f32(void);
int32_t anydsl_isinff(float), anydsl_isnanf(float), anydsl_isfinitef(float);
int32_t anydsl_isinf(double), anydsl_isnan(double), anydsl_isfinite(double), anydsl_spawn_thread(void*, void*);
void anydsl_print_i16(int16_t), anydsl_print_i32(int32_t), anydsl_print_i64(int64_t), anydsl_print_u16(uint16_t);
void anydsl_print_u32(uint32_t), anydsl_print_u64(uint64_t), anydsl_print_f32(float), anydsl_print_f64(double);
void anydsl_print_char(char), anydsl_print_string(const char*), anydsl_print_flush(void);
void anydsl_parallel_for(int32_t, int32_t, int32_t, void*, void*);

enum { HOST = 0, CUDA = 1, OPENCL = 2, COUNT = 20000 };
enum { VALUE, BUFFER, STRUCT };
static const uint32_t one[3] = {1, 1, 1};
static int data[COUNT];

static void mark(int* marks, int32_t from, int32_t to) { while (from < to) marks[from++ + 5]++; }
static void set(int* flag) { *flag = 1; }

static void host(void) {
    char *a = anydsl_alloc(HOST, 8), *b = anydsl_alloc_host(HOST, 8), *c = anydsl_aligned_malloc(8, 256);
    EXPECT((size_t)a % 32 == 0 && (size_t)b % 4096 == 0 && (size_t)c % 256 == 0 && anydsl_get_device_ptr(HOST, b) == b);
    anydsl_copy(HOST, "..hello", 2, HOST, a, 1, 6);
    EXPECT(!strcmp(a + 1, "hello") && !anydsl_device_check_feature_support(HOST, "x"));
    anydsl_release(HOST, a), anydsl_release_host(HOST, b), anydsl_aligned_free(c);
    anydsl_random_seed(5489);
    EXPECT(anydsl_random_val_u64() == (3499211612ULL << 32 | 581869302) && anydsl_random_val_f32() == 3890346734.0f / 4294967296.0f);
    EXPECT(anydsl_isinff(INFINITY) && anydsl_isnanf(NAN) && !anydsl_isfinitef(NAN));
    EXPECT(anydsl_isinf(-INFINITY) == 1 && !anydsl_isnan(1) && anydsl_isfinite(1));
    EXPECT(anydsl_get_micro_time() <= anydsl_get_micro_time() && anydsl_get_nano_time() > 0);
    int marks[105] = {0}, flag = 0;
    anydsl_parallel_for(7, -5, 100, marks, mark), anydsl_parallel_for(0, -5, 100, marks, mark), anydsl_parallel_for(3, 4, 4, marks, mark);
    for (int i = 0; i < 105; i++) EXPECT(marks[i] == 2);
    int32_t id = anydsl_spawn_thread(&flag, set);
    anydsl_sync_thread(id);
    EXPECT(flag && anydsl_spawn_thread(&flag, set) == id);
    anydsl_sync_thread(id);
    anydsl_print_i16(-1), anydsl_print_i32(-2), anydsl_print_i64(-3), printf("|"), anydsl_print_u16(65535);
    anydsl_print_u32(5), anydsl_print_u64(-1), anydsl_print_char(' '), anydsl_print_f32(0.1f);
    anydsl_print_string(" "), anydsl_print_f64(1234567), anydsl_print_flush();
}

static void* uploaded(void) {
    void* buffer = anydsl_alloc(OPENCL, sizeof data);
    for (int i = 0; i < COUNT; i++) data[i] = i;
    anydsl_copy(HOST, data, 0, OPENCL, buffer, 0, sizeof data);
    return buffer;
}

static void chain(void) {
    void *x = uploaded(), *copy = anydsl_alloc(OPENCL, sizeof data);
    struct { int64_t term; char factor; } step = {1, 2};
    uint32_t grid[3] = {COUNT, 1, 1}, block[3] = {100, 1, 1};
    int n = COUNT;
    for (int round = 0; round < 2; round++) {
        anydsl_launch_kernel(OPENCL, "module.cl", "scale", grid, block, (void*[]){&x, &step},
                             (uint32_t[]){8, 9}, (uint32_t[]){8, 8}, (uint32_t[]){8, 16}, (uint8_t[]){BUFFER, STRUCT}, 2);
        step.term += 100;
        anydsl_launch_kernel(OPENCL, "module.cl", "negate", one, one, (void*[]){&x, &n},
                             (uint32_t[]){8, 4}, (uint32_t[]){8, 4}, (uint32_t[]){8, 4}, (uint8_t[]){BUFFER, VALUE}, 2);
    }
    anydsl_copy(OPENCL, x, 4, OPENCL, copy, 0, sizeof data - 4);
    anydsl_copy(OPENCL, copy, 0, HOST, data, 0, sizeof data);
    anydsl_release(OPENCL, x), anydsl_release(OPENCL, anydsl_alloc(OPENCL, 0)), anydsl_synchronize(OPENCL);
    printf("%d, timed: %d, on %s\n", data[COUNT - 2], anydsl_get_kernel_time() > 0, anydsl_device_name(OPENCL));
}

/* Both ends use one buffer, so ordering them by it would hang. */
static void stages(void) {
    void* x = uploaded();
    const char* names[] = {"produce", "relay", "kick", "consume"};
    for (int i = 0; i < 4; i++) {
        anydsl_launch_kernel(OPENCL, i == 3 ? "./stages.cl" : "stages.cl", names[i], one, one, (void*[]){&x}, (uint32_t[]){8}, (uint32_t[]){8},
                             (uint32_t[]){8}, (uint8_t[]){BUFFER}, i == 0 || i == 3);
        anydsl_release(OPENCL, uploaded());
    }
    anydsl_copy(OPENCL, x, 0, HOST, data, 0, sizeof data);
    printf("%d\n", data[1099]);
}

int main(int argc, char** argv) {
    if (!strcmp(argv[1], "host")) host();
    if (!strcmp(argv[1], "chain")) chain();
    if (!strcmp(argv[1], "stages")) stages();
    if (!strcmp(argv[1], "hls")) {
        void* x = uploaded();
        anydsl_launch_kernel(OPENCL, "module.cl", "hls_top", one, one, (void*[]){&x}, (uint32_t[]){8}, (uint32_t[]){8}, (uint32_t[]){8}, (uint8_t[]){BUFFER}, 1);
        anydsl_copy(OPENCL, x, 0, HOST, data, 0, sizeof data);
        printf("%d\n", data[1099]);
    }
    if (!strcmp(argv[1], "info")) anydsl_info(), puts(anydsl_device_name(OPENCL | 1 << 4));
    if (!strcmp(argv[1], "cuda")) anydsl_alloc(CUDA, 1);
    if (!strcmp(argv[1], "stray")) anydsl_copy(HOST, data, 0, OPENCL, data, 0, 4);
    if (!strcmp(argv[1], "unified")) {
        int *whole = anydsl_alloc_unified(OPENCL, 64), *x = whole + 3, *none = anydsl_alloc(OPENCL, 0), n = 1;
        anydsl_launch_kernel(OPENCL, "module.cl", "four_if_null", one, one, (void*[]){&x, &none},
                             (uint32_t[]){8, 8}, (uint32_t[]){8, 8}, (uint32_t[]){8, 8}, (uint8_t[]){BUFFER, BUFFER}, 2);
        anydsl_launch_kernel(OPENCL, "module.cl", "negate", one, one, (void*[]){&x, &n},
                             (uint32_t[]){8, 4}, (uint32_t[]){8, 4}, (uint32_t[]){8, 4}, (uint8_t[]){BUFFER, VALUE}, 2);
        anydsl_synchronize(OPENCL);
        printf("%d\n", *x);
    }
}
