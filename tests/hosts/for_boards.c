/* for_boards CASE: does what hosts for boards do and pocl does not expect, or makes mistakes. */
#include "check.h"

enum { COUNT = 64 };

static const char* SOURCE =
    "kernel void twice(global int16* x) { for (int i = 0; i < 2; i++) x[i] += x[i]; }"
    "__attribute__((reqd_work_group_size(16, 1, 1)))"
    "kernel void width(global int* x, uint rows) { x[get_global_id(0)] = get_local_size(0) + EXTRA; }"
    "kernel void spin(volatile global int* x) { while (!*x); }";

static cl_context context;
static cl_command_queue queue;
static cl_program program;

static cl_kernel kernel_on(const char* name, cl_mem buffer) {
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    return kernel;
}

static void migrate(cl_mem buffer, cl_mem_migration_flags flags) {
    OK(clEnqueueMigrateMemObjects(queue, 1, &buffer, flags, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void unaligned(void) {
    static int room[COUNT + 1] __attribute__((aligned(64)));
    int *x = room + 1, *told = NULL, seven = 7;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, COUNT * sizeof *x, x, NULL);
    cl_kernel twice = kernel_on("twice", buffer);
    OK(clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof(int*), &told, NULL));
    EXPECT(told == x);

    for (int i = 0; i < COUNT; i++) x[i] = i;
    OK(clEnqueueTask(queue, twice, 0, NULL, NULL));
    migrate(buffer, CL_MIGRATE_MEM_OBJECT_HOST);
    EXPECT(x[9] == 18 && x[40] == 40);

    x[9] = 1;
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof seven, &seven, 0, NULL, NULL));
    OK(clEnqueueFillBuffer(queue, buffer, &seven, sizeof seven, 4, 4, 0, NULL, NULL));
    migrate(buffer, 0);
    OK(clEnqueueTask(queue, twice, 0, NULL, NULL));
    int* mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, COUNT * sizeof *x, 0, NULL, NULL, NULL);
    EXPECT(mapped == x && x[0] == 14 && x[1] == 14 && x[9] == 2);
    x[33] = 100;
    OK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));

    cl_buffer_region upper = {COUNT / 2 * sizeof *x, COUNT / 2 * sizeof *x};
    cl_mem part = clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &upper, NULL);
    OK(clEnqueueTask(queue, kernel_on("twice", part), 0, NULL, NULL));
    migrate(part, CL_MIGRATE_MEM_OBJECT_HOST);
    EXPECT(x[33] == 200 && x[40] == 80 && x[9] == 2);
    OK(clReleaseMemObject(part) | clReleaseMemObject(buffer));
}

static void no_local_size(cl_mem buffer) {
    cl_kernel width = kernel_on("width", buffer);
    size_t global = COUNT;
    cl_int last = 0;
    SET(width, 1, last);
    OK(clEnqueueNDRangeKernel(queue, width, 1, NULL, &global, NULL, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof last, &last, 0, NULL, NULL));
    printf("%d\n", last);
}

static void mistakes(cl_mem buffer) {
    cl_kernel width = kernel_on("width", buffer);
    size_t global = COUNT, odd = COUNT - 1, local = 8;
    cl_uchar small = 3;
    cl_uint rows = 3;
    const char* broken = "kernel void k(void) { nonsense; }";
    EXPECT(!clCreateKernel(program, "thrice", NULL));
    EXPECT(clEnqueueNDRangeKernel(queue, width, 1, NULL, &global, NULL, 0, NULL, NULL) == CL_INVALID_KERNEL_ARGS);
    for (int i = 0; i < 3; i++) EXPECT(clSetKernelArg(width, 1, sizeof small, &small) == CL_INVALID_ARG_SIZE);
    EXPECT(clSetKernelArg(width, 2, sizeof rows, &rows) == CL_INVALID_ARG_INDEX);
    SET(width, 1, rows);
    EXPECT(clEnqueueNDRangeKernel(queue, width, 1, NULL, &global, &local, 0, NULL, NULL) == CL_INVALID_WORK_GROUP_SIZE);
    EXPECT(clEnqueueNDRangeKernel(queue, width, 1, NULL, &odd, NULL, 0, NULL, NULL) == CL_INVALID_WORK_GROUP_SIZE);
    EXPECT(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 256, sizeof rows, &rows, 0, NULL, NULL) == CL_INVALID_VALUE);
    EXPECT(!clCreateBuffer(context, 0, 0, NULL, NULL));
    EXPECT(clBuildProgram(clCreateProgramWithSource(context, 1, &broken, NULL, NULL), 0, NULL, "", NULL, NULL));
}

int main(int argc, char** argv) {
    static int zeros[COUNT];
    cl_device_id device;
    EXPECT(argc == 2);
    context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL);
    OK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), &device, NULL));
    queue = clCreateCommandQueue(context, device, 0, NULL);
    program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "-cl-kernel-arg-info", NULL, NULL));
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    if (!strcmp(argv[1], "unaligned")) unaligned();
    if (!strcmp(argv[1], "no-local-size")) no_local_size(buffer);
    if (!strcmp(argv[1], "mistakes")) mistakes(buffer);
    if (!strcmp(argv[1], "hang")) {
        no_local_size(buffer);
        OK(clEnqueueTask(queue, kernel_on("spin", clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4, zeros, NULL)), 0, NULL, NULL));
        OK(clFinish(queue));
    }
}
