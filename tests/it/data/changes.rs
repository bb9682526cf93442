//! Files that change while they are read, and the files around a profiler.

use std::fs::{self, File};
use std::io::Write;

use fpgart::bitstream::{Bitstream, Packer};
use fpgart::data::{DataType, Input};

use super::{listing, machine, shell};
use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::{Machine, error_of, write};

fn large_build() -> Vec<u8> {
    Aocx::of(VADD).with("fpga.bin", vec![7; 4 << 20]).bytes()
}

fn cut_short(path: impl AsRef<std::path::Path>) {
    File::options().write(true).open(path).unwrap().set_len(100).unwrap();
}

on_stacks!([Board] fn a_bitstream_that_is_cut_short_gives_an_error(_) {
    Packer::new().file(write("./v.aocx", large_build())).write("v.fpgart")?;
    let read_in_time = Bitstream::open("v.aocx")?;
    read_in_time.verify()?;
    for name in ["v.aocx", "v.fpgart"] {
        let file = Bitstream::open(name)?;
        cut_short(name);
        assert_says!(error_of(file.verify()), name, "changed while it was being read");
        assert!(file.bytes().is_empty());
        assert_says!(error_of(fpgart::load(file)), name, "changed");
    }
    assert!(read_in_time.bytes() == large_build());
});

#[test]
fn pack_names_an_input_that_is_cut_short_and_a_signal_leaves_nothing() {
    let machine = machine().file("v.aocx", large_build());
    let cut =
        "fpgart pack v.aocx -o - | { head -c 1000; truncate -s 100 v.aocx; cat; } > /dev/null";
    assert_says!(shell(&machine, cut).error(), "cannot read v.aocx", "changed");

    let machine = machine.file("v.aocx", large_build());
    let before = listing(&machine);
    // The limit on a file's size sends a signal in the middle of the write.
    let limited = "ulimit -c 0 -f 1000; fpgart pack v.aocx -o v.fpgart; exit $?";
    shell(&machine, limited).exits(128 + nix::libc::SIGXFSZ);
    assert_eq!(listing(&machine), before);
}

#[test]
fn an_input_that_is_cut_short_gives_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path().join("in.bin"), vec![0; 1 << 20]);
    let mut input = Input::open(&path, DataType::default()).unwrap();
    assert_eq!(input.read(10).unwrap().len(), 10);
    cut_short(&path);
    assert_says!(error_of(input.read_all()), "in.bin", "changed while it was being read");
}

fn profiled(machine: Machine) -> Machine {
    machine
        .set("FPGART_PROFILE", "1")
        .file("summary.csv", "before\n")
        .file("opencl_trace.csv", "mine")
}

on_stacks!([Xrt] where profiled; fn a_host_keeps_its_own_summary_while_xrt_profiles(stack) {
    let design = crate::suite::load(stack)?;
    assert_eq!(fs::read_to_string("summary.csv")?, "before\n");
    File::options().append(true).open("summary.csv")?.write_all(b"during\n")?;
    design.kernel("step_up")?.run((&mut [1], 1, 1))?;
    fpgart::profile::finish();
    assert_eq!(fs::read_to_string("summary.csv")?, "before\nduring\n");
    assert_eq!(fs::read_to_string("opencl_trace.csv")?, "mine");
    assert!(fs::exists("xrt-profile.1/summary.csv")?);
});
