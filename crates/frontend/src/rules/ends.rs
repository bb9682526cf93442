//! The rules for channels and pipes that both vendors have: one writer, one reader, one type.

use std::collections::{BTreeMap, BTreeSet};

use fpgart_bitstream::{ElementType, Vendor};

use super::Design;
use super::accesses::{Access, Element, Reach};
use super::finding::{INTEL_CHANNELS, LANGUAGE, MISTAKE, XILINX_PIPES};
use super::outline::plain_type;
use super::probes::{Answers, Probes};
use crate::ast::Node;
use crate::operation::Call;

/// So that an array of channels with one mistake gives one finding, each is for a whole array.
pub(super) fn check(design: &Design<'_>, vendor: Option<Vendor>) {
    let mut by_channel = vec![Vec::new(); design.channels.all.len()];
    design.accesses.iter().for_each(|access| by_channel[access.element.channel].push(access));
    for (channel, accesses) in design.channels.all.iter().zip(by_channel) {
        check_subscripts(design, &channel.bounds, &accesses);
        let of = |writes| {
            Vec::from_iter(
                accesses.iter().copied().filter(|it| it.operation.writes() == Some(writes)),
            )
        };
        let (writes, reads) = (of(true), of(false));
        // A port or the host is the other end of those.
        let is_open = channel.layout.port.is_some() || channel.is_argument;
        for (own, others, verbs) in
            [(&writes, &reads, ["written", "reads"]), (&reads, &writes, ["read", "writes"])]
        {
            check_one_user(design, own, verbs[0], vendor);
            if !is_open && !design.is_incomplete.get() {
                check_other_end(design, own, others, verbs);
            }
        }
    }
}

/// As in `channel c[2][?]`.
pub(super) fn title(design: &Design<'_>, element: &Element) -> String {
    let is_pipe = design.declared(element.channel).any(|node| design.is_pipe(node));
    let subscript = |it: &Option<i64>| it.map_or("[?]".into(), |it| format!("[{it}]"));
    format!(
        "{} {}{}",
        if is_pipe { "pipe" } else { "channel" },
        design.channels.all[element.channel].layout.name,
        String::from_iter(element.subscripts.iter().map(subscript))
    )
}

fn check_subscripts(design: &Design<'_>, bounds: &[u64], accesses: &[&Access<'_>]) {
    if let Some(access) = accesses.iter().find(|it| it.element.subscripts.len() != bounds.len()) {
        let what = format!("{} is not a single channel", title(design, &access.element));
        design.report_at(access.call, LANGUAGE, what);
    }
    if let Some(access) = accesses.iter().find(|it| it.is_wired() && is_outside(design, it)) {
        let bounds = String::from_iter(bounds.iter().map(|bound| format!("[{bound}]")));
        let what = format!("{} is outside its array, of {bounds}", title(design, &access.element));
        design.report_at(access.call, MISTAKE, what);
    }
}

fn is_outside(design: &Design<'_>, Access { element, .. }: &Access<'_>) -> bool {
    let mut pairs = element.subscripts.iter().zip(&design.channels.all[element.channel].bounds);
    pairs.any(|(subscript, &bound)| subscript.is_some_and(|it| it < 0 || it as u64 >= bound))
}

