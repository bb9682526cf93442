//! Kernels that are steered through their registers.

use fpgart::{Error, RegisterError};

use super::{banked, load};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, error_of};

const SOURCE: &str = "
kernel void count(global long* out_r, long from, uint n) {
    for (uint i = 0; i < n; i++) out_r[i] = from + i;
}
__attribute__((autorun))
kernel void mirror(global int* out, int level) { *out = level; }";

pub fn steered() -> Xclbin {
    let file = Xclbin::of(SOURCE).computing(&SOURCE.replace("__attribute__((autorun))", ""));
    Xclbin { user_managed: vec!["count".into()], ..file }.with_units("count", &[&[0], &[1]])
}

on_stacks!([Xrt] fn a_user_managed_unit_is_started_and_awaited_through_its_registers(_) {
    let design = load(&steered())?;
    let (count, out) = (design.kernel("count")?, design.device().buffer::<i64>(3)?);
    assert_says!(error_of(count.registers()), "name one of its units: count_1, count_2");
    for (unit, from) in [("count_2", 1_i64 << 40), ("count_1", -7)] {
        let registers = count.on_unit(unit)?.registers()?;
        assert_says!(error_of(count.on_unit(unit)?.registers()), unit, "in use");
        registers.write_address("out", &out)?;
        registers.write("from", from)?;
        registers.write(registers.named("n")?.offset, 3_u32)?;
        assert_eq!(registers.read::<i64>("from")?, from);
        registers.write(0, 1_u32)?;
        while registers.read::<u32>(0)? & 2 == 0 {}
        assert_eq!(out.to_vec()?, [from, from + 1, from + 2]);
        assert_eq!(registers.read::<u64>("out")? >> 36, u64::from(unit == "count_2"));
    }
});

on_stacks!([Xrt] fn a_free_running_unit_follows_its_registers_and_is_never_launched(_) {
    let design = load(&steered())?;
    let (mirror, out) = (design.kernel("mirror")?, design.device().buffer_in_bank::<i32>(1, "DDR[0]")?);
    assert!(matches!(mirror.run((&out, 1)), Err(Error::NotLaunchable { .. })));
    assert!(matches!(design.kernel("count")?.run((&[0_i64], 0_i64, 1)), Err(Error::NotLaunchable { .. })));
    let registers = mirror.registers()?;
    registers.write("out", out.device_address()?)?;
    for level in [3, 9] {
        registers.write("level", level)?;
        while out.to_vec()? != [level] {}
    }
});

on_stacks!([Xrt] fn mistakes_with_registers_name_both_sides(_) {
    let design = load(&steered())?;
    let (registers, x) = (design.kernel("mirror")?.registers()?, design.device().buffer::<i32>(1)?);
    assert_says!(error_of(registers.read::<u32>("gain")), "no register \"gain\"", "out, level");
    assert_says!(error_of(registers.write("level", 1_u64)), "level", "4 bytes, not 8");
    assert_says!(error_of(registers.write_address("level", &x)), "a value, not a buffer's address");
    for offset in [2, 1 << 20] {
        assert!(matches!(registers.read::<u32>(offset), Err(Error::Register(RegisterError::Refused { .. }))));
    }
    assert!(matches!(x.device_address(), Err(Error::NoBank { .. })));
    drop((registers, design));
    assert_says!(error_of(load(&banked())?.kernel("only_0")?.registers()), "XRT starts this kernel itself");
    let elsewhere = fpgart::Device::open("fallback")?.load(fpgart::DesignSpec::source(crate::xrt::BANKED))?;
    assert_says!(error_of(elsewhere.kernel("only_0")?.registers()), "the fallback", "has none");
});

#[test]
fn the_command_takes_its_steps_in_order() {
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let machine = machine.file("steered.xclbin", steered().bytes());
    let steer = |steps: &str| machine.fpgart(&format!("registers steered {steps}"));
    let start = "count:count_2 out=out.bin:2 from=-3 n=2 0x00=1";
    let ran = steer(&format!("{start} until:0:2 from n"));
    assert_eq!(ran.output(), "from = 0xfffffffffffffffd\nn = 0x00000002\n");
    assert_eq!(machine.read("out.bin"), [(-3_i64).to_le_bytes(), (-2_i64).to_le_bytes()].concat());
    assert_eq!(steer("mirror --json").json()[1]["name"], "level");

    assert_says!(steer(start).exits(2).stderr, "nothing waits");
    assert_says!(steer("mirror level=0.5").error(), "level=0.5", "not a value of int");
    assert_says!(steer("mirror 0x12").error(), "multiple of 4");
    assert_says!(steer("count:count_1 until:n:1 --timeout 0.1").error(), "n holds 0x0", "bits 0x1");
    let launched = machine.fpgart("run steered count:count_1 out=o.bin:1 from=0 n=1");
    assert_says!(launched.error(), "fpgart registers");
}
