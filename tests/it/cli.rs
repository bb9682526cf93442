//! `fpgart run`, and the exit codes.

use crate::data::{bytes, npy, saved};
use crate::support::aocx::{Aocx, autodiscovery};
use crate::support::kernels::{SUITE, VADD, signatures};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack};

fn with_suite() -> Machine {
    let floats = bytes(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0]);
    Machine::pocl()
        .file("suite.cl", SUITE)
        .file("a.npy", npy("<f4", false, "(2, 3)", floats))
        .file("a.raw", floats)
}

#[test]
fn numpy_and_raw_files_go_in_and_out() {
    let machine = with_suite();
    let printed = machine.fpgart("run suite vadd a=a.npy b=a.raw sum=sum.npy:2x4 n=6").output();
    assert_says!(printed, "ran ./suite.cl on the fallback", "vadd");
    assert_eq!(
        saved::<f32>(&machine, "sum.npy"),
        ("'<f4'".into(), vec![2, 4], vec![2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 0.0, 0.0])
    );
    let report =
        machine.fpgart("run suite.cl vadd n=0x1 sum=sum.raw:1 b=a.npy a=a.npy --json").json();
    assert_eq!(machine.read("sum.raw"), bytes(&[2.0_f32]));
    assert!(report["kernels"][0]["seconds"].is_f64());
}

#[test]
fn big_endian_and_column_major_arrays_mean_the_same() {
    let columns: Vec<u8> =
        [1.0_f32, 4.0, 2.0, 5.0, 3.0, 6.0].iter().flat_map(|x| x.to_be_bytes()).collect();
    let machine = with_suite().file("b.npy", npy(">f4", true, "(2, 3)", &columns));
    machine.fpgart("run suite vadd a=a.npy b=b.npy sum=sum.npy:6 n=6").output();
    assert_eq!(saved::<f32>(&machine, "sum.npy").2, [2.0, 4.0, 6.0, 8.0, 10.0, 12.0]);
}

#[test]
fn types_come_from_the_signature() {
    let machine = with_suite()
        .file("p.bin", [1_i32.to_le_bytes(), 0.5_f32.to_le_bytes(), 8_i32.to_le_bytes()].concat());
    let args = "by_value=p.bin by_pointer=p.bin four=1,2,3,-0.5f three=-1,0,9 small=255 large=0x10000000000";
    machine.fpgart(&format!("run suite mixed out=out.npy:5 {args}")).output();
    assert_eq!(saved::<f32>(&machine, "out.npy").2, [5.0, 5.0, 0.5, 8.0, 256.0]);

    let machine = machine
        .file("wide.cl", "kernel void wide(global short4* x) { x[1] = (short4)(A, B, 3, 4); }");
    machine.fpgart("run wide wide x=x.npy:2 -DA -D B=-2").output();
    assert_eq!(
        saved::<i16>(&machine, "x.npy"),
        ("'<i2'".into(), vec![2, 4], vec![0, 0, 0, 0, 1, -2, 3, 4])
    );
}

#[test]
fn records_and_vectors_of_three_keep_their_meaning() {
    let source = "typedef struct { float gain; } Gain;
        kernel void sums(global float3* x, global float* sum) { sum[0] = x[0].x + x[1].x + x[1].z; }
        kernel void scale(global Gain* all, Gain by) { all->gain *= by.gain; }";
    let record = |value: f32| npy("[('gain', '<f4')]", false, "(1,)", bytes(&[value]));
    let machine = with_suite().file("k.cl", source).file("g.npy", record(3.0));
    machine.fpgart("run k sums x=a.npy sum=sum.raw:1 scale all=g.npy:g.npy by=g.npy").output();
    assert_eq!(machine.read("sum.raw"), bytes(&[11.0_f32]));
    assert_eq!(machine.read("g.npy"), record(9.0));
    assert_says!(machine.fpgart("run k scale all=g.npy:g.npy by=2").error(), "needs a file");
    assert_says!(
        machine.fpgart("run k scale all=g.npy by=g.npy").exits(0).stderr,
        "no result is saved"
    );
    let big = npy("[('gain', '>f4')]", false, "(1,)", &2.0_f32.to_be_bytes());
    let machine = machine.file("big.npy", big);
    machine.fpgart("run k scale all=big.npy:out.raw by=g.npy").output();
    assert_eq!(machine.read("out.raw"), bytes(&[18.0_f32]));
}

#[test]
fn sizes_reach_the_kernels_that_they_are_for() {
    let machine = with_suite().file("x.npy", npy("<i4", false, "(4,)", bytes(&[1, 2, 3, 4])));
    let kernels = "reverse_groups x=x.npy:y.npy tile=4 coordinates out=c.npy:4 nothing";
    machine
        .fpgart(&format!(
            "run suite {kernels} --global 4 --global coordinates=2,2 --local coordinates=1,2"
        ))
        .output();
    assert_eq!(saved::<i32>(&machine, "y.npy").2, [4, 3, 2, 1]);
    assert_eq!(saved::<i32>(&machine, "c.npy").2, [0, 1, 10, 11]);
    assert_says!(
        machine.fpgart("run suite coordinates out=c.npy:4").error(),
        "needs a global size",
        "--global"
    );
}

