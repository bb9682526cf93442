/* A host in a vendor's style: vendor PLATFORM BITSTREAM. It adds two vectors with vadd. */
#include "check.h"

#define CL_CHANNEL_2_INTELFPGA (2 << 16)
#define CL_MEM_EXT_PTR_XILINX (1u << 31)
typedef struct { unsigned flags; void *obj, *param; } cl_mem_ext_ptr_t;

enum { COUNT = 1024 };
static float a[COUNT] __attribute__((aligned(4096))), sum[COUNT] __attribute__((aligned(4096)));

int main(int argc, char** argv) {
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    char name[256];
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
    EXPECT(strstr(name, argv[1]));
    int is_xilinx = !strcmp(name, "Xilinx");
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL));
    cl_context context = clCreateContextFromType(properties, CL_DEVICE_TYPE_ACCELERATOR, NULL, NULL, &status);
    OK(status);
    cl_command_queue queue = clCreateCommandQueue(context, device, is_xilinx ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0, NULL);

    size_t size;
    const unsigned char* binary = (unsigned char*)read_file(argv[2], &size);
    cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status);
    OK(status);
    if (!is_xilinx) OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, is_xilinx ? "vadd:{vadd_1}" : "vadd", &status);
    OK(status);

    cl_mem buffers[2];
    for (int i = 0; i < COUNT; i++) a[i] = i;
    for (int i = 0; i < 2; i++) {
        cl_mem_ext_ptr_t extension = {1u << 31, i ? sum : a, NULL};
        buffers[i] = is_xilinx
            ? clCreateBuffer(context, CL_MEM_USE_HOST_PTR | CL_MEM_EXT_PTR_XILINX, sizeof a, &extension, &status)
            : clCreateBuffer(context, CL_MEM_COPY_HOST_PTR | (argc > 3 ? 0 : CL_CHANNEL_2_INTELFPGA), sizeof a, a, &status);
        OK(status);
    }
    cl_uint n = COUNT;
    SET(kernel, 0, buffers[0]);
    SET(kernel, 1, buffers[0]);
    SET(kernel, 2, buffers[1]);
    SET(kernel, 3, n);
    cl_event moved, ran;
    OK(clEnqueueMigrateMemObjects(queue, 1, buffers, 0, 0, NULL, &moved));
    OK(clEnqueueTask(queue, kernel, 1, &moved, &ran));
    if (is_xilinx) {
        OK(clEnqueueMigrateMemObjects(queue, 1, buffers + 1, CL_MIGRATE_MEM_OBJECT_HOST, 1, &ran, NULL));
    } else {
        cl_int (*dump)(cl_event) = clGetExtensionFunctionAddressForPlatform(platform, "clGetProfileInfoIntelFPGA");
        if (argc == 3) OK(dump(ran));
        OK(clEnqueueReadBuffer(queue, buffers[1], CL_FALSE, 0, sizeof sum, sum, 0, NULL, NULL));
    }
    OK(clFinish(queue));
    printf("sum[9] = %g\n", sum[9]);
    OK(clReleaseEvent(moved) | clReleaseEvent(ran) | clReleaseKernel(kernel));
    OK(clReleaseMemObject(buffers[0]) | clReleaseMemObject(buffers[1]) | clReleaseProgram(program));
    OK(clReleaseCommandQueue(queue) | clReleaseContext(context));
}
