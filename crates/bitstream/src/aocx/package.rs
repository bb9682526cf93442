//! The `.acl.*` package that Intel's compiler writes for a board, its simulator or its old emulator.

use std::collections::{HashMap, HashSet};

use super::memories::{self, Locations, Wiring};
use super::{FALLBACK_MARK, Sections, autodiscovery};
use crate::region::{Damage, Region};
use crate::xml::Element;
use crate::{Clock, Description, Format, KernelInfo, Target};

/// The runtime fills these arguments itself.
const PRINTF_ARG_PREFIX: &str = "llvm_fpga_printf_buffer";
/// The compiler adds this kernel to read the counters of autorun kernels.
const INTERNAL_KERNEL_PREFIX: &str = "Intel_Internal_";

pub(super) fn read(sections: &Sections<'_>) -> Result<Description, Damage> {
    let line = |name| -> Result<Option<String>, Damage> {
        let text = sections.get(name).map(|section| section.text()).transpose()?;
        Ok(text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    };
    let mut design = Description::new(Format::Aocx);
    design.board = line(".acl.board")?;
    if design.board.is_none() {
        return Err(Damage::Unsupported(
            "it has no .acl.board section, like the .source file beside a profiled aocx".into(),
        ));
    }
    design.is_for_fallback = sections.has_prefix(FALLBACK_MARK);
    design.tool_version = line(".acl.version")?;
    design.id = line(".acl.rand_hash")?;
    let built = built_target(sections);
    design.has_code = built.is_some();
    design.target = built.or(match line(".acl.target")?.as_deref() {
        Some("fpga") => Some(Target::Hardware),
        Some("simulator") => Some(Target::Simulation),
        Some("emulator" | "emulator_fast") => Some(Target::Emulation),
        _ => None,
    });
    if design.target != Some(Target::Hardware) {
        design.stands_for = line(".acl.compilation_env")?.and_then(|env| board_option(&env));
    }
    design.clocks.extend(line(".acl.quartus_report")?.and_then(|report| kernel_clock(&report)));
    design.sources = sources(sections).into_iter().map(|(path, _)| path).collect();
    let spec = sections.get(".acl.board_spec.xml").map(Element::parse);
    let spec = spec.and_then(|spec| design.optional(spec)).unwrap_or_default();
    let model = spec.find("device").and_then(|device| device.text("device_model"));
    design.part = model.map(|model| model.strip_suffix("_dm.xml").unwrap_or(&model).to_owned());
    let wiring = read_kernels(sections, &mut design)?;
    memories::read(&spec, &wiring, &mut design);
    if sections.get(".acl.profiler.xml").is_some_and(|map| map.len() > 0) {
        design.profiling_counters.get_or_insert(true);
    }
    Ok(design)
}

/// `None` for an `.aocr` or `.aoco`, which holds nothing to run.
fn built_target(sections: &Sections<'_>) -> Option<Target> {
    if sections.has_prefix(".acl.simulator_object") {
        Some(Target::Simulation)
    } else if sections.has_prefix(".acl.emulator_object.") {
        Some(Target::Emulation)
    } else {
        sections.get(".acl.fpga.bin").map(|_| Target::Hardware)
    }
}

pub(super) fn sources<'a>(sections: &Sections<'a>) -> Vec<(String, &'a [u8])> {
    let section = |stem: &str, index: usize| sections.0.get(&format!(".acl.{stem}.{index}"));
    (0..)
        .map_while(|index| Some((section("file", index)?, section("source", index)?)))
        .filter(|(_, content)| content.field(0).is_ok_and(|byte: u8| byte != 0))
        .filter_map(|(path, content)| {
            Some((path.text().ok()?.trim().to_owned(), content.bytes().ok()?))
        })
        .collect()
}

/// The value of `-board=x` or `--board x` in the compiler's command line.
fn board_option(environment: &str) -> Option<String> {
    let command = environment.lines().find_map(|line| line.strip_prefix("INPUT_ARGS="))?;
    let mut words = command.split([' ', '=']).filter(|word| !word.is_empty());
    words.find(|word| matches!(*word, "-board" | "--board"))?;
    words.next().map(str::to_owned)
}

fn kernel_clock(report: &str) -> Option<Clock> {
    let value = report.lines().find_map(|line| line.strip_prefix("Actual clock freq:"))?;
    let mhz: f64 = value.trim().parse().ok()?;
    mhz.is_normal().then(|| Clock { name: "kernel".into(), mhz })
}

