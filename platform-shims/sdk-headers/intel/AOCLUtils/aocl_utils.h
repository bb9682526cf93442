// The helpers that come with Intel's design examples. Many projects expect them beside their own
// folder or in the SDK, and have no copy. A project's own copy is always preferred, also where its
// folder comes later on the path.
#if __has_include_next(<AOCLUtils/aocl_utils.h>)
#include_next <AOCLUtils/aocl_utils.h>
#elif !defined(FPGART_AOCL_UTILS_H)
#define FPGART_AOCL_UTILS_H

#include <AOCLUtils/opencl.h>
#include <AOCLUtils/options.h>
#include <AOCLUtils/scoped_ptrs.h>

#endif
