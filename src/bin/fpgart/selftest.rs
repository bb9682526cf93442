//! `fpgart selftest`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fpgart::bitstream::Bitstream;
use fpgart::{Arg, Design, DesignSpec, DeviceKind, Error, Pipeline, Selector};

use crate::output::Output;

const SOURCE: &str = include_str!("../../../bitstreams/suite.cl");
const PATIENCE: Duration = Duration::from_secs(60);
const LARGE: usize = 16 << 20;

/// Check that fpgart works on a board, and print a report to send in
///
/// A board needs the suite's design: save it with `--source > suite.cl`, and build that into
/// suite.xclbin or suite.aocx.
#[derive(clap::Args)]
pub struct Selftest {
    /// The built design [default: the name `suite`, or the source where the device builds it]
    design: Option<PathBuf>,
    /// The device [default: FPGART_DEVICE, or a card that fits, or the fallback]
    #[arg(short, long, value_name = "SELECTOR")]
    device: Option<Selector>,
    /// Print the design's source instead
    #[arg(long)]
    source: bool,
}

/// Returns a remark.
type Check = fn(&Design) -> Result<String>;

const CHECKS: [(&str, Check); 9] = [
    ("transfers", transfers),
    ("copies and mappings", copies),
    ("a launch", launch),
    ("every kind of argument", arguments),
    ("NDRanges and local memory", ranges),
    ("order through a buffer", order),
    ("a group", group),
    ("streaming", streaming),
    ("refusals", refusals),
];

impl Selftest {
    pub fn run(self) -> Result<()> {
        let mut output = Output::exclusive()?;
        if self.source {
            return output.line(SOURCE);
        }
        let system = nix::sys::utsname::uname()?;
        output.line(format!(
            "fpgart {} on {} Linux {}",
            env!("CARGO_PKG_VERSION"),
            std::env::consts::ARCH,
            system.release().display()
        ))?;
        let design = self.load()?;
        let device = design.device().info();
        let versions = [&device.board.platform_version, &device.driver_version]
            .map(|version| version.as_deref().unwrap_or("unknown"));
        output.line(format!(
            "{device}\n{}; {}; driver {}",
            device.platform, versions[0], versions[1]
        ))?;
        let tool =
            design.description().tool_version.as_ref().map(|tool| format!(", built by {tool}"));
        output.line(format!(
            "{}{}: {:?}",
            design.origin(),
            tool.unwrap_or_default(),
            design.confirmation()
        ))?;
        if device.kind == DeviceKind::Noop {
            output.line("this device computes nothing, so no kernel's results are checked")?;
        }
        let power = design.device().power_sensor().and_then(|sensor| Ok(sensor.read()?));
        output.line(power.map_or_else(
            |error| format!("power: {error}"),
            |reading| format!("power: {:.1} W", reading.watts),
        ))?;

        let mut failures = 0;
        let mut report = |name: &str, outcome: Result<String>| {
            failures += usize::from(outcome.is_err());
            let (verdict, remark) = outcome
                .map_or_else(|error| ("FAILED", format!("{error:#}")), |remark| ("ok", remark));
            output.line(format!("{verdict:8}{name:28}{remark}"))
        };
        CHECKS.iter().try_for_each(|(name, check)| report(name, check(&design)))?;
        drop(design);
        report("loading again", self.load().and_then(|design| launch(&design)))?;
        ensure!(failures == 0, "{failures} checks failed");
        Ok(())
    }

    fn load(&self) -> Result<Design> {
        let selector = self.device.clone().unwrap_or_default();
        let builds_source = fpgart::selected_devices(selector.clone())?
            .iter()
            .all(|device| device.board.has_compiler);
        let spec = match &self.design {
            None if builds_source => Bitstream::from_source(SOURCE).into(),
            name => DesignSpec::new(name.clone().unwrap_or("suite".into())),
        };
        let design = match spec.load_on(selector) {
            Err(error @ Error::Resolve(_)) => bail!(
                "{error}\nSave the design with `fpgart selftest --source > suite.cl`, and build it."
            ),
            design => design?,
        };
        design.device().set_timeout(design.device().timeout().unwrap_or(PATIENCE));
        Ok(design)
    }
}

fn same<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T]) -> Result<String> {
    match found.iter().zip(expected).position(|(found, expected)| found != expected) {
        Some(at) => bail!("element {at} is {:?}, not {:?}", found[at], expected[at]),
        None if found.len() != expected.len() => {
            bail!("there are {} elements, not {}", found.len(), expected.len())
        }
        None => Ok(String::new()),
    }
}

fn computed<T: PartialEq + std::fmt::Debug>(
    design: &Design,
    found: &[T],
    expected: &[T],
) -> Result<String> {
    if design.device().info().kind == DeviceKind::Noop {
        Ok("results not checked".into())
    } else {
        same(found, expected)
    }
}

