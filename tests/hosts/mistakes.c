/* Runs k(o, n) of k.cl on its own memory, and ignores what comes of it. It never releases a thing.
   With a second argument it then divides by zero itself. */
#include "check.h"

int main(int count, char** arguments) {
    cl_platform_id platform;
    cl_device_id device;
    size_t size;
    const char* source = read_file("k.cl", &size);
    static _Alignas(4096) int memory[16];
    const int n = count > 1 ? atoi(arguments[1]) : 0;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, &size, NULL);
    OK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 8 * sizeof *memory, memory, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), (const void*)&buffer));
    SET(kernel, 1, n);
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    const cl_int status = clFinish(queue);
    printf("%d %d %d\n", status, memory[7], memory[8]);
    fflush(stdout);
    return count > 2 ? n / atoi(arguments[2]) : 0;
}
