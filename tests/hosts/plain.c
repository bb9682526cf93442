/* A host that builds tests/designs/pipeline.cl from source. Its argument picks what it does. */
#include "check.h"
#include <pthread.h>
#include <unistd.h>

enum { COUNT = 1000 };
static cl_context context;
static cl_device_id device;
static cl_kernel produce, consume;
static cl_mem out;
static int data[COUNT];
static volatile int called_with = 1;

static void called(cl_event event, cl_int status, void* unused) { called_with = status; }

static cl_int status_of(cl_event event) {
    cl_int status;
    OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

static void check_result(cl_command_queue queue, cl_event after) {
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof data, data, 1, &after, NULL));
    for (int i = 0; i < COUNT; i++) EXPECT(data[i] == 3 * i);
}

static void events(void) {
    cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_event gate = clCreateUserEvent(context, NULL), consumed, produced;
    OK(clEnqueueTask(queue, consume, 0, NULL, &consumed));
    OK(clEnqueueTask(queue, produce, 1, &gate, &produced));
    int changed = 0;
    SET(produce, 1, changed);
    OK(clSetEventCallback(consumed, CL_COMPLETE, called, NULL));
    OK(clFlush(queue));
    while (status_of(consumed) != CL_RUNNING) usleep(1000);
    usleep(200000);
    EXPECT(status_of(produced) > CL_RUNNING && called_with == 1);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    check_result(queue, consumed);
    OK(clFinish(queue));
    while (called_with) usleep(1000);

    cl_ulong times[4];
    cl_command_type type;
    for (int i = 0; i < 4; i++) OK(clGetEventProfilingInfo(consumed, CL_PROFILING_COMMAND_QUEUED + i, 8, times + i, NULL));
    EXPECT(times[0] <= times[1] && times[1] <= times[2] && times[3] - times[2] >= 200000000);
    OK(clGetEventInfo(consumed, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    EXPECT(type == CL_COMMAND_TASK);
}

static void one_queue(void) {
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_event consumed;
    OK(clEnqueueTask(queue, produce, 0, NULL, NULL));
    OK(clEnqueueTask(queue, consume, 0, NULL, &consumed));
    OK(clSetEventCallback(consumed, CL_COMPLETE, called, NULL));
    cl_int status = clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
    if (status == CL_SUCCESS) return check_result(queue, consumed);
    while (called_with == 1) usleep(1000);
    EXPECT(called_with < 0 && status_of(consumed) < 0 && clWaitForEvents(1, &consumed) == status);
    printf("the read failed with %d\n", status);
    exit(7);
}

static cl_command_queue shared_queue;

static void* launch_many(void* kernel) {
    for (int i = 0; i < 1000; i++) OK(clEnqueueTask(shared_queue, kernel, 0, NULL, NULL));
    return NULL;
}

/* Neither kernel moves an item. */
static void mishaps(cl_kernel first, cl_kernel second) {
    shared_queue = clCreateCommandQueue(context, device, 0, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, launch_many, first);
    launch_many(second);
    pthread_join(thread, NULL);
    OK(clFinish(shared_queue));

    cl_event gate = clCreateUserEvent(context, NULL), cancelled;
    EXPECT(clEnqueueTask(shared_queue, first, 1, NULL, NULL) == CL_INVALID_EVENT_WAIT_LIST);
    OK(clEnqueueTask(shared_queue, first, 1, &gate, &cancelled));
    /* Nobody holds the events of these, which fail with it. */
    for (int i = 0; i < 20; i++) {
        OK(clEnqueueTask(shared_queue, second, 0, NULL, NULL));
        OK(clEnqueueMigrateMemObjects(shared_queue, 1, &out, 0, 0, NULL, NULL));
    }
    OK(clSetUserEventStatus(gate, -1));
    EXPECT(clWaitForEvents(1, &cancelled) != CL_SUCCESS);
    EXPECT(clEnqueueTask(shared_queue, first, 1, &gate, NULL) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    OK(clEnqueueTask(shared_queue, first, 0, NULL, NULL));
    OK(clFinish(shared_queue));
}

int main(int argc, char** argv) {
    cl_platform_id platform;
    size_t size;
    char text[256];
    const char* source = read_file("pipeline.cl", &size);
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL), owner;
    OK(clBuildProgram(program, 0, NULL, "-cl-kernel-arg-info", NULL, NULL));
    cl_kernel kernels[5];
    cl_uint count;
    OK(clCreateKernelsInProgram(program, 5, kernels, &count));
    OK(clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof text, text, NULL));
    EXPECT(count == 5 && !strcmp(text, "produce;triple;consume;tick;count"));
    produce = kernels[0], consume = clCreateKernel(program, "consume", NULL);
    OK(clReleaseProgram(program));
    OK(clGetKernelInfo(produce, CL_KERNEL_PROGRAM, sizeof owner, &owner, NULL));
    OK(clGetKernelInfo(produce, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL));
    OK(clGetKernelArgInfo(produce, 0, CL_KERNEL_ARG_NAME, sizeof text, text, NULL));
    EXPECT(owner == program && count == 2 && !strcmp(text, "in"));

    int n = COUNT;
    for (int i = 0; i < COUNT; i++) data[i] = i;
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, sizeof data, data, NULL);
    cl_buffer_region half = {4096, sizeof data};
    out = clCreateSubBuffer(clCreateBuffer(context, 0, 8192, NULL, NULL), 0, CL_BUFFER_CREATE_TYPE_REGION, &half, NULL);
    SET(produce, 0, in);
    EXPECT(clEnqueueTask(clCreateCommandQueue(context, device, 0, NULL), produce, 0, NULL, NULL) == CL_INVALID_KERNEL_ARGS);
    SET(produce, 1, n);
    SET(consume, 0, out);
    SET(consume, 1, n);
    OK(clReleaseMemObject(clCreateBuffer(context, 0, 1, NULL, NULL)));
    if (!strcmp(argv[1], "mishaps")) {
        n = 0;
        SET(produce, 1, n);
        SET(consume, 1, n);
        mishaps(produce, consume);
    }
    if (!strcmp(argv[1], "events")) events();
    if (!strcmp(argv[1], "one-queue")) one_queue();
    puts("passed");
}
