// Intel's Makefiles look for this file to see whether the SDK is installed.
#pragma GCC system_header

#include <CL/cl.h>
#include_next <CL/opencl.h>

// The helpers of Altera's examples count on older C++ libraries, whose headers brought this in.
#include <time.h>
