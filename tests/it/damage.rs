//! Damaged and oversized files get an error that says what and where.

use std::fs::File;
use std::os::unix::fs::FileExt;

use fpgart::bitstream::{Bitstream, Board, MAX_NESTING, MAX_TEXT_BYTES, Vendor};
use proptest::prelude::*;

use crate::bundles::{packed, qoclpb};
use crate::support::aocx::Aocx;
use crate::support::kernels::{SUITE, VADD};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, error_of, property_config};

fn intact_files() -> Vec<Vec<u8>> {
    let (xclbin, aocx) = (Xclbin::of(SUITE).needing("abcd").bytes(), Aocx::of(SUITE).bytes());
    let bundle = packed(&[("a.xclbin", xclbin.clone()), ("a.cl", VADD.into())]);
    vec![qoclpb(&[("device", "maker", 64, &aocx)], true), xclbin, aocx, bundle]
}

#[test]
fn every_truncation_is_refused() {
    for file in intact_files() {
        let file: &'static [u8] = file.leak();
        for length in 8..file.len() {
            assert!(Bitstream::from_bytes(&file[..length]).is_err(), "{length} of {}", file.len());
        }
    }
}

#[test]
fn no_damage_panics_and_every_refusal_has_a_reason() {
    let files = intact_files();
    let values = prop_oneof![any::<[u8; 4]>(), Just([0xff; 4]), Just([0; 4]), Just(*b"9 <\"")];
    let changes = prop::collection::vec((any::<prop::sample::Index>(), values), 1..6);
    proptest!(property_config(4000), |(which in 0..files.len(), changes in changes)| {
        let mut file = files[which].clone();
        for (position, value) in changes {
            let position = position.index(file.len() - 4);
            file[position..][..4].copy_from_slice(&value);
        }
        match Bitstream::from_bytes(file) {
            Ok(file) => drop(file.choose(&Board::any(Vendor::Xilinx))),
            Err(error) => prop_assert!(error.to_string().len() > "cannot use the bytes given: ".len()),
        }
    });
}

fn with_section(kind: u32, content: impl Into<Vec<u8>>) -> Vec<u8> {
    Xclbin { sections: [(kind, content.into())].into(), ..Xclbin::of(VADD) }.bytes()
}

#[test]
fn the_command_names_the_fault_and_its_place() {
    let mut many_sections = Xclbin::of(VADD).bytes();
    many_sections[448..452].fill(0xff);
    let mut far_section = Xclbin::of(VADD).bytes();
    far_section[480..488].fill(0xff);
    for (content, fault) in [
        (many_sections, "has 4294967295 sections; the limit is 65536"),
        (far_section, "a section needs"),
        (with_section(8, [0xff; 88]), "IP_LAYOUT at offset"),
        (with_section(6, [9, 0, 0, 0, 0, 0, 0, 0]), "the memories needs 360 bytes"),
        (
            with_section(2, "<project><a></b></project>"),
            "EMBEDDED_METADATA at offset 616 is malformed: XML at byte 12",
        ),
        (
            with_section(2, "<a>".repeat(100_000)),
            &format!("levels of nesting; the limit is {MAX_NESTING}"),
        ),
        (
            with_section(2, vec![b' '; MAX_TEXT_BYTES + 1]),
            &format!("bytes; the limit is {MAX_TEXT_BYTES}"),
        ),
        ([b"xclbin0\0".as_slice(), &[0; 500]].concat(), "reads only \"xclbin2\""),
        (Aocx::of(VADD).without("board").bytes(), "no .acl.board section"),
        (b"PK\x03\x04 and nothing more".to_vec(), "ZIP directory"),
        (b"plain text".to_vec(), "it is not a Xilinx xclbin"),
    ] {
        assert_says!(
            Machine::bare().file("x.xclbin", content).fpgart("inspect x.xclbin").error(),
            "x.xclbin",
            fault
        );
    }
    assert_says!(error_of(Bitstream::open("/")), "not a regular file");
}

on_stacks!([Pocl] fn a_gigabyte_is_inspected_without_being_read(_) {
    let small = with_section(0xffff, "end");
    let (row, length) = (456 + 40 * 4, small.len() as u64 + (1 << 30));
    let file = File::create("huge.xclbin")?;
    file.write_all_at(&small, 0)?;
    file.write_all_at(&length.to_le_bytes(), 304)?;
    file.write_all_at(&[0; 4], row)?;
    file.write_all_at(&(1_u64 << 30).to_le_bytes(), row + 32)?;
    file.set_len(length)?;

    let huge = Bitstream::open("huge.xclbin")?;
    assert!(huge.description().has_code && huge.choose(&Board::any(Vendor::Xilinx)).is_ok());
    let status = std::fs::read_to_string("/proc/self/statm")?;
    assert!(status.split(' ').nth(1).unwrap().parse::<u64>()? * 4096 < 40 << 20, "{status}");
});
