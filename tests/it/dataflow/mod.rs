//! Designs with channels, on the fallback.

mod deadlock;
mod dialects;
mod differential;
mod guard;
mod language;
mod memory;
mod order;
mod ports;
mod schedule;
mod threads;

use fpgart::{Design, DesignSpec};

use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::machine::build_folder;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, repository};

pub const PIPELINE: &str = include_str!("../../designs/pipeline.cl");

fn load(source: &str) -> fpgart::Result<Design> {
    fpgart::load(DesignSpec::source(source))
}

/// Launches the kernels that take no argument, and then `collect`, which fills `count` integers.
fn collected(design: &Design, first: &[&str], count: usize) -> anyhow::Result<Vec<i32>> {
    let mut out = vec![0; count];
    for name in first {
        design.kernel(name)?.launch(())?.detach();
    }
    design.kernel("collect")?.run((&mut out,))?;
    Ok(out)
}

#[test]
fn the_examples_check_their_results() {
    for (stack, examples) in
        [(Stack::Pocl, &["filter", "systolic", "histogram"][..]), (Stack::Emulator, &["filter"])]
    {
        let Some(machine) = Machine::with(stack) else { continue };
        let machine = machine.set("FPGART_PATH", repository().join("bitstreams"));
        for example in examples {
            assert_says!(
                machine.run(build_folder().join("../examples").join(example), "").output(),
                " right"
            );
        }
    }
}

#[test]
fn a_bitstream_stands_for_its_source() {
    let numbers: Vec<i32> = (0..10).collect();
    let machine = Machine::pocl()
        .file("in.bin", bytemuck::cast_slice::<i32, u8>(&numbers))
        .file("built.aocx", Aocx::of(PIPELINE).bytes())
        .file("vadd.u250.xclbin", Xclbin::of(VADD).bytes());
    for name in ["built.aocx", "built"] {
        let ran = machine
            .fpgart(&format!("run {name} produce in=in.bin n=10 consume out=out.bin:10 n=10"))
            .exits(0);
        assert_says!(ran.stderr, "embedded in", "built.aocx");
        assert_eq!(machine.read("out.bin")[36..], 27_i32.to_le_bytes());
    }
    let line = "run vadd.u250.xclbin vadd a=in.bin b=in.bin sum=sum.bin:10 n=10";
    assert_says!(machine.fpgart(line).error(), "beside it");
    assert_says!(
        machine.file("vadd.cl", VADD).fpgart(line).exits(0).stderr,
        "runs vadd.cl in place of vadd.u250.xclbin"
    );
}

on_stacks!([Pocl] where |machine| machine.set("FPGART_CACHE_DIR", "cache"); fn a_design_runs_from_the_cache_and_from_its_binary(_) {
    let binary = load(PIPELINE)?.binary()?;
    let cached = load(PIPELINE)?;
    assert!(cached.is_from_cache());
    for design in [cached, fpgart::load(crate::support::write("./saved.bin", binary))?] {
        let kernels: Vec<_> = design.description().kernels.iter().map(|kernel| (kernel.to_string(), kernel.autorun)).collect();
        assert_eq!(kernels[..2], [("produce(global const int* in, int n)".into(), false), ("triple()".into(), true)]);
        assert_eq!(kernels.len(), 5);
        let mut out = [0; 2];
        design.kernel("produce")?.run((&[4, 5], 2))?;
        design.kernel("consume")?.run((&mut out, 2))?;
        assert_eq!(out, [12, 15]);
    }
});

/// The build log without the findings of the vendors' rules, each of which ends in its source.
fn compiler_messages(design: &fpgart::Design) -> Vec<&str> {
    design.build_log().lines().filter(|line| !line.ends_with(']')).collect()
}
