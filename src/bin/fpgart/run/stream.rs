//! `fpgart stream`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use fpgart::{Arg, Kernel, Pipeline};
use indicatif::{ProgressBar, ProgressStyle};

use super::call::Call;
use super::data::Data;
use super::{DesignFlags, crash, literal};
use crate::Usage;
use crate::output::{Output, size};

const DEFAULT_BATCH_BYTES: usize = 8 << 20;

/// Push a raw file through a kernel in batches, on every compute unit of every selected card
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fpgart stream scale scale x=@in y=@out n=@len gain=0.5 -i in.bin -o out.bin"
)]
pub struct Stream {
    #[command(flatten)]
    design: DesignFlags,
    /// The kernel and its arguments as for `run`, with @in for a batch, @out for its results and
    /// @len for its number of elements. An NDRange kernel gets that many work-items
    #[arg(required = true, value_name = "KERNEL [ARG]...")]
    words: Vec<String>,
    /// The raw elements
    #[arg(short, long, value_name = "FILE")]
    input: PathBuf,
    /// The file for the results
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The elements in a batch [default: 8 MiB of them]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    /// The results of a whole batch [default: one for each element]
    #[arg(long, value_name = "COUNT")]
    results: Option<u32>,
}

/// The size of the elements behind the argument that is given as `marker`.
fn element_size(kernel: &Kernel, call: &Call<'_>, marker: &str) -> Result<usize> {
    let values = call.values(kernel.info())?;
    match values.iter().find(|(_, text)| *text == marker) {
        Some((arg, _)) if arg.is_buffer() => arg
            .size
            .filter(|&size| size > 0)
            .with_context(|| format!("the design does not give the type of `{arg}`")),
        _ => bail!(Usage(format!("one pointer argument must be {marker}"))),
    }
}

impl Stream {
    pub fn run(self) -> Result<()> {
        let calls = Call::split(&self.words)?;
        let [call @ Call { unit: None, .. }] = &calls[..] else {
            bail!(Usage("name one kernel, and no unit".into()))
        };
        let cannot_read = || format!("cannot read {}", self.input.display());
        ensure!(
            self.input.extension().is_none_or(|ending| ending != "npy"),
            "the input must be raw elements, not a NumPy file"
        );
        let mut source = File::open(&self.input).with_context(cannot_read)?;
        let is_input = self
            .output
            .canonicalize()
            .is_ok_and(|output| self.input.canonicalize().ok() == Some(output));
        ensure!(!is_input, "the results would overwrite the input");

        let designs = self.design.spec().load_on_all(self.design.selector())?;
        designs.iter().for_each(|design| self.design.set_timeout(design));
        let kernels = designs
            .iter()
            .map(|design| design.kernel(call.kernel))
            .collect::<Result<Vec<_>, _>>()?;
        let constants = kernels.iter().map(|kernel| {
            Data::gather(kernel.design().device(), std::slice::from_ref(kernel), &calls, true)
        });
        let constants = constants.collect::<Result<Vec<_>>>()?;
        ensure!(!constants[0].has_outputs(), Usage("a stream's only output is @out".into()));
        let (element, result) =
            (element_size(&kernels[0], call, "@in")?, element_size(&kernels[0], call, "@out")?);
        let batch =
            self.batch.map_or((DEFAULT_BATCH_BYTES / element).max(1), |count| count as usize);
        let results = self.results.map_or(batch as u64, u64::from);
        let values = call.values(kernels[0].info())?;
        for (arg, text) in values.iter().filter(|(_, text)| text.starts_with('@')) {
            match *text {
                "@len" => drop(
                    literal::value(arg, &batch.to_string())
                        .with_context(|| format!("`{arg}` cannot hold a batch's length"))?,
                ),
                _ => ensure!(
                    ["@in", "@out"].contains(text),
                    Usage(format!("{text} is not @in, @out or @len"))
                ),
            }
        }

        let cannot_write = || format!("cannot write {}", self.output.display());
        let mut target = File::create(&self.output).with_context(cannot_write)?;
        let total = source.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        let style = ProgressStyle::with_template(
            "{wide_bar} {binary_bytes}, {binary_bytes_per_sec}, {eta} left",
        )?;
        let progress =
            total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
        let (mut reading, mut bytes, start) = (Ok(()), 0, Instant::now());
        let batches = std::iter::from_fn(|| {
            let mut data = Vec::with_capacity(batch * element);
            reading = (&mut source)
                .take((batch * element) as u64)
                .read_to_end(&mut data)
                .map_err(Into::into)
                .and_then(|count| {
                    ensure!(
                        count.is_multiple_of(element),
                        "it ends in the middle of an element of {element} bytes"
                    );
                    Ok(())
                });
            bytes += data.len() as u64;
            (reading.is_ok() && !data.is_empty()).then_some(data)
        });
        let output_len = move |bytes: usize| {
            ((bytes / element) as u64 * results).div_ceil(batch as u64) as usize * result
        };
        crash::explain_from_now_on()?;
        let count = Pipeline::new(&designs, call.kernel)?.output_len(output_len).run(
            batches,
            |batch: fpgart::Batch<'_, '_, u8, u8>| {
                let (len, fixed) =
                    (batch.len / element, &mut constants[batch.design].args(0).into_iter());
                let args = values.iter().filter_map(|(arg, text)| match *text {
                    "@in" => Some(Arg::from(batch.input)),
                    "@out" => Some(batch.output.into()),
                    "@len" => Some(Arg::bytes(&literal::value(arg, &len.to_string()).ok()?)),
                    _ => fixed.next(),
                });
                let kernel = if batch.kernel.info().ndrange {
                    batch.kernel.global_size(len)
                } else {
                    batch.kernel.clone()
                };
                kernel.launch(args.collect::<Vec<_>>())
            },
            |results| {
                progress.inc((batch * element) as u64);
                target.write_all(results).with_context(cannot_write)
            },
        )?;
        progress.finish_and_clear();
        reading.with_context(cannot_read)?;
        let rate = size((bytes as f64 / start.elapsed().as_secs_f64()) as u64);
        let devices =
            Vec::from_iter(designs.iter().map(|design| design.device().info().to_string()))
                .join(", ");
        Output::shared()?
            .line(format!("streamed {} in {count} batches at {rate}/s on {devices}", size(bytes)))
    }
}
