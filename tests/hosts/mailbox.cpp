// A host for kernels that keep results in their registers, and for one that restarts by itself.

#include <cstdio>

#if __has_include(<xrt/experimental/xrt_mailbox.h>)
#include <xrt/experimental/xrt_mailbox.h>
#else
#include <experimental/xrt_mailbox.h>
#endif

int main(int, char** argv) {
    xrt::device device(0);
    const xrt::uuid design = device.load_xclbin(argv[1]);

    xrt::kernel square(device, design, "square", xrt::kernel::cu_access_mode::exclusive);
    square(7, 0).wait();
    std::printf("%u", square.read_register(square.offset(1)));

    xrt::kernel count(device, design, "count");
    xrt::bo total(device, sizeof(int), count.group_id(0));
    *total.map<int*>() = 0;
    total.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    count(xrt::autostart{5}, total).wait();
    total.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    std::printf(" %d", *total.map<int*>());

    xrt::kernel negate(device, design, "negate");
    xrt::run endless = negate(xrt::autostart{0}, 1, 0);
    xrt::mailbox mailbox(endless);
    for (int value = 2; value < 5; value++) {
        mailbox.set_arg(0, value);
        mailbox.write();
        mailbox.read();
        std::printf(" %d", *static_cast<const int*>(mailbox.get_arg(1).first));
    }
    endless.stop();
    std::puts("");
}