/// `accesses` are all reads or all writes, of one channel or array.
fn check_one_user(
    design: &Design<'_>,
    accesses: &[&Access<'_>],
    verb: &str,
    vendor: Option<Vendor>,
) {
    let rule = if vendor == Some(Vendor::Xilinx) { XILINX_PIPES } else { INTEL_CHANNELS };
    let mut by_element: BTreeMap<_, Vec<&Access<'_>>> = BTreeMap::new();
    for access in accesses.iter().filter(|it| it.is_certain() && !is_outside(design, it)) {
        by_element.entry(&access.element.subscripts).or_default().push(access);
    }
    let name = |kernel: usize| &*design.survey.functions[kernel].node.name;
    let conflict = |accesses: &Vec<&'_ Access<'_>>| {
        if let Some(second) = accesses.iter().find(|it| it.kernel != accesses[0].kernel) {
            let kernels = BTreeSet::from_iter(accesses.iter().map(|it| it.kernel));
            let users = Vec::from_iter(kernels.into_iter().map(name)).join(" and ");
            return Some((second.call.span.start, second.element.clone(), users));
        }
        // A test of the compute id often leaves a call to one copy.
        let mut wired = accesses.iter().filter(|it| it.is_wired());
        let first = wired.next()?;
        let second = wired.find(|it| it.copy != first.copy)?;
        let users = format!("several copies of {}", name(second.kernel));
        Some((second.call.span.start, second.element.clone(), users))
    };
    if let Some((offset, element, users)) = by_element.values().find_map(conflict) {
        let what = format!("{} is {verb} by {users}; hardware allows one", title(design, &element));
        design.report(&design.parsed.text.place(offset), rule, what);
    }
}

fn check_other_end(
    design: &Design<'_>,
    own: &[&Access<'_>],
    others: &[&Access<'_>],
    [done, does]: [&str; 2],
) {
    let others = others.iter().map(|it| &it.element.subscripts);
    let (vague, exact): (BTreeSet<_>, BTreeSet<_>) = others.partition(|it| it.contains(&None));
    let is_alone = |access: &&&Access<'_>| {
        let subscripts = &access.element.subscripts;
        let may_match = |other: &&Vec<Option<i64>>| {
            other.iter().zip(subscripts).all(|(theirs, ours)| theirs.is_none() || theirs == ours)
        };
        match vague.is_empty() && exact.is_empty() {
            true => access.reach != Reach::Never,
            false => {
                access.is_wired() && !exact.contains(subscripts) && !vague.iter().any(may_match)
            }
        }
    };
    if let Some(access) = own.iter().filter(|it| !is_outside(design, it)).find(is_alone) {
        let (name, kernel) =
            (title(design, &access.element), &design.survey.functions[access.kernel].node.name);
        design.report_at(
            access.call,
            MISTAKE,
            format!("{name} is {done} by {kernel}, but no kernel {does} it"),
        );
    }
}

/// A call whose value may not suit its channel, with the probe that tells and what to say if not.
pub(super) type Typed<'a> = (&'a Node, usize, String);

/// The calls are respelt in a way that leaves clang nothing to check, so it is asked here.
pub(super) fn probe_types<'a>(design: &Design<'a>, probes: &mut Probes<'_>) -> Vec<Typed<'a>> {
    let (text, mut typed) = (&design.parsed.text, Vec::new());
    let mut visit = |node: &'a Node| {
        let Some(Call { operation, channel, value: Some(value) }) = Call::of(node, text) else {
            return;
        };
        let [element, given] = [channel, value].map(|it| plain_type(&it.type_name.qual_type));
        let element_type = format!("__typeof__(((void)0, {}))", text.at(&channel.span));
        let is_scalar = |name: &str| ElementType::parse(name).is_some_and(|it| it.lanes == 1);
        let (test, wanted) = if operation.name.contains("pipe") {
            let pointee = format!("__typeof__(((void)0, *{}))", text.at(&value.span));
            (
                format!("__builtin_types_compatible_p({element_type}, {pointee})"),
                format!("{element}*"),
            )
        } else if operation.writes() == Some(true) && !(is_scalar(&element) && is_scalar(&given)) {
            (format!("sizeof(*(__private {element_type}*)0 = {})", text.at(&value.span)), element)
        } else {
            return;
        };
        if given != wanted {
            let what = format!("this call takes `{wanted}`, but is given `{given}`");
            typed.push((node, probes.around(&value.span, &test), what));
        }
    };
    let users = design.survey.functions.iter().filter(|function| function.facts.uses_channels);
    users.for_each(|function| function.body.walk(&mut visit));
    typed
}

pub(super) fn check_types(design: &Design<'_>, typed: &[Typed<'_>], answers: &Answers) {
    for (call, probe, what) in typed {
        if answers.get(probe).is_none_or(|&answer| answer == 0) {
            design.report_at(call, LANGUAGE, what);
        }
    }
}
