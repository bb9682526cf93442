//! `fpgart stream`.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::ArgInfo;
use fpgart::data::{DataType, Input, Layout};
use fpgart::{Arg, Kernel, Pipeline};
use indicatif::{ProgressBar, ProgressStyle};

use super::batches::{Batching, Spares};
use super::call::Call;
use super::data::Data;
use super::{DesignFlags, Size, crash, literal};
use crate::Usage;
use crate::files::{self, Files, Filling};
use crate::output::size;

const DEFAULT_BATCH_BYTES: usize = 8 << 20;

/// Push a file through a kernel in batches, on every compute unit of every selected card
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fpgart stream scale scale x=@in y=@out n=@len gain=0.5 -i in.npy -o out.npy"
)]
pub struct Stream {
    #[command(flatten)]
    design: DesignFlags,
    /// The kernel and its arguments as for `run`, with @in for a batch, @out for its results and
    /// @len for its number of elements
    #[arg(required = true, value_name = "KERNEL [ARG]...")]
    words: Vec<String>,
    /// A NumPy file or raw elements, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    input: PathBuf,
    /// The file for the results, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The elements in a batch [default: one for each work-item of --global, or else 8 MiB]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    /// The results of a whole batch [default: one for each element]
    #[arg(long, value_name = "COUNT")]
    results: Option<u32>,
    /// The global size of every batch, as 1024 or 640,480 [default for an NDRange kernel: @len]
    #[arg(long, value_name = "SIZE", visible_alias = "global-size", value_parser = global_size)]
    global: Option<Global>,
    /// The local size, in the same way
    #[arg(long, value_name = "SIZE", visible_alias = "local-size", value_parser = Size::parse)]
    local: Option<Size>,
}

#[derive(Clone)]
enum Global {
    /// A work-item for each element.
    Length,
    Fixed(Size),
}

fn global_size(text: &str) -> Result<Global> {
    if text == "@len" { Ok(Global::Length) } else { Size::parse(text).map(Global::Fixed) }
}

/// The type of the elements behind the argument that is given as `marker`.
fn marked(values: &[(&ArgInfo, &str)], marker: &str) -> Result<DataType> {
    match values.iter().find(|(_, text)| *text == marker) {
        Some(&(arg, _)) if arg.is_buffer() => {
            let is_known = arg.size.is_some_and(|size| size > 0);
            ensure!(is_known, "the design does not give the type of `{arg}`");
            Ok(arg.into())
        }
        _ => bail!(Usage(format!("one pointer argument must be {marker}"))),
    }
}

