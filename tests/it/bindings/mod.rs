//! Generated modules compile with fpgart alone, and agree with the kernels' compiler.

use std::fs;
use std::process::Command;

use crate::support::aocx::Aocx;
use crate::support::machine::{Ran, build_folder};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, repository, sample};

const POINTS: &str = "typedef struct { float x, y; } P;
    kernel void k(global const P* a, global float* o, int n) { while (n--) o[n] = a[n].y * SCALE; }";
const POINTS_HOST: &str = "fn main() -> fpgart::Result<()> {
    let mut o = [0.0];
    design::load()?.k(&[design::P { x: 1.0, y: 2.0 }], &mut o, 1).run()?;
    assert_eq!(o, [6.0]);
    Ok(())
}";

/// Compiles a program that can name no crate but fpgart. `output` is what rustc is to emit.
fn rustc(machine: &Machine, program: &str, output: &str) -> Ran {
    let header = "#![forbid(unsafe_code)]\n#![deny(warnings)]\n";
    fs::write(machine.path("host.rs"), format!("{header}{program}")).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.current_dir(repository()).args(["--edition=2024", "--emit", output, "-Cstrip=debuginfo"]);
    rustc.arg("-L").arg(build_folder()).arg("--out-dir").arg(machine.path(""));
    let library = build_folder().join("../libfpgart.rlib");
    Ran::of(
        rustc.arg(format!("--extern=fpgart={}", library.display())).arg(machine.path("host.rs")),
    )
}

/// The same for a program with the module `design`, which the command generates from `line`.
fn compile(machine: &Machine, line: &str, program: &str, output: &str) -> Ran {
    fs::write(machine.path("design.rs"), machine.fpgart(&format!("bindings {line}")).output())
        .unwrap();
    rustc(machine, &format!("mod design;\n{program}"), output)
}

#[test]
fn each_type_of_opencl_c_has_the_layout_that_the_kernel_sees() {
    let source = include_str!("types.cl").replace('\n', "\r\n");
    let machine = Machine::pocl().file("a \"é\"/types.cl", format!("\u{feff}{source}"));
    compile(&machine, "'a \"é\"/types.cl'", include_str!("types.rs.in"), "link").output();
    machine.run("./host", "").output();
    assert_says!(String::from_utf8_lossy(&machine.read("design.rs")), "`picture` has no method");
}

#[test]
fn each_type_of_cpp_has_the_layout_that_the_kernel_sees() {
    let host = "use design::*;
    fn main() -> fpgart::Result<()> {
        let input = Packet { gain: [1.0, 2.5], pair: [3, 4], ..Default::default() };
        let (mut out, header) = ([Packet::default(); 2], Header { port: 10, ..Default::default() });
        let mut samples = [Sample { left: 1, right: 2 }];
        load()?.route(&[input], &mut out, header, &mut samples, &mut [0, 0, 100, 0]).run()?;
        let batch = Batch_double_2 { items: [0.0, 2.5] };
        let version_length = input.version_length.with_version(1).with_length(-2);
        assert_eq!((out[1].version_length.version(), out[1].version_length.length()), (1, -2));
        let expected = Packet { port: 117, kind: Kind::LAST, version_length, batch, ..input };
        assert_eq!(out, [Packet::default(), expected]);
        Ok(())
    }";
    let machine = Machine::pocl().file("types.cpp", include_str!("types.cpp"));
    compile(&machine, "types", host, "link").output();
    machine.run("./host", "").output();
}

#[test]
fn a_wrong_argument_does_not_compile() {
    let machine = Machine::bare().file("k.cl", POINTS);
    let host = "fn main() {
        let (design, points, mut o) = (design::load().unwrap(), [design::P::default()], [0.0_f32]);
        let _ = design.k(&[0.0_f32; 2], &mut o, 1);
        let _ = design.k(&points, &o, 1);
        let _ = design.k(&points, &mut o, 1.0);
        let _ = design.k(&points, &mut o);
        design.k(&points, &mut o, 1);
    }";
    assert_says!(
        compile(&machine, "k.cl -DSCALE=3", host, "metadata").error(),
        "the kernel takes a pointer to `P` here",
        "the kernel may write elements of `f32` here",
        "expected `i32`, found floating-point number",
        "takes 3 arguments but 2",
    );
}

#[test]
fn a_load_refuses_a_design_that_has_changed() {
    let machine = Machine::pocl().file("k.cl", POINTS);
    compile(&machine, "k.cl -DSCALE=3", POINTS_HOST, "link").output();
    for (old, new, complaint) in [
        (
            "x, y",
            "y, x",
            "they have float x at byte 0 in `global const P* a`, and the design has float y at byte 0",
        ),
        ("float x, y", "int x; float y", "the design has int x at byte 0"),
        ("x, y", "x, y, z", "do not match kernel k of"),
        ("struct { float x, y; } P;", "float2 P;", "the design has no such field"),
        ("int n", "long n", "long n)"),
        ("global float*", "global int*", "global int* o"),
        ("const P", "P", "the design has k(global P* a"),
        ("void k", "void other", "no such kernel"),
    ] {
        fs::write(machine.path("k.cl"), POINTS.replace(old, new)).unwrap();
        assert_says!(machine.run("./host", "").error(), complaint);
    }
    fs::write(machine.path("k.cl"), POINTS.replace("P", "Renamed") + "kernel void more() {}")
        .unwrap();
    machine.run("./host", "").output();
}

