#!/usr/bin/env bash
# Builds for Arm boards, and runs tests/arm under qemu-user with Debian's Arm pocl.
#
#   test-arm.sh [aarch64] [armv7]
#
# It needs Debian or Ubuntu. What it installs beside apt's packages goes under $FPGART_TEST_STACKS.
set -euo pipefail
cd "$(dirname "$0")/.."
stacks=${FPGART_TEST_STACKS:-$HOME/.cache/fpgart-test}

# Unpacks the packages and all that they need into a folder, and leaves the system's own alone.
make_root() {
    local root=$1 architecture=$2
    [ -e "$root/unpacked" ] && return
    mkdir -p "$root"/apt/{lists,archives}/partial
    touch "$root/apt/status"
    local apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o "Dir::State::lists=$root/apt/lists" -o "Dir::State::status=$root/apt/status"
        -o "Dir::Cache=$root/apt" -o "Dir::Cache::archives=$root/apt/archives" -o Debug::NoLocking=1
        -o APT::Sandbox::User=root)
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends libpocl2 libgcc-s1
    for package in "$root"/apt/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
    rm -rf "$root/apt"
    touch "$root/unpacked"
}

# rustup's standard library if it can fetch one, and otherwise conda-forge's Rust.
choose_rust() {
    build_std=()
    rustup target add "$1" 2>/dev/null && return
    [ -e "$stacks/rust/bin/cargo" ] || micromamba create -q -y -p "$stacks/rust" -c conda-forge \
        rust=1.94.0 rust-src=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0
    export RUSTC=$stacks/rust/bin/rustc CARGO=$stacks/rust/bin/cargo
    [ -d "$stacks/rust/lib/rustlib/$1" ] || { export RUSTC_BOOTSTRAP=1; build_std=(-Zbuild-std=std,panic_abort,panic_unwind); }
}

test_on() (
    case $1 in
    aarch64) target=aarch64-unknown-linux-gnu gnu=aarch64-linux-gnu architecture=arm64 qemu="qemu-aarch64 -cpu cortex-a53" ;;
    armv7) target=armv7-unknown-linux-gnueabihf gnu=arm-linux-gnueabihf architecture=armhf qemu="qemu-arm -cpu cortex-a15" ;;
    *) echo "usage: $0 [aarch64] [armv7]" >&2 && exit 2 ;;
    esac
    root=$stacks/$architecture
    scripts/setup.sh packages qemu-user "gcc-$gnu" "libc6-dev-$architecture-cross"
    # pocl links each kernel, for which it needs the cross linker and its libraries.
    qemu="timeout 900 $qemu -L $root -E COMPILER_PATH=/usr/$gnu/bin"
    qemu+=" -E LIBRARY_PATH=$(dirname "$($gnu-gcc -print-libgcc-file-name)"):/usr/$gnu/lib"
    make_root "$root" $architecture
    choose_rust $target
    variable=CARGO_TARGET_$(tr a-z- A-Z_ <<<$target)
    export "${variable}_LINKER=$gnu-gcc" "${variable}_RUNNER=$qemu"
    # pocl looks for its data beside its library, with a call that qemu does not redirect into the root.
    export OCL_ICD_VENDORS=$root/usr/lib/$gnu/libpocl.so.2 FPGART_DEVICE=fallback POCL_CACHE_DIR=$PWD/target/pocl-$1 FPGART_CACHE_DIR=
    "${CARGO:-cargo}" test "${build_std[@]}" --target $target --manifest-path tests/arm/Cargo.toml --target-dir target/arm
    [ "$1" = aarch64 ] || exit 0

    # A deployed host is small, as docs/embedded.md builds it, and still works.
    "${CARGO:-cargo}" rustc --profile small --target $target --no-default-features --example vadd --target-dir target/arm \
        -- -Clink-arg=-zmax-page-size=4096
    host=target/arm/$target/small/vadd
    $gnu-strip -R .eh_frame -R .eh_frame_hdr -R .gcc_except_table target/arm/$target/small/examples/vadd -o $host
    stat -c 'vadd has %s bytes' $host
    [ "$(stat -c %s $host)" -lt $((1 << 20)) ]
    $qemu $host
)

[ $# = 0 ] && set -- aarch64 armv7
for name in "$@"; do test_on "$name"; done
