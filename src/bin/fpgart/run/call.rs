//! The words `KERNEL NAME=VALUE…` of a command line.

use anyhow::{Result, bail};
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

    /// Each argument that the host passes, with its value, in the kernel's order.
    ///
    /// Where the design holds no names, the values are taken in the order given.
    pub fn values<'k>(&self, kernel: &'k KernelInfo) -> Result<Vec<(&'k ArgInfo, &'a str)>> {
        let declared: Vec<&ArgInfo> =
            kernel.args.iter().filter(|arg| arg.kind != ArgKind::Stream).collect();
        let mut values = vec![None; declared.len()];
        for (order, &(name, value)) in self.args.iter().enumerate() {
            let exact = declared.iter().position(|arg| arg.name.as_deref() == Some(name));
            let position = exact
                .or_else(|| {
                    declared
                        .iter()
                        .position(|arg| arg.answers_to(name) || name.parse() == Ok(arg.index))
                })
                .or(Some(order)
                    .filter(|&order| declared.get(order).is_some_and(|arg| arg.name.is_none())));
            let Some(position) = position else {
                bail!("{kernel}: it takes no argument \"{name}\" from the host")
            };
            if values[position].replace(value).is_some() {
                bail!("{kernel}: \"{name}\" is given twice");
            }
        }
        let pair = |(arg, value): (&'k ArgInfo, Option<&'a str>)| match value {
            Some(value) => Ok((arg, value)),
            None => bail!("{kernel}: `{arg}` is missing"),
        };
        declared.into_iter().zip(values).map(pair).collect()
    }
}
