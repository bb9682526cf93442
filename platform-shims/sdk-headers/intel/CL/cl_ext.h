// Hosts for older releases of Intel's SDK expect its extensions here, also under Altera's names.
#pragma GCC system_header

#include <CL/cl.h>
#include_next <CL/cl_ext.h>

#include <CL/cl_ext_altera.h>
