//! Several sources as one, as Intel's compiler links them.
//!
//! Each is preprocessed by itself, so its macros are its own. They often share a header, whose
//! types and inline functions C does not allow twice. So a declaration that an earlier source has
//! word for word is dropped, and a name that is private to a source and taken by then is changed.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use fpgart_bitstream::source::{BuildOptions, Source, TranslationUnit};
use fpgart_bitstream::{Vendor, kept_source};

use super::ast::{Kind, Node};
use super::dialect::is_in;
use super::survey::Survey;
use super::text::{Edits, Text};
use super::{Parsed, Review, Severity, Target, parse, rules, with_deep_stack};

/// Returns the one text, with no macro and no header left, and what Intel's compiler would say of
/// it. Unless they are the whole design, that is only what is an error whatever they are linked to.
/// The error is as for [`review`](super::review).
pub fn link(
    units: &[TranslationUnit],
    flags: &[String],
    is_whole: bool,
) -> Result<(String, Review), String> {
    let target = Target::of_boards(flags);
    let review = |unit: &TranslationUnit, parsed: &Parsed| {
        let survey = Survey::of(&parsed.text, &parsed.declarations)?;
        rules::review((unit, &target), parsed, &survey, Some(Vendor::Intel)).map(|it| it.0)
    };
    let link = || {
        let (mut linker, mut errors) = (Linker::default(), Vec::new());
        for unit in units {
            let parsed = parse(unit, &target)?;
            let alone = review(unit, &parsed);
            if units.len() == 1 && is_whole {
                return Ok((parsed.source.all, alone?));
            }
            // Alone, it may lack a channel's other end or its bounds. But it still has its macros.
            let findings = alone.into_iter().flat_map(|review| review.findings);
            errors.extend(findings.filter(|finding| finding.severity == Severity::Error));
            linker.add(&parsed);
        }
        if !is_whole {
            return Ok((linker.text, Review { findings: errors, ..Review::default() }));
        }
        let whole = Source::on_disk("<source>".into(), kept_source(&linker.text).as_bytes());
        let whole =
            whole.flatten(&BuildOptions::default()).map_err(|why| format!("error: {why}\n"))?;
        let mut review = review(&whole, &parse(&whole, &target)?)?;
        review.findings =
            Vec::from_iter(BTreeSet::from_iter(review.findings.into_iter().chain(errors)));
        Ok((linker.text, review))
    };
    with_deep_stack(link).or_else(|log| Ok((String::new(), Review::of_log(log)?)))
}

#[derive(Default)]
struct Linker {
    text: String,
    sources: usize,
    /// The words of each declaration so far.
    seen: HashSet<Vec<String>>,
    names: HashSet<String>,
}

/// All from one `;` or function body at file scope to the next.
struct Declaration<'a> {
    /// In the source as it was preprocessed.
    tokens: Range<usize>,
    /// Each with whether other sources cannot see it.
    names: Vec<(&'a str, bool)>,
    /// Whether a second one with the same words is another thing, as a `static` channel is.
    is_unique: bool,
}

impl Linker {
    fn add(&mut self, parsed: &Parsed) {
        let (source, declarations) = (&parsed.source, declarations(parsed));
        self.sources += 1;
        let respelt = |name: &str| format!("{name}_of_source_{}", self.sources);
        let words = |declaration: &Declaration<'_>, changed: &HashSet<&str>| {
            let word =
                |word: &str| if changed.contains(word) { respelt(word) } else { word.into() };
            Vec::from_iter(declaration.tokens.clone().map(|token| word(source.word(token))))
        };
        let is_repeat = |declaration: &Declaration<'_>, changed: &HashSet<&str>| {
            !declaration.is_unique && self.seen.contains(&words(declaration, changed))
        };
        // A declaration that mentions a changed name is no repeat, and so may have to change too.
        let (mut changed, mut count) = (HashSet::new(), None);
        while count.replace(changed.len()) != Some(changed.len()) {
            for declaration in &declarations {
                if !is_repeat(declaration, &changed) {
                    let clashes =
                        declaration.names.iter().filter(|it| it.1 && self.names.contains(it.0));
                    changed.extend(clashes.map(|it| it.0));
                }
            }
        }

        let (mut edits, mut new) = (Edits::default(), Vec::new());
        for declaration in &declarations {
            let Range { start, end } = declaration.tokens;
            if is_repeat(declaration, &changed) {
                edits.replace(source.span(start).start..source.span(end - 1).end, "");
                continue;
            }
            for token in (start..end).filter(|&token| changed.contains(source.word(token))) {
                edits.replace(source.span(token), respelt(source.word(token)));
            }
            new.push(words(declaration, &changed));
        }
        self.seen.extend(new);
        self.names.extend(declarations.iter().flat_map(|it| &it.names).map(|it| it.0.into()));
        self.text += &(source.with(&edits) + "\n");
    }
}

/// The tokens from `first` on that are a `;` or a `}` at file scope.
fn stops(text: &Text, first: usize) -> impl Iterator<Item = usize> {
    let stop = |from| {
        let found = text.find(from, &[";", "{"]);
        let found = if text.word(found) == "{" { text.find(found + 1, &[]) } else { found };
        (found < text.tokens.len()).then_some(found)
    };
    std::iter::successors(stop(first), move |last| stop(last + 1))
}

/// The tree is of the respelt text, which has other offsets but the same stops.
fn declarations(Parsed { source, text, start, declarations, .. }: &Parsed) -> Vec<Declaration<'_>> {
    let (mut all, mut first, mut nodes) = (Vec::new(), 0, declarations.iter().peekable());
    let body_ends =
        HashSet::<_>::from_iter(declarations.iter().filter_map(|it| Some(it.body()?.span.end)));
    for (stop, respelt) in stops(source, 0).zip(stops(text, text.index(*start))) {
        let end = text.span(respelt).end;
        if source.word(stop) != ";" && !body_ends.contains(&end) {
            continue;
        }
        let head = first..source.find(first, &[";", "{", "="]);
        let has = |list| head.clone().any(|token| is_in(list, source.word(token)));
        let mut declaration =
            Declaration { tokens: first..stop + 1, names: Vec::new(), is_unique: false };
        while let Some(node) = nodes.next_if(|node| node.span.start < end) {
            if matches!(node.kind, Kind::FunctionDecl | Kind::VarDecl) {
                let is_private = has("static inline __inline __inline__") && !node.is_kernel();
                declaration.names.push((&node.name, is_private));
                declaration.is_unique |= node.is_kernel() || (is_private && node.is_channel(text));
            } else {
                type_names(node, &mut declaration.names);
            }
        }
        all.push(declaration);
        first = stop + 1;
    }
    all
}

/// A typedef's name, or a tag with the tags and the enumerators inside it.
fn type_names<'a>(node: &'a Node, names: &mut Vec<(&'a str, bool)>) {
    if node.kind != Kind::FieldDecl && !node.name.is_empty() && !node.name_span.is_empty() {
        names.push((&node.name, true));
    }
    if node.kind != Kind::TypedefDecl {
        node.inner.iter().for_each(|inner| type_names(inner, names));
    }
}
