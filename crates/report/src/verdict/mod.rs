//! What a run's figures come to: where its time went, what limits it, and what to change.

mod bottlenecks;
mod changes;
mod limit;
mod stages;
mod time;

use std::fmt;

use serde::Serialize;

use self::stages::Stages;
use crate::run::{Run, Target};
use crate::{Profile, words};

/// Where the time of a run went, and what to change. A figure is `None` where the files cannot
/// tell, and [`Self::caveats`] then says why.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The first file of the run that it is on. Of several runs, that is the longest.
    pub run: Option<String>,
    /// The length of the run.
    pub wall_ns: Option<u64>,
    /// The time in which at least one kernel was running.
    pub computing_ns: Option<u64>,
    /// The time in which data was transferred and no kernel was running.
    pub transfer_ns: Option<u64>,
    /// The time in which a design was loaded and nothing else happened.
    pub loading_ns: Option<u64>,
    /// The rest of the run.
    pub idle_ns: Option<u64>,
    /// Computing as a share of the run, from 0 to 1.
    pub computing_share: Option<f64>,
    /// Transfers as a share.
    pub transfer_share: Option<f64>,
    /// Loading as a share.
    pub loading_share: Option<f64>,
    /// Idling as a share.
    pub idle_share: Option<f64>,
    /// The kernel that sets the time of computing.
    pub limiting_kernel: Option<String>,
    /// The line that sets that kernel's time, such as `filter.cl:31`.
    pub limiting_line: Option<String>,
    /// The text of that line.
    pub limiting_code: Option<String>,
    /// Why it is that kernel and that line, in sentences.
    pub reasons: Vec<String>,
    /// The changes that could gain most, the best first.
    pub changes: Vec<Change>,
    /// What the files cannot tell, in sentences.
    pub caveats: Vec<String>,
}

/// What kind of change is proposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// Transfer one batch while a kernel computes another. It saves at most the shorter of
    /// the transfers and the computing.
    OverlapTransfers,
    /// Transfer fewer bytes, or in larger pieces. It saves at most the transfers.
    TransferLess,
    /// Spread a kernel's launches over all of its compute units. It saves at most the kernel's time,
    /// less its work divided by its units.
    UseIdleUnits,
    /// Run kernels at the same time that now run one after another. It saves at most the computing,
    /// less the longest kernel.
    OverlapKernels,
    /// Make an access to memory wider or longer, or free it from conflicts. It saves at most the
    /// stall, or the time for which the port is busy.
    WidenAccess,
    /// Give a channel room for more items. It saves at most the shorter of the times for which it
    /// is full and empty.
    DeepenChannel,
    /// Even out the dataflow stages inside a kernel. It saves at most their waits for each other.
    BalanceStages,
    /// Have a kernel do more in each cycle. It saves at most half its time, for twice its rate.
    SpeedUpKernel,
    /// Have the host prepare the next launch while one runs.
    KeepBusy,
    /// Shorten the host's start and end.
    ShortenSetup,
    /// Load the design less often.
    LoadLess,
}

/// A change to the design or to its host.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its kind.
    pub kind: ChangeKind,
    /// The kernel that it is in.
    pub kernel: Option<String>,
    /// The line, the port or the channel.
    pub place: Option<String>,
    /// What to do, in sentences.
    pub advice: String,
    /// The most time that it can save, if nothing else changes. `None` for a change that the design
    /// needs in order to run at all.
    pub max_gain_ns: Option<u64>,
    /// That time as a share of the run.
    pub max_gain_share: Option<f64>,
}

impl Change {
    /// Such as `at most 3.10ms (25%)`.
    pub(crate) fn gain(&self) -> String {
        let share = self.max_gain_share.map(|share| format!(" ({})", words::percent(share)));
        let bound = |nanos| format!("at most {}{}", words::time(nanos), share.unwrap_or_default());
        self.max_gain_ns.map_or("needed".into(), bound)
    }
}

