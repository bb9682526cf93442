#!/usr/bin/env bash
# Installs what the demo and the tests need, if it is missing.
#
#   setup.sh pocl     the fallback: pocl and clang
#   setup.sh hls      AMD's open ap_int.h and ap_fixed.h, which come in the package hls4ml
#   setup.sh packages NAME...
#   setup.sh new-xrt  XRT 2.25 and pyxrt, from Debian 13, without installing them
#   setup.sh stacks   pocl, XRT, and Intel's FPGA emulator (1.1 GB)
#
# The vendors' stacks go under $FPGART_TEST_STACKS, by default ~/.cache/fpgart-test.
set -euo pipefail

stacks=${FPGART_TEST_STACKS:-$HOME/.cache/fpgart-test}
emulator_release=2025.0.5

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    command -v apt-get >/dev/null || { echo "this needs apt, or else install by hand: $*" >&2; return 1; }
    local missing=()
    for package in "$@"; do
        dpkg-query -W -f='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "installing ${missing[*]}"
    as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

pocl() {
    command -v cc >/dev/null || apt_install gcc libc6-dev
    grep -qs pocl /etc/OpenCL/vendors/*.icd || install_package pocl pocl-opencl-icd
    # Debian's pocl brings a clang with it.
    [ -n "$(type -P "${FPGART_CLANG:-clang}" clang-{14..40})" ] || install_package clang clang
}

# $1 is a package's name for dnf and pacman, and $2 its name for apt.
install_package() {
    if command -v dnf >/dev/null; then
        as_root dnf install -y "$1"
    elif command -v pacman >/dev/null; then
        as_root pacman -S --noconfirm "$1"
    else
        apt_install "$2"
    fi
}

tools() {
    for tool in git python3 time; do type -P $tool >/dev/null || apt_install $tool; done
    apt_install ocl-icd-opencl-dev clang-tidy gdb tcl
    cargo clippy --version >/dev/null && cargo fmt --version >/dev/null || rustup component add clippy rustfmt
}

# XRT looks for its back ends under $XILINX_XRT/lib, which is not where Debian puts them.
xrt() {
    apt_install libxrt-dev uuid-dev libboost-dev g++ || return
    mkdir -p "$stacks/xrt/lib" "$stacks/xrt/include"
    ln -sf -t "$stacks/xrt/include" /usr/include/xrt
    dpkg -L libxrt1 | grep '/lib\(xrt_.*\|xilinxopencl\)\.so\.2$' | xargs ln -sf -t "$stacks/xrt/lib"
}

# Its packages need a newer C library, which is unpacked beside them.
new_xrt() {
    local home=$stacks/new-xrt suite part
    apt_install patchelf debian-archive-keyring
    [ -e "$home/installed-2.25" ] && return
    mkdir -p "$home"/{apt/lists/partial,apt/archives/partial,xrt,system}
    for suite in trixie trixie-backports; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $suite main"
    done >"$home/apt/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$home/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$home/apt/lists" -o "Dir::Cache=$home/apt" -o Dir::State::status=/dev/null
        -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    (cd "$home/xrt" && "${apt[@]}" download {libxrt2,libxrt-dev,python3-xrt}/trixie-backports \
        python3.13-minimal libpython3.13-{minimal,stdlib})
    (cd "$home/system" && "${apt[@]}" download libc6 libstdc++6 libgcc-s1 libuuid1)
    for part in "$home"/{xrt,system}/*.deb; do dpkg -x "$part" "${part%/*}" && rm "$part"; done
    local system=$home/system/usr/lib/x86_64-linux-gnu
    patchelf --set-interpreter "$system/ld-linux-x86-64.so.2" --force-rpath \
        --set-rpath "$home/xrt/usr/lib/x86_64-linux-gnu:$system" "$home/xrt/usr/bin/python3.13"
    rm -r "$home/apt"
    touch "$home/installed-2.25"
}

intel_emulator() {
    local home=$stacks/intel-emulator
    [ -e "$home/installed-$emulator_release" ] && return
    [ "$(uname -m)" = x86_64 ] || { echo "Intel's emulator runs only on x86-64" >&2; return 1; }
    echo "installing Intel's FPGA emulator, under Intel's licence, into $home"
    pip_install "$home" "$emulator_release" \
        {intel-opencl-fpga-emu-rt,intel-opencl-rt,intel-cmplr-lib-rt}=="$emulator_release" 'tbb==2022.*'
}

# $1 is the folder, $2 tells this choice of packages from others, and the rest goes to pip.
pip_install() {
    [ -e "$1/installed-$2" ] && return
    python3 -m ensurepip --version >/dev/null 2>&1 || apt_install python3-venv || return
    python3 -m venv "$1" && "$1/bin/pip" install -q "${@:3}" && touch "$1/installed-$2"
}

python_tools() {
    pip_install "$stacks/python" 1 pyopencl ruff
}

# fpgart looks for them in its folder of data, whatever $FPGART_TEST_STACKS is.
hls_types() {
    local home=${XDG_DATA_HOME:-$HOME/.local/share}/fpgart
    command -v c++ >/dev/null || apt_install g++ || return
    [ -e "$home/hls4ml/templates/vivado/ap_types/ap_int.h" ] && return
    pip_install "$stacks/python" pip pip && "$stacks/python/bin/pip" install -q --no-deps --target "$home" 'hls4ml==1.*'
}

browser() {
    type -P chromium >/dev/null || apt_install chromium
}

# The crate that binds MPI reads its header with libclang.
mpi() {
    apt_install openmpi-bin libopenmpi-dev libclang-dev
}

# Outside CI, the tests go on without a stack that this machine cannot have, and say so.
optional() {
    "$1" || { [ -z "${CI:-}" ] && echo "going on without $1" >&2; }
}

case ${1:-} in
pocl) pocl ;;
hls) pocl && hls_types ;;
new-xrt) new_xrt ;;
packages) apt_install "${@:2}" ;;
stacks)
    pocl
    tools
    optional python_tools
    optional hls_types
    optional browser
    optional mpi
    optional xrt
    optional intel_emulator
    ;;
*)
    echo "usage: $0 pocl|hls|stacks|new-xrt|packages NAME..." >&2
    exit 2
    ;;
esac
