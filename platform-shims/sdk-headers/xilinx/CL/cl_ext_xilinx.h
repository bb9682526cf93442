// Xilinx's extensions to OpenCL, for a machine that lacks XRT's own headers.
#pragma once
#pragma GCC system_header

#include <CL/cl.h>

// What a host passes in place of its memory with CL_MEM_EXT_PTR_XILINX. Each word has several names.
typedef struct cl_mem_ext_ptr_t {
    union {
        unsigned flags, banks, argidx;
    };
    union {
        void *obj, *host_ptr, *host_ptr_;
    };
    union {
        void *param, *unused1;
        cl_kernel kernel;
    };
} cl_mem_ext_ptr_t;

#define CL_MEM_EXT_PTR_XILINX 0x80000000

#define XCL_MEM_LEGACY 0
#define XCL_MEM_DDR_BANK0 0x1
#define XCL_MEM_DDR_BANK1 0x2
#define XCL_MEM_DDR_BANK2 0x4
#define XCL_MEM_DDR_BANK3 0x8
#define XCL_MEM_EXT_HOST_ONLY 0x20000000
#define XCL_MEM_EXT_P2P_BUFFER 0x40000000
#define XCL_MEM_TOPOLOGY 0x80000000

#define CL_MEM_BANK 0x1109
#define CL_DEVICE_PCIE_BDF 0x1120
#define CL_KERNEL_COMPUTE_UNIT_COUNT 0x1300

typedef cl_uint xcl_compute_unit_info;
#define XCL_COMPUTE_UNIT_NAME 0x1320
#define XCL_COMPUTE_UNIT_INDEX 0x1321
#define XCL_COMPUTE_UNIT_CONNECTIONS 0x1322
#define XCL_COMPUTE_UNIT_BASE_ADDRESS 0x1323

// Only XRT answers these, but AMD's examples name them whether or not they call them.
#ifdef __cplusplus
extern "C" {
#endif

cl_int xclGetComputeUnitInfo(cl_kernel kernel, cl_uint unit, xcl_compute_unit_info what, size_t room,
                             void* value, size_t* size);
cl_int xclGetMemObjDeviceAddress(cl_mem buffer, cl_device_id device, size_t room, void* address);
cl_int xclGetMemObjectFd(cl_mem buffer, int* descriptor);
cl_int xclGetMemObjectFromFd(cl_context context, cl_device_id device, cl_mem_flags flags, int descriptor,
                             cl_mem* buffer);

#ifdef __cplusplus
}
#endif
