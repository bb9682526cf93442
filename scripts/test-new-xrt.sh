#!/usr/bin/env bash
# Runs the tests of the virtual card on XRT 2.25, which `setup.sh new-xrt` unpacks.
#
# That XRT needs Debian 13's C library, so the tests run from copies of their programs that name
# its loader. Arguments replace the choice of tests.
set -euo pipefail
cd "$(dirname "$0")/.."

home=${FPGART_TEST_STACKS:-$HOME/.cache/fpgart-test}/new-xrt
root=$home/xrt/usr
system=$home/system/usr/lib/x86_64-linux-gnu
loader=$system/ld-linux-x86-64.so.2
libraries=$root/lib/x86_64-linux-gnu:$system

cargo build --workspace --bins --lib --examples
tests=$(cargo test --workspace --test it --no-run 2>&1 | grep -o 'target/debug/deps/it-[0-9a-f]*')
copy=$PWD/target/new-xrt
rm -rf "$copy"
mkdir -p "$copy"/{deps,examples}
cp target/debug/deps/lib{runtime,simulated_board}.so "$copy/deps"
cp target/debug/examples/libfpgart_{card,opencl}.so "$copy/examples"
for program in "${tests#target/debug/}" fpgart examples/vadd; do
    patchelf --set-interpreter "$loader" --force-rpath --set-rpath "$libraries" \
        --output "$copy/$program" "target/debug/$program"
    chmod +x "$copy/$program"
done

export FPGART_TEST_XRT=$root
printf -v FPGART_TEST_LINK_FLAGS '%q ' "-L$root/lib/x86_64-linux-gnu" "-Wl,--dynamic-linker=$loader" \
    "-Wl,--disable-new-dtags,-rpath,$libraries" -Wl,--allow-shlib-undefined
export FPGART_TEST_LINK_FLAGS
# The tests of XRT's environment and of its profiler need parts that only the older package has,
# and a host that is built under `sdk` or by rustc does not get the newer loader.
[ $# -gt 0 ] || set -- ::Xrt xrt self_test every_stack hung_kernel xilinx_card \
    --skip xrt::environment --skip tuning::counters --skip xrt_profiles --skip linked_to_xrt --skip one_unchanged_binary \
    --skip hls::vpp::opencl_hosts --skip bindings::
timeout 1800 "$copy/${tests#target/debug/}" --include-ignored "$@"
