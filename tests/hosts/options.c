/* Builds a source with options, again from its binary, and in two steps, and prints what each stores. */
#include "check.h"

static cl_context context;
static cl_device_id device;

static void run(cl_program program) {
    cl_kernel kernel = clCreateKernel(program, "store", NULL);
    cl_mem out = clCreateBuffer(context, 0, sizeof(int), NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    int value;
    SET(kernel, 0, out);
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    printf("%d ", value);
}

int main(int argc, char** argv) {
    const char *source = argv[1], *options = argv[2];
    cl_platform_id platform;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
    run(program);

    size_t size;
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char* binary = malloc(size);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    run(program);

    if (strstr(source, "channel")) return 0;
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clCompileProgram(program, 0, NULL, options, 0, NULL, NULL, NULL, NULL));
    run(clLinkProgram(context, 0, NULL, NULL, 1, &program, NULL, NULL, NULL));
}
