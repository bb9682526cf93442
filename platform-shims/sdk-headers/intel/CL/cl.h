// The system's header, as Intel's SDK sets it up. The calls that its hosts make are not deprecated there.
#pragma GCC system_header

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif

#if __has_include_next(<CL/cl.h>)
#include_next <CL/cl.h>
#else
#error "The OpenCL headers are not installed. On Debian and Ubuntu: apt install ocl-icd-opencl-dev"
#endif