impl Verdict {
    /// The four parts of the run, each with its time and its share.
    pub(crate) fn parts(&self) -> [(&'static str, Option<u64>, Option<f64>); 4] {
        [
            ("computing", self.computing_ns, self.computing_share),
            ("transfers", self.transfer_ns, self.transfer_share),
            ("loading", self.loading_ns, self.loading_share),
            ("idling", self.idle_ns, self.idle_share),
        ]
    }

    /// Such as `36% idling (10.54s)`.
    pub(crate) fn part_in_words((name, nanos, share): (&str, Option<u64>, Option<f64>)) -> String {
        match (nanos.map(words::time), share.map(words::percent)) {
            (Some(time), Some(share)) => format!("{share} {name} ({time})"),
            (Some(time), None) => format!("{time} {name}"),
            _ => format!("{name} unknown"),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wall = self.wall_ns.map_or("unknown".into(), words::time);
        writeln!(f, "verdict")?;
        writeln!(f, "  wall time: {wall}")?;
        writeln!(f, "    {}", self.parts().map(Self::part_in_words).join(", "))?;
        let kernel = self.limiting_kernel.as_deref().unwrap_or("the files cannot tell");
        writeln!(f, "  limiting kernel: {kernel}")?;
        if let Some(line) = &self.limiting_line {
            writeln!(
                f,
                "  limiting line: {line}  {}",
                self.limiting_code.as_deref().unwrap_or("")
            )?;
        }
        self.reasons.iter().try_for_each(|reason| writeln!(f, "    {reason}"))?;
        if !self.changes.is_empty() {
            writeln!(f, "  changes, with the time that each can save:")?;
        }
        for (number, change) in (1..).zip(&self.changes) {
            writeln!(f, "    {number}. {}: {}", change.gain(), change.advice)?;
        }
        if !self.caveats.is_empty() {
            writeln!(f, "  read with care:")?;
        }
        self.caveats.iter().try_for_each(|caveat| writeln!(f, "    {caveat}"))
    }
}

fn judge_run(run: &Run, profile: &mut Profile) -> Verdict {
    let mut verdict = Verdict { run: Some(run.title.clone()), ..Verdict::default() };
    verdict.caveats.extend(match run.target {
        Some(Target::Processor) => Some("These times are a processor's, and a board's will differ. The counts of items and bytes, and the depths needed, hold on a board too.".into()),
        Some(Target::HardwareEmulation) => Some("This is hardware emulation. The compute units' times are simulated, and the host's are those of the simulator.".into()),
        _ => None,
    });
    time::divide(run, &mut verdict);
    let stages = Stages::of(run);
    let limit = limit::find(run, &stages, &mut verdict);
    let code = bottlenecks::Code::of(&profile.sources);
    if let Some(access) = limit.as_ref().and_then(|limit| limit.access) {
        verdict.limiting_line = access.line.map(|_| access.place());
        verdict.limiting_code = code.line_of(access);
    }
    verdict.changes = changes::propose(run, &stages, limit.as_ref(), &verdict);
    let found = bottlenecks::list(run, &stages, &verdict, &code);
    profile.bottlenecks.extend(found);
    verdict
}

/// Fills in the verdict and the bottlenecks.
pub(crate) fn judge(profile: &mut Profile, runs: &[Run]) {
    let busy =
        runs.iter().filter(|run| !run.kernels.is_empty() || !run.transfers.is_empty()).count();
    let mut verdicts: Vec<_> = runs.iter().map(|run| (run, judge_run(run, profile))).collect();
    verdicts.sort_by_key(|(run, it)| (!run.kernels.is_empty(), it.wall_ns, it.computing_ns));
    profile.verdict = verdicts.pop().map(|(_, verdict)| verdict).unwrap_or_default();
    if let Some(run) = profile.verdict.run.as_ref().filter(|_| busy > 1) {
        let caveat = format!("The files hold {busy} runs. This verdict is on the longest, {run}.");
        profile.verdict.caveats.insert(0, caveat);
    }
    bottlenecks::rank(&mut profile.bottlenecks);
}
