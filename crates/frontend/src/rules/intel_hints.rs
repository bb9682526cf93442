//! Intel's rules for attributes and pragmas: where each may stand, and with which values.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use fpgart_bitstream::ElementType;
use fpgart_bitstream::source::Lexer;

use self::Takes::{Between, Nothing, OneOf, PowerOfTwo, Text};
use super::Design;
use super::finding::{EMULATOR, EMULATOR_ONLY, INTEL_MEMORIES, MISTAKE};
use super::hints::{Hint, Value};
use super::outline::plain_type;
use crate::ast::{Kind, Node};
use crate::dialect::{self, is_in};

/// What an argument may be.
#[derive(Clone, Copy)]
enum Takes {
    Nothing,
    Between(i64, i64),
    /// From the first to the second.
    PowerOfTwo(i64, i64),
    Text,
    OneOf(&'static str),
}

const ANY: Takes = Between(i64::MIN, i64::MAX);
const POSITIVE: Takes = Between(1, i64::MAX);
const NOT_NEGATIVE: Takes = Between(0, i64::MAX);
const FLAG: Takes = Between(0, 1);

/// The name, the number of arguments, and what each may be. The last serves for all after it.
type Attribute = (&'static str, RangeInclusive<usize>, &'static [Takes]);

const OF_KERNELS: [Attribute; 8] = [
    ("autorun", 0..=0, &[]),
    ("max_global_work_dim", 1..=1, &[Between(0, 3)]),
    ("max_work_group_size", 3..=3, &[POSITIVE]),
    ("num_compute_units", 1..=3, &[Between(1, 16384)]),
    ("num_simd_work_items", 1..=1, &[POSITIVE]),
    ("reqd_work_group_size", 3..=3, &[POSITIVE]),
    ("scheduler_target_fmax_mhz", 1..=1, &[NOT_NEGATIVE]),
    ("uses_global_work_offset", 1..=1, &[NOT_NEGATIVE]),
];
const OF_MEMORIES: [Attribute; 12] = [
    ("bank_bits", 1..=64, &[NOT_NEGATIVE]),
    ("bankwidth", 1..=1, &[PowerOfTwo(1, i64::MAX)]),
    ("doublepump", 0..=0, &[]),
    ("force_pow2_depth", 1..=1, &[FLAG]),
    ("max_replicates", 1..=1, &[POSITIVE]),
    ("memory", 0..=1, &[OneOf("MLAB BLOCK_RAM")]),
    ("merge", 2..=2, &[Text, OneOf("depth width")]),
    ("numbanks", 1..=1, &[PowerOfTwo(1, i64::MAX)]),
    ("private_copies", 1..=1, &[NOT_NEGATIVE]),
    ("register", 0..=0, &[]),
    ("simple_dual_port", 0..=0, &[]),
    ("singlepump", 0..=0, &[]),
];
const OTHERS: [Attribute; 4] = [
    ("buffer_location", 1..=1, &[Text]),
    ("depth", 1..=1, &[ANY]),
    ("io", 1..=1, &[Text]),
    ("local_mem_size", 1..=1, &[PowerOfTwo(2, 131_072)]),
];

/// Each with the number that it may take. That of `ivdep` is its `safelen`.
const OF_LOOPS: [(&str, Takes); 13] = [
    ("disable_loop_pipelining", Nothing),
    ("ii", POSITIVE),
    ("ii_at_least", POSITIVE),
    ("ii_at_most", POSITIVE),
    ("ivdep", NOT_NEGATIVE),
    ("loop_coalesce", POSITIVE),
    ("max_concurrency", NOT_NEGATIVE),
    ("max_interleaving", FLAG),
    ("min_ii_at_target_fmax", Nothing),
    ("nofusion", Nothing),
    ("nounroll", Nothing),
    ("speculated_iterations", NOT_NEGATIVE),
    ("unroll", NOT_NEGATIVE),
];
const NEED_PIPELINING: &str = "ii ivdep max_concurrency speculated_iterations";

fn attribute(name: &str) -> Option<Attribute> {
    OF_KERNELS.into_iter().chain(OF_MEMORIES).chain(OTHERS).find(|known| known.0 == name)
}

pub(super) fn has_rule(name: &str) -> bool {
    attribute(name).is_some()
}

pub(super) fn pragmas() -> impl Iterator<Item = &'static str> {
    OF_LOOPS.into_iter().map(|known| known.0).chain(["loop_fuse"])
}

