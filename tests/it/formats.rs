//! What a writer puts into a file, the reader gets back.

use fpgart::bitstream::{ArgKind, Bitstream, Description, Target};
use proptest::prelude::*;

use crate::support::aocx::{Aocx, Memories, autodiscovery};
use crate::support::kernels::{Signature, VADD, signatures};
use crate::support::xclbin::{HARDWARE, HW_EMU, SW_EMU, Xclbin};
use crate::support::{Machine, property_config};

fn read(bytes: Vec<u8>) -> Description {
    Bitstream::from_bytes(bytes).unwrap().description().clone()
}

/// The signatures of a few kernels, as source.
fn any_design() -> impl Strategy<Value = String> {
    let types = [
        "global const float*",
        "global uchar*",
        "constant Params*",
        "local int*",
        "ulong",
        "short4",
        "Params",
    ];
    let attributes =
        ["", "__attribute__((reqd_work_group_size(8, 1, 1)))", "__attribute__((autorun))"];
    let kernel = (
        prop::sample::select(attributes.to_vec()),
        prop::collection::vec(prop::sample::select(types.to_vec()), 0..6),
    );
    prop::collection::vec(kernel, 1..5).prop_map(|kernels| {
        let line = |(number, (attribute, types)): (usize, (&str, Vec<&str>))| {
            let count = if attribute.contains("autorun") { 0 } else { types.len() };
            let args: Vec<String> =
                (0..count).map(|index| format!("{} a{index}", types[index])).collect();
            format!("{attribute}\nkernel void k{number}({})\n", args.join(", "))
        };
        kernels.into_iter().enumerate().map(line).collect()
    })
}

fn assert_kernels(design: &Description, written: &[Signature]) {
    assert_eq!(design.kernels.len(), written.len());
    for written in written {
        let kernel = design.kernel(&written.name).unwrap();
        assert_eq!((kernel.autorun, kernel.args.len()), (written.autorun, written.params.len()));
        assert_eq!(kernel.ndrange, written.local_size != [1; 3]);
        for (arg, param) in kernel.args.iter().zip(&written.params) {
            assert_eq!((arg.name.as_ref(), arg.kind), (Some(&param.name), param.kind));
            assert_eq!(arg.read_only, param.is_const || param.kind == ArgKind::Constant);
            assert!(arg.kind != ArgKind::Value || arg.size == Some(param.size));
        }
    }
}

proptest! {
    #![proptest_config(property_config(128))]

    #[test]
    fn an_xclbin_round_trips(
        source in any_design(),
        platform in "[a-z0-9_:.-]{1,62}",
        mode in 0..3_usize,
        interface in prop::option::of("[0-9a-f]{32}"),
        banks in prop::collection::vec(prop::collection::btree_set(0..2_u32, 1..3), 1..4),
        timestamp: u64,
    ) {
        let mut file = Xclbin { platform, mode: [HARDWARE, SW_EMU, HW_EMU][mode], interface, timestamp, ..Xclbin::of(&source) };
        file.units.insert("k0".into(), banks.iter().map(|banks| banks.iter().copied().collect()).collect());
        let design = read(file.bytes());
        assert_kernels(&design, &file.kernels);
        assert_eq!(design.target, Some([Target::Hardware, Target::Emulation, Target::Simulation][mode]));
        assert_eq!((design.board, design.shell_timestamp), (Some(file.platform), Some(timestamp)));
        assert_eq!(design.interface_uuids, Vec::from_iter(file.interface));
        assert_eq!(design.kernels[0].units.len(), banks.len());
        for (unit, written) in design.kernels[0].units.iter().zip(&file.units["k0"]) {
            assert!(unit.banks.values().all(|reached| reached == written));
        }
    }

    #[test]
    fn an_aocx_round_trips_in_every_version(source in any_design(), version in prop::sample::select(vec![13, 14, 19, 23])) {
        let written = signatures(&source);
        let design = read(Aocx::of_kernels(&written, version).bytes());
        assert_kernels(&design, &written);
        assert_eq!((design.metadata_version, design.notes), (Some(version), vec![]));
    }

    #[test]
    fn version_17_is_read_whichever_neighbour_it_takes_after(source in any_design(), head_of in prop::sample::select(vec![14, 19]), kernels_of in prop::sample::select(vec![14, 19])) {
        let written = signatures(&source);
        let head = |version| autodiscovery(version, &[], "").strip_suffix("0  ").unwrap().to_owned();
        let kernels = autodiscovery(kernels_of, &written, "").split_off(head(kernels_of).len());
        let text = format!("17{}{kernels}", &head(head_of)[2..]);
        let design = read(Aocx::of_kernels(&written, 14).with("autodiscovery", text).bytes());
        assert_kernels(&design, &written);
        assert_eq!((design.metadata_version, design.notes), (Some(17), vec![]));
    }

    #[test]
    fn fields_that_a_newer_compiler_adds_are_skipped(source in any_design(), extra in "([x0-9]{1,3} ){1,4}") {
        let written = signatures(&source);
        let design = read(Aocx::of_kernels(&written, 23).with("autodiscovery", autodiscovery(23, &written, &extra)).bytes());
        assert_kernels(&design, &written);
    }
}

