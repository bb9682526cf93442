//! `fpgart profile --baseline`.

use anyhow::{Result, ensure};
use fpgart::profile::{Comparison, Figure, Measure, Profile};
use serde::Serialize;

use super::text::{time, titled};
use crate::output::Output;

pub fn percent(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').parse().ok();
    let percent = percent.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
    percent.ok_or("expected a percentage, such as 5".into())
}

fn value(figure: &Figure, value: Option<f64>) -> String {
    match (figure.measure, value) {
        (Measure::Joules, Some(joules)) => format!("{joules:.2} J"),
        (Measure::Count, Some(count)) => count.to_string(),
        (_, nanos) => time(nanos.map(|nanos| nanos as u64)),
    }
}

fn in_words(figure: &Figure) -> String {
    let [before, after] = [figure.before, figure.after].map(|one| value(figure, one));
    match figure.after {
        Some(_) => format!("{} rose from {before} to {after}", figure.name),
        None => format!("{} was {before}, and this run has no such figure", figure.name),
    }
}

/// A profile's own fields keep their places.
#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    profile: &'a Profile,
    comparison: &'a [Figure],
    /// The names of those figures that are past the threshold, if there is one.
    regressions: Option<Vec<&'a str>>,
}

pub fn report(
    output: &mut Output,
    [before, after]: [&Profile; 2],
    flags: &super::Profile,
) -> Result<()> {
    let comparison = Comparison::of(before, after)?;
    let regressions =
        flags.threshold.map(|percent| Vec::from_iter(comparison.regressions(percent)));
    if flags.json {
        let regressions = regressions.as_ref().map(|all| all.iter().map(|it| &*it.name).collect());
        output.json(&Json { profile: after, comparison: &comparison.figures, regressions })?;
    } else {
        output.line(after.verdict.to_string())?;
        output.line("against the baseline")?;
        let row = |figure: &Figure| {
            let has_regressed =
                flags.threshold.is_some_and(|percent| figure.has_regressed(percent));
            [
                figure.name.clone(),
                value(figure, figure.before),
                value(figure, figure.after),
                figure.ratio.map_or("-".into(), |ratio| format!("{ratio:.3}x")),
                if has_regressed { "regression" } else { "" }.into(),
            ]
        };
        titled(
            output,
            ["", "baseline", "this run", "ratio", ""],
            comparison.figures.iter().map(row),
        )?;
    }
    let failures = Vec::from_iter(regressions.into_iter().flatten().map(in_words));
    let threshold = flags.threshold.unwrap_or_default();
    ensure!(
        failures.is_empty(),
        "this run is more than {threshold}% worse than the baseline:\n  {}",
        failures.join("\n  ")
    );
    Ok(())
}
