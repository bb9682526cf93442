// Runs the design on XRT's native API, and compares its peaks with those that the CPU finds.

#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <vector>

constexpr int COUNT = 100000, TAPS = 8;
// What 1.0 is in the kernels' fixed-point samples.
constexpr int ONE = 1 << 12;

static std::vector<int> peaks_on_cpu(const std::vector<short>& signal) {
    std::vector<int> places;
    int before = 0, middle = 0;
    for (int at = 0; at < COUNT; at++) {
        const int after = std::accumulate(&signal[std::max(0, at + 1 - TAPS)], &signal[at] + 1, 0) >> 3;
        if (middle > ONE && middle > before && middle >= after) places.push_back(at - 1);
        before = middle;
        middle = after;
    }
    return places;
}

int main(int argc, char** argv) {
    if (argc != 2) return std::fprintf(stderr, "usage: %s XCLBIN\n", argv[0]), 2;
    xrt::device device(0);
    const xrt::uuid design = device.load_xclbin(argv[1]);
    xrt::kernel feed(device, design, "feed"), find(device, design, "find");

    std::vector<short> signal(COUNT);
    for (int at = 0; at < COUNT; at++) signal[at] = static_cast<short>(ONE * (2 * std::sin(at / 40.0) + (at % 2 ? 0.5 : -0.5)));
    std::vector<int> places(COUNT);
    xrt::bo input(device, COUNT * sizeof(short), feed.group_id(0)), output(device, COUNT * sizeof(int), find.group_id(1));
    input.write(signal.data());
    input.sync(XCL_BO_SYNC_BO_TO_DEVICE);

    // A stream takes no value from the host.
    xrt::run feeding = feed(input, nullptr, COUNT), finding = find(nullptr, output, 1.0F, COUNT);
    if (feeding.wait() != ERT_CMD_STATE_COMPLETED || finding.wait() != ERT_CMD_STATE_COMPLETED) return 1;
    output.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    output.read(places.data());

    places.erase(std::find(places.begin(), places.end(), -1), places.end());
    const bool agrees = places == peaks_on_cpu(signal);
    std::printf("%zu peaks, which %s the CPU's\n", places.size(), agrees ? "are" : "are not");
    return agrees ? 0 : 1;
}
