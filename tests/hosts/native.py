"""Adds two vectors through pyxrt."""

import array
import sys

import pyxrt

TO_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE


def main(path: str) -> None:
    device = pyxrt.device(0)
    vadd = pyxrt.kernel(device, device.load_xclbin(pyxrt.xclbin(path)), "vadd")
    a, b, total = (
        pyxrt.bo(device, 4096, pyxrt.bo.normal, vadd.group_id(i)) for i in range(3)
    )
    for buffer, step in ((a, 1), (b, 2)):
        buffer.write(array.array("i", range(0, 1024 * step, step)).tobytes(), 0)
        buffer.sync(TO_DEVICE, 4096, 0)
    vadd(a, b, total, 1024).wait()
    total.sync(FROM_DEVICE, 4096, 0)
    print("sum[21] =", array.array("i", bytes(total.map()))[21])


main(sys.argv[1])
