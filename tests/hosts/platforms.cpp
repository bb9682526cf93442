// A host on Khronos's first C++ bindings: platforms PART. It runs on the platform with PART in its name.
#define __CL_ENABLE_EXCEPTIONS  // NOLINT(bugprone-reserved-identifier): the bindings' own switch
#include <CL/cl.hpp>
#include <CL/cl_ext_intelfpga.h>

#include <iostream>

int main(int argc, char** argv) {
    VECTOR_CLASS<cl::Platform> platforms;
    cl::Platform::get(&platforms);
    for (const cl::Platform& platform : platforms) {
        const std::string name = platform.getInfo<CL_PLATFORM_NAME>();
        if (argc != 2 || name.find(argv[1]) == std::string::npos) continue;
        cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform(), 0};
        const cl::Context context(CL_DEVICE_TYPE_ACCELERATOR, properties);

        const std::string source = "kernel void seven(global int* x) { *x = 7; }";
        const cl::Program program(context, cl::Program::Sources(1, {source.c_str(), source.size()}));
        program.build();
        cl::Kernel kernel(program, "seven");
        const cl::Buffer buffer(context, CL_CHANNEL_1_INTELFPGA, sizeof(cl_int));
        kernel.setArg(0, buffer);
        const cl::CommandQueue queue(context);
        queue.enqueueTask(kernel);
        cl_int result = 0;
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, sizeof result, &result);
        std::cout << name << ", of " << platforms.size() << ": " << result << '\n';
        return 0;
    }
    return 1;
}
