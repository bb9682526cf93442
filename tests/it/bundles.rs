//! Bundles and QOCLPB containers.

use std::fs;

use fpgart::bitstream::{self, Bitstream, Board, Format, Packer, Vendor};
use fpgart::{DesignSpec, Device};
use proptest::prelude::*;

use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, error_of, property_config, write};

/// Made by `fpgart pack` when the format was at version 1. It must open in every later release.
const VERSION_1: &[u8] = include_bytes!("../stored/bundle-v1.fpgart");

pub fn packed(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let machine = Machine::bare();
    let packer = files.iter().fold(Packer::new(), |packer, (name, content)| {
        packer.file(write(machine.path(name), content))
    });
    packer.write(machine.path("out.fpgart")).unwrap();
    machine.read("out.fpgart")
}

/// Each record is a device's name, vendor, address bits and binary. Unused bytes are not zero.
pub fn qoclpb(records: &[(&str, &str, u32, &[u8])], is_64_bit: bool) -> Vec<u8> {
    let text = |text: &str| {
        text.bytes().chain([0]).chain(std::iter::repeat(0xcd)).take(64).collect::<Vec<u8>>()
    };
    let mut file = [
        b"QOCLPB\0".to_vec(),
        text("platform").repeat(4),
        (records.len() as u32).to_le_bytes().into(),
    ]
    .concat();
    for (name, vendor, bits, binary) in records {
        let size = (binary.len() as u64).to_le_bytes();
        let size = if is_64_bit { [&[0xcd; 4], &size[..]].concat() } else { size[..4].into() };
        file.extend(
            [text(name), text(vendor), bits.to_le_bytes().into(), size, binary.to_vec()].concat(),
        );
    }
    file
}

