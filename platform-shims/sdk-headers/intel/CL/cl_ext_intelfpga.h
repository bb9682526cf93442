// Intel's extensions to OpenCL for FPGAs, as far as fpgart answers them.
#pragma once

#include <CL/cl.h>

// A buffer's bank is a number in three bits of its flags.
#define CL_CHANNEL_AUTO_INTELFPGA 0
#define CL_CHANNEL_1_INTELFPGA 0x10000
#define CL_CHANNEL_2_INTELFPGA 0x20000
#define CL_CHANNEL_3_INTELFPGA 0x30000
#define CL_CHANNEL_4_INTELFPGA 0x40000
#define CL_CHANNEL_5_INTELFPGA 0x50000
#define CL_CHANNEL_6_INTELFPGA 0x60000
#define CL_CHANNEL_7_INTELFPGA 0x70000
#define CL_MEM_HETEROGENEOUS_INTELFPGA 0x80000

#define CL_CONTEXT_COMPILER_MODE_INTELFPGA 0x40F0
#define CL_CONTEXT_COMPILER_MODE_OFFLINE_INTELFPGA 0
#define CL_CONTEXT_COMPILER_MODE_PRELOADED_BINARY_ONLY_INTELFPGA 3
#define CL_DEVICE_CORE_TEMPERATURE_INTELFPGA 0x40F3

#define CL_PIPE_FULL (-1111)
#define CL_PIPE_EMPTY (-1112)

// Older releases have these calls of OpenCL 2.0 under names of their own.
#define clCreatePipeIntelFPGA clCreatePipe
#define clSVMAllocIntelFPGA clSVMAlloc
#define clSVMFreeIntelFPGA clSVMFree
#define clSetKernelArgSVMPointerIntelFPGA clSetKernelArgSVMPointer

// Hosts either link to a call or look it up, and then need the type of its address.
#define FPGART_EXTENSION(result, name, parameters) \
    result name parameters;                        \
    typedef __typeof__(&(name)) name##_fn

#ifdef __cplusplus
extern "C" {
#endif

FPGART_EXTENSION(cl_int, clReadPipeIntelFPGA, (cl_mem host_pipe, void* packet));
FPGART_EXTENSION(cl_int, clWritePipeIntelFPGA, (cl_mem host_pipe, void* packet));
FPGART_EXTENSION(void*, clMapHostPipeIntelFPGA,
                 (cl_mem host_pipe, cl_map_flags flags, size_t wanted, size_t* mapped, cl_int* status));
FPGART_EXTENSION(cl_int, clUnmapHostPipeIntelFPGA,
                 (cl_mem host_pipe, void* mapping, size_t wanted, size_t* unmapped));
FPGART_EXTENSION(cl_int, clGetProfileInfoIntelFPGA, (cl_event launch));
FPGART_EXTENSION(cl_int, clGetProfileDataDeviceIntelFPGA,
                 (cl_device_id device, cl_program program, cl_bool of_launches, cl_bool of_autoruns,
                  cl_bool clears, size_t room, void* value, size_t* size, cl_int* status));
FPGART_EXTENSION(void*, clGetBoardExtensionFunctionAddressIntelFPGA,
                 (const char* name, cl_device_id device));

#ifdef __cplusplus
}
#endif

#undef FPGART_EXTENSION
