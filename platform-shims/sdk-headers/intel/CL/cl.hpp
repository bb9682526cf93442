// Intel's SDK has Khronos's first C++ bindings, which distributions have dropped. Their successor
// can be set to take the same calls.
#pragma GCC system_header

#if __has_include_next(<CL/cl.hpp>)
#include_next <CL/cl.hpp>
#elif !defined(FPGART_CL_HPP)
#define FPGART_CL_HPP

#ifndef CL_HPP_TARGET_OPENCL_VERSION
#define CL_HPP_TARGET_OPENCL_VERSION 120
#endif
#ifndef CL_HPP_MINIMUM_OPENCL_VERSION
#define CL_HPP_MINIMUM_OPENCL_VERSION 110
#endif
#if defined(__CL_ENABLE_EXCEPTIONS) && !defined(CL_HPP_ENABLE_EXCEPTIONS)
#define CL_HPP_ENABLE_EXCEPTIONS
#endif
#define CL_HPP_ENABLE_PROGRAM_CONSTRUCTION_FROM_ARRAY_COMPATIBILITY
#define CL_HPP_ENABLE_SIZE_T_COMPATIBILITY

#if __has_include(<CL/opencl.hpp>)
#include <CL/opencl.hpp>
#else
#include <CL/cl2.hpp>
#endif

#define VECTOR_CLASS std::vector

namespace cl {
using compatibility::make_kernel;
using STRING_CLASS = std::string;
}  // namespace cl

#endif
