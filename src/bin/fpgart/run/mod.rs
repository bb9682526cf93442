//! `fpgart run`.

mod batches;
mod call;
pub mod channels;
pub mod checks;
mod crash;
mod data;
mod fields;
pub mod literal;
mod ports;
pub mod registers;
pub mod stream;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use call::Call;
use channels::ChannelFlags;
use checks::CheckFlags;
use data::Data;
use fpgart::fallback::Dataflow;
use fpgart::{Design, DesignSpec, Group, Kernel, Launch, Selector, Timing};
use ports::Ports;
use serde_json::json;

use crate::Usage;
use crate::files::{self, Files};

const ARGUMENT_HELP: &str = "\
Arguments:
  n=1024  x=0.5  v=1,2,3,4   a scalar or a vector, of the type that the kernel declares
  a=a.npy  a=a.bin           an input: a NumPy file or raw elements; - is standard input
  out=out.npy:1024           an output of 1024 elements; out.npy:32x32 gives it a shape
  out=-:1024                 the same on standard output, as raw elements
  out=out.npy:1024:float     the same where the design does not say the type
  x=in.npy:out.npy           an input that the kernel changes, and the file for the result
  p.gain=0.5  p.taps=1,2,3   a struct, field by field; an enum also takes a constant's name
  p=params.npy  p=params.bin a struct from a file
  tile=256                   local memory for 256 elements

Example:
  fpgart run vadd vadd a=a.npy b=b.npy sum=sum.npy:1024 n=1024";

#[derive(clap::Args)]
pub struct SourceFlags {
    /// Define a macro for a source build
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Look for headers in this folder
    #[arg(short = 'I', value_name = "DIR")]
    pub include: Vec<PathBuf>,
}

impl SourceFlags {
    pub fn defines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.define.iter().map(|define| define.split_once('=').unwrap_or((define, "1")))
    }

    pub fn add_to(&self, spec: DesignSpec) -> DesignSpec {
        let spec = self.include.iter().fold(spec, DesignSpec::include);
        self.defines().fold(spec, |spec, (name, value)| spec.define(name, value))
    }
}

#[derive(clap::Args)]
pub struct DesignFlags {
    /// A name such as vadd or vadd.cl, or the path of a bitstream or a bundle
    design: PathBuf,
    #[command(flatten)]
    source: SourceFlags,
    /// More options for a source build
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    options: Option<String>,
    /// The device [default: FPGART_DEVICE, or a card that fits, or the fallback]
    #[arg(short, long, value_name = "SELECTOR")]
    device: Option<Selector>,
    /// Give up after this long, and say which kernels are stuck
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    checks: CheckFlags,
}

impl DesignFlags {
    fn spec(&self) -> Result<DesignSpec> {
        let spec = files::design_named(&self.design)?;
        Ok(self
            .checks
            .apply(self.options.iter().fold(self.source.add_to(spec), DesignSpec::options)))
    }

    fn selector(&self) -> Selector {
        self.device.clone().unwrap_or_default()
    }

    fn set_timeout(&self, design: &Design) {
        if self.timeout.is_some() {
            design.device().set_timeout(self.timeout);
        }
    }
}

/// Load a design and run kernels of it, all together
#[derive(clap::Args)]
#[command(after_help = ARGUMENT_HELP)]
pub struct Run {
    #[command(flatten)]
    design: DesignFlags,
    /// Each kernel, as KERNEL or KERNEL:UNIT, followed by its arguments as NAME=VALUE
    #[arg(required_unless_present = "port", value_name = "KERNEL [ARG]...")]
    words: Vec<String>,
    /// The global size, as 1024 or 640,480; among several kernels, as KERNEL=SIZE
    #[arg(long, value_name = "SIZE", visible_alias = "global-size", value_parser = Size::parse)]
    global: Vec<Size>,
    /// The local size, in the same way
    #[arg(long, value_name = "SIZE", visible_alias = "local-size", value_parser = Size::parse)]
    local: Vec<Size>,
    /// Print the device and the times as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    dataflow: ChannelFlags,
    /// Feed an I/O channel or a host pipe from a file, or drain it into one. A design of autorun
    /// kernels and ports alone needs no kernel to be named
    #[arg(long, value_name = "NAME=FILE", value_parser = ports::parse)]
    port: Vec<(String, PathBuf)>,
}

#[derive(Clone)]
struct Size {
    kernel: Option<String>,
    extent: Vec<usize>,
}

impl Size {
    fn parse(text: &str) -> Result<Self> {
        let (kernel, extent) = text
            .split_once('=')
            .map_or((None, text), |(kernel, extent)| (Some(kernel.into()), extent));
        Ok(Self {
            kernel,
            extent: literal::dimensions(extent)
                .context("expected sizes such as 1024 or 640,480")?,
        })
    }

