//! What only XRT has, on the real XRT: banks, compute units, streams and swaps.

use std::time::Duration;

use fpgart::bitstream::Bitstream;
use fpgart::{Arg, Confirmation, Design, Device};

use crate::support::xclbin::{SW_EMU, Xclbin};
use crate::support::{Machine, Stack, error_of, sample, write};

const BANKED: &str = "
kernel void both(global int* a, global int* b)
kernel void only_0(global int* x)
kernel void only_1(global int* x)
kernel void wide(global int* x)
kernel void twin(global int* x)
kernel void feed(global int* x, stream int out, uint n)
__attribute__((autorun))
kernel void relay(stream int in, stream int out)
kernel void drain(stream int in, global int* x)";

fn banked() -> Xclbin {
    let file = Xclbin { bank_kib: vec![1024, 1024, 4096], ..Xclbin::of(BANKED) };
    file.with_units("both", &[&[0], &[1]])
        .with_units("only_1", &[&[1]])
        .with_units("wide", &[&[0, 2]])
        .with_units("twin", &[&[0], &[0]])
}

fn load(file: &Xclbin) -> fpgart::Result<Design> {
    fpgart::load(Bitstream::from_bytes(file.bytes())?)
}

/// Each launch takes half a second.
fn slowed(machine: Machine) -> Machine {
    let settings = machine.path("xrt.ini");
    machine
        .file("xrt.ini", "[Runtime]\nnoop_completion_delay_us=500000\n")
        .set("XRT_INI_PATH", settings)
}

fn activity(device: &Device) -> String {
    device.set_timeout(Duration::ZERO);
    let activity = error_of(device.finish());
    device.set_timeout(None);
    activity
}

on_stacks!([Xrt] fn an_early_write_is_held_until_a_kernel_fixes_the_bank(_) {
    let early = Device::open("xilinx")?.upload(&[1, 2, 3])?;
    let design = load(&banked())?;
    assert_eq!(early.bank(), None);
    design.kernel("only_1")?.run((&early,))?;
    assert_eq!((early.bank().as_deref(), early.to_vec()?), (Some("DDR[1]"), vec![1, 2, 3]));
    assert!(matches!(design.confirmation(), Confirmation::Unconfirmed(_)));
});

on_stacks!([Xrt] fn the_unit_that_reaches_the_buffers_is_chosen(_) {
    let design = load(&banked())?;
    let (device, both) = (design.device(), design.kernel("both")?);
    let [in_0, in_1] = ["DDR[0]", "DDR[1]"].map(|bank| device.buffer_in_bank::<i32>(4, bank).unwrap().labelled(bank.replace("DDR", "x")));
    // One handle for all units would refuse the second bank for good.
    for placed in [&in_0, &in_1, &in_0, &in_1] {
        let follower = device.buffer::<i32>(4)?;
        both.run((&follower, placed))?;
        assert_eq!(follower.bank(), placed.bank());
    }
    assert_says!(error_of(both.run((&in_0, &in_1))), "\"x[1]\" is in DDR[1]", "`global int* b`", "both_1", "reaches only DDR[0]");
    assert_says!(error_of(design.kernel("only_0")?.run((&in_1,))), "is in DDR[1]", "kernel only_0 reaches only DDR[0]");
    assert_says!(error_of(both.on_unit("both_2")?.run((&in_0, &in_0))), "both_2", "reaches only DDR[1]");
    assert_says!(error_of(both.on_unit("both_3")), "both_1, both_2");
    assert_says!(error_of(device.buffer_in_bank::<i32>(4, "HBM[0]")), "no bank \"HBM[0]\"", "DDR[2]");
    both.run((&in_0, &in_0))?;
});

on_stacks!([Xrt] fn a_buffer_goes_where_most_kernels_reach_it_unless_it_is_too_large(_) {
    let design = load(&banked())?;
    let (small, large) = (design.device().buffer::<u8>(1000)?, design.device().buffer::<u8>(2 << 20)?);
    design.kernel("wide")?.run((&small,))?;
    design.kernel("wide")?.run((&large,))?;
    assert_eq!([small.bank(), large.bank()], [Some("DDR[0]".into()), Some("DDR[2]".into())]);
    let full = design.kernel("only_0")?.run((&vec![0_u8; 1 << 20],));
    assert_says!(error_of(full), "1048576 bytes", "DDR[0], which has 1 MiB, with 1000 B in use");
});

