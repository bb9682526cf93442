//! Checking that a loaded design is still the one that a module was generated from.

use fpgart_bitstream::{ArgInfo, ArgKind, Format, KernelInfo};

use crate::{Design, Error, Kernel, Result};

/// An argument as it was when the module was generated. An empty text and a size of 0 are unknown.
#[allow(missing_docs, reason = "the fields are those of `ArgInfo`")]
pub struct Parameter {
    pub name: &'static str,
    pub kind: ArgKind,
    pub type_name: &'static str,
    pub size: usize,
    pub read_only: bool,
    /// As [`TypeInfo::layout`](crate::bitstream::TypeInfo::layout) gives it.
    pub layout: &'static [&'static str],
}

/// A kernel of the design, if it takes these arguments.
pub fn kernel(design: &Design, name: &str, parameters: &[Parameter]) -> Result<Kernel> {
    let stale = |expected, found| Error::StaleBindings {
        design: design.origin().into(),
        kernel: name.into(),
        expected,
        found,
    };
    let arg = |(index, it): (u32, &Parameter)| {
        let mut arg = ArgInfo::new(index, it.kind).declared(it.name, it.type_name);
        (arg.size, arg.read_only) = ((it.size > 0).then_some(it.size), it.read_only);
        arg
    };
    let mut expected = KernelInfo::default();
    (expected.name, expected.args) = (name.into(), (0..).zip(parameters).map(arg).collect());
    let Ok(kernel) = design.kernel(name) else {
        return Err(stale(expected.to_string(), "no such kernel".into()));
    };
    let passed = || kernel.info().args.iter().filter(|arg| arg.is_passed());
    // A bitstream may not say what is `const`.
    let is_source = design.description().format == Format::Source;
    // Nor does it always keep an integer's sign, which a launch ignores too.
    for (old, new) in expected.args.iter_mut().zip(passed()).filter(|_| !is_source) {
        old.element.take_if(|old| {
            new.element.is_some_and(|new| new.has_lanes_like(*old) && new.lanes == old.lanes)
        });
    }
    let is_written_now = |(old, new): (&Parameter, &ArgInfo)| old.read_only && !new.read_only;
    if !expected.takes_the_same(kernel.info())
        || (is_source && parameters.iter().zip(passed()).any(is_written_now))
    {
        return Err(stale(expected.to_string(), kernel.info().to_string()));
    }
    #[cfg(feature = "fallback")]
    if let Some([expected, found]) = fields::first_difference(parameters, &kernel) {
        return Err(stale(expected, found));
    }
    Ok(kernel)
}

/// Only a source has them, and it takes clang to read that.
#[cfg(feature = "fallback")]
mod fields {
    use fpgart_bitstream::{ArgInfo, ElementType, Format, TypeInfo};

    use super::{Kernel, Parameter};

    /// What the bindings have, and what the design has in its place.
    pub fn first_difference(parameters: &[Parameter], kernel: &Kernel) -> Option<[String; 2]> {
        let is_number = |old: &Parameter| ElementType::parse(old.type_name).is_some();
        let may_differ = |(old, new): (&Parameter, &ArgInfo)| {
            !old.layout.is_empty() || (is_number(old) && new.element.is_none())
        };
        let passed = kernel.info().args.iter().filter(|arg| arg.is_passed());
        let info =
            parameters.iter().zip(passed).any(may_differ).then(|| kernel.info_with_types())?;
        // A bitstream may give a number's name to an enum or a small struct.
        let is_source = kernel.design().description().format == Format::Source;
        let mut pairs = parameters.iter().zip(info.args.iter().filter(|arg| arg.is_passed()));
        pairs.find_map(|(old, arg)| {
            let number = arg.element.filter(|_| is_source && arg.is_plain()).map(TypeInfo::Number);
            let new = arg.type_info.as_deref().or(number.as_ref())?;
            let is_known =
                !old.layout.is_empty() || (is_number(old) && matches!(new, TypeInfo::Struct(_)));
            let [expected, found] = is_known.then(|| difference(old, new))??;
            Some([format!("{expected} in `{arg}`"), found])
        })
    }

    fn difference(old: &Parameter, new: &TypeInfo) -> Option<[String; 2]> {
        let lines = new.layout();
        let pair = |at: usize| [old.layout.get(at).copied(), lines.get(at).map(String::as_str)];
        let mut pairs = (0..lines.len().max(old.layout.len())).map(pair);
        let sizes = [old.size, new.size()];
        match pairs.find(|[old, new]| old != new) {
            Some(lines) => Some(lines.map(|line| line.unwrap_or("no such field").into())),
            None => (sizes[0] != sizes[1]).then(|| sizes.map(|size| format!("{size} bytes"))),
        }
    }
}
