/* threads BITSTREAM...: adds two vectors with vadd from each in turn. The board is opened, each
   program is made, and each launch is enqueued on a thread that then ends. */
#include <pthread.h>

#include "check.h"

enum { MOST_PROGRAMS = 2 };

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program programs[MOST_PROGRAMS];
static int made;
static cl_mem buffer;

static void* open_board(void* unused) {
    cl_platform_id platform;
    cl_int status;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    OK(status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    OK(status);
    return unused;
}

static void* make_program(void* path) {
    size_t size;
    cl_int status;
    const unsigned char* binary = (unsigned char*)read_file(path, &size);
    programs[made] = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status);
    OK(status);
    OK(clBuildProgram(programs[made++], 0, NULL, "", NULL, NULL));
    return NULL;
}

static void* launch(void* program) {
    cl_int status;
    cl_uint count = 1;
    cl_kernel kernel = clCreateKernel(program, "vadd", &status);
    OK(status);
    for (cl_uint i = 0; i < 3; i++) OK(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffer));
    SET(kernel, 3, count);
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    OK(clReleaseKernel(kernel));
    return NULL;
}

static void on_a_thread(void* (*job)(void*), void* data) {
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, job, data));
    EXPECT(!pthread_join(thread, NULL));
}

int main(int argc, char** argv) {
    float value = 3;
    cl_int status;
    EXPECT(argc <= 1 + MOST_PROGRAMS);
    on_a_thread(open_board, NULL);
    for (int i = 1; i < argc; i++) on_a_thread(make_program, argv[i]);
    buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, &status);
    OK(status);
    for (int i = 0; i < made; i++) {
        on_a_thread(launch, programs[i]);
        OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
        on_a_thread(launch, programs[i]);
        OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    }
    printf("%g\n", value);
}
