#!/usr/bin/env bash
# Runs clang-tidy on the HLS headers, as a kernel and as a host see them, and on the designs that use them.
set -euo pipefail

stacks=${FPGART_TEST_STACKS:-$HOME/.cache/fpgart-test}
types=${XDG_DATA_HOME:-$HOME/.local/share}/fpgart/hls4ml/templates/vivado/ap_types
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
flags=(-std=gnu++17 -Icrates/hls/include -Icrates/hls/spare -Icrates/dataflow/src -isystem "$types")
tidy=(clang-tidy --quiet --config-file=.clang-tidy --header-filter=crates/hls)

for header in crates/hls/{include,spare}/*.h; do echo "#include <${header##*/}>"; done >"$folder/all.cpp"
"${tidy[@]}" "$folder/all.cpp" benches/hls/*.cpp -- "${flags[@]}" -DAS_PROGRAM
# AMD's types start with no value, which the analyser reports in their own headers, and HLS passes them by value.
for_kernels=--checks=-clang-analyzer-core.UndefinedBinaryOperatorResult,-performance-unnecessary-value-param
"${tidy[@]}" "$for_kernels" "$folder/all.cpp" examples/peaks/peaks.cpp -- "${flags[@]}" -include fpgart/kernel.h
"${tidy[@]}" "$folder/all.cpp" -- "${flags[@]}" -include fpgart/kernel.h -DFPGART_TRACKS
[ ! -e "$stacks/xrt/include/xrt" ] || "${tidy[@]}" examples/peaks/host.cpp -- -std=c++17 -isystem "$stacks/xrt/include/xrt"
