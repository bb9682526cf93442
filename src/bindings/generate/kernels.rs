//! The method for a kernel, and the signature that a load compares it with.

use fpgart_bitstream::{ArgInfo, ArgKind, ElementType, KernelInfo, TypeInfo};

use super::names::{Scope, quoted};
use super::types::Types;

const UNTYPED: &str = "impl ::core::convert::Into<::fpgart::Arg<'a>>";

fn passed(kernel: &KernelInfo) -> impl Iterator<Item = &ArgInfo> {
    kernel.args.iter().filter(|arg| arg.kind != ArgKind::Stream)
}

/// Why a kernel gets no method, if it gets none.
pub(super) fn obstacle(kernel: &KernelInfo) -> Option<&'static str> {
    if kernel.user_managed {
        Some("is steered through its registers")
    } else if kernel.autorun && passed(kernel).next().is_none() {
        Some("starts by itself")
    } else {
        let has_object = passed(kernel).any(|arg| arg.kind == ArgKind::Object);
        has_object.then_some("takes an image, a sampler or a pipe")
    }
}

/// `None` where a host may pass any type: for `void`, for a type that the file does not state, and
/// for a pointer to AMD's numbers, which hosts fill with their own types.
fn type_of(arg: &ArgInfo) -> Option<TypeInfo> {
    match arg.type_info.as_deref() {
        Some(TypeInfo::Bytes(_) | TypeInfo::Number(_)) if arg.is_buffer() => {
            arg.element.map(TypeInfo::Number)
        }
        Some(stated) => Some(stated.clone()),
        None => arg.element.map(TypeInfo::Number),
    }
}

/// `position` is that of the kernel's handle among the others.
pub(super) fn method(
    name: &str,
    position: usize,
    kernel: &KernelInfo,
    types: &mut Types,
) -> String {
    let (mut scope, mut parameters, mut args) = (Scope::new(""), String::new(), String::new());
    for arg in passed(kernel) {
        let own = arg.name.clone().unwrap_or_else(|| format!("arg{}", arg.index));
        let (context, own) = (format!("{}_{own}", kernel.name), scope.add(&own));
        let into = format!("{own}.into()");
        let (declared, value) = match (arg.kind, type_of(arg)) {
            (ArgKind::Local, element) => {
                let element =
                    element.map_or("u8".into(), |it| types.of_element(&it, &context).name);
                ("usize".into(), format!("::fpgart::Arg::local::<{element}>({own})"))
            }
            (_, None) => (UNTYPED.into(), into),
            (ArgKind::Value, Some(info)) => {
                let is_number = matches!(info, TypeInfo::Number(_));
                let value = if is_number { into } else { format!("::fpgart::Arg::value({own})") };
                (types.of_value(&info, &context).0.name, value)
            }
            (_, Some(info)) => {
                let pointer = if arg.read_only { "ConstPointer" } else { "MutPointer" };
                let element = types.of_element(&info, &context).name;
                (format!("impl ::fpgart::bindings::{pointer}<'a, {element}>"), into)
            }
        };
        parameters += &format!("        {own}: {declared},\n");
        args += &format!("            {value},\n");
    }
    let note = if kernel.ndrange { ". It needs a global size." } else { "" };
    format!(
        "    /// {}{note}\n    pub fn {name}<'a>(\n        &self,\n{parameters}    ) -> ::fpgart::bindings::Call<'a, {}> {{\n        \
        ::fpgart::bindings::Call::new(&self.kernels[{position}], [\n{args}        ])\n    }}\n",
        quoted(kernel),
        passed(kernel).count()
    )
}

/// The expression that gives the kernel's handle, once it has been checked.
pub(super) fn lookup(kernel: &KernelInfo) -> String {
    let parameter = |arg: &ArgInfo| {
        // A typedef's name would hide the number from the check.
        let type_name = match arg.element {
            Some(number) if arg.kind == ArgKind::Value => number.to_string(),
            Some(number) => format!("{number}*"),
            None => arg
                .type_name
                .clone()
                .filter(|it| ElementType::parse(it).is_none())
                .unwrap_or_default(),
        };
        let layout = arg.type_info.as_deref().map(TypeInfo::layout).unwrap_or_default();
        let layout = match &layout[..] {
            [] => String::new(),
            lines => {
                String::from_iter(lines.iter().map(|it| format!("\n                {it:?},")))
                    + "\n            "
            }
        };
        format!(
            "            Parameter {{ name: {:?}, kind: ArgKind::{:?}, type_name: {type_name:?}, size: {}, read_only: {}, layout: &[{layout}] }},\n",
            arg.name.as_deref().unwrap_or_default(),
            arg.kind,
            arg.size.unwrap_or(0),
            arg.read_only,
        )
    };
    let parameters = String::from_iter(passed(kernel).map(parameter));
    format!("        kernel(&design, {:?}, &[\n{parameters}        ])?,\n", kernel.name)
}
