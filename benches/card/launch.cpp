// Times a native host's launches on the virtual card. The kernel only stores one number.
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

namespace {

constexpr int LAUNCHES = 20000;

template <typename Launch>
void report(const char* name, Launch launch) {
    std::vector<double> microseconds(LAUNCHES);
    for (double& time : microseconds) {
        const auto start = std::chrono::steady_clock::now();
        launch();
        time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(microseconds.begin(), microseconds.end());
    std::printf("%-24s median %.1f us, 90th percentile %.1f us\n", name, microseconds[LAUNCHES / 2],
                microseconds[LAUNCHES * 9 / 10]);
}

}  // namespace

int main() {
    xrt::device device(0);
    xrt::kernel count(device, device.load_xclbin("count.xclbin"), "count");
    xrt::bo total(device, sizeof(int), count.group_id(0));
    *total.map<int*>() = 0;
    total.sync(XCL_BO_SYNC_BO_TO_DEVICE);

    report("a new run each time", [&] { count(total).wait(); });
    xrt::run run(count);
    run.set_arg(0, total);
    report("one run, started again", [&] { run.start(), run.wait(); });

    total.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    return *total.map<int*>() == 2 * LAUNCHES ? 0 : 1;
}
