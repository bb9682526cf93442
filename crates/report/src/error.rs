//! Why profiling data cannot be made or read.

use std::io;
use std::path::PathBuf;

use fpgart_bitstream::ReadError;

/// Why profiling data cannot be made or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum ProfileError {
    /// The driver was started with its profiler off.
    #[error(
        "the driver's profiler is off; set FPGART_PROFILE, or request counters before the first device is opened"
    )]
    NotRequested,
    /// Drivers read their settings once.
    #[error(
        "the driver has already started with its profiler off; request counters before the first device is listed or opened"
    )]
    TooLate,
    /// Text that names no time for dumps.
    #[error("expected `launch`, `demand` or an interval such as `100ms`, but found \"{found}\"")]
    Setting { found: String },
    /// The device has no counters to dump.
    #[error("{device} gives no counter dump: {why}")]
    NoProfiler { device: String, why: &'static str },
    /// The bitstream has no counters.
    #[error("{design} has no profiling counters; build it with `aoc -profile`")]
    NoCounters { design: String },
    /// The driver refused a dump.
    #[error("cannot dump the counters: {0}")]
    Refused(Box<dyn std::error::Error + Send + Sync>),
    /// A bitstream among the files cannot be read.
    #[error(transparent)]
    Design(#[from] ReadError),
    /// A process has one timeline.
    #[error("the timeline is already being written to {}", path.display())]
    AlreadyTracing { path: PathBuf },
    /// The operating system refused a write.
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    /// The operating system refused a read.
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    /// A row is damaged. Lines are counted from 1.
    #[error("{}, line {line}: {why}", path.display())]
    Malformed { path: PathBuf, line: u64, why: String },
    /// A file as a whole is of no use.
    #[error("cannot use {}: {why}", path.display())]
    Unusable { path: PathBuf, why: String },
    /// The dump's counters are not those of the bitstream.
    #[error("{} is from another build than {design}: {why}", dump.display())]
    OtherBuild { dump: PathBuf, design: String, why: String },
    /// The files are profiles, of a run in which nothing happened. The notes say what was passed over.
    #[error("{}", nothing_in(files, notes))]
    Empty { files: Vec<String>, notes: Vec<String> },
    /// Two profiles have no figure in common.
    #[error(
        "the two runs have no time or energy in common: the baseline has {before}, and the other has {after}"
    )]
    NothingInCommon { before: String, after: String },
    /// Only bitstreams and sources were given.
    #[error(
        "there is no dump among the files: expected a profile.mon, XRT's summary.csv or a trace"
    )]
    NoDump,
}

fn nothing_in(files: &[String], notes: &[String]) -> String {
    let mut text = match files {
        [] => "there is no dump among the files".into(),
        _ => format!("there is no launch, transfer or power reading in {}", files.join(", ")),
    };
    notes.iter().for_each(|note| text.extend(["\n  ", note]));
    text
}
