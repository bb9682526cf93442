// native CASE XCLBIN: a host on XRT's native API, which is right or makes the mistake that CASE names.
#include <experimental/xrt_ip.h>
#include <unistd.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

constexpr int COUNT = 1024;
constexpr size_t BYTES = COUNT * sizeof(int);
constexpr auto TO_CARD = XCL_BO_SYNC_BO_TO_DEVICE;
constexpr auto TO_HOST = XCL_BO_SYNC_BO_FROM_DEVICE;

void fill(int* data, int step) {
    for (int i = 0; i < COUNT; i++) data[i] = step * i;
}

void show(const int* sum) { std::printf("sum[21] = %d\n", sum[21]); }

void c_api(const char* path) {
    xuid_t uuid;
    xrtDeviceHandle device = xrtDeviceOpen(0);
    xrtDeviceLoadXclbinFile(device, path);
    xrtDeviceGetXclbinUUID(device, uuid);
    xrtKernelHandle vadd = xrtPLKernelOpen(device, uuid, "vadd");
    xrtBufferHandle buffers[3];
    for (int at = 0; at < 3; at++) {
        buffers[at] = xrtBOAlloc(device, BYTES, 0, xrtKernelArgGroupId(vadd, at));
        fill(static_cast<int*>(xrtBOMap(buffers[at])), at < 2 ? at + 1 : 0);
        if (at < 2) xrtBOSync(buffers[at], TO_CARD, BYTES, 0);
    }
    xrtRunHandle run = xrtKernelRun(vadd, buffers[0], buffers[1], buffers[2], COUNT);
    xrtRunWait(run);
    xrtBOSync(buffers[2], TO_HOST, BYTES, 0);
    show(static_cast<int*>(xrtBOMap(buffers[2])));
    xrtRunClose(run);
    for (xrtBufferHandle buffer : buffers) xrtBOFree(buffer);
    xrtKernelClose(vadd);
    xrtDeviceClose(device);
}

void streams(const xrt::device& device, const xrt::uuid& uuid) {
    xrt::kernel feed(device, uuid, "feed"), drain(device, uuid, "drain");
    xrt::bo total(device, sizeof(int), 0);
    *total.map<int*>() = 0;
    total.sync(TO_CARD);
    xrt::run draining = drain(nullptr, total, 100), feeding = feed(total, nullptr, 100);
    const int fed = feeding.wait(), drained = draining.wait();
    total.sync(TO_HOST);
    std::printf("states %d %d, total %d\n", fed, drained, *total.map<int*>());
}

void ip(const xrt::device& device, const xrt::uuid& uuid, int bank) {
    xrt::ip count(device, uuid, "count:{count_1}");
    xrt::bo out(device, 3 * sizeof(long), bank);
    auto interrupt = count.create_interrupt_notify();
    count.write_register(0x10, static_cast<uint32_t>(out.address()));
    count.write_register(0x14, out.address() >> 32U);
    count.write_register(0x30, 40);
    count.write_register(0x50, 3);
    count.write_register(0, 1);
    interrupt.wait();
    out.sync(TO_HOST);
    const long* counts = out.map<long*>();
    std::printf("%ld %ld %ld\n", counts[0], counts[1], counts[2]);
}

void describe(const xrt::device& device) {
    using info = xrt::info::device;
    std::printf("%s at %lu MHz, offline: %d, %s\n", device.get_info<info::name>().c_str(),
                device.get_info<info::max_clock_frequency_mhz>(), device.get_info<info::offline>(),
                device.get_info<info::interface_uuid>().to_string().c_str());
}

void tally(const xrt::device& device, const xrt::uuid& uuid) {
    xrt::kernel tally(device, uuid, "tally");
    xrt::bo a(device, BYTES, tally.group_id(0)), counts(device, BYTES, tally.group_id(1));
    fill(a.map<int*>(), 1);
    a.sync(TO_CARD);
    fill(counts.map<int*>(), 0);
    tally(a, counts, COUNT).wait();
    counts.sync(TO_HOST);
    show(counts.map<int*>());
}

void add(const xrt::device& device, const xrt::uuid& uuid, const std::string& what, const char* path) {
    xrt::kernel vadd(device, uuid, "vadd");
    const int bank = vadd.group_id(0), bank_of_a = what == "wrong-bank" ? 1 : what == "no-bank" ? 7 : bank;
    xrt::bo a(device, what == "full-bank" ? size_t{2} << 30U : BYTES, bank_of_a);
    xrt::bo b(device, BYTES, bank), sum(device, BYTES, bank);
    fill(a.map<int*>(), what == "forget-again" ? 5 : 1);
    fill(b.map<int*>(), 2);
    fill(sum.map<int*>(), 0);
    if (what != "forget-a") a.sync(TO_CARD);
    if (what != "forget-b") b.sync(TO_CARD);

    if (what == "timeout") {
        xrt::run run = vadd(a, b, sum, COUNT);
        std::printf("state %d\n", run.wait(50));
        std::fflush(stdout);
        _exit(0);
    } else if (what == "parts") {
        const size_t skipped = 16 * sizeof(int);
        const auto part = [&](const xrt::bo& whole) { return xrt::bo(whole, BYTES - skipped, skipped); };
        vadd(part(a), part(b), part(sum), COUNT - 16).wait();
    } else if (what == "units") {
        xrt::kernel first(device, uuid, "vadd:{vadd_1}"), second(device, uuid, "vadd:{vadd_2}");
        xrt::run runs[] = {first(a, b, sum, 8), second(a, b, sum, COUNT)};
        // This asks the card nothing, so the card has to move by itself.
        for (const xrt::run& run : runs) {
            while (run.state() != ERT_CMD_STATE_COMPLETED) usleep(100);
        }
    } else if (what == "copies" || what == "two-cards") {
        xrt::device other = what == "copies" ? device : xrt::device(1);
        if (what == "two-cards") other.load_xclbin(path);
        xrt::bo far(other, BYTES, 1), near(device, BYTES, bank);
        far.copy(a);
        near.copy(far);
        vadd(near, b, sum, COUNT).wait();
    } else {
        for (int round = 0; round < 3; round++) {
            vadd(a, b, sum, COUNT).wait();
            if (what == "forget-again") fill(a.map<int*>(), 1);
        }
    }
    if (what != "forget-sum") sum.sync(TO_HOST);
    show(sum.map<int*>());
}

void run(const std::string& what, const char* path) {
    if (what == "c-api") return c_api(path);
    xrt::device device(0);
    const xrt::uuid uuid = device.load_xclbin(path);
    if (what == "mode") {
        const char* mode = std::getenv("XCL_EMULATION_MODE");
        std::puts(mode != nullptr ? mode : "none");
    } else if (what == "info") {
        describe(device);
    } else if (what == "streams") {
        streams(device, uuid);
    } else if (what == "ip" || what == "ip-elsewhere") {
        ip(device, uuid, what == "ip" ? 0 : 1);
    } else if (what == "forget-zeros") {
        tally(device, uuid);
    } else {
        add(device, uuid, what, path);
    }
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc == 3) run(argv[1], argv[2]);
    return argc == 3 ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
}
