//! The list of all places where kernels wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::Verdict;
use super::stages::{End, Stages};
use crate::run::Run;
use crate::{Access, Bottleneck, UnitProfile};

/// A stall below this share is no bottleneck.
const NOTICEABLE_PERCENT: f64 = 0.05;

/// The lines of the source files.
pub(super) struct Code<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Code<'a> {
    pub fn of(sources: &'a BTreeMap<String, String>) -> Self {
        Self(sources.iter().map(|(path, text)| (&**path, text.lines().collect())).collect())
    }

    pub fn line_of(&self, access: &Access) -> Option<String> {
        let line = self.0.get(access.file.as_deref()?)?.get(access.line? as usize - 1)?;
        Some(line.trim().to_owned())
    }
}

fn advice<'a>(access: &'a Access, stages: &Stages<'a>) -> String {
    let poor_use = access.efficiency_percent.filter(|&share| share < 50.0);
    match (poor_use, access.mean_burst) {
        _ if access.is_channel() => {
            let (channel, writes) = (access.channel.as_deref(), access.writes());
            let (state, role) =
                if writes { ("full", "its reader") } else { ("empty", "its writer") };
            let partner = stages.partner_name(&End { channel, writes: Some(writes), share: 0.0 });
            format!(
                "{} is {state}: it waits for {}",
                channel.unwrap_or("the channel"),
                partner.unwrap_or(role)
            )
        }
        _ if access.kind.starts_with("local") => "accesses compete for local memory's ports".into(),
        (Some(share), _) => format!("it uses {share:.0}% of the bytes that it moves"),
        (_, Some(burst)) if burst < 2.0 => format!("its bursts are short, {burst:.1} words"),
        _ => "it waits for memory".into(),
    }
}

fn of_unit(unit: &UnitProfile, is_follower: bool) -> impl Iterator<Item = Bottleneck> {
    let causes = [
        (unit.stalls.memory_ns, "external memory", "it waits for memory", false),
        (unit.stalls.channel_ns, "inter-kernel pipe", "it waits for another kernel's stream", true),
        (
            unit.stalls.dataflow_ns,
            "intra-kernel dataflow",
            "its own stages wait for each other",
            false,
        ),
    ];
    causes.into_iter().filter_map(move |(stalled_ns, place, advice, is_channel)| {
        let running = unit.times.total_ns.filter(|&running| running > 0)?;
        Some(Bottleneck {
            kernel: unit.name.clone(),
            place: place.into(),
            code: None,
            kind: "stall".into(),
            stall_percent: 100.0 * stalled_ns? as f64 / running as f64,
            occupancy_percent: None,
            bandwidth_mb_per_s: None,
            stalled_ns: stalled_ns?,
            is_effect: is_channel && is_follower,
            advice: advice.into(),
        })
    })
}

pub(super) fn list<'a>(
    run: &'a Run,
    stages: &Stages<'a>,
    verdict: &Verdict,
    code: &Code<'_>,
) -> Vec<Bottleneck> {
    let is_follower =
        |name: &str| verdict.limiting_kernel.as_ref().is_some_and(|limit| limit != name);
    let units = run.units.iter().flat_map(|unit| of_unit(unit, is_follower(unit.kernel_name())));
    let accesses =
        run.kernels.iter().flat_map(|it| it.accesses.iter().map(move |access| (it, access)));
    let accesses = accesses.filter_map(|(kernel, access)| {
        Some(Bottleneck {
            stall_percent: access.stall_percent?,
            stalled_ns: access.stalled_ns.unwrap_or(0),
            occupancy_percent: access.occupancy_percent,
            bandwidth_mb_per_s: access.bandwidth_mb_per_s,
            kernel: kernel.name.clone(),
            place: access.place(),
            code: code.line_of(access),
            kind: access.kind.clone(),
            is_effect: access.is_channel() && is_follower(&kernel.name),
            advice: advice(access, stages),
        })
    });
    units.chain(accesses).collect()
}

/// Keeps the worst access of each kind on each line.
pub(super) fn rank(all: &mut Vec<Bottleneck>) {
    all.sort_by_key(|one| (one.is_effect, Reverse((one.stalled_ns, one.stall_percent.to_bits()))));
    let mut listed = HashSet::new();
    all.retain(|one| {
        one.stall_percent >= NOTICEABLE_PERCENT
            && listed.insert([&one.kernel, &one.place, &one.kind].map(String::clone))
    });
}