/// Joins autodiscovery, which has the sizes, to the XML, which has the names and every kernel.
fn read_kernels(sections: &Sections<'_>, design: &mut Description) -> Result<Wiring, Damage> {
    let (mut kernels, mut wiring) = (Vec::new(), Wiring::default());
    let mut interface = None;
    if let Some(section) = sections.get(".acl.autodiscovery") {
        let text = interface.insert(section.text()?);
        design.metadata_version = autodiscovery::version(text);
        kernels = match autodiscovery::parse(text, design.target == Some(Target::Emulation)) {
            Some(parsed) => {
                design.profiling_counters = Some(parsed.has_counters);
                wiring = parsed.wiring;
                parsed.kernels
            }
            None => kernels_despite(section, sections, design).unwrap_or_default(),
        };
    }
    let words: Option<HashSet<&str>> =
        interface.as_deref().map(|text| text.split_whitespace().collect());
    let declared = sections.get(".acl.kernel_arg_info.xml").map(Element::parse);
    let declared = declared.and_then(|xml| design.optional(xml)).unwrap_or_default();
    let positions: HashMap<String, usize> =
        kernels.iter().enumerate().map(|(at, kernel)| (kernel.name.clone(), at)).collect();
    for element in declared.children("kernel") {
        let name = element.get("name");
        match positions.get(name) {
            Some(&position) => add_declarations(&mut kernels[position], element),
            None => {
                let mut kernel = KernelInfo { name: name.to_owned(), ..KernelInfo::default() };
                add_declarations(&mut kernel, element);
                // Whatever its version, autodiscovery names each kernel that a host launches.
                let is_unlisted = words.as_ref().is_some_and(|words| !words.contains(name));
                kernel.autorun =
                    (is_unlisted && kernel.args.is_empty()) || element.get("autorun") == "1";
                kernels.push(kernel);
            }
        }
    }
    kernels.retain(|kernel| !kernel.name.starts_with(INTERNAL_KERNEL_PREFIX));
    for kernel in &mut kernels {
        let is_hidden = |name: &str| name.starts_with(PRINTF_ARG_PREFIX);
        kernel.args.retain(|arg| !arg.name.as_deref().is_some_and(is_hidden));
    }
    design.kernels = kernels;
    if wiring.memories.is_empty() {
        wiring.locations = locations_in_twin(sections).unwrap_or_default();
    }
    Ok(wiring)
}

/// Before version 23, only the XML twin has an argument's `buffer_location`.
fn locations_in_twin(sections: &Sections<'_>) -> Option<Locations> {
    let twin = Element::parse(sections.get(".acl.autodiscovery.xml")?).ok()?;
    let of_kernel = |kernel: &Element| {
        let located =
            kernel.children("argument").map(|arg| arg.find("buffer_location")?.text("name"));
        (kernel.get("name").to_owned(), located.collect())
    };
    Some(twin.children("kernel").map(of_kernel).collect())
}

/// What the XML twin says when autodiscovery has a layout that fpgart does not know.
fn kernels_despite(
    section: Region<'_>,
    sections: &Sections<'_>,
    design: &mut Description,
) -> Option<Vec<KernelInfo>> {
    let version = design.metadata_version.map_or("unknown".into(), |version| version.to_string());
    design.notes.push(format!(
        ".acl.autodiscovery at offset {} (version {version}) has a layout that fpgart does not know",
        section.range().start
    ));
    let twin = design.optional(Element::parse(sections.get(".acl.autodiscovery.xml")?))?;
    let kernel = |kernel: &Element| {
        let arg = |(index, arg): (u32, &Element)| {
            let field = |name| arg.number(name).unwrap_or(u64::MAX);
            autodiscovery::arg(index, field("type"), field("category"), arg.number("size"))
        };
        let args = (0..).zip(kernel.children("argument")).map(arg).collect();
        KernelInfo { name: kernel.get("name").to_owned(), args, ..KernelInfo::default() }
    };
    Some(twin.children("kernel").map(kernel).collect())
}

fn add_declarations(kernel: &mut KernelInfo, element: &Element) {
    for (index, row) in (0..).zip(element.children("argument")) {
        let space = row.number("opencl_access_type").unwrap_or(u64::MAX);
        let known = kernel.args.get(index as usize).cloned();
        let arg = known.unwrap_or_else(|| autodiscovery::arg(index, space, 0, None));
        let mut arg = arg.declared(row.get("name"), row.get("type_name"));
        autodiscovery::qualify(&mut arg, row.number("type_qualifier").unwrap_or(0));
        match kernel.args.get_mut(index as usize) {
            Some(known) => *known = arg,
            None => kernel.args.push(arg),
        }
    }
}
