//! Source lines, shaded by their worst stall.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::figure;
use crate::{Access, Profile};

/// A longer file shows only the lines around those that have counters.
const LONGEST_LISTING: usize = 80;
const CONTEXT_LINES: usize = 6;

type Lines<'a> = BTreeMap<usize, Vec<&'a Access>>;

pub(super) fn sections(profile: &Profile) -> Markup {
    let mut files: BTreeMap<&String, Lines<'_>> = BTreeMap::new();
    for access in profile.kernels.iter().flat_map(|kernel| &kernel.accesses) {
        if let Some((file, line)) = access.file.as_ref().zip(access.line) {
            files.entry(file).or_default().entry(line as usize).or_default().push(access);
        }
    }
    html! {
        @for (path, counted) in &files {
            section.source {
                h2 { "Source " span.quiet { (path) } }
                (listing(profile.sources.get(*path).map_or("", String::as_str), counted))
            }
        }
    }
}

fn listing(text: &str, counted: &Lines<'_>) -> Markup {
    let lines: Vec<&str> = text.lines().collect();
    let reach = if lines.len() <= LONGEST_LISTING { LONGEST_LISTING } else { CONTEXT_LINES };
    let around =
        |&line: &usize| line.saturating_sub(reach).max(1)..=(line + reach).min(lines.len());
    let shown: BTreeSet<usize> =
        counted.keys().flat_map(around).chain(counted.keys().copied()).collect();
    html! {
        div.wide { table {
            thead { tr {
                th.n { "Line" } th { "Code" } th { "Accesses" }
                @for name in ["Stall", "Occupancy", "Bandwidth", "Efficiency"] { th.n { (name) } }
            } }
            tbody { @for &number in &shown {
                @let accesses = counted.get(&number).map_or(&[][..], Vec::as_slice);
                @let is_after_gap = number > 1 && !shown.contains(&(number - 1));
                (line(number, lines.get(number - 1).unwrap_or(&""), accesses, is_after_gap))
            } }
        } }
    }
}

fn line(number: usize, code: &str, accesses: &[&Access], is_after_gap: bool) -> Markup {
    let all =
        |figure: fn(&Access) -> Option<f64>| accesses.iter().filter_map(move |one| figure(one));
    let stall = all(|one| one.stall_percent).reduce(f64::max);
    let shade = |stall: f64| format!("background:rgba(226,74,51,{:.3})", 0.006 * stall.min(100.0));
    let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
    accesses.iter().for_each(|one| *kinds.entry(&one.kind).or_default() += 1);
    let counted = |(kind, count): (&str, usize)| {
        if count == 1 { kind.into() } else { format!("{count} × {kind}") }
    };
    html! {
        tr.gap[is_after_gap].counted[!accesses.is_empty()] style=[stall.map(shade)] {
            td.n.quiet { (number) }
            td.listing { (code) }
            td { (kinds.into_iter().map(counted).collect::<Vec<String>>().join(", ")) }
            td.n { (figure(stall, 1, "%")) }
            td.n { (figure(all(|one| one.occupancy_percent).reduce(f64::max), 1, "%")) }
            td.n { (figure(all(|one| one.bandwidth_mb_per_s).reduce(|a, b| a + b), 1, " MB/s")) }
            td.n { (figure(all(|one| one.efficiency_percent).reduce(f64::min), 0, "%")) }
        }
    }
}
