//! The verdict, with which the page begins.

use maud::{Markup, html};

use super::bar;
use crate::Verdict;
use crate::words::time;

/// For each of the verdict's parts.
const CLASSES: [&str; 4] = ["kernel", "write", "load", "idle"];

pub(super) fn section(verdict: &Verdict) -> Markup {
    let parts = || verdict.parts().into_iter().zip(CLASSES);
    html! {
        section #verdict {
            h2 { "Verdict " @if let Some(wall) = verdict.wall_ns { span.quiet { "on a run of " (time(wall)) } } }
            @if verdict.wall_ns.is_some() {
                div.shares { @for ((_, _, share), class) in parts() {
                    i class=(class) style=(format!("width:{:.2}%", 100.0 * share.unwrap_or(0.0))) {}
                } }
            }
            p { @for (part, class) in parts() { span.key { i class=(class) {} (Verdict::part_in_words(part)) } } }
            p.finding {
                @match &verdict.limiting_kernel {
                    Some(kernel) => { "The limiting kernel is " b.code { (kernel) } }
                    None => "The files cannot tell the limiting kernel",
                }
                @if let Some(line) = &verdict.limiting_line { ", at " b.code { (line) } }
                @match &verdict.limiting_code { Some(code) => { ": " span.code { (code) } } None => "." }
            }
            @if !verdict.reasons.is_empty() { p { (verdict.reasons.join(" ")) } }
            @if !verdict.changes.is_empty() {
                table {
                    thead { tr { th { "Change" } th.n { "Saves" } th {} } }
                    tbody { @for change in &verdict.changes { tr {
                        td { (change.advice) }
                        td.n { (change.gain()) }
                        td { @if let Some(share) = change.max_gain_share { (bar(100.0 * share, "write")) } }
                    } } }
                }
            }
            @for caveat in &verdict.caveats { p.quiet { (caveat) } }
        }
    }
}
