/* A host that takes its bank flags from the vendor's header: banks BITSTREAM. It runs vadd. */
#include "check.h"

#include <CL/cl_ext.h>

enum { COUNT = 16, NAME_BYTES = 256 };

static cl_mem buffer_in_bank(cl_context context, float* numbers) {
    const size_t size = COUNT * sizeof *numbers;
#ifdef CL_MEM_EXT_PTR_XILINX
    cl_mem_ext_ptr_t place = {.flags = XCL_MEM_DDR_BANK1, .obj = numbers};
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR | CL_MEM_EXT_PTR_XILINX, size, &place, NULL);
#else
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR | CL_CHANNEL_2_INTELFPGA, size, numbers, NULL);
#endif
}

int main(int argc, char** argv) {
    EXPECT(argc == 2);
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    char name[NAME_BYTES];
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL));
    OK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);

    size_t size = 0;
    cl_int status = CL_SUCCESS;
    const unsigned char* binary = (unsigned char*)read_file(argv[1], &size);
    cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status);
    OK(status);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "vadd", &status);
    OK(status);

    float numbers[COUNT];
    for (int i = 0; i < COUNT; i++) numbers[i] = (float)i;
    cl_mem buffers[] = {buffer_in_bank(context, numbers), buffer_in_bank(context, numbers)};
    const cl_uint count = COUNT;
    for (cl_uint i = 0; i < 3; i++) OK(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i / 2]));
    SET(kernel, 3, count);
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, buffers[1], CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL));
    printf("%s: sum[9] = %g\n", name, numbers[9]);
    OK(clReleaseKernel(kernel) | clReleaseMemObject(buffers[0]) | clReleaseMemObject(buffers[1]));
    OK(clReleaseProgram(program) | clReleaseCommandQueue(queue) | clReleaseContext(context));
}