fn vadd_builds() -> [(&'static str, Vec<u8>); 4] {
    [
        ("vadd.xclbin", Xclbin::of(VADD).bytes()),
        ("vadd.s10.aocx", Aocx::of(VADD).with("board", "sim_s10").bytes()),
        ("vadd.a10.aocx", Aocx::of(VADD).bytes()),
        ("vadd.cl", VADD.into()),
    ]
}

#[test]
fn one_bundle_serves_every_stack_under_any_name() {
    let bundle = packed(&vadd_builds());
    for (stack, entry) in [
        (Stack::Pocl, "vadd.cl"),
        (Stack::Emulator, "vadd.cl"),
        (Stack::Xrt, "vadd.xclbin"),
        (Stack::Board, "vadd.a10.aocx"),
    ] {
        for name in ["vadd.fpgart", "vadd.xclbin", "vadd"] {
            let Some(machine) = Machine::with(stack) else { continue };
            assert_says!(
                machine.file(name, &bundle).example().output(),
                format!("ran {entry} in ./{name} on")
            );
        }
    }
}

/// The stored xclbin has no source in it, so the virtual card is given one.
fn with_source(machine: Machine) -> Machine {
    machine
        .file("own.cl", crate::support::kernels::VADD)
        .set("FPGART_EXEC", r#"{"source": "own.cl"}"#)
}

on_stacks!([Pocl, Emulator, Xrt, Board] where with_source; fn a_stored_version_1_bundle_loads_from_included_bytes(_) {
    let files = bitstream::unpack(write("./stored", VERSION_1), "out")?;
    assert_eq!(files, ["out/vadd.xclbin", "out/vadd.aocx", "out/src/vadd.cl", "out/include/add.h"].map(std::path::PathBuf::from));
    let mut sum = [0.0_f32];
    fpgart::load(VERSION_1)?.kernel("vadd")?.run((&[1.0_f32], &[2.0_f32], &mut sum, 1))?;
    assert_eq!(sum, [3.0]);
});

#[test]
fn a_source_takes_its_headers_and_macros_along() {
    let machine = Machine::pocl()
        .file(
            "project/src/main é.cl",
            "#include \"../shared.h\"\nkernel void f(global int* x) { *x = A + B + C; }",
        )
        .file("project/shared.h", "#include <b.h>\n#define A 100\n")
        .file("project/inc/b.h", "#define B 20\n");
    machine.fpgart("pack 'project/src/main é.cl' -I project/inc -DC=3 -o main.zip").output();
    fs::rename(machine.path("project"), machine.path("gone")).unwrap();
    for (flags, expected) in [("", 123), ("-DC=4", 124)] {
        machine.fpgart(&format!("run main.zip f x=x.bin:1 {flags}")).output();
        assert_eq!(machine.read("x.bin"), i32::to_le_bytes(expected));
    }
    assert_eq!(
        machine.fpgart("unpack main.zip -o out").output(),
        "out/src/main é.cl\nout/shared.h\nout/inc/b.h\n"
    );
    assert_eq!(machine.read("out/inc/b.h"), machine.read("gone/inc/b.h"));
}

#[test]
fn a_bundle_is_a_plain_zip_that_inspect_describes() {
    let machine = Machine::bare().file("b.fpgart", packed(&vadd_builds()));
    let script = "import zipfile; z = zipfile.ZipFile('b.fpgart'); print(z.testzip(), {i.compress_type for i in z.infolist()}, z.namelist()[0])";
    let output = machine.command("python3").args(["-c", script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "None {0} manifest.json\n");
    let facts = machine.fpgart("inspect b.fpgart --json").json();
    assert_eq!(
        [&facts["format"], &facts["kernels"][0]["name"], &facts["entries"][1]["board"]],
        ["bundle", "vadd", "sim_s10"]
    );
    assert_says!(
        machine.fpgart("inspect b.fpgart --verify").output(),
        "vadd.s10.aocx: an Intel aocx",
        "vadd.cl: OpenCL C source"
    );
}

#[test]
fn only_the_chosen_entry_has_to_be_intact() {
    let mut bundle = packed(&vadd_builds());
    let last_sum =
        bundle.windows(11).enumerate().filter(|(_, text)| text == b"a[i] + b[i]").nth(1).unwrap().0;
    bundle[last_sum + 5] = b'-';
    let machine = Machine::board().file("vadd.fpgart", bundle);
    assert_says!(machine.example().output(), "sums are right");
    let machine = machine.set("FPGART_DEVICE", "fallback");
    assert_says!(machine.example().error(), "vadd.cl in ./vadd.fpgart", "CRC-32");
    assert_says!(machine.fpgart("inspect vadd.fpgart --verify").error(), "CRC-32");
    assert_says!(machine.fpgart("check vadd.fpgart --verify").exits(1).stderr, "CRC-32");
    assert_says!(machine.fpgart("unpack vadd.fpgart -o out").error(), "CRC-32");
    assert!(!machine.path("out").exists());
}

#[test]
fn packing_refuses_what_could_not_load_and_keeps_the_old_bundle() {
    let machine = vadd_builds()
        .into_iter()
        .fold(Machine::bare(), |machine, (name, content)| machine.file(name, content));
    let machine = machine
        .file("twin.xclbin", Xclbin::of(VADD).bytes())
        .file("cut.xclbin", "xclbin2\0")
        .file("two.cl", VADD)
        .file("notes.txt", "hello");
    machine.fpgart("pack vadd.xclbin -o b.fpgart").output();
    let before = machine.read("b.fpgart");
    for (files, reason) in [
        ("vadd.xclbin twin.xclbin", "vadd.xclbin fits the same devices"),
        ("vadd.cl two.cl", "one source"),
        ("vadd.cl cut.xclbin", "truncated"),
        ("b.fpgart", "itself an fpgart bundle"),
        ("notes.txt", "not a design"),
    ] {
        assert_says!(machine.fpgart(&format!("pack {files} -o b.fpgart")).error(), reason);
        assert_eq!(machine.read("b.fpgart"), before);
    }
    assert_says!(
        machine.fpgart("pack vadd.xclbin vadd.cl -o vadd.xclbin").error(),
        "would overwrite it"
    );
    assert_says!(machine.fpgart("pack vadd.cl -o twin.xclbin").error(), "it is a Xilinx xclbin");
    assert_eq!(machine.read("twin.xclbin"), Xclbin::of(VADD).bytes());
    let far = format!("#include \"{}\"", machine.path("two.cl").display());
    let machine = machine.file("far.cl", far).file("lacking.cl", "#include \"gone.h\"");
    assert_says!(machine.fpgart("pack far.cl -o c.fpgart").error(), "by its full path");
    assert_says!(
        machine.fpgart("pack lacking.cl -o c.fpgart").exits(0).stderr,
        "gone.h is not found"
    );
    let machine = machine.file("vadd.xclbin", "mine");
    assert_says!(machine.fpgart("unpack b.fpgart").error(), "a different file is there");
}

#[test]
fn zips_that_fpgart_did_not_make_are_refused_by_name() {
    let manifest = r#"{"version": 1, "builds": ["../x.xclbin"]}"#;
    for (entries, method, reason) in [
        (
            format!("{{'manifest.json': '{manifest}', '../x.xclbin': 'x'}}"),
            0,
            "leads out of its folder",
        ),
        (format!("{{'manifest.json': '{manifest}'}}"), 0, "which is not in the ZIP"),
        (format!("{{'manifest.json': '{manifest}'}}"), 8, "is compressed"),
        (r#"{'manifest.json': '{"version": 2}'}"#.into(), 0, "version 2"),
        ("{'photo.jpg': 'x'}".into(), 0, "no manifest.json"),
    ] {
        let machine = Machine::bare();
        let script = format!(
            "import zipfile\nwith zipfile.ZipFile('b.zip', 'w', {method}) as z:\n  for entry in {entries}.items(): z.writestr(*entry)"
        );
        assert!(machine.command("python3").args(["-c", &script]).status().unwrap().success());
        assert_says!(machine.fpgart("unpack b.zip -o out").error(), reason);
    }
}

on_stacks!([Pocl, Emulator] fn a_qoclpb_container_is_matched_by_name_vendor_and_address_bits(_) {
    let built = fpgart::load(DesignSpec::source(VADD))?;
    let (binary, board) = (built.binary()?, Device::open("auto")?.info().board.clone());
    let (name, vendor) = (board.name.as_str(), board.manufacturer.as_deref().unwrap());
    let misses = [("another", vendor, 64, &b"x"[..]), (name, "another", 64, b"x"), (name, vendor, 32, b"x")];
    for is_64_bit in [true, false] {
        let hit = (name, vendor, 64, &binary[..]);
        let mut sum = [0.0_f32];
        let design = fpgart::load(write("./kernels.bin", qoclpb(&[&misses[..], &[hit, hit]].concat(), is_64_bit)))?;
        design.kernel("vadd")?.run((&[1.0_f32], &[2.0_f32], &mut sum, 1))?;
        assert_eq!(sum, [3.0]);
    }
    let error = error_of(built.device().load(write("./misses.bin", qoclpb(&misses, true))));
    assert_says!(error, "device name: the file has another", "device vendor", "address bits: the file has 32; the device needs 64");
});

proptest! {
    #![proptest_config(property_config(32))]

    #[test]
    fn builds_round_trip_through_a_bundle(builds in prop::collection::btree_map("[a-zé _-]{1,40}", prop::collection::vec(any::<u8>(), 1..300), 1..5)) {
        let build = |(number, (name, code)): (usize, (&String, &Vec<u8>))| {
            (format!("{name}.aocx"), Aocx::of(VADD).with("board", format!("b{number}")).with("fpga.bin", code).bytes())
        };
        let files: Vec<(String, Vec<u8>)> = builds.iter().enumerate().map(build).collect();
        let machine = Machine::bare().file("b", packed(&files.iter().map(|(name, bytes)| (name.as_str(), bytes.clone())).collect::<Vec<_>>()));
        bitstream::unpack(machine.path("b"), machine.path("out")).unwrap();
        let bundle = Bitstream::open(machine.path("b")).unwrap();
        for (number, (name, bytes)) in files.iter().enumerate() {
            let mut board = Board::any(Vendor::Intel);
            board.name = format!("b{number} : board");
            let (chosen, _) = bundle.choose(&board).unwrap();
            assert_eq!((chosen.bytes(), &machine.read(&format!("out/{name}"))), (&bytes[..], bytes));
            assert!(bundle.bytes().as_ptr_range().contains(&chosen.bytes().as_ptr()), "it is mapped in place");
            assert_eq!(chosen.bytes().as_ptr().addr() % 64, 0);
        }
    }

    #[test]
    fn records_round_trip_through_a_qoclpb_container(
        records in prop::collection::vec(("[ -~]{1,63}", "[ -~]{0,63}", any::<u32>(), prop::collection::vec(any::<u8>(), 1..99)), 0..4),
        is_64_bit: bool,
    ) {
        let borrowed: Vec<_> = records.iter().map(|(name, vendor, bits, binary)| (&name[..], &vendor[..], *bits, &binary[..])).collect();
        let file = Bitstream::from_bytes(qoclpb(&borrowed, is_64_bit)).unwrap();
        let entries = file.description().entries.iter().zip(file.entries());
        let read = entries.map(|(entry, binary)| (entry.name.clone(), entry.device_vendor.clone().unwrap(), entry.address_bits.unwrap(), binary.bytes().to_vec()));
        assert_eq!((file.description().format, read.collect::<Vec<_>>()), (Format::Qoclpb, records));
    }
}
