# Starts the script of each page. The folder already has the made-up bitstreams of script.rs.
exec 2>&1
set -o pipefail
export PATH=$BUILT:$PYTHON_TOOLS:$PATH

# A page's crate is built with no network, and shares the libraries that the tests have built.
export CARGO_NET_OFFLINE=true CARGO_TARGET_DIR=$BUILT/.. CARGO_PROFILE_DEV_DEBUG=line-tables-only CARGO_INCREMENTAL=0

cp -r "$REPOSITORY"/{bitstreams,examples,bitstreams/vadd.cl} .
rm -rf examples/peaks/build.* bitstreams/*.{aocx,xclbin}
python3 -c "import numpy as np; np.save('a.npy', np.arange(1024, dtype='f4')); np.save('b.npy', np.ones(1024, 'f4'))"

# Runs an `sh` block, and fails if any of its commands does.
run_lines() {
    local status=0
    trap 'status=$?' ERR
    eval "$1"
    trap - ERR
    return $status
}

# Gives the later commands a Xilinx card, under the real XRT. $1 is as for FPGART_CARDS.
with_virtual_card() {
    export XILINX_XRT=$XRT LD_PRELOAD=$BUILT/examples/libfpgart_card.so FPGART_CARDS=${1:-[{\}]}
}

# Gives the later commands an Intel board.
with_simulated_board() {
    echo "$SIMULATED_BOARD" >"$OCL_ICD_VENDORS/board.icd"
    export SIM_BOARD_DIR=$PWD
}

# Builds `host`, which finds Xilinx's platform and adds two vectors with the bitstream that it is given.
build_host() {
    cc -o vendor "$REPOSITORY/tests/hosts/vendor.c" -lOpenCL
    printf '#!/bin/sh\nexec ./vendor Xilinx "$@"\n' >host
    chmod +x host
}

# Gives the crate in this folder the versions that the tests have built, and a path to fpgart that is the same in each run.
reuse_builds() {
    cp "$REPOSITORY/Cargo.lock" .
    sed -i "s|\.\./fpgart|$REPOSITORY|" Cargo.toml
}
