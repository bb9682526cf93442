/* What the OpenCL hosts share. */
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
    do { if (!(condition)) { printf("line %d: not %s\n", __LINE__, #condition); exit(3); } } while (0)
#define OK(call) \
    do { cl_int code = (call); if (code) { printf("line %d: status %d\n", __LINE__, code); exit(4); } } while (0)
#define SET(kernel, index, value) OK(clSetKernelArg(kernel, index, sizeof(value), &(value)))

static inline char* read_file(const char* path, size_t* size) {
    static char content[1 << 20];
    FILE* file = fopen(path, "rb");
    EXPECT(file);
    *size = fread(content, 1, sizeof content - 1, file);
    fclose(file);
    return content;
}
