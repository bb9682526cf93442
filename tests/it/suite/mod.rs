//! The shared suite: one test body for every stack.

mod arguments;
mod cancel;
mod memory;
mod model;
mod ordering;
mod repeats;
mod streaming;

use fpgart::bitstream::Bitstream;
use fpgart::{Design, DesignSpec};

use crate::support::aocx::Aocx;
use crate::support::kernels::{SUITE, VADD};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack};

/// A source, in the form that the stack takes.
pub fn design_for(stack: Stack, source: &str) -> anyhow::Result<DesignSpec> {
    Ok(match stack {
        Stack::Pocl | Stack::Emulator => DesignSpec::source(source),
        Stack::Xrt | Stack::Noop => Bitstream::from_bytes(Xclbin::of(source).bytes())?.into(),
        Stack::Board => Bitstream::from_bytes(Aocx::of(source).bytes())?.into(),
    })
}

/// The suite's design.
pub fn load(stack: Stack) -> anyhow::Result<Design> {
    let design = fpgart::load(design_for(stack, SUITE)?)?;
    let kind = design.device().info().kind.to_string();
    assert_eq!(kind, ["cpu", "emulator", "fpga", "fpga", "noop"][stack as usize]);
    Ok(design)
}

#[test]
fn one_unchanged_binary_runs_on_every_stack() {
    for (stack, file, outcome) in [
        (Stack::Pocl, "vadd.cl on the fallback", "all 1048576 sums are right"),
        (Stack::Emulator, "vadd.cl on device \"Intel(R) FPGA Emulation Device\"", "sums are right"),
        (Stack::Xrt, "vadd.xclbin on card 0fa0:01:00.1", "sums are right"),
        (Stack::Noop, "vadd.xclbin on device \"XRT no-op device\"", "computes nothing"),
        (Stack::Board, "vadd.aocx on device \"sim_a10", "sums are right"),
    ] {
        let Some(machine) = Machine::with(stack) else { continue };
        let machine = machine
            .file("bitstreams/vadd.cl", VADD)
            .file("bitstreams/vadd.xclbin", Xclbin::of(VADD).bytes())
            .file("bitstreams/vadd.aocx", Aocx::of(VADD).bytes());
        assert_says!(machine.example().output(), file, outcome);
    }
}

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_design_loads_again_after_all_is_dropped(stack) {
    for round in 0..3 {
        let mut x = [round];
        load(stack)?.kernel("step_up")?.run((&mut x, 2, 1))?;
        assert_eq!(x, [2 * round + 1]);
    }
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn launches_and_transfers_are_timed(stack) {
    let design = load(stack)?;
    let x = design.device().buffer::<i32>(1 << 16)?;
    let first = design.kernel("step_up")?.run((&x, 1, 1))?.device_time().unwrap();
    let second = design.kernel("step_up")?.run((&x, 1, 1))?.device_time().unwrap();
    assert_eq!(design.device().kernel_time(), Some(first + second));
    assert!(!x.write(&[1; 1 << 16])?.device_time().unwrap().is_zero());
    assert!(!x.read(&mut [0; 1 << 16])?.device_time().unwrap().is_zero());
});

#[test]
fn handles_cross_threads() {
    fn shareable<T: Send + Sync>() -> usize {
        size_of::<T>()
    }
    let sizes = [
        shareable::<fpgart::Device>(),
        shareable::<Design>(),
        shareable::<fpgart::Buffer<f32>>(),
        shareable::<fpgart::Kernel>(),
        shareable::<fpgart::Launch<'_>>(),
        shareable::<fpgart::Group<'_>>(),
        shareable::<fpgart::Mapping<'_, f32>>(),
        shareable::<fpgart::Error>(),
    ];
    assert_eq!(sizes[..2], [size_of::<usize>(); 2], "a device and a design are one pointer each");
}
