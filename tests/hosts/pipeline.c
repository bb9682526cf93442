/* A host with the habits of those for Intel's boards. It runs `first` and `last` of pipeline.aocx. */
#include "check.h"

#include <CL/cl_ext.h>

static cl_event launch(cl_context context, cl_device_id device, cl_kernel kernel, cl_mem buffer) {
    cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_event event = NULL;
    OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    OK(clEnqueueTask(queue, kernel, 0, NULL, &event));
    return event;
}

/* Both ways of freeing take a block that is aligned to more than any type. */
static void share_pages(cl_context context, cl_device_id device) {
    enum { PAGE = 4096 };
    void* pages[2];
    for (int i = 0; i < 2; i++) {
        pages[i] = clSVMAllocAltera(context, 0, PAGE, PAGE);
        EXPECT(pages[i] != NULL && (size_t)pages[i] % PAGE == 0);
        memset(pages[i], 1, PAGE);
    }
    clSVMFreeAltera(context, pages[0]);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    OK(clEnqueueSVMFree(queue, 1, &pages[1], NULL, NULL, 0, NULL, NULL));
    OK(clFinish(queue));
}

int main(void) {
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    cl_int status = CL_SUCCESS;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL));
    const cl_context_properties properties[] = {
        CL_CONTEXT_COMPILER_MODE_INTELFPGA, CL_CONTEXT_COMPILER_MODE_PRELOADED_BINARY_ONLY_INTELFPGA, 0};
    cl_context context = clCreateContext(properties, 1, &device, NULL, NULL, &status);
    OK(status);
    share_pages(context, device);
    const cl_mem_properties_intel bank[] = {CL_MEM_CHANNEL_INTEL, 2, 0};
    cl_mem buffer = clCreateBufferWithPropertiesINTEL(context, bank, 0, sizeof(cl_int), NULL, &status);
    OK(status);

    size_t size = 0;
    const unsigned char* binary = (unsigned char*)read_file("pipeline.aocx", &size);
    cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    printf("a char of all ones is %d\n", (char)-1);
    cl_event first = launch(context, device, clCreateKernel(program, "first", NULL), buffer);
    cl_event last = launch(context, device, clCreateKernel(program, "last", NULL), buffer);
    OK(clWaitForEvents(1, &last));
    cl_ulong end = 0;
    OK(clGetEventProfilingInfo(first, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    EXPECT(end > 0);
    puts("both have ended");
}
