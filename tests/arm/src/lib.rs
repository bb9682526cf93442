//! What `make test-arm` runs under qemu. These tests start no other process.

#![cfg(test)]

#[allow(dead_code)]
#[path = "../../it/support/aocx.rs"]
mod aocx;
#[allow(dead_code)]
#[path = "../../it/support/kernels.rs"]
mod kernels;
#[allow(dead_code)]
#[path = "../../it/support/xclbin.rs"]
mod xclbin;

use fpgart::bitstream::{Bitstream, Board, Packer, Resolver, Vendor};
use fpgart::{Arg, DesignSpec, Error};
use kernels::{SUITE, VADD};

fn files() -> [Vec<u8>; 2] {
    [xclbin::Xclbin::of(SUITE).bytes(), aocx::Aocx::of(SUITE).bytes()]
}

#[test]
fn files_are_read_at_any_alignment() {
    for file in files() {
        let aligned = Bitstream::from_bytes(file.clone()).unwrap();
        assert_eq!(aligned.description().kernel("mixed").unwrap().args.len(), 7);
        for shift in 1..8 {
            let shifted: &[u8] = &[vec![0; shift], file.clone()].concat().leak()[shift..];
            assert_eq!(
                Bitstream::from_bytes(shifted).unwrap().description(),
                aligned.description()
            );
        }
    }
}

/// A size that wrapped at 32 bits would pass for the right one.
#[test]
fn no_size_wraps_and_no_damage_panics() {
    let [mut xclbin, _] = files();
    xclbin[308] = 1;
    assert!(Bitstream::from_bytes(xclbin).is_err());
    for file in files() {
        let refused = |&position: &usize| {
            let mut damaged = file.clone();
            damaged[position..][..4].fill(0xff);
            Bitstream::from_bytes(damaged).is_err()
        };
        assert!((0..file.len() - 4).step_by(4).filter(refused).count() > 0);
    }
}

#[test]
fn names_resolve_into_bundles() {
    let folder = tempfile::tempdir().unwrap();
    let [build, bundle] = ["built.xclbin", "suite.fpgart"].map(|name| folder.path().join(name));
    std::fs::write(&build, &files()[0]).unwrap();
    Packer::new().file(build).write(&bundle).unwrap();
    let found = Resolver::new()
        .search_in(folder.path())
        .resolve("suite", &Board::any(Vendor::Xilinx))
        .unwrap();
    found.bitstream.verify().unwrap();
    assert_eq!((found.path, found.bitstream.bytes()), (bundle, &files()[0][..]));
}

#[test]
fn a_kernel_runs() -> Result<(), Error> {
    let (design, mut sum) = (fpgart::load(DesignSpec::source(VADD))?, [0.0_f32; 2]);
    design.kernel("vadd")?.run((&[1.0_f32, 2.0], &[3.0_f32, 4.0], &mut sum, 2))?;
    assert_eq!(sum, [4.0, 6.0]);
    assert!(matches!(design.device().buffer::<u64>(usize::MAX / 4), Err(Error::TooLarge { .. })));
    Ok(())
}

#[test]
fn a_dataflow_design_runs_and_its_deadlock_is_found() -> Result<(), Error> {
    let design = fpgart::load(DesignSpec::source("
        channel float raw; channel long scaled __attribute__((depth(3))); channel int never;
        kernel void send(global const float* in, local float* tile, long offset) {
            tile[get_local_id(0)] = in[get_global_id(0)] + offset;
            barrier(CLK_LOCAL_MEM_FENCE);
            write_channel_intel(raw, tile[3 - get_local_id(0)]);
        }
        __attribute__((autorun)) kernel void scale(void) {
            for (float sum = 0;;) write_channel_intel(scaled, sum += 2 * read_channel_intel(raw));
        }
        kernel void collect(global long* out) { for (int i = 0; i < 8; i++) out[i] = read_channel_intel(scaled); }
        kernel void poll(void) { for (bool valid = false; !valid;) read_channel_nb_intel(never, &valid); }"))?;
    let (input, mut out) = (Vec::from_iter((0..8).map(|i| i as f32)), [0_i64; 8]);
    design
        .kernel("send")?
        .global_size(8)
        .local_size(4)
        .launch((&input, Arg::local::<f32>(4), 1_i64))?
        .detach();
    design.kernel("collect")?.run((&mut out,))?;
    assert_eq!(out, [8, 14, 18, 20, 36, 50, 62, 72]);
    assert!(
        design.kernel("poll")?.run(()).unwrap_err().to_string().contains("polls to read never")
    );
    Ok(())
}
