/* extensions XCLBIN: an OpenCL host that asks XRT about its compute units and buffers. */
#include "check.h"

enum { COUNT = 1024, UNIT_COUNT = 0x1300, UNIT_NAME = 0x1320, MEM_BANK = 0x1109 };

typedef cl_int (*UnitInfo)(cl_kernel, cl_uint, cl_uint, size_t, void*, size_t*);

int main(int argc, char** argv) {
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    cl_int status = 0;
    size_t size = 0;
    EXPECT(argc == 2);
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    UnitInfo unit_info = (UnitInfo)clGetExtensionFunctionAddressForPlatform(platform, "xclGetComputeUnitInfo");
    EXPECT(unit_info);

    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    const unsigned char* binary = (const unsigned char*)read_file(argv[1], &size);
    cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status);
    OK(status);
    cl_kernel vadd = clCreateKernel(program, "vadd", &status);
    OK(status);
    cl_uint units = 0;
    OK(clGetKernelInfo(vadd, UNIT_COUNT, sizeof units, &units, NULL));
    printf("units");
    for (cl_uint unit = 0; unit < units; unit++) {
        char name[64];
        OK(unit_info(vadd, unit, UNIT_NAME, sizeof name, name, NULL));
        printf(" %s", name);
    }

    int data[COUNT], count = COUNT, bank = -1;
    cl_mem buffers[3];
    for (int at = 0; at < 3; at++) {
        for (int i = 0; i < COUNT; i++) data[i] = (at + 1) * i;
        buffers[at] = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof data, NULL, NULL);
        OK(clSetKernelArg(vadd, at, sizeof(cl_mem), &buffers[at]));
        if (at < 2) OK(clEnqueueWriteBuffer(queue, buffers[at], CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
    }
    SET(vadd, 3, count);
    OK(clEnqueueTask(queue, vadd, 0, NULL, NULL));
    data[21] = 0;
    OK(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
    OK(clGetMemObjectInfo(buffers[2], MEM_BANK, sizeof bank, &bank, NULL));
    printf(", bank %d, sum[21] = %d\n", bank, data[21]);
    return 0;
}
