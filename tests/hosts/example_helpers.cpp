// A host on the helpers of Intel's design examples, of which it has no copy. It runs vadd.aocx.
#include "AOCLUtils/aocl_utils.h"

using namespace aocl_utils;

void cleanup() { puts("cleaned up"); }

int main(int argc, char** argv) {
    const Options options(argc, argv);
    const auto count = options.get<cl_uint>("n");
    cl_uint device_count = 0;
    scoped_array<cl_device_id> devices;
    devices.reset(getDevices(findPlatform("intel(r) fpga"), CL_DEVICE_TYPE_ALL, &device_count));
    cl_context context = clCreateContext(nullptr, 1, devices, oclContextCallback, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, devices[0], CL_QUEUE_PROFILING_ENABLE, nullptr);
    checkError(setCwdToExeDir() ? CL_SUCCESS : CL_INVALID_VALUE, "cannot change the folder");
    const std::string path = getBoardBinaryFile(options.getNonOption(0).c_str(), devices[0]);
    cl_program program = createProgramFromBinary(context, path.c_str(), devices, 1);
    checkError(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr), "cannot build");
    cl_kernel kernel = clCreateKernel(program, "vadd", nullptr);

    const scoped_aligned_ptr<float> numbers(count);
    for (size_t i = 0; i < count; i++) numbers[i] = static_cast<float>(i);
    const size_t size = count * sizeof(float);
    for (cl_uint i = 0; i < 3; i++) {
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, numbers, nullptr);
        checkError(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffer), "cannot set argument %u", i);
        if (i < 2) continue;
        cl_event event = nullptr;
        checkError(clSetKernelArg(kernel, 3, sizeof count, &count), "cannot set the count");
        checkError(clEnqueueTask(queue, kernel, 0, nullptr, &event), "cannot launch");
        checkError(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, numbers, 0, nullptr, nullptr), "cannot read");
        if (options.get<bool>("timed") && getStartEndTime(event) > 0) puts("it took time");
    }
    printf("%s: sum[%u] = %g\n", getDeviceName(devices[0]).c_str(), count - 1, numbers[count - 1]);
}
