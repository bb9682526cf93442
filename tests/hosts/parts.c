/* Links a kernel with barriers from two sources and a header, and prints what it makes of 0 to 7. */
#include "check.h"

static cl_context context;

static cl_program source_of(const char* text) { return clCreateProgramWithSource(context, 1, &text, NULL, NULL); }

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    const char* name = "swap.h";
    cl_program header = source_of("int swapped(local int* tile, int x);");
    cl_program parts[] = {
        source_of("#include \"swap.h\"\n"
                  "kernel void k(global int* o) { local int t[8]; int id = get_local_id(0); o[id] = swapped(t, id); }"),
        source_of("int swapped(local int* tile, int x) {\n"
                  "tile[get_local_id(0)] = x; barrier(CLK_LOCAL_MEM_FENCE); return tile[LAST - get_local_id(0)]; }"),
    };
    OK(clCompileProgram(parts[0], 0, NULL, "", 1, &header, &name, NULL, NULL));
    OK(clCompileProgram(parts[1], 0, NULL, "-DLAST=7", 0, NULL, NULL, NULL, NULL));
    cl_int status;
    cl_program program = clLinkProgram(context, 0, NULL, NULL, 2, parts, NULL, NULL, &status);
    OK(status);
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    for (size_t length = 8; length >= 7; length--) {
        int results[8] = {0};
        const size_t items = 8;
        cl_mem buffer = clCreateBuffer(context, 0, length * sizeof(int), NULL, NULL);
        OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), (const void*)&buffer));
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL));
        status = clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, length * sizeof(int), results, 0, NULL, NULL);
        printf("%d %d\n", status, results[1]);
    }
    return 0;
}
