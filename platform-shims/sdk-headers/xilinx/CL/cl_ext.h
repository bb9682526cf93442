// Hosts for SDAccel expect Xilinx's extensions here.
#pragma GCC system_header

#include_next <CL/cl_ext.h>

#include <CL/cl_ext_xilinx.h>
