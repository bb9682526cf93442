/* The baseline: plain OpenCL calls with no events. With -DTIMED it reads each launch's status and
 * device time, as fpgart does, and with -DANYDSL it goes through libruntime.so.
 * It takes DESIGN TASK COUNT BYTES PAIRS QUEUE and prints the seconds for one, as src/hosts.rs does. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define OK(call) do { if (call) { fprintf(stderr, "line %d failed\n", __LINE__); exit(1); } } while (0)

/* The kernel takes this many buffers, and then as many numbers. Only the last number changes. */
#define MOST_PAIRS 6
static int pairs, is_chained;
static char name[8];

#ifdef ANYDSL
void* anydsl_alloc(int, long long);
void anydsl_synchronize(int), anydsl_copy(int, const void*, long long, int, void*, long long, long long);
void anydsl_launch_kernel(int, const char*, const char*, const unsigned*, const unsigned*, void**, const unsigned*,
                          const unsigned*, const unsigned*, const unsigned char*, unsigned);
static const char* module;
static void *buffers[MOST_PAIRS], *addresses[2 * MOST_PAIRS];
static int numbers[MOST_PAIRS];
static unsigned sizes[2 * MOST_PAIRS];
static unsigned char kinds[2 * MOST_PAIRS];

static void open_design(const char* path, size_t bytes) {
    module = path;
    for (int i = 0; i < pairs; i++) {
        buffers[i] = anydsl_alloc(2, bytes);
        addresses[i] = &buffers[i], sizes[i] = 8, kinds[i] = 1;
        addresses[pairs + i] = &numbers[i], sizes[pairs + i] = 4;
    }
}
static void launch(int n) {
    static const unsigned one[] = {1, 1, 1};
    numbers[pairs - 1] = n;
    anydsl_launch_kernel(2, module, name, one, one, addresses, sizes, sizes, sizes, kinds, 2 * pairs);
}
static void finish(void) { anydsl_synchronize(2); }
static void upload(void* data, size_t bytes) { anydsl_copy(0, data, 0, 2, buffers[0], 0, bytes); }
static void download(void* data, size_t bytes) { anydsl_copy(2, buffers[0], 0, 0, data, 0, bytes); }
static void chain(void) { exit(1); }
#else
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffer;
static cl_event events[30000];
static int in_flight;
#ifndef TIMED
#define TIMED 0
#endif

static void open_design(const char* path, size_t bytes) {
    static char file[1 << 20];
    const char* start = file;
    size_t size = fread(file, 1, sizeof file - 1, fopen(path, "rb"));
    cl_platform_id platform;
    cl_device_id device;
    OK(clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = strstr(path, ".xclbin")
        ? clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char**)&start, NULL, NULL)
        : clCreateProgramWithSource(context, 1, &start, &size, NULL);
    OK(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    cl_command_queue_properties order = is_chained ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0;
    queue = clCreateCommandQueue(context, device, order | (TIMED ? CL_QUEUE_PROFILING_ENABLE : 0), NULL);
    kernel = clCreateKernel(program, name, NULL);
    for (int i = 0; i < pairs; i++) {
        buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
        OK(clSetKernelArg(kernel, i, sizeof buffer, &buffer) || clSetKernelArg(kernel, pairs + i, sizeof i, &i));
    }
}
static void launch(int n) {
    OK(clSetKernelArg(kernel, 2 * pairs - 1, sizeof n, &n));
    OK(clEnqueueTask(queue, kernel, 0, NULL, TIMED ? &events[in_flight++] : NULL));
}
static void finish(void) {
    OK(clFinish(queue));
    for (cl_ulong answer; in_flight > 0; clReleaseEvent(events[in_flight])) {
        OK(clGetEventInfo(events[--in_flight], CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &answer, NULL));
        OK(clGetEventProfilingInfo(events[in_flight], CL_PROFILING_COMMAND_START, 8, &answer, NULL));
        OK(clGetEventProfilingInfo(events[in_flight], CL_PROFILING_COMMAND_END, 8, &answer, NULL));
    }
}
static void upload(void* data, size_t bytes) { OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL)); }
static void download(void* data, size_t bytes) { OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL)); }
/* One round of a Vitis host's loop: a migration, three launches and a migration back, joined by events. */
static void chain(void) {
    static cl_event back;
    cl_event there, ran[3];
    OK(clEnqueueMigrateMemObjects(queue, 1, &buffer, 0, back != NULL, back ? &back : NULL, &there));
    if (back) clReleaseEvent(back);
    for (int i = 0; i < 3; i++) OK(clEnqueueTask(queue, kernel, 1, &there, &ran[i]));
    OK(clEnqueueMigrateMemObjects(queue, 1, &buffer, CL_MIGRATE_MEM_OBJECT_HOST, 3, ran, &back));
    clReleaseEvent(there);
    for (int i = 0; i < 3; i++) clReleaseEvent(ran[i]);
}
#endif

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int argc, char** argv) {
    int count = atoi(argv[3]), depth = atoi(argv[6]), is_transfer = !strcmp(argv[2], "transfer");
    is_chained = !strcmp(argv[2], "chained");
    snprintf(name, sizeof name, "put%d", pairs = atoi(argv[5]));
    size_t bytes = atol(argv[4]);
    char* data = memset(malloc(bytes), 1, bytes);
    open_design(argv[1], bytes);
    launch(0), finish(), upload(data, bytes), download(data, bytes);
    double start = now();
    for (int n = 0; n < count; n++) {
        if (is_transfer) upload(data, bytes), download(data, bytes);
        else if (is_chained) chain();
        else launch(n);
        if ((n + 1) % depth == 0) finish();
    }
    finish();
    printf("%g\n", (now() - start) / count);
    fflush(stdout);
    _Exit(0);
}
