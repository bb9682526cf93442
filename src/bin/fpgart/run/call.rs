//! The words `KERNEL NAME=VALUE…` of a command line.

use anyhow::{Result, bail};
use fpgart::Kernel;
use fpgart::bitstream::{ArgInfo, ArgKind, KernelInfo};

use crate::Usage;

pub struct Call<'a> {
    pub kernel: &'a str,
    pub unit: Option<&'a str>,
    args: Vec<(&'a str, &'a str)>,
}

impl<'a> Call<'a> {
    pub fn split(words: &'a [String]) -> Result<Vec<Self>> {
        let mut calls: Vec<Self> = Vec::new();
        for word in words {
            match (word.split_once('='), calls.last_mut()) {
                (Some(arg), Some(call)) => call.args.push(arg),
                (Some(_), None) => bail!(Usage(format!("a kernel's name must come before {word}"))),
                (None, _) => {
                    let (kernel, unit) = word
                        .split_once(':')
                        .map_or((&word[..], None), |(kernel, unit)| (kernel, Some(unit)));
                    calls.push(Self { kernel, unit, args: Vec::new() });
                }
            }
        }
        Ok(calls)
    }

    /// The kernel's signature. Reading the fields of its structs takes clang, and so is left out
    /// if all its arguments are numbers and none of them is given by a constant's name.
    pub fn signature(&self, kernel: &Kernel) -> KernelInfo {
        let is_word = |(arg, given): &(&ArgInfo, Given<'_>)| {
            let is_name = given.text().starts_with(|c: char| c.is_alphabetic() || c == '_');
            arg.element.is_none() || (arg.kind == ArgKind::Value && is_name)
        };
        match self.values(kernel.info()).is_ok_and(|values| values.iter().any(is_word)) {
            true => kernel.info_with_types(),
            false => kernel.info().clone(),
        }
    }

    /// Each argument that the host passes, with its value, in the kernel's order.
    ///
    /// Where the design holds no names, the values are taken in the order given.
    pub fn values<'k>(&self, kernel: &'k KernelInfo) -> Result<Vec<(&'k ArgInfo, Given<'a>)>> {
        let declared: Vec<&ArgInfo> =
            kernel.args.iter().filter(|arg| arg.kind != ArgKind::Stream).collect();
        let mut values = vec![None; declared.len()];
        let position_of = |name: &str| {
            let exact = declared.iter().position(|arg| arg.name.as_deref() == Some(name));
            let answers = |arg: &&ArgInfo| arg.answers_to(name) || name.parse() == Ok(arg.index);
            exact.or_else(|| declared.iter().position(answers))
        };
        for (order, &(whole, value)) in self.args.iter().enumerate() {
            let dot = whole.find('.').filter(|_| position_of(whole).is_none());
            let (name, field) = whole.split_at(dot.unwrap_or(whole.len()));
            let position = position_of(name).or(Some(order)
                .filter(|&order| declared.get(order).is_some_and(|arg| arg.name.is_none())));
            let Some(position) = position else {
                bail!("{kernel}: it takes no argument \"{name}\" from the host")
            };
            match (&mut values[position], field) {
                (empty @ None, "") => *empty = Some(Given::Text(value)),
                (empty @ None, _) => *empty = Some(Given::Fields(vec![(field, value)])),
                (Some(Given::Fields(fields)), _) if dot.is_some() => fields.push((field, value)),
                _ => bail!("{kernel}: \"{name}\" is given twice"),
            }
        }
        let pair = |(arg, value): (&'k ArgInfo, Option<Given<'a>>)| match value {
            Some(value) => Ok((arg, value)),
            None => bail!("{kernel}: `{arg}` is missing"),
        };
        declared.into_iter().zip(values).map(pair).collect()
    }
}

/// What the command line has for one argument.
#[derive(Clone)]
pub enum Given<'a> {
    Text(&'a str),
    /// For each field what follows the argument's name, such as `.gain`, and its value.
    Fields(Vec<(&'a str, &'a str)>),
}

impl<'a> Given<'a> {
    /// It is empty for fields.
    pub fn text(&self) -> &'a str {
        if let Self::Text(text) = self { text } else { "" }
    }
}
