/* Talks to a running kernel through Intel's host pipes. */
#include "check.h"

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    size_t size;
    const char* source = read_file("echo.cl", &size);
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
#define EXTENSION(name) clGetExtensionFunctionAddressForPlatform(platform, name)
    cl_int (*read_one)(cl_mem, void*) = EXTENSION("clReadPipeIntelFPGA");
    cl_int (*write_one)(cl_mem, const void*) = EXTENSION("clWritePipeIntelFPGA");
    void* (*map)(cl_mem, cl_map_flags, size_t, size_t*, cl_int*) = EXTENSION("clMapHostPipeIntelFPGA");
    cl_int (*unmap)(cl_mem, void*, size_t, size_t*) = EXTENSION("clUnmapHostPipeIntelFPGA");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "echo", NULL);
    cl_mem in = clCreatePipe(context, CL_MEM_HOST_WRITE_ONLY, 4, 8, NULL, NULL);
    cl_mem out = clCreatePipe(context, CL_MEM_HOST_READ_ONLY, 4, 8, NULL, NULL);
    SET(kernel, 0, in);
    SET(kernel, 1, out);
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    OK(clFlush(queue));

    int item = 5;
    EXPECT(read_one(out, &item) != CL_SUCCESS);
    OK(write_one(in, &item));
    while (read_one(out, &item)) {}
    int* two = map(in, 0, 8, &size, &status);
    EXPECT(item == 6 && status == CL_SUCCESS && size == 8);
    two[0] = 10, two[1] = 20;
    OK(unmap(in, two, 8, NULL));
    OK(clFinish(queue));
    two = map(out, 0, 64, &size, &status);
    EXPECT(size == 8 && two[0] == 11 && two[1] == 21);
    OK(unmap(out, two, 8, NULL));
    puts("passed");
}