#[test]
fn mistakes_are_explained_before_anything_runs() {
    let machine = with_suite()
        .file("double.npy", npy("<f8", false, "(1,)", &[0; 8]))
        .file("cut.npy", npy("<f4", false, "(9,)", &[0; 8]))
        .file("huge.npy", npy("<f4", false, "(4611686018427387904, 4611686018427387904)", &[]))
        .file("text.npy", "1, 2, 3")
        .file("records.npy", npy("[('x', '<i4')]", false, "(1,)", &[0; 4]))
        .file("odd.raw", [0; 7]);
    for (args, cause) in [
        (
            "a=double.npy sum=s.npy:1 n=1",
            "it holds float64 (double), and the kernel takes float32 (float)",
        ),
        ("a=cut.npy sum=s.npy:1 n=1", "8 of 36 bytes"),
        ("a=huge.npy sum=s.npy:1 n=1", "huge.npy"),
        ("a=text.npy sum=s.npy:1 n=1", "not an intact .npy file"),
        ("a=odd.raw sum=s.npy:1 n=1", "7 bytes are not a whole number of 4-byte elements"),
        ("a=gone.npy sum=s.npy:1 n=1", "No such file"),
        ("a=a.npy:6 sum=s.npy:1 n=1", "an input takes no size"),
        ("a=a.npy sum=s.npy n=1", "as in s.npy:1024"),
        ("a=a.npz sum=s.npy:1 n=1", "a .npz file holds no raw elements"),
        ("a=records.npy sum=s.npy:1 n=1", "it holds int32"),
        ("a=a.npy sum=s.npy:1 n=1 copy_one from=a.raw to=icd/../s.npy:2", "the same file"),
        ("a=a.npy sum=s.npy:1 n=1 step_up x=s.npy:t.npy factor=1 term=1", "another kernel"),
        ("a=3 sum=s.npy:1 n=1", "a pointer takes a file"),
        ("a=a.npy sum=s.npy:1 n=-1", "\"-1\" is not a value of uint"),
        ("a=a.npy sum=s.npy:1 n=1.5", "`uint n`"),
        ("a=a.npy sum=s.npy:1", "`uint n` is missing"),
        ("a=a.npy sum=s.npy:1 m=1", "no argument \"m\""),
        ("a=a.npy sum=s.npy:1:int n=1", "the kernel writes float, not int"),
        ("a=a.npy sum=s.npy:-4 n=1", "not a number of elements"),
        ("a=a.npy sum=nowhere/s.npy:1 n=1", "no place for the file"),
        ("a=a.npy sum=s.npy:99999999999999 n=1", "largest buffer"),
    ] {
        assert_says!(machine.fpgart(&format!("run suite vadd b=a.npy {args}")).error(), cause);
        assert!(!machine.path("s.npy").exists());
    }
}

#[test]
fn bad_usage_exits_with_2() {
    let machine = with_suite();
    for line in [
        "",
        "frobnicate",
        "run suite",
        "run suite n=1 vadd",
        "run suite nothing --global x",
        "run suite nothing --global other=4",
        "resolve foo",
        "resolve foo --for nobody",
    ] {
        machine.fpgart(line).exits(2);
    }
}

#[test]
fn a_design_with_no_names_or_types_takes_its_arguments_in_order() {
    let old = Aocx::of(VADD).with("autodiscovery", autodiscovery(13, &signatures(VADD), ""));
    let machine = Machine::board().set("SIM_BOARD_QUIRKS", "altera");
    let machine = machine
        .file("old.aocx", old.without("kernel_arg_info.xml").bytes())
        .file("a.raw", bytes(&[1.5_f32]));
    assert_says!(
        machine.fpgart("run old vadd a=a.raw b=a.raw c=c.npy:1 n=1").error(),
        "c.npy:1:float"
    );
    machine.fpgart("run old vadd a=a.raw b=a.raw c=c.npy:1:float n=1").output();
    assert_eq!(saved::<f32>(&machine, "c.npy").2, [3.0]);
}

#[test]
fn data_makes_the_round_trip_on_a_named_unit_of_xrt() {
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let file = Xclbin::of("kernel void keep(global int* out_r) { ++*out_r; }")
        .with_units("keep", &[&[0], &[1]]);
    let machine = machine.file("keep.xclbin", file.bytes()).file("in.raw", bytes(&[7, 8]));
    assert_eq!(
        machine.fpgart("run keep keep:keep_2 out=in.raw:out.raw --json").json()["device"]["vendor"],
        "xilinx"
    );
    assert_eq!(machine.read("out.raw"), bytes(&[8, 8]));
}
