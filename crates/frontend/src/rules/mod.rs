//! What a vendor's compiler would say of a source.
//!
//! `hints` finds what each attribute and pragma stands on, and its values. `accesses` finds which
//! kernel uses which channel. The other modules are rules over those two and the typed tree. An
//! error stops a user's build, so a rule gives one only for what it knows for certain.

mod accesses;
mod constants;
mod ends;
mod finding;
mod hints;
mod intel;
mod intel_hints;
mod outline;
mod probes;
mod spelling;
mod xilinx;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use fpgart_bitstream::source::TranslationUnit;
use fpgart_bitstream::{KEPT_SOURCE_MAGIC, KernelInfo, Vendor};
use serde::Serialize;

use self::accesses::Access;
pub use self::finding::{Finding, Severity};
use self::finding::{LANGUAGE, Rule};
use self::hints::{Hint, Value};
pub use self::outline::ChannelInfo;
use super::ast::{Kind, Node};
use super::channels::Channels;
use super::survey::{Function, Survey};
use super::text::Edits;
use super::{Parsed, Target};

/// As `dialect` respells it.
const COMPUTE_ID: &str = "fpgart_get_compute_id";

/// What a source holds, and what is wrong with it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Review {
    /// In the order of the files and their lines.
    pub findings: Vec<Finding>,
    /// Its kernels. There are none if it is not OpenCL C that clang can read.
    pub kernels: Vec<KernelInfo>,
    /// Its channels and pipes.
    pub channels: Vec<ChannelInfo>,
    /// The functions that kernels call and that have no body, as those of an RTL library do.
    pub undefined: Vec<String>,
}

impl Review {
    /// Whether the vendor's compiler would refuse the source.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    /// For a source that has no tree. The error is a log that is not about the source's lines.
    pub(super) fn of_log(log: String) -> Result<Self, String> {
        match Finding::in_log(&log, LANGUAGE) {
            findings if findings.is_empty() || log.starts_with("error: ") => Err(log),
            findings => Ok(Self { findings, ..Self::default() }),
        }
    }
}

/// All that the rules look at.
struct Design<'a> {
    parsed: &'a Parsed,
    survey: &'a Survey<'a>,
    channels: Channels<'a>,
    /// Each declaration of a channel or a pipe, with its number. Parameters of kernels count.
    declarations: Vec<(&'a Node, usize)>,
    hints: Vec<Hint<'a>>,
    accesses: Vec<Access<'a>>,
    /// Whether there may be more accesses than those.
    is_incomplete: Cell<bool>,
    findings: RefCell<BTreeSet<Finding>>,
}

/// With no `vendor`, it takes the one whose dialect the source is in. The error is a build log.
pub(super) fn review<'a>(
    (unit, target): (&TranslationUnit, &Target<'_>),
    parsed: &'a Parsed,
    survey: &'a Survey<'a>,
    vendor: Option<Vendor>,
) -> Result<(Review, Option<Vendor>), String> {
    let channels = Channels::of(survey, &parsed.declarations, &mut Edits::default())?;
    let parameters = survey.functions.iter().flat_map(|it| it.node.all(Kind::ParmVarDecl));
    let numbered = |node: &'a Node| Some((node, *channels.numbers.get(&*node.id)?));
    let declarations = parsed.declarations.iter().chain(parameters).filter_map(numbered).collect();
    let (hints, accesses, is_incomplete, findings) = Default::default();
    let mut design =
        Design { parsed, survey, channels, declarations, hints, accesses, is_incomplete, findings };

    let mut probes = probes::Probes::new(parsed);
    design.hints = hints::locate(parsed, unit, &mut probes);
    let typed = ends::probe_types(&design, &mut probes);
    let answers = probes.run(target)?;
    design.hints.iter_mut().for_each(|hint| hint.settle(&answers));
    design.accesses = accesses::of(&design);

    let vendor = vendor.or_else(|| design.dialect());
    spelling::check(&design);
    ends::check_types(&design, &typed, &answers);
    ends::check(&design, vendor);
    match vendor {
        Some(Vendor::Intel) => {
            intel::check(&design);
            intel_hints::check(&design);
        }
        Some(Vendor::Xilinx) => xilinx::check(&design),
        _ => {}
    }
    let review = Review {
        kernels: outline::kernels(&design),
        channels: outline::channels(&design),
        undefined: survey.undefined().into_keys().map(String::from).collect(),
        findings: design.findings.into_inner().into_iter().collect(),
    };
    Ok((review, vendor))
}

