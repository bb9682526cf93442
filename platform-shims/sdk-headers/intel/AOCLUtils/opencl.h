// Finding a device, loading a design, and ending the host at a failure.
#if __has_include_next(<AOCLUtils/opencl.h>)
#include_next <AOCLUtils/opencl.h>
#elif !defined(FPGART_AOCL_OPENCL_H)
#define FPGART_AOCL_OPENCL_H

#include <CL/opencl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

// The host defines it.
void cleanup();

#define checkError(status, ...) _checkError(__LINE__, __FILE__, status, __VA_ARGS__)

namespace aocl_utils {

inline void printError(cl_int status) { printf("OpenCL status %d\n", status); }

// NOLINTNEXTLINE(bugprone-reserved-identifier): hosts call it by this name.
inline void _checkError(int line, const char* file, cl_int status, const char* format, ...) {
    if (status == CL_SUCCESS) return;
    printf("ERROR at %s:%d: ", file, line);
    va_list values;
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    printf(": ");
    printError(status);
    cleanup();
    exit(EXIT_FAILURE);
}

inline void oclContextCallback(const char* message, const void* /*details*/, size_t /*size*/, void* /*data*/) {
    printf("Context callback: %s\n", message);
}

// A board's DMA needs this alignment.
inline void* alignedMalloc(size_t size) {
    const size_t alignment = 64;
    void* memory = nullptr;
    return posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
}

inline void alignedFree(void* memory) { free(memory); }

inline bool setCwdToExeDir() {
    char* program = realpath("/proc/self/exe", nullptr);
    if (program == nullptr) return false;
    strrchr(program, '/')[1] = '\0';
    const bool has_moved = chdir(program) == 0;
    free(program);
    return has_moved;
}

template <typename Ask, typename Object>
std::string name_of(Ask ask, Object object, cl_uint what) {
    size_t size = 0;
    checkError(ask(object, what, 0, nullptr, &size), "cannot ask for a name");
    std::vector<char> name(size + 1);
    checkError(ask(object, what, size, name.data(), nullptr), "cannot ask for a name");
    return name.data();
}

inline std::string getPlatformName(cl_platform_id platform) {
    return name_of(clGetPlatformInfo, platform, CL_PLATFORM_NAME);
}

inline std::string getDeviceName(cl_device_id device) { return name_of(clGetDeviceInfo, device, CL_DEVICE_NAME); }

// The first whose name has that part, in either case.
inline cl_platform_id findPlatform(const char* part) {
    cl_uint count = 0;
    checkError(clGetPlatformIDs(0, nullptr, &count), "cannot list the platforms");
    std::vector<cl_platform_id> platforms(count);
    checkError(clGetPlatformIDs(count, platforms.data(), nullptr), "cannot list the platforms");
    for (cl_platform_id platform : platforms) {
        if (strcasestr(getPlatformName(platform).c_str(), part) != nullptr) return platform;
    }
    return nullptr;
}

// The caller frees the list with `delete[]`.
inline cl_device_id* getDevices(cl_platform_id platform, cl_device_type kind, cl_uint* count) {
    checkError(clGetDeviceIDs(platform, kind, 0, nullptr, count), "cannot list the devices");
    auto* devices = new cl_device_id[*count];
    checkError(clGetDeviceIDs(platform, kind, *count, devices, nullptr), "cannot list the devices");
    return devices;
}

inline bool fileExists(const char* path) { return access(path, R_OK) == 0; }

// The fallback is no board, so there is no file for one to look for.
inline std::string getBoardBinaryFile(const char* stem, cl_device_id /*device*/) { return std::string(stem) + ".aocx"; }

// The caller frees the bytes with `delete[]`.
inline unsigned char* loadBinaryFile(const char* path, size_t* size) {
    std::ifstream file(path, std::ios::binary);
    if (!file) return nullptr;
    const std::string content{std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
    auto* bytes = new unsigned char[content.size()];
    std::copy(content.begin(), content.end(), bytes);
    *size = content.size();
    return bytes;
}

inline cl_program createProgramFromBinary(cl_context context, const char* path, const cl_device_id* devices,
                                          unsigned count) {
    size_t size = 0;
    const unsigned char* bytes = loadBinaryFile(path, &size);
    checkError(bytes == nullptr ? CL_INVALID_PROGRAM : CL_SUCCESS, "cannot read %s", path);
    const std::vector<size_t> sizes(count, size);
    std::vector<const unsigned char*> copies(count, bytes);
    cl_int status = CL_SUCCESS;
    cl_program program =
        clCreateProgramWithBinary(context, count, devices, sizes.data(), copies.data(), nullptr, &status);
    delete[] bytes;
    checkError(status, "cannot load %s", path);
    return program;
}

// In seconds.
inline double getCurrentTimestamp() {
    const double nanosecond = 1e-9;
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * nanosecond;
}

inline void waitMilliseconds(unsigned count) {
    const unsigned thousand = 1000;
    sleep(count / thousand);
    usleep(count % thousand * thousand);
}

// The nanoseconds from the first start to the last end.
inline cl_ulong getStartEndTime(cl_event* events, unsigned count) {
    const auto time_of = [](cl_event event, cl_profiling_info what) {
        cl_ulong time = 0;
        checkError(clGetEventProfilingInfo(event, what, sizeof time, &time, nullptr), "cannot ask for a time");
        return time;
    };
    cl_ulong first = CL_ULONG_MAX;
    cl_ulong last = 0;
    for (unsigned i = 0; i < count; i++) {
        first = std::min(first, time_of(events[i], CL_PROFILING_COMMAND_START));
        last = std::max(last, time_of(events[i], CL_PROFILING_COMMAND_END));
    }
    return count == 0 ? 0 : last - first;
}

inline cl_ulong getStartEndTime(cl_event event) { return getStartEndTime(&event, 1); }

}  // namespace aocl_utils

#endif
