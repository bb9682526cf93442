//! The stand-in for `vivado`, as far as Makefiles use it to package an RTL kernel.
//!
//! It runs no Tcl. It writes an `.xo` file with just the kernel's name, so that the link can ask
//! for that kernel's model.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use fpgart_base::paths;

use super::compile::Compiled;

pub fn run(line: Vec<OsString>) -> Result<()> {
    let after = |option: &'static str| line.iter().skip_while(move |word| *word != option).skip(1);
    let refusal = "the stand-in for vivado only notes the name of an RTL kernel, from `-source SCRIPT -tclargs FILE.xo …`";
    let script = Path::new(after("-source").next().context(refusal)?);
    let text = fpgart_base::text::read_text(script)
        .with_context(|| format!("cannot read {}", script.display()))?;
    let call = text
        .replace("\\\n", " ")
        .lines()
        .map(str::trim)
        .find(|line| line.starts_with("package_xo"))
        .map(str::to_owned);
    let call = call.context(refusal)?;
    // A value that the script computes is looked for among its arguments.
    let literal = |option: &str| {
        let value = call.split_whitespace().skip_while(|word| *word != option).nth(1);
        value
            .map(|it| it.trim_matches('"'))
            .filter(|it| !it.contains(['$', '[']))
            .map(OsString::from)
    };
    let mut arguments =
        after("-tclargs").skip_while(|word| paths::ending(word.as_ref()) != "xo").cloned();
    let file = arguments.next().or_else(|| literal("-xo_path")).context(refusal)?;
    let kernel = literal("-kernel_name").or_else(|| arguments.next()).context(refusal)?;
    super::write(file.as_ref(), &Compiled::Rtl(kernel.to_string_lossy().into()).to_bytes()?)
}