    fn check(&self, calls: &[Call<'_>]) -> Result<()> {
        match self.kernel.as_ref().filter(|name| calls.iter().all(|call| call.kernel != *name)) {
            Some(name) => bail!(Usage(format!(
                "a size is given for {name}, which is not among the kernels to run"
            ))),
            None => Ok(()),
        }
    }
}

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Run {
    pub fn run(self) -> Result<()> {
        let calls = Call::split(&self.words)?;
        self.global.iter().chain(&self.local).try_for_each(|size| size.check(&calls))?;
        let mut files = Files::new(self.json)?;
        let spec = self.dataflow.model.iter().fold(self.design.spec()?, DesignSpec::model);
        // Then a later group waits for an earlier one only if no channel joins them.
        let spec = if calls.len() > 1 { spec.infer_groups() } else { spec };
        crash::explain_during_load()?;
        let design = spec.load_on(self.design.selector())?;
        crash::explain_from_now_on(&design)?;
        log::debug!("build log:\n{}", design.build_log());
        self.design.set_timeout(&design);
        files.protect(&design)?;
        let kernels = self.kernels(&design, &calls)?;
        let mut data = Data::gather(design.device(), &kernels, &calls, &mut files, false)?;
        let dataflow = self.dataflow.apply(&design)?;
        let ports = Ports::connect(&design, &self.port, &mut files)?;
        let mut output = files.report()?;

        let numbers = data.groups();
        let count = numbers.iter().max().map_or(0, |last| last + 1);
        let mut groups = Vec::from_iter((0..count).map(|_| design.device().group()));
        for (position, kernel) in kernels.iter().enumerate() {
            groups[numbers[position]].add(kernel, data.args(position))?;
        }
        let (timeout, start) = (design.device().timeout(), Instant::now());
        let left = || timeout.map(|all| all.saturating_sub(start.elapsed()));
        let mut launches = groups.into_iter().map(Group::launch).collect::<Result<Vec<_>, _>>()?;
        dataflow.iter().try_for_each(Dataflow::seal)?;
        let wait = |launch: &mut Launch<'_>| launch.wait_timeout(timeout.unwrap_or(Duration::MAX));
        let outcome = launches.iter_mut().try_for_each(|launch| Ok(wait(launch).map(drop)?));
        let outcome = outcome.and_then(|()| ports.settle(left()));
        let channels = dataflow.as_ref().map(Dataflow::channels).transpose()?.unwrap_or_default();
        if let Err(error) = outcome {
            if !self.json {
                self.dataflow.print(&mut output, &channels)?;
            }
            // Closing the device would wait once more for a kernel that is stuck.
            std::mem::forget(launches);
            return Err(error);
        }
        let mut timings = Vec::from_iter(launches.into_iter().map(|it| it.timings().into_iter()));
        files::finish(data.results().chain(ports.results()))?;

        let launched = kernels.iter().map(Kernel::info).zip(numbers).filter(|(it, _)| !it.autorun);
        let times = launched.map(|(kernel, group)| {
            (&kernel.name, timings[group].next().and_then(Timing::device_time))
        });
        if self.json {
            let times = times.map(|(name, time)| json!({"name": name, "seconds": time.map(|time| time.as_secs_f64())}));
            return output.json(&json!({"design": design.origin(), "device": design.device().info(), "kernels": times.collect::<Vec<_>>(), "channels": channels}));
        }
        output.line(format!("ran {} on {}", design.origin(), design.device().info()))?;
        output.table(
            "  ",
            times.map(|(name, time)| {
                [name.clone(), time.map_or("not timed".into(), |time| format!("{time:.1?}"))]
            }),
        )?;
        self.dataflow.print(&mut output, &channels)
    }

    fn kernels(&self, design: &Design, calls: &[Call<'_>]) -> Result<Vec<Kernel>> {
        let kernels = calls.iter().map(|call| {
            design.kernel(call.kernel).and_then(|kernel| {
                call.unit.map_or(Ok(kernel.clone()), |unit| kernel.on_unit(unit))
            })
        });
        let mut kernels: Vec<Kernel> = kernels.collect::<Result<_, _>>()?;
        // A size with no name is for the only kernel, or for the NDRanges among several.
        let is_alone = kernels.len() == 1;
        let takes_any_size = |kernel: &Kernel| is_alone || kernel.info().ndrange;
        if self.global.iter().any(|size| size.kernel.is_none())
            && !kernels.iter().any(takes_any_size)
        {
            bail!(Usage("say which kernel the size is for, as --global KERNEL=SIZE".into()));
        }
        for kernel in &mut kernels {
            let pick = |sizes: &[Size]| {
                let named =
                    sizes.iter().rfind(|size| size.kernel.as_ref() == Some(&kernel.info().name));
                let general =
                    || sizes.iter().rfind(|size| size.kernel.is_none() && takes_any_size(kernel));
                named.or_else(general).map(|size| size.extent.clone())
            };
            let (global, local) = (pick(&self.global), pick(&self.local));
            global.inspect(|size| *kernel = kernel.global_size(&size[..]));
            local.inspect(|size| *kernel = kernel.local_size(&size[..]));
        }
        Ok(kernels)
    }
}