#[test]
fn arguments_have_banks_only_on_a_board_with_several_memories() {
    let memories = Memories {
        listed: &[("HBM", 1), ("DDR", 2)],
        default: "DDR",
        locations: &[("vadd", 1, "HBM")],
    };
    let reached = |file: Aocx| {
        let design = read(file.bytes());
        let names = |banks: &[u32]| {
            Vec::from_iter(banks.iter().map(|&bank| &*design.bank(bank).unwrap().name)).join(" ")
        };
        Vec::from_iter(design.kernels[0].args.iter().map(|arg| names(&arg.banks)))
    };
    for version in [14, 23] {
        let file = Aocx::of(VADD).with_memories(version, &memories);
        assert_eq!(reached(file), ["DDR[0] DDR[1] DDR", "HBM[0]", "DDR[0] DDR[1] DDR", ""]);
    }
    assert_eq!(reached(Aocx::of(VADD)), [""; 4]);
    let shares_the_hosts = "<board>
        <global_mem name='host' allocation_type='host, shared'><interface size='4096'/></global_mem>
        <global_mem name='DDR' allocation_type='device' default='1'><interface size='4096'/></global_mem>
    </board>";
    assert_eq!(reached(Aocx::of(VADD).with("board_spec.xml", shares_the_hosts)), [""; 4]);
}

#[test]
fn a_newer_autodiscovery_version_costs_only_the_sizes() {
    let written = signatures(
        "kernel void f(global float* x, Params p)\n__attribute__((autorun))\nkernel void g(void)\nkernel void h(void)",
    );
    let design = read(Aocx::of_kernels(&written, 24).bytes());
    assert_eq!(design.kernels[0].to_string(), "f(global float* x, Params p)");
    assert_eq!(design.kernels[0].args[1].size, None);
    assert_eq!(
        design.kernels.iter().map(|kernel| kernel.autorun).collect::<Vec<_>>(),
        [false, true, false]
    );
    assert_says!(design.notes[0], "version 24");
}

#[test]
fn a_bad_side_section_costs_only_its_own_facts() {
    let mut file = Xclbin::of(VADD);
    file.sections.extend([
        (9999, b"new".to_vec()),
        (14, b"{not json".to_vec()),
        (11, vec![9, 9]),
        (20, vec![1; 40]),
    ]);
    let design = read(file.bytes());
    assert_eq!((design.kernels.len(), design.banks.len(), design.notes.len()), (1, 2, 3));
    assert_says!(
        design.notes.join("\n"),
        "BUILD_METADATA",
        "CLOCK_FREQ_TOPOLOGY",
        "PARTITION_METADATA"
    );
}

#[test]
fn what_xrt_fills_in_is_hidden_and_a_structs_fields_are_one_argument() {
    let xml = "<project><platform><device><core target='csim'><kernel name='k'>
        <arg name='p.a' id='0' addressQualifier='0' hostOffset='0x0' hostSize='0x4' type='int'/>
        <arg name='p.b' id='0' addressQualifier='0' hostOffset='0x8' hostSize='0x8' type='long'/>
        <arg name='work_dim' id='' addressQualifier='0' hostSize='0x4'/>
        <arg name='s' id='1' addressQualifier='4' type='stream&lt;int>&'/>
        <instance name='k_1'/></kernel></core></device></platform></project>";
    let sections = [(2, xml.into()), (6, vec![]), (7, vec![]), (8, vec![])].into();
    let design = read(Xclbin { sections, ..Xclbin::of(VADD) }.bytes());
    let (kernel, args) = (&design.kernels[0], &design.kernels[0].args);
    assert_eq!((args.len(), args[0].name.as_deref(), args[0].size), (2, Some("p"), Some(16)));
    assert_eq!((design.target, kernel.units[0].name.as_str()), (Some(Target::Emulation), "k_1"));
}

#[test]
fn an_aocx_is_known_by_its_sections_and_may_come_from_windows() {
    let file = Aocx::of(VADD)
        .with("board", "de5\r\n")
        .with("quartus_report", "ALUTs: 1\r\nActual clock freq: 200.5\r\n");
    let design = read(file.bytes());
    assert_eq!((design.board.as_deref(), design.clocks[0].mhz), (Some("de5"), 200.5));
    assert_eq!(
        read(file.clone().with("simulator_object", "").bytes()).target,
        Some(Target::Simulation)
    );
    assert_eq!(
        read(file.clone().with("emulator_object.windows", "x").bytes()).target,
        Some(Target::Emulation)
    );
    assert!(!read(file.without("fpga.bin").bytes()).has_code);
}

#[test]
fn a_changed_source_beside_a_bitstream_gets_a_warning() {
    let machine = Machine::board()
        .file("vadd.aocx", Aocx::of(VADD).bytes())
        .file("design.cl", format!("\u{feff}{}", VADD.replace('\n', "\r\n")));
    assert!(!machine.example().exits(0).stderr.contains("has changed"));
    let machine = machine.file("design.cl", VADD.replace('+', "-"));
    assert_says!(
        machine.example().exits(0).stderr,
        "./design.cl has changed since ./vadd.aocx was built"
    );
    assert_says!(machine.fpgart("inspect vadd.aocx").exits(0).stderr, "has changed");
}

#[test]
fn names_from_a_file_cannot_steer_the_terminal() {
    let machine = Machine::bare().file("x.aocx", Aocx::of(VADD).with("board", "a\x1b[2Jb").bytes());
    assert_says!(machine.fpgart("inspect x.aocx").output(), "a\u{fffd}[2Jb");
    assert_eq!(machine.fpgart("inspect x.aocx --json").json()["board"], "a\x1b[2Jb");
}

#[test]
fn a_unit_that_is_listed_by_its_kernel_alone_keeps_its_banks() {
    let mut bytes = Xclbin::of(VADD).bytes();
    let name = bytes.windows(11).position(|text| text == b"vadd:vadd_1").unwrap();
    bytes[name + 4..name + 11].fill(0);
    let unit = read(bytes).kernels[0].units[0].clone();
    assert_eq!((&*unit.name, &unit.banks[&0]), ("vadd_1", &vec![0]));
}
