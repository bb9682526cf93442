//! The checks that kernels carry.
//!
//! Each is a macro around an expression, and calls the fallback with the number of its [`Site`].
//! `guards` makes those that are always on, and leaves out any that `ranges` proves needless.
//! `tracking` makes the exact ones instead, which follow every value.

mod access;
mod guards;
mod promises;
mod proof;
mod ranges;
mod shifts;
mod terms;
mod tracking;
mod unroll;

use std::cell::Cell;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use self::access::Action;
pub(crate) use self::access::pointee;
use self::access::{Origins, packs_structs};
pub use self::proof::Proof;
use self::ranges::Ranges;
pub use self::terms::Launched;
use crate::ast::{Kind, Node};
use crate::survey::{Function, Survey};
use crate::text::{Edits, Span, Text};
pub use crate::variables::Space;
use crate::variables::Variable;

macro_rules! requests {
    ($($name:ident),*) => {
        /// The requests of `guards.cl` and `tracking.cl`.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Request { $($name),* }

        impl Request {
            /// In the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

requests! {
    Stray, DivideByZero, Load, Store, Stored, Passed, Declare, Use, Arrive, Depart,
    Send, Unsend, Receive, EnterLoop, NextPass, LeaveLoop
}

impl Request {
    /// Declares them in C, as `fpgart_Stray` and so on.
    fn declarations() -> String {
        let names = Self::ALL
            .iter()
            .zip(0..)
            .map(|(name, number)| format!("fpgart_{name:?} = FPGART_SERVICE + {number}"));
        format!("enum {{ {} }};\n", Vec::from_iter(names).join(", "))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Level {
    /// For measuring what the others cost.
    None,
    #[default]
    Guards,
    Exact,
}

/// What a message needs to know about one check.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Site {
    /// The file and the line.
    pub place: String,
    /// That line after preprocessing. Only the exact checks have it.
    pub line: String,
    /// The variable that is accessed. For a use, it is what the value is used as.
    pub name: String,
    pub action: Action,
    pub space: Space,
    /// Whether it is in a variable, and not behind a pointer.
    pub is_variable: bool,
    pub is_indexed: bool,
    /// The kernel's argument that the pointer is known to come from.
    pub argument: Option<usize>,
    /// Whether the design makes pointers from integers, which may lead to any memory on purpose.
    pub may_be_anywhere: bool,
    /// The bound of a subscript, or the `safelen` of a loop.
    pub bound: u64,
    /// The number of lanes of a vector, and a bit for each that is accessed; see `Place::lanes`.
    pub lanes: Option<(u32, Option<u16>)>,
    pub is_struct: bool,
    /// Whether a pointer can lead to the variable that it declares.
    pub escapes: bool,
    /// Whether it is atomic or volatile.
    pub synchronizes: bool,
    /// Whether it also orders the other accesses of work-items, as a lock or a flag with a fence does.
    pub orders: bool,
}

/// Ends the name of the copy that a proof allows.
pub(crate) const PROVED: &str = "_proved";

/// What one function's copies get.
#[derive(Default)]
pub(crate) struct Instrumented {
    /// Goes before its first statement.
    pub prologue: String,
    pub edits: Edits,
    /// Those for loops with no check in them. They suit the function as it was written too.
    pub pragmas: Edits,
    pub has_checks: bool,
    /// For a kernel: when a launch can do without some of its checks, and its copy without those.
    pub proof: Option<Proof>,
    pub proved: Option<Box<Instrumented>>,
    /// Whether even such a launch needs the engine.
    pub needs_engine: bool,
    /// It ends the copy's name.
    pub suffix: &'static str,
    /// Whether a check needs to see the caller's variables.
    pub wants_inlining: bool,
}

pub(crate) struct Checks {
    pub sites: Vec<Site>,
    /// For each function of the survey.
    pub functions: Vec<Instrumented>,
    pub is_exact: bool,
}

impl Checks {
    /// `source` is the text as it was written, which still has its pragmas.
    pub fn of<'a>(
        survey: &'a Survey<'a>,
        declarations: &'a [Node],
        source: &Text,
        level: Level,
    ) -> Self {
        let is_exact = level == Level::Exact;
        let (file, mut sites) = (Ranges::of_file(survey, declarations), Vec::new());
        let mut channels = HashSet::new();
        for declaration in declarations {
            declaration.walk(&mut |node| {
                channels.extend(node.is_channel(survey.text).then_some(&*node.id))
            });
        }
        let promises = if is_exact { promises::promises(source, survey.text) } else { Vec::new() };
        let is_made = |node: &Node| {
            node.cast_kind == "IntegralToPointer" && node.type_name.desugared().contains("__global")
        };
        let (packs, makes_pointers) =
            (packs_structs(survey.text), declarations.iter().any(|it| it.any(&is_made)));
        let room = Cell::new(unroll::MOST_NODES_IN_ALL);
        let instrument = |(index, function): (usize, &'a Function<'a>)| {
            let is_called = survey
                .functions
                .iter()
                .enumerate()
                .any(|(other, it)| other != index && it.facts.reaches.contains(&index));
            let is_entry = function.node.is_kernel() && !is_called;
            let body = Body {
                survey,
                function,
                is_entry,
                is_exact,
                ranges: file.of_function(function, is_entry),
                origins: Origins::of(function, survey),
                channels: &channels,
                packs,
                makes_pointers,
                sites: &mut sites,
                result: Instrumented::default(),
            };
            if is_exact {
                tracking::instrument(body, &promises)
            } else {
                guards::instrument(body, level, &room)
            }
        };
        let functions = survey.functions.iter().enumerate().map(instrument).collect();
        Self { sites, functions, is_exact }
    }

    /// The macros that the edits use.
    pub fn macros(&self) -> String {
        let exact = if self.is_exact { include_str!("tracking.cl") } else { "" };
        format!("{}{}{exact}", Request::declarations(), include_str!("guards.cl"))
    }
}

/// What both kinds of checks know about the function at hand.
struct Body<'a, 'b> {
    survey: &'a Survey<'a>,
    function: &'a Function<'a>,
    /// Whether it is a kernel that only the host calls.
    is_entry: bool,
    is_exact: bool,
    ranges: Ranges<'a>,
    origins: Origins<'a>,
    /// The ids of their declarations.
    channels: &'b HashSet<&'a str>,
    packs: bool,
    makes_pointers: bool,
    sites: &'b mut Vec<Site>,
    result: Instrumented,
}

impl Body<'_, '_> {
    fn site(&mut self, at: &Span, site: Site) -> usize {
        let text = self.survey.text;
        let line = if self.is_exact { text.line(at.start).into() } else { String::new() };
        self.sites.push(Site {
            place: text.place(at.start),
            line,
            may_be_anywhere: self.makes_pointers,
            ..site
        });
        self.result.has_checks = true;
        self.sites.len() - 1
    }

    fn is_channel(&self, node: &Node) -> bool {
        match (node.bare().kind, &node.bare().inner[..]) {
            (Kind::ConditionalOperator, [_, inner, _]) | (Kind::ArraySubscriptExpr, [inner, _]) => {
                self.is_channel(inner)
            }
            _ => node.named().is_some_and(|it| self.channels.contains(&*it.id)),
        }
    }

    /// Whether no code runs for it, or the compiler must be able to work it out.
    fn is_static(&self, node: &Node) -> bool {
        match node.kind {
            Kind::UnaryExprOrTypeTraitExpr
            | Kind::ConstantExpr
            | Kind::AnnotateAttr
            | Kind::EnumDecl => true,
            Kind::VarDecl => {
                let space = self.survey.variables.space_of(node.type_name.desugared());
                space == Space::Constant
                    || !node.storage_class.is_empty()
                    || self.ranges.is_constant(node)
            }
            _ => false,
        }
    }
}

/// The private variables of a function that have no initializer.
fn unset_variables<'a>(
    function: &Function<'_>,
    survey: &'a Survey<'_>,
) -> impl Iterator<Item = &'a Variable<'a>> {
    let is_unset = |it: &&Variable<'_>| {
        let (node, name) = (it.node, it.node.type_name.desugared());
        let is_opaque = node.type_name.is_image_or_sampler() || name.contains("event_t");
        it.space == Space::Private
            && it.statement.is_some()
            && node.init.is_empty()
            && node.storage_class.is_empty()
            && !is_opaque
    };
    survey.variables.within(&function.body.span).iter().filter(is_unset)
}

/// Has code run right after a variable's declarator, even in a `for` or before another declarator.
/// It declares one more variable, a pointer that nothing uses, and names that after the job.
fn after_declarator(
    variable: &Variable<'_>,
    (job, code): (&str, &str),
    text: &Text,
    edits: &mut Edits,
) {
    let name = format!("fpgart_{job}_{}", variable.scope.start);
    edits.insert(
        variable.declarator_end(text),
        format!(", *{name} = ({code}, (__typeof__({name}))0)"),
    );
}

/// Fills the variables that have no initializer with a pattern. `spelling` gives each one's name.
pub(crate) fn fill_unset(
    function: &Function<'_>,
    survey: &Survey<'_>,
    spelling: impl Fn(&Variable<'_>) -> String,
    edits: &mut Edits,
) {
    for variable in unset_variables(function, survey) {
        after_declarator(
            variable,
            ("unset", &format!("FPGART_UNSET({})", spelling(variable))),
            survey.text,
            edits,
        );
    }
}