#[test]
fn one_typed_host_runs_on_every_stack_and_refuses_a_stale_bitstream() {
    let source =
        POINTS.replace("SCALE", "3").replace("{ while", "{\nwhile").replace("    kernel", "kernel");
    let built = Machine::bare().file("k.cl", &source);
    compile(&built, "k.cl", POINTS_HOST, "link").output();
    for stack in [Stack::Emulator, Stack::Xrt, Stack::Board] {
        let Some(mut machine) = Machine::with(stack) else { continue };
        for (text, is_stale) in [(&source, false), (&source.replace("int n", "long n"), true)] {
            machine = match stack {
                Stack::Xrt => machine.file("k.xclbin", Xclbin::of(text).bytes()),
                Stack::Board => machine.file("k.aocx", Aocx::of(text).bytes()),
                _ => machine.file("k.cl", text),
            };
            let ran = machine.run(built.path("host"), "").exits(is_stale.into());
            assert_eq!(ran.stderr.contains("the bindings do not match"), is_stale);
        }
    }
}

#[test]
fn a_bundle_brings_its_source_and_its_options() {
    let machine = Machine::pocl().file("src/k.cl", POINTS);
    machine.fpgart("pack src/k.cl -DSCALE=3 -o k.fpgart").output();
    fs::remove_dir_all(machine.path("src")).unwrap();
    compile(&machine, "k.fpgart", POINTS_HOST, "link").output();
    machine.run("./host", "").output();
}

#[test]
fn vendors_bitstreams_give_modules_that_compile() {
    let (machine, mut program) = (Machine::bare(), "fn main() {}\n".to_owned());
    let names = [
        "aws-vadd.xclbin",
        "labs-idct.xclbin",
        "mlsuite-old.xclbin",
        "de1soc-14.0-dilation.aocx",
        "de1soc-16.1-sobel.aocx",
        "emulator-19.2-syrk.aocx",
    ];
    for (number, path) in names.into_iter().filter_map(sample).enumerate() {
        let module = machine.fpgart(&format!("bindings '{}'", path.display())).output();
        assert_says!(module, "Call::new");
        program += &format!("mod design{number} {{\n{module}}}\n");
    }
    rustc(&machine, &program, "metadata").output();
}

#[test]
fn what_cannot_be_read_is_refused_with_its_place() {
    let machine = Machine::bare().file("k.cl", POINTS).file("none.cl", "int f(void) { return 1; }");
    assert_says!(machine.fpgart("bindings k.cl").error(), "k.cl:2", "SCALE");
    assert_says!(machine.fpgart("bindings none.cl").error(), "states no kernels");
    assert_says!(machine.fpgart("bindings absent").error(), "absent");
    let machine = machine.set("FPGART_CLANG", "no-such-clang");
    assert_says!(machine.fpgart("bindings none.cl").error(), "install clang");
}

#[test]
fn the_derive_macros_need_only_fpgart_and_refuse_what_is_unsound() {
    let machine = Machine::bare();
    let derived = |item: &str| {
        let program = format!(
            "use fpgart::{{Pod, Zeroable}};
            #[derive(Clone, Copy, Pod, Zeroable)] {item}
            fn main() {{ let _ = fpgart::Arg::value(<Own>::zeroed()); }}"
        );
        rustc(&machine, &program, "metadata")
    };
    derived("#[repr(C)] pub struct Own { pub a: u32, pub b: [f32; 3] }").output();
    derived("#[repr(C, packed)] pub struct Own<T = u8>(pub T, pub u32);").output();
    for (item, complaint) in [
        ("#[repr(C)] struct Own(u8, u32);", "`Own` has padding"),
        ("#[repr(C, packed(2))] struct Own(u8, u32);", "`Own` has padding"),
        ("#[repr(C, align(8))] struct Own(u32);", "`Own` has padding"),
        ("struct Own(u32);", "needs #[repr(C)]"),
        ("#[repr(C)] struct Own(bool);", "`bool: Pod` is not satisfied"),
        ("#[repr(C)] struct Own<T = u8>(T, u32);", "is generic"),
        ("#[repr(C)] union Own { a: u8, b: u32 }", "is a union"),
        ("#[repr(u8)] enum Own { A }", "use an integer"),
    ] {
        assert_says!(derived(item).error(), complaint);
    }
}

#[test]
fn the_examples_have_the_bindings_of_their_designs() {
    for module in fs::read_dir(repository().join("examples/bindings")).unwrap() {
        let path = module.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let bindings = fpgart::bindings::generate(name).unwrap();
        assert!(bindings.files[0].ends_with(format!("bitstreams/{name}.cl")));
        let advice = format!("run `fpgart bindings {name} > {}`", path.display());
        assert!(bindings.code == fs::read_to_string(&path).unwrap(), "{advice}");
    }
}