/// A launch puts it in a bank, so that its transfers reach the card.
fn on_card(design: &Design, len: usize) -> Result<fpgart::Buffer<i32>> {
    let buffer = design.device().buffer(len)?;
    design.kernel("step_up")?.run((&buffer, 1, 0))?;
    Ok(buffer)
}

fn transfers(design: &Design) -> Result<String> {
    let (mut data, buffer) = (Vec::from_iter(0..(LARGE / 4) as i32), on_card(design, LARGE / 4)?);
    let start = Instant::now();
    buffer.write(&data)?;
    let (written, back) = (start.elapsed(), buffer.to_vec()?);
    let rates =
        [written, start.elapsed() - written].map(|time| LARGE as f64 / 1e6 / time.as_secs_f64());
    same(&back, &data)?;
    data[3..1003].fill(-1);
    buffer.write_at(3, &data[3..1003])?;
    same(&buffer.to_vec()?, &data)?;
    Ok(format!("{:.0} MB/s up, {:.0} MB/s down", rates[0], rates[1]))
}

fn copies(design: &Design) -> Result<String> {
    let (from, mut to) = (on_card(design, 4)?, on_card(design, 4)?);
    from.write(&[1, 2, 3, 4])?;
    from.copy_range_to(1..3, &to, 0)?;
    to.map()?[3] = 9;
    same(&to.to_vec()?, &[2, 3, 0, 9])
}

fn launch(design: &Design) -> Result<String> {
    let (a, mut sum) = (Vec::from_iter((0..4096).map(|i| i as f32)), vec![0.0_f32; 4096]);
    let timing = design.kernel("vadd")?.run((&a, &a, &mut sum, 4096))?;
    let remark = computed(design, &sum, &Vec::from_iter(a.iter().map(|x| x + x)))?;
    Ok(timing
        .device_time()
        .map_or(format!("not timed {remark}"), |time| format!("{time:.1?} {remark}")))
}

fn arguments(design: &Design) -> Result<String> {
    #[derive(Clone, Copy, fpgart::Pod, fpgart::Zeroable)]
    #[repr(C)]
    struct Params(i32, f32, i32);
    let (mut out, params) = ([0.0_f32; 5], || Arg::value(Params(1, 0.5, 4)));
    design.kernel("mixed")?.run((
        &mut out,
        params(),
        params(),
        [1.0_f32, 0.0, 0.0, 2.5],
        [4, 0, 5],
        7_u8,
        3_u64 << 40,
    ))?;
    computed(design, &out, &[3.0, 3.0, 3.5, 9.0, 10.0])
}

fn ranges(design: &Design) -> Result<String> {
    let mut out = [0; 8];
    design.kernel("coordinates")?.global_size([4, 2]).run((&mut out,))?;
    design.kernel("reverse_groups")?.global_size(8).run((&mut out, Arg::local::<i32>(4)))?;
    computed(design, &out, &[3, 2, 1, 0, 13, 12, 11, 10])
}

fn order(design: &Design) -> Result<String> {
    let (step, copy) = (design.kernel("step_up")?, design.kernel("copy_one")?);
    let (x, y, mut expected) = (on_card(design, 1)?, on_card(design, 1)?, 0);
    for term in 0..500 {
        step.launch((&x, -1, term))?.detach();
        copy.launch((&x, &y))?.detach();
        step.launch((&y, 1, 3))?.detach();
        copy.launch((&y, &x))?.detach();
        expected = term - expected + 3;
    }
    computed(design, &x.to_vec()?, &[expected])
}

fn group(design: &Design) -> Result<String> {
    let (mut x, mut y) = ([5], [0]);
    let mut group = design.device().group();
    group.add(&design.kernel("step_up")?, (&mut x, 2, 1))?.add(&design.kernel("nothing")?, ())?;
    group.add(&design.kernel("copy_one")?, (&[7], &mut y))?;
    group.run()?;
    computed(design, &[x[0], y[0]], &[11, 7])
}

fn streaming(design: &Design) -> Result<String> {
    let (data, mut sums) = (Vec::from_iter((0..100_000).map(|i| i as f32)), Vec::new());
    Pipeline::new([design], "vadd")?.run(
        data.chunks(4096),
        |batch| batch.kernel.launch((batch.input, batch.input, batch.output, batch.len as u32)),
        |results: &[f32]| {
            sums.extend(results);
            anyhow::Ok(())
        },
    )?;
    computed(design, &sums, &Vec::from_iter(data.iter().map(|x| x + x)))
}

fn refusals(design: &Design) -> Result<String> {
    let too_few = design.kernel("step_up")?.run((&[0],));
    ensure!(matches!(too_few, Err(Error::Argument { .. })), "too few arguments gave {too_few:?}");
    let too_large = design.device().buffer::<u64>(usize::MAX / 2);
    ensure!(matches!(too_large, Err(Error::TooLarge { .. })), "a huge buffer gave {too_large:?}");
    launch(design).map(|_| String::new())
}
