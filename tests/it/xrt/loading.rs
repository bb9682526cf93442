//! Loading and swapping xclbins, and choosing among cards.

use fpgart::bitstream::{ArgInfo, ArgKind, KernelInfo};
use fpgart::{Arg, Device};

use super::{BANKED, banked, load};
use crate::support::kernels::VADD;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, error_of, sample, write};

on_stacks!([Xrt] fn bitstreams_swap_and_buffers_keep_their_contents(_) {
    let other = Xclbin::of(&BANKED.replace("+= 10;", "+= 2;"));
    let files = [banked(), Xclbin { units: banked().units, ..other }.with_units("only_1", &[&[0]])];
    let device = Device::open("xilinx")?;
    let (x, mut old_launches) = (device.upload(&[4, 5, 6])?, Vec::new());
    for round in 0..500 {
        let kernel = load(&files[round % 2])?.kernel("only_1")?;
        old_launches.push(kernel.launch((&x,))?);
        assert_eq!(x.bank().unwrap(), ["DDR[1]", "DDR[0]"][round % 2]);
    }
    assert_eq!(x.to_vec()?, [3004, 5, 6]);
    old_launches.into_iter().try_for_each(|launch| launch.wait().map(drop))?;
});

on_stacks!([Xrt] fn a_unit_that_has_moved_in_the_next_design_is_never_mistaken_for_another(_) {
    let kernels = ["kernel void first(global int* x) { *x = 1; }\n", "kernel void second(global int* x) { *x = 2; }\n"];
    let [before, after] = [kernels.concat(), [kernels[1], kernels[0]].concat()].map(|source| Xclbin::of(&source));
    let run_first = || {
        let mut x = [0];
        load(&after)?.kernel("first")?.run((&mut x,)).map(|_| x)
    };
    let device = load(&before)?.device().clone();
    match std::env::var_os("FPGART_TEST_XRT").is_none() {
        true => assert_says!(error_of(run_first()), "XRT 2.13 would start another unit"),
        false => assert_eq!(run_first()?, [1]),
    }
    drop(device);
    assert_eq!(run_first()?, [1]);
});

on_stacks!([Xrt] fn a_design_in_use_is_shared_but_not_replaced(_) {
    let other = Xclbin::of("kernel void other(global int* x) {}");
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

/// The samples come with no source, so each kernel gets one that writes 1 through each pointer.
fn marking_kernel(kernel: &KernelInfo) -> String {
    let args = || kernel.args.iter().filter(|arg| arg.kind != ArgKind::Stream);
    let param = |arg: &ArgInfo| {
        format!("{} a{}", if arg.is_buffer() { "global int*" } else { "int" }, arg.index)
    };
    let body = String::from_iter(
        args().filter(|arg| arg.is_buffer()).map(|arg| format!("*a{} = 1;", arg.index)),
    );
    let text = format!(
        "kernel void {}({}) {{ {body} }}\n",
        kernel.name,
        Vec::from_iter(args().map(param)).join(", ")
    );
    if kernel.autorun { String::new() } else { text }
}

on_stacks!([Xrt] fn every_kernel_of_the_vendor_built_files_launches_on_every_unit(_) {
    for name in ["aws-vadd", "labs-idct", "labs-multicu", "mlsuite-xdnn", "noop-a", "noop-b"] {
        let Some(path) = sample(&format!("{name}.xclbin")) else { return Ok(()) };
        let file = fpgart::bitstream::Bitstream::open(&path)?;
        write(format!("./{name}.cl"), String::from_iter(file.description().kernels.iter().map(marking_kernel)));
        let design = fpgart::load(write(format!("./{name}.xclbin"), file.bytes()))?;
        for info in design.description().kernels.iter().filter(|kernel| !kernel.autorun) {
            for unit in &info.units {
                let mut marks = vec![[0_u8; 64]; info.args.len()];
                let args = info.args.iter().zip(&mut marks).filter_map(|(arg, marks)| match arg.kind {
                    ArgKind::Stream => None,
                    _ if arg.is_buffer() => Some(Arg::from(&mut marks[..])),
                    _ => Some(Arg::bytes(&vec![0; arg.size?])),
                });
                design.kernel(&info.name)?.on_unit(&unit.name)?.run(Vec::from_iter(args))?;
                assert!(info.args.iter().zip(&marks).all(|(arg, marks)| marks[0] == u8::from(arg.is_buffer())));
            }
        }
    }
    let Some(too_old) = sample("mlsuite-old.xclbin") else { return Ok(()) };
    assert_says!(error_of(fpgart::load(too_old)), "zero uuid");
});

const SHELLS: &str = r#"[
    {"name": "old_shell", "timestamp": 17},
    {"name": "shell_a", "interface_uuid": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "watts": 20},
    {"name": "shell_b", "interface_uuid": "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb", "watts": 31.5}]"#;

#[test]
fn the_card_whose_shell_fits_is_chosen_and_has_its_own_power() {
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let needing = |digit: &str| Xclbin::of(VADD).needing(&digit.repeat(32)).bytes();
    let machine =
        machine.cards(SHELLS).file("vadd.xclbin", needing("b")).set("FPGART_TRACE", "run.json");
    assert_says!(machine.example().output(), "card 0fa0:03:00.1 (shell_b)", "sums are right");
    assert_says!(machine.fpgart("profile run.json --json").json()["power"], "31.5");
    assert_eq!(machine.fpgart("power --json").json().as_array().unwrap().len(), 2);
    let machine = machine.file("vadd.xclbin", needing("c"));
    assert_says!(machine.example().error(), "old_shell", "aaaaaaaa", "bbbbbbbb", "cccccccc");
}

#[test]
fn a_load_that_the_driver_refuses_is_tried_once() {
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let machine = machine.file("vadd.xclbin", Xclbin::of(VADD).computing("no OpenCL C").bytes());
    assert_eq!(machine.example().error().matches("fpgart: virtual card").count(), 1);
}

on_stacks!([Xrt] fn a_kernel_with_an_opencl_pipe_is_refused_with_the_reason(_) {
    let mut file = Xclbin::of("kernel void feed(global int* x) {}");
    let pipe = "<arg name='__xcl_gv_p0' addressQualifier='4' id='' port='P' size='0x8' offset='0x0' hostOffset='0x0' hostSize='0x8' type=''/>";
    file.sections.insert(2, file.xml().replace("<compileWork", &format!("{pipe}<compileWork")).into());
    assert_says!(error_of(load(&file)), "OpenCL pipe", "2.9");
});

on_stacks!([Xrt] fn a_scalar_that_vitis_calls_unsigned_may_be_a_float(_) {
    let source = "kernel void scale(global float* x, float by) { *x *= by; }";
    let mut file = Xclbin::of(source);
    file.sections.insert(2, file.xml().replace("'float*'", "'void*'").replace("'float'", "'unsigned int'").into());
    let mut x = [3.0_f32];
    load(&file)?.kernel("scale")?.run((&mut x, 0.5_f32))?;
    assert_eq!(x, [1.5]);
});

#[test]
fn a_request_for_a_profile_never_costs_the_run() {
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let machine = machine.file("vadd.xclbin", Xclbin::of(VADD).bytes()).set("FPGART_PROFILE", "1");
    let ran = machine.example().exits(0);
    assert_says!(ran.stdout, "sums are right");
    match std::env::var_os("FPGART_TEST_XRT") {
        Some(_) => assert_says!(ran.stderr, "the profiler stays off", "no plugins"),
        None => assert!(machine.path("xrt-profile.1/summary.csv").exists()),
    }
}
