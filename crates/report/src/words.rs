//! Figures and lists as they appear in sentences.

use std::time::Duration;

const LISTED_NAMES: usize = 8;

pub(crate) fn time(nanos: u64) -> String {
    let decimals = if nanos < 1000 { 0 } else { 2 };
    format!("{:.decimals$?}", Duration::from_nanos(nanos))
}

/// `share` is from 0 to 1. Only 0 and 1 themselves come out as 0% and 100%.
pub(crate) fn percent(share: f64) -> String {
    match 100.0 * share {
        percent if percent > 0.0 && percent < 0.1 => "under 0.1%".into(),
        percent if percent > 99.0 && percent < 100.0 => "over 99%".into(),
        percent if percent > 0.0 && percent < 9.95 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// Such as `a, b and c`. A long list is cut, and says how many more there are.
pub(crate) fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let mut listed: Vec<String> =
        names.by_ref().take(LISTED_NAMES).map(|name| name.as_ref().into()).collect();
    let more = names.count();
    listed.extend((more > 0).then(|| format!("{more} more")));
    match listed.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => listed.concat(),
    }
}
