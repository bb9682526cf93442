//! What a search for a design gives: a file, or the reason against each place that was tried.

use std::fmt;
use std::path::PathBuf;

use super::{Bitstream, Misfit, ReadError, Verdict, bundle};

pub(crate) const EXPLICIT_ENDINGS: [&str; 6] =
    ["xclbin", "awsxclbin", "aocx", "bin", "spv", bundle::EXTENSION];

/// Why a place was passed over.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// The environment variable is not set.
    #[error("not set")]
    NotSet,
    /// There is no such file.
    #[error("not found")]
    Missing,
    /// The file cannot be read.
    #[error("{}", .0.why())]
    Unreadable(ReadError),
    /// The file does not suit the device.
    #[error("{0}")]
    Misfit(Misfit),
    /// The file fits, and so does another that is at least as good.
    #[error("fits, but no better than {}", .0.display())]
    Rivalled(PathBuf),
    /// The file is source, and the device builds none.
    #[error("source, which this device cannot build; {0}")]
    NeedsCompiling(String),
    /// The file is a build, and the device can build the source itself.
    #[error("a build, and {0}")]
    Superseded(String),
    /// The file is there, under a name that no design has.
    #[error("has none of the endings .cl, .cpp, .{}", EXPLICIT_ENDINGS.join(", ."))]
    Ending,
}

/// A place that was tried and passed over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// A path, a pattern or an environment variable.
    pub place: String,
    /// Why.
    pub reason: Reason,
}

impl Attempt {
    /// One indented line for each attempt, each after a line break.
    pub fn table(attempts: &[Self]) -> String {
        let width = attempts.iter().map(|attempt| attempt.place.chars().count()).max().unwrap_or(0);
        let width = width.min(60);
        attempts
            .iter()
            .map(|Self { place, reason }| format!("\n  {place:width$}  {reason}"))
            .collect()
    }
}

/// The file that a name resolves to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Resolution {
    /// The file.
    pub path: PathBuf,
    /// Its content or, for a container, the entry that fits.
    pub bitstream: Bitstream,
    /// The rules that it was checked by.
    pub verdict: Verdict,
    /// What was passed over before it, in order.
    pub tried: Vec<Attempt>,
}

/// No file was chosen. Prints every place tried.
#[derive(Debug)]
#[non_exhaustive]
pub struct ResolveError {
    /// The name that was asked for.
    pub name: PathBuf,
    /// The device that it was for.
    pub device: String,
    /// Every place tried, in order.
    pub tried: Vec<Attempt>,
    /// Whether the last place ended the search: a wrong variable, a damaged file or a tie.
    pub stopped: bool,
}

impl ResolveError {
    /// Whether the same search could end well for another device.
    #[doc(hidden)]
    pub fn depends_on_device(&self) -> bool {
        let last = self.tried.last().map(|attempt| &attempt.reason);
        !self.stopped || matches!(last, Some(Reason::Misfit(Misfit::Rule(_) | Misfit::NoEntry(_))))
    }
}

impl std::error::Error for ResolveError {}

impl fmt::Display for ResolveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, device) = (self.name.display(), &self.device);
        match self.tried.last().filter(|_| self.stopped) {
            Some(Attempt { place, reason: Reason::Rivalled(rival) }) => {
                write!(f, "{} and {place} fit {device} equally well; name one", rival.display())?;
            }
            Some(Attempt { place, reason }) => {
                write!(f, "cannot use {place} for {device}: {reason}")?;
                if self.tried.len() == 1 {
                    return Ok(());
                }
            }
            None => {
                write!(f, "no bitstream for \"{name}\" fits {device}")?;
                // The table is mostly of places that hold nothing, so what matters goes before it.
                let is_there =
                    |it: &&Attempt| !matches!(it.reason, Reason::NotSet | Reason::Missing);
                match self.tried.iter().find(is_there) {
                    Some(Attempt { place, reason }) => {
                        let reason = reason.to_string();
                        write!(f, "; {place}: {}", reason.lines().next().unwrap_or_default())?
                    }
                    None => f.write_str("; no file of that name was found")?,
                }
            }
        }
        f.write_str(&Attempt::table(&self.tried))
    }
}