/// The expression for the number that a loop's pragma is given.
pub(super) fn pragma_number(hint: &dialect::Hint) -> Option<String> {
    let rest = hint.arguments.first()?;
    let expression = match OF_LOOPS.iter().find(|known| known.0 == hint.name)? {
        ("ivdep", _) => clauses(rest).into_iter().find(|clause| clause.0 == "safelen")?.1,
        (_, Nothing) => return None,
        _ => rest.split(';').next()?.trim().into(),
    };
    // Brackets that do not pair would take the probes after this one with them.
    let is_whole = expression.matches('(').count() == expression.matches(')').count();
    Some(expression).filter(|it| !it.is_empty() && is_whole && !it.contains(['{', '}']))
}

/// Each `name(argument)` in the rest of a pragma.
fn clauses(rest: &str) -> Vec<(&str, String)> {
    let (mut clauses, mut depth) = (Vec::<(&str, String)>::new(), 0_usize);
    for word in Lexer::new(rest).map(|token| token.text) {
        depth += usize::from(word == "(");
        match clauses.last_mut().filter(|_| depth > 0) {
            Some((_, argument)) => argument.push_str(word),
            None => clauses.push((word, String::new())),
        }
        depth = depth.saturating_sub(usize::from(word == ")"));
    }
    let bare =
        |it: String| it.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or(&it).into();
    clauses.into_iter().map(|(name, argument)| (name, bare(argument))).collect()
}

pub(super) fn check(design: &Design<'_>) {
    // By the token that follows the pragmas.
    let mut loops: HashMap<usize, Vec<&Hint<'_>>> = HashMap::new();
    let source = &design.parsed.source;
    for hint in &design.hints {
        let name = &*hint.written.name;
        if !hint.written.is_pragma {
            attribute(name).inspect(|known| check_attribute(design, hint, known));
        } else if let Some(&(_, takes)) = OF_LOOPS.iter().find(|known| known.0 == name) {
            let next = source.after_attributes(source.index(hint.written.offset));
            let earlier = loops.entry(next).or_default();
            check_pragma(design, hint, source.word(next), earlier);
            hint.values.iter().for_each(|value| check_value(design, hint, value, takes));
            earlier.push(hint);
        }
    }
}

fn check_value(design: &Design<'_>, hint: &Hint<'_>, value: &Value, takes: Takes) {
    let within = |low: i64, high: i64| match (low, high) {
        (i64::MIN, _) => String::new(),
        (_, i64::MAX) => format!(" of at least {low}"),
        _ => format!(" from {low} to {high}"),
    };
    let wanted = match (takes, value) {
        (Nothing, _) | (_, Value::Unknown) | (Text, Value::Text(_)) => return,
        (Between(low, high), Value::Number(n)) if (low..=high).contains(n) => return,
        (PowerOfTwo(low, high), Value::Number(n))
            if (low..=high).contains(n) && n.count_ones() == 1 =>
        {
            return;
        }
        (OneOf(list), Value::Text(text)) if is_in(list, text) => return,
        (Between(low, high), _) => format!("a constant integer{}", within(low, high)),
        (PowerOfTwo(1, _), _) => "a power of two".into(),
        (PowerOfTwo(low, high), _) => format!("a power of two{}", within(low, high)),
        (Text, _) => "a string".into(),
        (OneOf(list), _) => format!("\"{}\"", list.replace(' ', "\" or \"")),
    };
    let given = match value {
        Value::Number(number) => number.to_string(),
        Value::Text(text) => format!("\"{text}\""),
        _ => format!("`{}`", hint.written.arguments.join(", ").trim()),
    };
    design.report_hint(hint, EMULATOR, format!("{} takes {wanted}, not {given}", hint.title()));
}

fn check_attribute(design: &Design<'_>, hint: &Hint<'_>, (name, counts, takes): &Attribute) {
    let (title, count) = (hint.title(), hint.values.len());
    if !counts.contains(&count) {
        let (low, high) = (counts.start(), counts.end());
        let wanted = if low == high { low.to_string() } else { format!("{low} to {high}") };
        let rule =
            if (*name, count) == ("max_work_group_size", 1) { EMULATOR_ONLY } else { EMULATOR };
        let plural = if *high == 1 { "" } else { "s" };
        return design.report_hint(
            hint,
            rule,
            format!("{title} takes {wanted} argument{plural}, not {count}"),
        );
    }
    for (value, takes) in
        hint.values.iter().zip(takes.iter().chain(takes.last().into_iter().cycle()))
    {
        check_value(design, hint, value, *takes);
    }
    if let ("depth", [Value::Number(..0)]) = (*name, &hint.values[..]) {
        design.report_hint(hint, MISTAKE, "a negative depth is ignored");
    }
    let Some(subject) = hint.subject else { return };
    let is_kernel =
        || design.kernels().any(|(_, it)| it.node.name == subject.name) || subject.is_kernel();
    if OF_KERNELS.iter().any(|known| known.0 == *name)
        && subject.kind == Kind::FunctionDecl
        && !is_kernel()
    {
        design.report_hint(
            hint,
            EMULATOR,
            format!("{title} is for kernels, and {} is none", subject.name),
        );
    } else if OF_MEMORIES.iter().any(|known| known.0 == *name) {
        check_memory(design, hint, subject);
    }
}

