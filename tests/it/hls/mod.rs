//! Designs in HLS C++ on the fallback.

mod benches;
mod faults;
mod headers;
mod kernels;
mod races;
mod regions;
mod registers;
mod scripts;
mod sharing;
mod unset;
mod vpp;

use std::fs;

use fpgart::Design;

use crate::support::machine::Ran;
use crate::support::{Machine, required};

/// The stages that most designs here are made of.
const STAGES: &str = "#include <hls_stream.h>
typedef hls::stream<int> Ints;
static void load(const int* in, Ints& to, int n) { for (int i = 0; i < n; i++) to << in[i]; }
static void store(Ints& from, int* out, int n) { for (int i = 0; i < n; i++) from >> out[i]; }
static void triple(Ints& from, Ints& to, int n) { for (int i = 0; i < n; i++) to.write(3 * from.read()); }
";

/// In a test's own process, whose folder is its own too.
fn load(source: &str) -> fpgart::Result<Design> {
    fs::write("design.cpp", source).unwrap();
    fpgart::load("design")
}

/// What a kernel `(in, out, n)` makes of the numbers below `n`.
fn outputs(design: &Design, kernel: &str, n: i32) -> fpgart::Result<Vec<i32>> {
    let (input, mut output) = (Vec::from_iter(0..n), vec![0; n as usize]);
    design.kernel(kernel)?.run((&input[..], &mut output[..], n))?;
    Ok(output)
}

fn shell(machine: &Machine, script: &str) -> Ran {
    machine.fpgart(&format!("sdk xilinx -- sh -ec {}", shlex::try_quote(script).unwrap()))
}

fn bytes(numbers: impl IntoIterator<Item = i32>) -> Vec<u8> {
    numbers.into_iter().flat_map(i32::to_le_bytes).collect()
}

/// A machine with the `ap_int.h` that `scripts/setup.sh` installs, and no other.
fn with_types() -> Option<Machine> {
    let home = || std::path::Path::new(&std::env::var_os("HOME").unwrap()).join(".local/share");
    let data = std::env::var_os("XDG_DATA_HOME").map_or_else(home, Into::into);
    let types = required(data.join("fpgart/hls4ml/templates/vivado/ap_types"))?;
    Some(Machine::pocl().set("FPGART_HLS_INCLUDE", types))
}