/// The findings as a build on the fallback logs them, since it runs the source all the same.
pub(super) fn warnings(
    (unit, target): (&TranslationUnit, &Target<'_>),
    parsed: &Parsed,
    survey: &Survey<'_>,
) -> Result<String, String> {
    // Its findings were shown when it was kept.
    if unit.contents.contains(KEPT_SOURCE_MAGIC) {
        return Ok(String::new());
    }
    let (review, vendor) = review((unit, target), parsed, survey, None)?;
    let whose = if vendor == Some(Vendor::Xilinx) { "Xilinx's" } else { "Intel's" };
    let warning = |mut finding: Finding| {
        if finding.severity == Severity::Error && vendor.is_some() {
            finding.message = format!("{whose} compiler would refuse this: {}", finding.message);
        }
        format!("{}\n", Finding { severity: Severity::Warning, ..finding })
    };
    Ok(review.findings.into_iter().map(warning).collect())
}

impl<'a> Design<'a> {
    /// Portable designs leave both vendors' hints in, so channels and pipes decide first.
    fn dialect(&self) -> Option<Vendor> {
        if let Some((node, _)) = self.declarations.first() {
            let is_xilinxs = node.kind == Kind::VarDecl && self.is_pipe(node);
            return Some(if is_xilinxs { Vendor::Xilinx } else { Vendor::Intel });
        }
        let is_used = |vendor| self.hints.iter().any(|hint| spelling::owner(hint) == Some(vendor));
        [Vendor::Xilinx, Vendor::Intel].into_iter().find(|&vendor| is_used(vendor))
    }

    fn report(&self, place: &str, rule: Rule, message: impl Into<String>) {
        self.findings.borrow_mut().extend(Finding::at(place, rule, message.into()));
    }

    /// Reports at a declaration's name, or where any other node starts.
    fn report_at(&self, node: &Node, rule: Rule, message: impl Into<String>) {
        let span = if node.name.is_empty() { &node.span } else { &node.name_span };
        self.report(&self.parsed.text.place(span.start), rule, message);
    }

    fn report_hint(&self, hint: &Hint<'_>, rule: Rule, message: impl Into<String>) {
        self.report(&self.parsed.source.place(hint.written.offset), rule, message);
    }

    /// Reports the first `get_compute_id` in each function, or in each that a kernel reaches.
    fn report_compute_id(&self, kernel: Option<&Function<'_>>, rule: Rule, message: &str) {
        for (index, function) in self.survey.functions.iter().enumerate() {
            if function.facts.needs_scheduler
                && kernel.is_none_or(|it| it.facts.reaches.contains(&index))
            {
                let mut first = None;
                function.body.walk(&mut |node| {
                    first = first
                        .or(Some(node).filter(|it| self.survey.built_in(it) == Some(COMPUTE_ID)));
                });
                first.inspect(|call| self.report_at(call, rule, message));
            }
        }
    }

    /// Each with its index among the functions.
    fn kernels(&self) -> impl Iterator<Item = (usize, &'a Function<'a>)> + use<'a> {
        self.survey.functions.iter().enumerate().filter(|(_, function)| function.node.is_kernel())
    }

    fn is_pipe(&self, declaration: &Node) -> bool {
        declaration.annotation("pipe", &self.parsed.text).is_some()
    }

    /// The declarations of a channel.
    fn declared(&self, channel: usize) -> impl Iterator<Item = &'a Node> {
        self.declarations.iter().filter(move |it| it.1 == channel).map(|it| it.0)
    }

    /// An attribute of a declaration. A function also has those of its prototypes.
    fn attribute(&self, of: &Node, name: &str) -> Option<&Hint<'a>> {
        let is_same = |subject: &Node| {
            subject.id == of.id
                || (of.kind == Kind::FunctionDecl && subject.mangled_name == of.mangled_name)
        };
        self.hints
            .iter()
            .rfind(|hint| hint.written.name == name && hint.subject.is_some_and(is_same))
    }

    /// The values of an attribute, if it is there and all of them are known.
    fn numbers(&self, of: &Node, name: &str) -> Option<Vec<i64>> {
        self.attribute(of, name)?.values.iter().map(Value::number).collect()
    }
}