on_stacks!([Xrt] fn a_kernel_does_not_keep_a_dropped_buffer(_) {
    let mapped_bytes = || -> anyhow::Result<u64> {
        Ok(4096 * std::fs::read_to_string("/proc/self/statm")?.split(' ').next().unwrap().parse::<u64>()?)
    };
    let design = load(&Xclbin::of("kernel void only(global int* x)"))?;
    let (only, x) = (design.kernel("only")?, design.device().buffer::<u8>(256 << 20)?);
    only.run((&x,))?;
    std::thread::sleep(Duration::from_millis(100));
    let before = mapped_bytes()?;
    drop(x);
    assert!(before - mapped_bytes()? >= 256 << 20);
    only.run((&[0],))?;
});

on_stacks!([Xrt] where slowed; fn launches_spread_over_units_and_a_stream_waives_the_order(_) {
    let design = load(&banked())?;
    let device = design.device();
    let (x, y) = (device.buffer::<i32>(1)?.labelled("x"), device.buffer::<i32>(1)?);
    design.kernel("feed")?.launch((&x, 5_u32))?.detach();
    design.kernel("drain")?.launch((&x,))?.detach();
    design.kernel("only_0")?.launch((&x,))?.detach();
    design.kernel("twin")?.launch((&y,))?.detach();
    design.kernel("twin")?.launch((&[0],))?.detach();
    assert_says!(
        activity(device),
        "feed is running",
        "drain is running",
        "only_0 is held back by buffer \"x\"",
        "(unit twin_1) is running",
        "(unit twin_2) is running",
    );
    device.finish()?;
});

on_stacks!([Xrt] fn streams_are_skipped_and_free_running_kernels_are_never_enqueued(_) {
    let design = load(&banked())?;
    assert_eq!(design.kernel("relay")?.run(())?.device_time(), None);
    design.kernel("feed")?.run((Arg::named("n", 1), &[0]))?;
    assert_says!(error_of(design.kernel("feed")?.run((&[0], 0_u64, 1))), "takes 2 arguments");
    // XRT's default local size would be refused here.
    design.kernel("only_0")?.global_size(4).run((&[0],))?;
});

on_stacks!([Xrt] fn bitstreams_swap_and_buffers_keep_their_contents(_) {
    let files = [banked(), Xclbin::of("kernel void only_1(global int* x)").with_units("only_1", &[&[0]])];
    let device = Device::open("xilinx")?;
    let (x, mut old_launches) = (device.upload(&[4, 5, 6])?, Vec::new());
    for round in 0..500 {
        let kernel = load(&files[round % 2])?.kernel("only_1")?;
        old_launches.push(kernel.launch((&x,))?);
        assert_eq!(x.bank().unwrap(), ["DDR[1]", "DDR[0]"][round % 2]);
    }
    assert_eq!(x.to_vec()?, [4, 5, 6]);
    old_launches.into_iter().try_for_each(|launch| launch.wait().map(drop))?;
});

on_stacks!([Xrt] fn a_design_in_use_is_shared_but_not_replaced(_) {
    let other = Xclbin::of("kernel void other(global int* x)");
    let (first, again) = (load(&banked())?, load(&banked())?);
    let mut x = first.device().buffer::<i32>(1)?.labelled("x");
    again.kernel("only_0")?.run((&x,))?;
    assert_says!(error_of(load(&other)), "drop that design and its kernels first");
    drop((first, again));
    let mapping = x.map()?;
    assert_says!(error_of(load(&other)), "buffer \"x\" is mapped");
    drop(mapping);
    load(&other)?.kernel("other")?.run((&x,))?;
});

on_stacks!([Xrt] fn files_that_crash_xrt_never_reach_it(_) {
    let good = banked().bytes();
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 48211\n";
    let aocx = crate::support::aocx::Aocx::of("kernel void f(void)").bytes();
    for (content, cause) in [
        (&b""[..], "the file is empty"),
        (pointer, "Git LFS pointer to 48211 bytes"),
        (b"some text", "not a Xilinx xclbin"),
        (&[0; 4096], "not a Xilinx xclbin"),
        (&good[..100], "truncated: the xclbin header needs 456 bytes"),
        (&good[..500], "truncated: the stated length"),
        (&aocx, "the file has an Intel aocx; the device needs a Xilinx xclbin"),
    ] {
        assert_says!(error_of(fpgart::load(write("./bad.xclbin", content))), "bad.xclbin", cause);
    }
    assert_says!(error_of(fpgart::load("absent.xclbin")), "absent.xclbin", "not found");
    assert_says!(error_of(fpgart::load(fpgart::DesignSpec::source("kernel void f() {}"))), "OpenCL C source");
    // `include_bytes!` promises no alignment.
    let shifted = [&[0], &good[..]].concat().leak();
    fpgart::load(&shifted[1..])?.kernel("only_0")?.run((&[0],))?;
});

