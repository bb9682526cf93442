//! The files of the stand-ins for Intel's tools, which have sources where Intel's have code.
//!
//! They are packages with Intel's own sections, so that each tool reads the other's libraries.

use object::write::Object;
use object::{Architecture, BinaryFormat, Endianness, SectionKind};
use quick_xml::escape::escape;

use super::{FALLBACK_MARK, Sections};
use crate::region::{Damage, Region};
use crate::xml::Element;
use crate::{ArgInfo, ArgKind, KernelInfo};

/// Intel's runtime refuses a file for another board than its own, and shows this name.
const BOARD: &str = "fpgart_fallback_only";
const MODEL_PREFIX: &str = ".c_model.";
const COMPONENT_PREFIX: &str = ".acl.comp.";

/// A file's name, and its text.
pub type NamedText = (String, String);

/// A design that is linked, or on its way there.
pub struct Design<'a> {
    /// A kept source, with no macro and no header left.
    pub source: &'a str,
    pub kernels: &'a [KernelInfo],
    /// The board that was asked for.
    pub board: Option<&'a str>,
    /// False for an `.aoco` or an `.aocr`.
    pub is_finished: bool,
}

fn package<'a>(sections: impl IntoIterator<Item = (String, &'a [u8])>) -> Result<Vec<u8>, Damage> {
    let mut file = Object::new(BinaryFormat::Elf, Architecture::X86_64_X32, Endianness::Little);
    for (name, content) in sections.into_iter().chain([(FALLBACK_MARK.into(), &[][..])]) {
        let section = file.add_section(Vec::new(), name.into(), SectionKind::Other);
        file.set_section_data(section, content, 1);
    }
    file.write().map_err(|cause| Damage::Unsupported(cause.to_string()))
}

fn argument_xml(arg: &ArgInfo) -> String {
    let space = match arg.kind {
        ArgKind::Value => 0,
        ArgKind::Local => 1,
        ArgKind::Global => 2,
        ArgKind::Constant => 3,
        _ => 4,
    };
    let [name, type_name] =
        [&arg.name, &arg.type_name].map(|it| escape(it.as_deref().unwrap_or_default()));
    let (index, is_const) = (arg.index, u8::from(arg.read_only));
    format!(
        r#"<argument index="{index}" name="{name}" type_name="{type_name}" opencl_access_type="{space}" type_qualifier="{is_const}"/>"#
    )
}

pub fn design(design: &Design<'_>) -> Result<Vec<u8>, Damage> {
    let kernel = |KernelInfo { name, autorun, args, .. }: &KernelInfo| {
        let (autorun, args) =
            (u8::from(*autorun), String::from_iter(args.iter().map(argument_xml)));
        format!(r#"<kernel name="{}" autorun="{autorun}">{args}</kernel>"#, escape(name))
    };
    let kernels =
        format!("<board>{}</board>", String::from_iter(design.kernels.iter().map(kernel)));
    let command =
        design.board.map(|board| format!("INPUT_ARGS=-board={board}")).unwrap_or_default();
    let sections = [
        ("board", BOARD),
        ("target", "emulator"),
        ("compilation_env", &command),
        ("kernel_arg_info.xml", &kernels),
        ("file.0", "fpgart-linked.cl"),
        ("source.0", design.source),
    ];
    let finished = design.is_finished.then_some(("emulator_object.fpgart", ""));
    package(
        sections
            .into_iter()
            .chain(finished)
            .map(|(name, it)| (format!(".acl.{name}"), it.as_bytes())),
    )
}

/// The `.aoco` of an RTL component. It has only the component's C models.
pub fn component(models: &[NamedText]) -> Result<Vec<u8>, Damage> {
    // Models in different folders may have one name.
    let section = |(index, name)| format!("{MODEL_PREFIX}{index}/{name}");
    let names = (0..).zip(models.iter().map(|model| &model.0)).map(section);
    package(names.zip(models.iter().map(|model| model.1.as_bytes())))
}

/// The `.aoclib` of some `.aoco` files.
pub fn library(components: &[Vec<u8>]) -> Result<Vec<u8>, Damage> {
    package(
        (0..)
            .zip(components)
            .map(|(index, bytes)| (format!("{COMPONENT_PREFIX}{index}"), &bytes[..])),
    )
}

/// Whether one of the functions above has written a file.
pub fn is_own(file: &[u8]) -> bool {
    Sections::read(Region::file(file)).is_ok_and(|sections| sections.has_prefix(FALLBACK_MARK))
}

/// The OpenCL C in an `.aoco`, an `.aocr` or an `.aoclib`. Of Intel's own, that is the C models.
pub fn linkable_sources(file: &[u8]) -> Result<Vec<NamedText>, Damage> {
    if !file.starts_with(super::MAGIC) {
        return Err(Damage::Unsupported(
            "it is no package of Intel's tools or of their stand-ins".into(),
        ));
    }
    let outer = Sections::read(Region::file(file))?;
    let components = outer.0.iter().filter(|(name, _)| name.starts_with(COMPONENT_PREFIX));
    let inner = components.map(|(_, component)| Sections::read(*component));
    let mut sources = Vec::new();
    for sections in inner.collect::<Result<Vec<_>, _>>()?.iter().chain([&outer]) {
        for (name, content) in &sections.0 {
            let is_design = name == ".acl.source.0" && sections.has_prefix(FALLBACK_MARK);
            if let Some(name) = name.strip_prefix(MODEL_PREFIX).or(is_design.then_some(name)) {
                let name = name.rsplit('/').next().unwrap_or(name);
                sources.push((name.into(), fpgart_base::text::decode(content.bytes()?)));
            }
        }
    }
    Ok(sources)
}

/// The C models that the XML specification of RTL functions names, each once.
pub fn model_files(specification: &str) -> Result<Vec<String>, Damage> {
    let specification = Element::parse(Region::file(specification.as_bytes()))?;
    let models = specification.children("FUNCTION").flat_map(|it| it.children("C_MODEL"));
    let files = models.flat_map(|model| model.children("FILE")).filter_map(|it| it.text("name"));
    Ok(Vec::from_iter(std::collections::BTreeSet::from_iter(files)))
}
