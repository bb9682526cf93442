#!/usr/bin/env bash
# Installs fpgart outside the checkout, by `make install`, from `cargo package` and from a git URL,
# and runs the main job through the command and through a crate that depends on the library.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$checkout/target/install FPGART_DEVICE=fallback FPGART_CACHE_DIR=$scratch/cache

runs_a_host() {
    cc -o "$scratch/vendor" "$checkout/tests/hosts/vendor.c" -lOpenCL
    timeout 120 "$1" exec --as xilinx --source "$checkout/bitstreams/vadd.cl" -- "$scratch/vendor" Xilinx /dev/null | grep -F 'sum[9] = 18'
}

# $1 is where to work, $2 the dependency's source, and the rest goes to `cargo install`.
check() {
    mkdir -p "$scratch/$1/src" "$scratch/$1/bitstreams"
    cd "$scratch/$1"
    cp "$checkout/bitstreams/vadd.cl" bitstreams/
    cargo install --quiet --debug --locked --root . "${@:3}"
    if readelf -d bin/fpgart | grep libOpenCL; then exit 1; fi
    printf '\0\0\200\77' >one.bin
    printf '\0\0\0\100' >two.bin
    timeout 120 bin/fpgart run vadd vadd a=one.bin b=one.bin sum=sum.bin:1 n=1
    cmp sum.bin two.bin
    runs_a_host bin/fpgart

    cp "$checkout/examples/vadd.rs" src/main.rs
    cp "$checkout/Cargo.lock" .
    cat >Cargo.toml <<EOF
[package]
name = "host"
edition = "2024"

[dependencies]
fpgart = { $2, default-features = false }
anyhow = "1"
env_logger = { version = "0.11", default-features = false }
EOF
    cargo build --quiet
    timeout 120 "$CARGO_TARGET_DIR/debug/host"
}

# Prints the code block of docs/bindings.md that has the language $1.
sample() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{//!p}" "$checkout/docs/bindings.md"
}

# Follows that page in the crate that `check` has left, with fpgart as the only dependency.
check_bindings() {
    sample c >points.cl
    sample rust,no_run >build.rs
    sample rust,ignore | sed 's|^mod points;|mod points { include!(concat!(env!("OUT_DIR"), "/points.rs")); }|' >src/main.rs
    sed -i '/^anyhow\|^env_logger/d' Cargo.toml
    printf '[build-dependencies]\nfpgart = { %s, default-features = false, features = ["bindings"] }\n' "$1" >>Cargo.toml
    cargo build --quiet
    timeout 120 "$CARGO_TARGET_DIR/debug/host"
}

cd "$checkout"
CARGO_TARGET_DIR=target cargo build --quiet --workspace --lib --bins --examples
make --silent install BUILT=target/debug PREFIX="$scratch/pre fix"
runs_a_host "$scratch/pre fix/bin/fpgart"
grep -q 'FPGART EXEC' "$scratch/pre fix/share/man/man1/fpgart.1"
[ "$(nm -D --defined-only "$scratch/pre fix/lib/fpgart/libruntime.so" | grep -c ' anydsl_')" = 40 ]

# A folder of sources stands for the registry, with fpgart's inner crates as they would be published.
rm -f "$CARGO_TARGET_DIR"/package/fpgart-*.crate
cargo package --quiet --allow-dirty --no-verify --workspace --exclude fpgart-anydsl --exclude simulated-board
registry=$CARGO_TARGET_DIR/registry
cargo vendor --quiet --locked --respect-source-config --versioned-dirs "$registry" >/dev/null
for crate in "$CARGO_TARGET_DIR"/package/fpgart-[a-z]*.crate; do
    tar -xmzf "$crate" -C "$registry"
    printf '{"files":{},"package":"%s"}' "$(sha256sum <"$crate" | cut -d' ' -f1)" >"$registry/$(basename "$crate" .crate)/.cargo-checksum.json"
done
# Cargo takes a registry's crates never to change, and would keep the builds of an earlier run.
find "$CARGO_TARGET_DIR" -path '*/.fingerprint/fpgart-*' -prune -exec rm -rf {} +
mkdir -p "$scratch/packaged/crate" "$scratch/packaged/.cargo" "$scratch/repository"
printf '[source.crates-io]\nreplace-with = "packaged"\n[source.packaged]\ndirectory = "%s"\n' "$registry" >"$scratch/packaged/.cargo/config.toml"
tar -xzf "$CARGO_TARGET_DIR"/package/fpgart-[0-9]*.crate -C "$scratch/packaged/crate" --strip-components=1
tar -c --exclude=target --exclude=.git . | tar -x -C "$scratch/repository"
git -C "$scratch/repository" init -q
git -C "$scratch/repository" add .
git -C "$scratch/repository" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm snapshot

check packaged 'path = "crate"' --path crate
check_bindings 'path = "crate"'
check cloned "git = \"file://$scratch/repository\"" --git "file://$scratch/repository" fpgart
