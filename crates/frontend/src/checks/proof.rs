//! Whether a launch can do without some of its kernel's checks.
//!
//! Ranges alone cannot follow a guard such as `x == 0 ? at : at - 1`, since they forget that `at`
//! is made of `x`. So a proof that fails is tried case by case: for the first value of an id or a
//! loop's counter, for its last, and for all between. In each case such a guard is decided.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::terms::{Interval, Launched, Term};

/// How far from its ends a range is taken apart, and the most cases in all.
const WIDEST_EDGE: i128 = 4;
const MOST_CASES: u32 = 200;

/// What must hold for a check to be needless.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Condition {
    Within(Interval),
    /// The term is the index of an element, of at most this many bytes, in that argument's buffer.
    InBuffer {
        argument: usize,
        element_bytes: u64,
    },
    /// A division by -1 can overflow, which traps as one by zero does.
    SafeDivisor,
}

impl Condition {
    pub fn holds(self, value: Interval, launch: Option<&dyn Launched>) -> bool {
        match self {
            Self::Within(allowed) => value.is_within(allowed),
            Self::InBuffer { argument, element_bytes } => {
                let size = launch.and_then(|it| it.buffer_size(argument)).unwrap_or(0);
                value.is_within(Interval(0, i128::from(size / element_bytes.max(1)) - 1))
            }
            Self::SafeDivisor => !value.has(0) && !value.has(-1),
        }
    }
}

/// A condition on a term, in code that runs only if the term `path` is not 0.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Claim {
    pub term: usize,
    pub path: usize,
    pub condition: Condition,
}

fn can_run(path: Interval) -> bool {
    !path.is_empty() && path != Interval(0, 0)
}

/// A launch with large buffers, in which all sizes and all arguments are one number.
pub(super) struct Trial {
    pub size: [u8; 8],
    pub margin: u64,
}

impl Launched for Trial {
    fn value(&self, _: usize) -> Option<&[u8]> {
        Some(&self.size)
    }

    fn buffer_size(&self, _: usize) -> Option<u64> {
        Some(1 << 30)
    }

    fn axis(&self, _: usize) -> (u64, u64, Option<u64>) {
        (0, u64::from_le_bytes(self.size), Some(u64::from_le_bytes(self.size).min(16)))
    }

    fn margin(&self, _: usize) -> u64 {
        self.margin
    }
}

/// The values of an id or a counter that a case is about. Each counts from an end of its range.
#[derive(Clone, Copy)]
enum Values {
    Low(i128),
    High(i128),
    Between(i128),
}

impl Values {
    fn of(self, all: Interval) -> Interval {
        let only = |value| if all.has(value) { Interval(value, value) } else { Interval::EMPTY };
        match self {
            Self::Low(from_end) => only(all.0 + from_end),
            Self::High(from_end) => only(all.1 - from_end),
            Self::Between(from_ends) => Interval(all.0 + from_ends, all.1 - from_ends),
        }
    }
}

/// Tells whether a launch can do without some of its kernel's checks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Proof {
    terms: Vec<Term>,
    claims: Vec<Claim>,
}

/// The terms that some are made of, and those themselves.
fn needed_for(all: &[Term], terms: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
    let (mut needed, mut open) = (BTreeSet::new(), Vec::from_iter(terms));
    while let Some(number) = open.pop() {
        if needed.insert(number) {
            open.extend({ all[number] }.operands().into_iter().map(|operand| *operand));
        }
    }
    needed
}

impl Proof {
    /// It keeps only the terms that the claims need.
    pub(super) fn new(all: &[Term], claims: &[Claim]) -> Self {
        let needed =
            Vec::from_iter(needed_for(all, claims.iter().flat_map(|it| [it.term, it.path])));
        let renumber = |number: usize| needed.partition_point(|&it| it < number);
        let mut terms = Vec::from_iter(needed.iter().map(|&number| all[number]));
        terms.iter_mut().flat_map(Term::operands).for_each(|operand| *operand = renumber(*operand));
        let claim = |it: &Claim| Claim { term: renumber(it.term), path: renumber(it.path), ..*it };
        Self { terms, claims: claims.iter().map(claim).collect() }
    }

    /// Whether the value of this argument has a part in it.
    pub fn reads_value(&self, argument: usize) -> bool {
        self.terms.iter().any(|it| matches!(it, Term::Argument { index, .. } if *index == argument))
    }

    pub fn holds_for(&self, launch: &dyn Launched) -> bool {
        self.holds_in(launch, &mut vec![Values::Between(0); self.terms.len()], &mut { MOST_CASES })
    }

    /// Whether the code that its claims are about may run at all.
    pub(super) fn is_reached_by(&self, launch: &dyn Launched) -> bool {
        let intervals = self.intervals(launch, &vec![Values::Between(0); self.terms.len()]);
        self.claims.iter().all(|claim| can_run(intervals[claim.path]))
    }

    fn intervals(&self, launch: &dyn Launched, case: &[Values]) -> Vec<Interval> {
        let mut intervals = Vec::with_capacity(self.terms.len());
        for (term, values) in self.terms.iter().zip(case) {
            intervals.push(values.of(term.interval(&intervals, Some(launch))));
        }
        intervals
    }

    /// `case` has the values of each term.
    fn holds_in(&self, launch: &dyn Launched, case: &mut [Values], cases_left: &mut u32) -> bool {
        let intervals = self.intervals(launch, case);
        let fails = |claim: &&Claim| {
            can_run(intervals[claim.path])
                && !claim.condition.holds(intervals[claim.term], Some(launch))
        };
        let Some(claim) = self.claims.iter().find(fails) else { return true };
        let open =
            needed_for(&self.terms, [claim.term, claim.path]).into_iter().filter_map(|term| {
                let is_source = matches!(self.terms[term], Term::Query(..) | Term::Counter(_));
                let Values::Between(edge @ ..WIDEST_EDGE) = case[term] else { return None };
                (is_source && intervals[term].0 < intervals[term].1).then_some((edge, term))
            });
        let Some(((edge, term), left)) = open.min().zip(cases_left.checked_sub(3)) else {
            return false;
        };
        *cases_left = left;
        let holds = [Values::Low(edge), Values::High(edge), Values::Between(edge + 1)]
            .into_iter()
            .all(|values| {
                case[term] = values;
                self.holds_in(launch, case, cases_left)
            });
        case[term] = Values::Between(edge);
        holds
    }
}