on_stacks!([Xrt] fn every_kernel_of_the_vendor_built_files_launches_on_every_unit(_) {
    for name in ["aws-vadd", "labs-idct", "labs-multicu", "mlsuite-xdnn", "noop-a", "noop-b"] {
        let Some(path) = sample(&format!("{name}.xclbin")) else { return Ok(()) };
        let design = fpgart::load(path)?;
        for info in design.description().kernels.iter().filter(|kernel| !kernel.autorun) {
            for unit in &info.units {
                let arg = |arg: &fpgart::bitstream::ArgInfo| match arg.kind {
                    fpgart::bitstream::ArgKind::Stream => None,
                    _ if arg.is_buffer() => Some(Arg::from(&[0_u8; 64])),
                    _ => Some(Arg::bytes(&vec![0; arg.size?])),
                };
                let args: Vec<Arg<'_>> = info.args.iter().filter_map(arg).collect();
                assert!(design.kernel(&info.name)?.on_unit(&unit.name)?.run(args)?.device_time().is_some());
            }
        }
    }
    let Some(too_old) = sample("mlsuite-old.xclbin") else { return Ok(()) };
    assert_says!(error_of(fpgart::load(too_old)), "states 7300 bytes of 7302");
});

const TWO_CARDS: &str = r#"{"Version": {"FileVersion": "2.0"}, "Platform": {"Boards": [
    {"NumBoards": "2", "Devices": [{"Name": "card_a", "DdrBanks": [{"Size": "1GB"}]}]}]}}"#;

#[test]
fn emulation_modes_are_devices_whose_tools_are_checked_first() {
    for (mode, kind) in [("sw_emu", "emulator"), ("hw_emu", "simulator")] {
        let Some(machine) = Machine::with(Stack::Xrt) else { return };
        let folder = machine.path("");
        let machine = machine
            .set("XCL_EMULATION_MODE", mode)
            .set("EMCONFIG_PATH", folder)
            .file("emconfig.json", TWO_CARDS);
        let devices = machine.fpgart("devices --json").json();
        for device in &devices.as_array().unwrap()[..2] {
            assert_eq!(
                [&device["name"], &device["vendor"], &device["kind"]],
                ["card_a", "xilinx", kind]
            );
            assert_eq!(device["emulated"], true);
        }
        let built = Xclbin {
            mode: if mode == "sw_emu" { SW_EMU } else { crate::support::xclbin::HW_EMU },
            ..banked()
        };
        let machine = machine
            .file("emulated.xclbin", built.bytes())
            .file("hardware.xclbin", banked().bytes());
        assert_says!(
            machine.fpgart("run emulated.xclbin only_0").error(),
            mode,
            "needs Vitis",
            "XILINX_VITIS"
        );
        assert_says!(machine.fpgart("run hardware.xclbin only_0").error(), "the file has hardware");
    }
}

#[test]
fn an_environment_that_aborts_xrt_costs_one_diagnosis() {
    type Spoil = fn(Machine) -> Machine;
    let cases: [(Spoil, &str); 5] = [
        (|machine| machine.set("XCL_EMULATION_MODE", "hw"), "XCL_EMULATION_MODE is \"hw\""),
        (|machine| machine.set("XCL_EMULATION_MODE", ""), "XCL_EMULATION_MODE is \"\""),
        (|machine| machine.unset("XILINX_XRT"), "XILINX_XRT is not set"),
        (|machine| machine.set("XILINX_XRT", "/usr"), "there is no /usr/lib/libxrt_noop.so.2"),
        (
            |machine| {
                machine
                    .set("XCL_EMULATION_MODE", "sw_emu")
                    .set("EMCONFIG_PATH", ".")
                    .file("emconfig.json", "{")
            },
            "emconfig.json is not JSON",
        ),
    ];
    for (spoil, diagnosis) in cases {
        let Some(machine) = Machine::with(Stack::Xrt) else { return };
        let machine = spoil(
            machine
                .driver("xilinx", "libxilinxopencl.so.2")
                .file("vadd.cl", crate::support::kernels::VADD),
        );
        let ran = machine.example().exits(0);
        assert_says!(ran.stdout, "on the fallback");
        assert_eq!(ran.stderr.matches(diagnosis).count(), 1, "{}", ran.stderr);

        let machine = machine.set("FPGART_DEVICE", "fallback");
        assert_eq!(machine.example().exits(0).stderr, "", "XRT is not loaded unless it is wanted");
        let machine = machine.unset("FPGART_DEVICE").card("0000:3b:00.1", "0x10ee", Some("xocl"));
        assert_says!(
            machine.example().error(),
            "the Xilinx card at 0000:3b:00.1 is present",
            diagnosis
        );
    }
}
