#!/usr/bin/env bash
# Runs a command, under a timeout, on one of the stacks that `setup.sh stacks` installs.
set -euo pipefail

stacks=${FPGART_TEST_STACKS:-$HOME/.cache/fpgart-test}
case ${1:-} in
pocl) export FPGART_DEVICE=fallback ;;
xrt) export FPGART_DEVICE=xilinx XILINX_XRT=$stacks/xrt XCL_EMULATION_MODE=noop ;;
emulator)
    export FPGART_DEVICE=intel CL_CONFIG_CPU_TARGET_ARCH=core-avx2
    export OCL_ICD_FILENAMES=$stacks/intel-emulator/lib/libintelocl_emu.so
    ;;
*)
    echo "usage: $0 pocl|xrt|emulator COMMAND..." >&2
    exit 2
    ;;
esac
exec timeout 2400 "${@:2}"
