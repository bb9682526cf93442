//! An xclbin's XML: the platform, the kernels and their arguments.

use std::collections::BTreeMap;

use crate::region::{Damage, Region};
use crate::xml::Element;
use crate::{ArgInfo, ArgKind, Clock, Description, KernelInfo, Register, Target, UnitInfo};

/// The header cuts the platform's name at this length.
const LONGEST_HEADER_NAME: usize = 63;

pub(super) fn read(section: Region<'_>, design: &mut Description) -> Result<(), Damage> {
    let project = Element::parse(section)?;
    let Some(platform) = project.find("platform") else { return Ok(()) };
    if design.board.as_ref().is_none_or(|name| name.len() >= LONGEST_HEADER_NAME) {
        design.board = platform_name(platform).or(design.board.take());
    }
    design.part = platform.find("device").and_then(|device| device.text("fpgaDevice"));
    let Some(core) = platform.find("device/core") else { return Ok(()) };
    // The header's mode was not filled in before 2018, so it reads as hardware.
    design.target = match core.get("target") {
        "csim" => Some(Target::Emulation),
        "hw_em" => Some(Target::Simulation),
        _ => design.target,
    };
    let clocks = core.children("kernelClocks").flat_map(|clocks| clocks.children("clock"));
    design.clocks = clocks.filter_map(clock).collect();
    design.kernels = core.children("kernel").map(kernel).collect();
    Ok(())
}

fn platform_name(platform: &Element) -> Option<String> {
    let version = platform.find("version")?;
    let parts = [
        platform.text("vendor")?,
        platform.text("boardid")?,
        platform.text("name")?,
        version.text("major")?,
        version.text("minor")?,
    ];
    Some(parts.join("_"))
}

fn clock(clock: &Element) -> Option<Clock> {
    let frequency = clock.get("frequency");
    let mhz: f64 = frequency.strip_suffix("MHz").unwrap_or(frequency).parse().ok()?;
    mhz.is_normal().then(|| Clock { name: clock.get("port").to_owned(), mhz })
}

fn kernel(kernel: &Element) -> KernelInfo {
    let required_local_size = kernel
        .find("compileWorkGroupSize")
        .and_then(|size| Some([size.number("x")?, size.number("y")?, size.number("z")?]))
        .filter(|size| !size.contains(&0));
    let is_told_its_group = || {
        let mut filled_in = kernel.children("arg").filter(|row| row.get("id").is_empty());
        filled_in.any(|row| ["group_id", "global_id"].contains(&row.get("name")))
    };
    let unit = |unit: &Element| UnitInfo {
        name: unit.get("name").to_owned(),
        address: unit.find("addrRemap").and_then(|place| place.number("base")),
        ..UnitInfo::default()
    };
    KernelInfo {
        name: kernel.get("name").to_owned(),
        autorun: kernel.get("hwControlProtocol") == "ap_ctrl_none",
        args: args(kernel),
        ndrange: required_local_size.map_or_else(is_told_its_group, |size| size != [1; 3]),
        required_local_size,
        units: kernel.children("instance").map(unit).collect(),
        user_managed: kernel.get("hwControlProtocol") == "user_managed",
        registers: kernel.children("arg").filter_map(register).collect(),
        has_mailbox: !["", "none", "false"].contains(&kernel.get("mailbox")),
        counts_restarts: kernel.number::<u32>("countedAutoRestart").is_some_and(|it| it > 0),
        has_pipes: kernel.children("arg").any(|row| row.get("name").starts_with("__xcl_gv_")),
    }
}

/// Streams and local memory have rows too, but nothing in the registers.
fn register(row: &Element) -> Option<Register> {
    let register = Register {
        name: row.get("name").to_owned(),
        offset: row.number("offset")?,
        size: row.number("size")?,
        arg: row.number("id"),
        offset_in_arg: row.number("hostOffset").unwrap_or(0),
    };
    matches!(row.number("addressQualifier"), Some(0..=2_u8)).then_some(register)
}

fn args(kernel: &Element) -> Vec<ArgInfo> {
    // Rows with no id are XRT's to fill, and rows that share one are the fields of a struct.
    let mut rows: BTreeMap<u32, Vec<&Element>> = BTreeMap::new();
    for row in kernel.children("arg") {
        if let Some(index) = row.number("id") {
            rows.entry(index).or_default().push(row);
        }
    }
    let language = kernel.get("language");
    let is_pointer = |row: &&Element| row.get("type").contains('*');
    let has_lost_types = language == "c"
        && kernel.children("arg").filter(is_pointer).all(|row| row.get("type") == "void*");
    // An RTL kernel's types are made up by the packaging tool. Vitis 2022 writes `void*` for each
    // pointer of an HLS kernel, and then `unsigned int` for any scalar of that size.
    let is_placeholder = |row: &Element| {
        language.starts_with("ip") || (has_lost_types && row.get("type") == "unsigned int")
    };
    rows.into_iter().map(|(index, rows)| arg(index, &rows, is_placeholder(rows[0]))).collect()
}

fn arg(index: u32, rows: &[&Element], is_placeholder: bool) -> ArgInfo {
    let first = rows[0];
    let kind = match first.number("addressQualifier") {
        Some(0) => ArgKind::Value,
        Some(1) => ArgKind::Global,
        Some(2) => ArgKind::Constant,
        Some(3) => ArgKind::Local,
        Some(4_u8) => ArgKind::Stream,
        _ => ArgKind::Object,
    };
    let mut arg = ArgInfo::new(index, kind);
    if kind == ArgKind::Value {
        let end = |row: &&Element| {
            let size: usize = row.number("hostSize").or(row.number("size"))?;
            size.checked_add(row.number("hostOffset").unwrap_or(0))
        };
        arg.size = rows.iter().filter_map(end).max();
    }
    if rows.len() > 1 {
        return arg.declared(first.get("name").split('.').next().unwrap_or_default(), "");
    }
    let stated_size = arg.size;
    let type_name = first.get("type");
    let mut arg = arg.declared(first.get("name"), type_name);
    let pointee = type_name.split_once('*').map_or("", |(pointee, _)| pointee);
    arg.read_only |= pointee.split_whitespace().any(|word| word == "const");
    if is_placeholder {
        (arg.element, arg.size) = (None, stated_size);
    }
    arg
}
