//! Channel designs and `.aocx` files on Intel's real emulator.

use std::time::Duration;

use fpgart::bitstream::{ArgKind, Bitstream, Target};
use fpgart::{Design, DesignSpec, Device};

use crate::support::aocx::Aocx;
use crate::support::kernels::{SUITE, VADD};
use crate::support::{Machine, Stack, error_of, write};

const PIPELINE: &str = include_str!("../designs/pipeline.cl");

fn check_pipeline(design: &Design) -> anyhow::Result<()> {
    for n in [1000, 7] {
        let input: Vec<i32> = (0..n).collect();
        let mut output = vec![0; input.len()];
        // A second copy of the autorun kernel would take some of the items.
        design.kernel("triple")?.run(())?;
        let producer = design.kernel("produce")?.launch((&input, n))?;
        design.kernel("consume")?.run((&mut output, n))?;
        producer.wait()?;
        assert_eq!(output, input.iter().map(|x| 3 * x).collect::<Vec<_>>());
    }
    let mut ticked = [0];
    design.kernel("tick")?.run(())?;
    design.kernel("count")?.run((&mut ticked,))?;
    assert_eq!(ticked, [42]);
    Ok(())
}

on_stacks!([Emulator] where |machine| machine.set("FPGART_CACHE_DIR", "cache"); fn a_pipeline_runs_from_source_from_the_cache_and_from_its_aocx(_) {
    write("./pipeline.cl", PIPELINE);
    for is_from_cache in [false, true] {
        let design = fpgart::load("pipeline")?;
        assert_eq!(design.is_from_cache(), is_from_cache);
        check_pipeline(&design)?;
        write("./built.aocx", design.binary()?);
    }
    std::fs::rename("built.aocx", "pipeline.aocx")?;
    let reloaded = fpgart::load("pipeline")?;
    assert_eq!(reloaded.origin(), "./pipeline.aocx");
    check_pipeline(&reloaded)?;
});

on_stacks!([Emulator] fn the_emulators_file_has_the_signatures_that_its_driver_gave(_) {
    for source in [SUITE, PIPELINE] {
        let design = fpgart::load(DesignSpec::source(source))?;
        let file = Bitstream::from_bytes(design.binary()?)?;
        assert_eq!(file.description().target, Some(Target::Emulation));
        assert_eq!(file.description().kernels.len(), design.description().kernels.len());
        for (read, asked) in file.description().kernels.iter().zip(&design.description().kernels) {
            assert_eq!(read.to_string(), asked.to_string());
            assert_eq!((read.autorun, read.required_local_size), (asked.autorun, asked.required_local_size));
            for (read, asked) in read.args.iter().zip(&asked.args) {
                assert_eq!(read.element, asked.element);
                assert!(read.size == asked.size || read.kind != ArgKind::Value, "{read}");
            }
        }
    }
});

on_stacks!([Emulator] fn no_damage_to_the_emulators_file_panics_its_reader(_) {
    let intact = fpgart::load(DesignSpec::source(PIPELINE))?.binary()?;
    let mut refusals = 0;
    for position in (4..intact.len()).step_by(7) {
        assert!(Bitstream::from_bytes(intact[..position].to_vec()).is_err());
        let mut damaged = intact.clone();
        damaged[position] ^= 0xa5;
        refusals += usize::from(Bitstream::from_bytes(damaged).is_err());
    }
    assert!(refusals > 0);
});

on_stacks!([Emulator] fn a_missing_partner_is_named_and_can_still_be_launched(_) {
    let design = fpgart::load(DesignSpec::source(PIPELINE))?;
    let mut output = [0; 2];
    let mut consumer = design.kernel("consume")?.launch((&mut output, 2))?;
    let error = error_of(consumer.wait_timeout(Duration::from_millis(200)));
    assert_says!(error, "kernel consume is running", "never launched: produce");
    assert!(!error.contains("triple"), "{error}");
    design.kernel("produce")?.run((&[1, 2], 2))?;
    consumer.wait()?;
    assert_eq!(output, [3, 6]);
});

on_stacks!([Emulator] where |machine| machine.set("CL_CONFIG_CPU_EMULATE_DEVICES", "3"); fn several_devices_are_told_apart_by_index(_) {
    let (first, last) = (Device::open(0)?.upload(&[1, 2])?, Device::open(2)?.buffer::<i32>(2)?);
    first.copy_to(&last)?;
    assert_eq!((last.to_vec()?, Device::open(1)?.bytes_in_use(), Device::open(2)?.bytes_in_use()), (vec![1, 2], 0, 8));
});

#[test]
fn a_hardware_file_is_refused_by_name_and_passed_over_in_a_search() {
    let Some(machine) = Machine::with(Stack::Emulator) else { return };
    let machine = machine.file("vadd.aocx", Aocx::of(VADD).bytes()).file("vadd.cl", VADD);
    assert_says!(
        machine.fpgart("run vadd.aocx vadd").error(),
        "the file has hardware; the device needs software emulation"
    );
    assert_says!(machine.example().output(), "ran ./vadd.cl");
}

#[test]
fn the_command_runs_kernels_together_and_ends_a_hang_at_its_deadline() {
    let Some(machine) = Machine::with(Stack::Emulator) else { return };
    let input: Vec<i32> = (0..500).collect();
    let machine = machine
        .file("pipeline.cl", PIPELINE)
        .file("in.bin", bytemuck::cast_slice::<i32, u8>(&input));
    machine
        .fpgart("run pipeline produce in=in.bin n=500 triple consume out=out.bin:500 n=500")
        .output();
    assert_eq!(machine.read("out.bin")[1996..], 1497_i32.to_le_bytes());
    let hung = machine.fpgart("run pipeline produce in=in.bin n=500 --timeout 0.5").error();
    assert_says!(hung, "kernel produce is running", "never launched: consume");
}