fn check_memory(design: &Design<'_>, hint: &Hint<'_>, variable: &Node) {
    let (name, report) =
        (&*hint.written.name, |what| design.report_hint(hint, INTEL_MEMORIES, what));
    if variable.kind == Kind::ParmVarDecl {
        report(format!("{} is for variables, and {} is an argument", hint.title(), variable.name));
    }
    let rival = if name == "doublepump" { ["register", "singlepump"] } else { ["register"; 2] };
    if let Some(rival) =
        rival.iter().find(|it| **it != name && design.attribute(variable, it).is_some())
    {
        report(format!("{} cannot have both `{rival}` and `{name}`", variable.name));
    }
    match (name, design.numbers(variable, name).as_deref()) {
        ("bankwidth", Some(&[width])) => {
            let element = ElementType::parse(&plain_type(variable.type_name.desugared()));
            let size = element.filter(|it| it.lanes == 1).map_or(0, |it| it.size() as i64);
            if (1..size).contains(&width) {
                report(format!(
                    "a bank of {width} bytes cannot hold an element of {}, of {size}",
                    variable.name
                ));
            }
        }
        ("bank_bits", Some(bits)) => {
            let steps_by =
                |step| bits.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == Some(step));
            if !steps_by(1) && !steps_by(-1) {
                design.report_hint(hint, EMULATOR, "`bank_bits` must be consecutive");
            }
            if let Some(&[banks @ (1..)]) = design.numbers(variable, "numbanks").as_deref()
                && banks.ilog2() as usize != bits.len()
            {
                let what =
                    format!("{banks} banks need {} `bank_bits`, not {}", banks.ilog2(), bits.len());
                design.report_hint(hint, EMULATOR, what);
            }
        }
        _ => {}
    }
}

/// `next` is the word after it, and `earlier` are the pragmas before it that stand on the same.
fn check_pragma(design: &Design<'_>, hint: &Hint<'_>, next: &str, earlier: &[&Hint<'_>]) {
    let (name, title) = (&*hint.written.name, hint.title());
    if !is_in("for while do", next) {
        let rule = if is_in("unroll ivdep", name) { EMULATOR_ONLY } else { EMULATOR };
        return design.report_hint(hint, rule, format!("{title} must stand right before a loop"));
    }
    let clashes = |other: &&&Hint<'_>| {
        let pair = [name, &*other.written.name];
        pair.iter().all(|it| is_in("unroll nounroll", it))
            || (pair.contains(&"disable_loop_pipelining")
                && pair.iter().any(|it| is_in(NEED_PIPELINING, it)))
    };
    if let Some(other) = earlier.iter().find(clashes) {
        design.report_hint(
            hint,
            EMULATOR,
            format!("a loop cannot have both {} and {title}", other.title()),
        );
    }
    let rest = hint.written.arguments.first().map_or("", |rest| rest.trim());
    if is_in("ii max_concurrency max_interleaving speculated_iterations", name) && rest.is_empty() {
        design.report_hint(hint, MISTAKE, format!("{title} has no number, and is ignored"));
    }
    for (clause, argument) in clauses(rest).into_iter().filter(|_| name == "ivdep") {
        if !is_in("safelen array loop back ;", clause) {
            let what =
                format!("{title} takes `safelen` and `array`, and is ignored with `{clause}`");
            return design.report_hint(hint, MISTAKE, what);
        } else if clause == "array" && !hint.may_name_macro && !is_array(design, &argument) {
            design.report_hint(
                hint,
                EMULATOR,
                format!("{title} names `{argument}`, which is no array"),
            );
        }
    }
}

/// Whether the source has an array or a pointer that starts with the expression's first name.
fn is_array(design: &Design<'_>, expression: &str) -> bool {
    let words = Vec::from_iter(Lexer::new(expression).map(|token| token.text));
    let variables = design.survey.variables.within(&(0..usize::MAX)).iter();
    let mut named = variables.filter(|it| words.contains(&&*it.node.name));
    named.any(|it| words.len() > 1 || it.node.type_name.desugared().contains(['*', '[']))
}