impl Stream {
    pub fn run(self) -> Result<()> {
        let calls = Call::split(&self.words)?;
        let [call @ Call { unit: None, .. }] = &calls[..] else {
            bail!(Usage("name one kernel, and no unit".into()))
        };
        self.fixed_global().into_iter().chain(&self.local).try_for_each(|it| it.check(&calls))?;
        let mut files = Files::new(false)?;
        crash::explain_during_load()?;
        let designs = self.design.spec()?.load_on_all(self.design.selector())?;
        let (mut kernels, mut constants) = (Vec::new(), Vec::new());
        for design in &designs {
            self.design.set_timeout(design);
            files.protect(design)?;
            let kernel = [design.kernel(call.kernel)?];
            constants.push(Data::gather(design.device(), &kernel, &calls, &mut files, true)?);
            kernels.extend(kernel);
        }
        ensure!(!constants[0].has_outputs(), Usage("a stream's only output is @out".into()));
        let signature = call.signature(&kernels[0]);
        let values =
            Vec::from_iter(call.values(&signature)?.iter().map(|(arg, it)| (*arg, it.text())));
        let (element, result) = (marked(&values, "@in")?, marked(&values, "@out")?);
        let batching = self.batching(&kernels[0], &values, &element)?;

        let mut input = Input::open(files.claim(&self.input)?, element.clone())?;
        let shape = input.shape().filter(|_| batching.results == batching.batch);
        let mut output = files.create(&self.output, Layout::new(result.clone(), shape))?;
        let mut report = files.report()?;

        let (element, result) = (element.bytes(), result.bytes());
        let progress = progress_bar(input.remaining().map(|count| count * element as u64))?;
        // Only the last batch can be short. This is its position and its length.
        let short = OnceLock::new();
        let len_of = |index| match short.get() {
            Some(&(last, len)) if last == index => len,
            _ => batching.batch,
        };
        let (mut reading, mut delivered, start) = (Ok(()), 0, Instant::now());
        let spares = Spares::default();
        let batches = (0..).take_while(|_| short.get().is_none()).map_while(|index: usize| {
            let next = batching.next(&mut input, element, &spares);
            let (data, len) = next.map_err(|error| reading = Err(error)).ok()??;
            let _ = (len < batching.batch).then(|| short.set((index, len)));
            Some(data)
        });
        crash::explain_from_now_on(&designs[0])?;
        let pipeline = Pipeline::new(&designs, call.kernel)?
            .output_len(move |bytes| batching.share(bytes / element).saturating_mul(result));
        let count = pipeline.run_live(
            batches,
            |batch: fpgart::Batch<'_, '_, u8, u8>| {
                let (len, fixed) =
                    (len_of(batch.index), &mut constants[batch.design].args(0).into_iter());
                let args = values.iter().filter_map(|(arg, text)| match *text {
                    "@in" => Some(Arg::from(batch.input)),
                    "@out" => Some(batch.output.into()),
                    "@len" => Some(Arg::bytes(&literal::value(arg, &len.to_string()).ok()?)),
                    _ => fixed.next(),
                });
                self.sized(batch.kernel, batching.work_items(len)).launch(args.collect::<Vec<_>>())
            },
            |results| {
                let len = len_of(delivered);
                delivered += 1;
                progress.inc((len * element) as u64);
                anyhow::Ok(output.write(batching.kept(len, results, result))?)
            },
        )?;
        let bytes = progress.position();
        progress.finish_and_clear();
        reading?;
        files::finish([Box::new(|| Ok(output)) as Filling<'_>])?;
        let rate = size((bytes as f64 / start.elapsed().as_secs_f64()) as u64);
        let devices =
            Vec::from_iter(designs.iter().map(|design| design.device().info().to_string()))
                .join(", ");
        let batches = if count == 1 { "batch" } else { "batches" };
        report
            .line(format!("streamed {} in {count} {batches} at {rate}/s on {devices}", size(bytes)))
    }

    fn fixed_global(&self) -> Option<&Size> {
        if let Some(Global::Fixed(size)) = &self.global { Some(size) } else { None }
    }

    fn has_item_per_element(&self, kernel: &Kernel) -> bool {
        match self.global {
            Some(Global::Length) => true,
            Some(Global::Fixed(_)) => false,
            None => kernel.info().ndrange || self.local.is_some(),
        }
    }

    fn sized(&self, kernel: &Kernel, work_items: usize) -> Kernel {
        let kernel = match self.fixed_global() {
            Some(size) => kernel.global_size(&size.extent[..]),
            None if self.has_item_per_element(kernel) => kernel.global_size(work_items),
            None => kernel.clone(),
        };
        self.local.iter().fold(kernel, |kernel, size| kernel.local_size(&size.extent[..]))
    }

    fn batching(
        &self,
        kernel: &Kernel,
        values: &[(&ArgInfo, &str)],
        element: &DataType,
    ) -> Result<Batching> {
        let per_element = self.has_item_per_element(kernel);
        let local = self.local.as_ref().map(|size| size.extent[0]);
        let local = local.or(kernel.info().required_local_size.map(|size| size[0]));
        let group = local.filter(|_| per_element).unwrap_or(1).max(1);
        let batch = match (self.batch, self.fixed_global()) {
            (Some(count), _) => count as usize,
            (_, Some(size)) if size.extent != [1] => {
                files::bytes_in(&size.extent, 1).context("the global size is too large")?.max(1)
            }
            _ => (DEFAULT_BATCH_BYTES / element.bytes() / group).max(1) * group,
        };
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
        let is_told = values.iter().any(|(_, text)| *text == "@len");
        Ok(Batching {
            batch,
            results: self.results.map_or(batch, |count| count as usize),
            group,
            follows_length: per_element || (is_told && self.fixed_global().is_none()),
        })
    }
}

fn progress_bar(bytes: Option<u64>) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(
        "{wide_bar} {binary_bytes}, {binary_bytes_per_sec}, {eta} left",
    )?;
    Ok(bytes.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style))
}
