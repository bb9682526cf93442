//! Structs, field by field: in NumPy files and on the command line.

use fpgart::bitstream::{ElementType, FieldInfo, StructInfo, TypeInfo};
use fpgart::data::DataType;

use super::{bytes, integers, npy};
use crate::support::machine::stacks;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, repository, required};

const SOURCE: &str = "
    typedef enum { ADD, TIMES = 5 } Mode;
    typedef struct { short at; int by; } Tap;
    typedef struct { char tag; Mode mode; int3 v; int grid[2][2]; Tap taps[2]; union { int i; float f; } u; } P;
    kernel void k(global int* o, P p, constant Tap* tap, Mode mode) {
        int all[] = { p.tag, p.mode, p.v.z, p.grid[1][0], p.taps[1].at, p.taps[1].by, p.u.i, tap->by, mode };
        for (int i = 0; i < 9; i++) o[i] = all[i];
    }";
const LINE: &str = "run k.cl k o=o.bin:9 p.tag=-1 p.mode=TIMES p.v=1,2,3 p.grid=4,5,6,7 \
    p.taps[0].at=0 p.taps[0].by=0 p.taps[1].at=8 p.taps[1].by=0x10 p.u.f=1 tap.at=1 tap.by=9 mode=TIMES";

/// `struct { int a; struct { int3 c; } b; }`
pub fn with_padding() -> DataType {
    let field = |name: &str, offset, type_info| FieldInfo { name: name.into(), offset, type_info };
    let number = |name| TypeInfo::Number(ElementType::parse(name).unwrap());
    let record = |size, fields| StructInfo { names: Vec::new(), size, is_union: false, fields };
    let inner = TypeInfo::Struct(record(16, vec![field("c", 0, number("int3"))]));
    let outer = record(32, vec![field("a", 0, number("int")), field("b", 16, inner)]);
    DataType { element: None, size: Some(32), record: Some(outer.into()) }
}

#[test]
fn the_command_line_takes_fields_by_name() {
    let machine = Machine::pocl().file("k.cl", SOURCE);
    let by_rows = LINE.replace("p.grid=4,5,6,7", "p.grid[0]=4,5 p.grid[1][0]=6 p.grid[1][1]=7");
    for line in [LINE, &by_rows] {
        machine.fpgart(line).output();
        assert_eq!(integers(&machine, "o.bin"), [-1, 5, 3, 6, 8, 16, 0x3f80_0000, 9, 5]);
    }
    for (old, new, complaint) in [
        ("p.tag=-1", "", "there is no value for p.tag"),
        ("p.tag=-1", "p.tga=1", "it has no field p.tga; it has p.tag, p.mode"),
        ("p.tag=-1", "p.tag=1 p.tag=2", "p.tag is given twice"),
        ("p.tag=-1", "p.tag=128", "cannot use p.tag=128: \"128\" is not a value of char"),
        ("p.tag=-1", "p.tag=1 p=p.bin", "\"p\" is given twice"),
        ("p.mode=TIMES", "p.mode=MINUS", "Mode has no constant \"MINUS\"; it has ADD, TIMES"),
        ("4,5,6,7", "4,5,6", "int[2][2] takes 4 numbers, not 3"),
        ("p.u.f=1", "p.u.f=1 p.u.i=1", "a union takes exactly one of p.u.i, p.u.f"),
        (" mode=TIMES", " mode.x=1", "it is no struct"),
    ] {
        assert_says!(machine.fpgart(&LINE.replace(old, new)).error(), complaint);
    }
    let as_number = machine.fpgart("run k.cl k o=o.bin:9 p=1 tap.at=1 tap.by=9 mode=0");
    assert_says!(as_number.error(), "or each field as in p.tag=VALUE");
}

#[test]
fn cpp_has_its_fields_checked_too() {
    let source = "#include <hls_stream.h>
        struct Pair { int x, y; };
        struct Flags { unsigned low : 3; int high : 4; };
        extern \"C\" void k(const Pair* a, int* o, Flags f, hls::stream<Pair>& rx) {
            o[0] = a->y, o[1] = f.low, o[2] = f.high, o[3] = rx.read().y;
        }";
    let swapped = npy("[('y', '<i4'), ('x', '<i4')]", false, "(1,)", bytes(&[1, 2]));
    let machine = Machine::pocl().file("k.cpp", source).file("a.npy", swapped);
    let line = "run k.cpp k a=a.npy o=o.bin:4 f.low=7 f.high=-8 --port rx=a.npy";
    machine.fpgart(line).output();
    assert_eq!(integers(&machine, "o.bin"), [1, 7, -8, 1]);
    assert_says!(machine.fpgart(&line.replace("=7", "=8")).error(), "f.low has 3 bits");
}

#[test]
fn a_board_takes_the_fields_from_the_source_beside_its_bitstream() {
    let source = "typedef struct { int x, y; } P;\nkernel void k(global const P* a, global int* o) {\n*o = a->y;\n}";
    let swapped = npy("[('y', '<i4'), ('x', '<i4')]", false, "(1,)", bytes(&[1, 2]));
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let machine = machine.file("k.cl", source).file("a.npy", swapped);
    let machine = machine.file("k.xclbin", Xclbin::of(source).bytes());
    machine.fpgart("run k.xclbin k a=a.npy o=o.bin:1").output();
    assert_eq!(integers(&machine, "o.bin"), [1]);
}

#[test]
fn real_numpy_agrees_on_each_field() {
    let Some(python) = required(stacks().join("python/bin/python")) else { return };
    let script = repository().join("tests/hosts/records.py");
    let line = format!("{script:?} {:?}", env!("CARGO_BIN_EXE_fpgart"));
    assert_eq!(Machine::pocl().run(python, &line).output(), "passed\n");
}
