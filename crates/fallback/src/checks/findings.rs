//! What the exact checks have found, once for each place.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use fpgart_frontend::checks::Site;

/// The `log` target of findings. Each is logged as an error when it is made.
pub const FINDING_TARGET: &str = "fpgart::check";

static HAS_FINDINGS: AtomicBool = AtomicBool::new(false);

/// Whether the exact checks have found anything in this process.
pub fn has_findings() -> bool {
    HAS_FINDINGS.load(Ordering::Relaxed)
}

pub(super) fn note_finding() {
    HAS_FINDINGS.store(true, Ordering::Relaxed);
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Outside,
    NeverSet,
    Race,
    Barrier,
    Dependence,
}

#[derive(Default)]
pub(super) struct Findings {
    /// The sites that need no text again, as they have one since the last launch ended.
    seen: HashSet<(Kind, usize)>,
    reported: BTreeSet<(Kind, String)>,
    /// The places since the last launch ended, and the texts that no logger has taken.
    places: BTreeSet<String>,
    unlogged: String,
}

/// The line as the user wrote it, if its file is still there.
fn source_line(site: &Site) -> String {
    let from_file = site.place.rsplit_once(':').and_then(|(file, line)| {
        let text = fpgart_base::text::read_text(file.as_ref()).ok()?;
        Some(text.lines().nth(line.parse::<usize>().ok()?.checked_sub(1)?)?.trim().to_owned())
    });
    from_file.unwrap_or_else(|| site.line.clone())
}

impl Findings {
    pub fn is_new(&self, kind: Kind, number: usize) -> bool {
        !self.seen.contains(&(kind, number))
    }

    pub fn add<T: Display>(
        &mut self,
        kind: Kind,
        sites: &[Site],
        number: usize,
        text: impl FnOnce() -> T,
    ) {
        if !self.seen.insert((kind, number)) {
            return;
        }
        note_finding();
        let site = &sites[number];
        self.places.insert(site.place.clone());
        if self.reported.insert((kind, site.place.clone())) {
            let report = format!("{}: {}\n    {}", site.place, text(), source_line(site));
            let report = report.trim_end();
            match log::log_enabled!(target: FINDING_TARGET, log::Level::Error) {
                true => log::error!(target: FINDING_TARGET, "{report}"),
                false => self.unlogged += &format!("\n{report}"),
            }
        }
    }

    /// Those since the last call, as the error of the launch that has just ended.
    pub fn verdict(&mut self) -> Result<(), String> {
        self.seen.clear();
        let places = Vec::from_iter(std::mem::take(&mut self.places)).join(", ");
        match places.is_empty() {
            true => Ok(()),
            false => Err(format!(
                "the checks found mistakes at {places}{}",
                std::mem::take(&mut self.unlogged)
            )),
        }
    }
}
