#line 1 "<fpgart>"
// What every program starts with. The warnings would be about code of ours.
#pragma clang diagnostic ignored "-Wunused-value"
#pragma clang diagnostic ignored "-Wgnu-folding-constant"
#pragma clang diagnostic ignored "-Wpsabi"
#pragma clang diagnostic ignored "-Wempty-body"
#pragma clang diagnostic ignored "-Wdangling-else"
#pragma clang diagnostic ignored "-Waddress-of-packed-member"
// The vendors' rules report these, with the name that was meant.
#pragma clang diagnostic ignored "-Wunknown-attributes"

// A board rounds a product before it adds to it, and hosts compare with that bit for bit. pocl
// would fuse the two on a CPU that can.
#pragma OPENCL FP_CONTRACT OFF

// The annotations were for the typed tree alone.
#define __annotate__(...)

// Names in OpenCL C 1.2, and keywords in later versions. The layer takes the prefix off again.
#define pipe _cl_pipe
#define generic _cl_generic

// The source was preprocessed for a device that has these types, and may ask about them.
#ifndef cl_khr_fp16
typedef struct fpgart_no_half2 half2;
typedef struct fpgart_no_half3 half3;
typedef struct fpgart_no_half4 half4;
typedef struct fpgart_no_half8 half8;
typedef struct fpgart_no_half16 half16;
#endif

#define FPGART_UNSET(variable) __builtin_memset((__private void*)&variable, FPGART_UNSET_BYTE, sizeof variable)
