//! Writes a starting corpus for each target into the folder given.

use std::path::PathBuf;
use std::{env, fs, io};

use fpgart_fuzz::aocx::Aocx;
use fpgart_fuzz::kernels::SUITE;
use fpgart_fuzz::xclbin::{Xclbin, device_tree};
use fpgart_fuzz::{AOCX_SECTIONS, XCLBIN_SECTIONS};

fn main() -> io::Result<()> {
    let corpus = PathBuf::from(env::args_os().nth(1).unwrap_or("corpus".into()));
    let (xclbin, aocx) = (Xclbin::of(SUITE).needing("abcd"), Aocx::of(SUITE));
    let mut seeds = vec![
        ("file", xclbin.bytes()),
        ("file", aocx.bytes()),
        ("file", include_bytes!("../../tests/stored/bundle-v1.fpgart").into()),
        ("file", [b"QOCLPB\0".as_slice(), &[0; 260]].concat()),
        ("source", format!("#pragma once\n#include \"self.h\"\n{SUITE}").into()),
        ("dialects", include_bytes!("../../tests/designs/shapes.cl").into()),
        ("dialects", include_bytes!("../../bitstreams/systolic.cl").into()),
        ("dialects", include_bytes!("../../bitstreams/histogram.cl").into()),
        ("dialects", SUITE.into()),
        ("sections", [b"\0", xclbin.xml().as_bytes()].concat()),
        ("sections", [vec![7], device_tree("abcd")].concat()),
    ];
    for (choice, name) in (XCLBIN_SECTIONS.len() as u8..).zip(AOCX_SECTIONS) {
        seeds.extend(
            aocx.sections.get(name).map(|content| ("sections", [&[choice], &content[..]].concat())),
        );
    }
    for (number, (target, content)) in seeds.into_iter().enumerate() {
        fs::create_dir_all(corpus.join(target))?;
        fs::write(corpus.join(target).join(format!("seed-{number}")), content)?;
    }
    Ok(())
}
