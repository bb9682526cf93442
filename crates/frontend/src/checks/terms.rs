//! Ranges of integers, worked out when a design is built and again for each launch.
//!
//! A term stands for all the values that an expression can have. It refers only to earlier terms,
//! so one pass over a list gives them all. What is not known yet, such as an argument at build
//! time, can have any value. Every rule errs towards a range that is too wide.

use serde::{Deserialize, Serialize};

/// Its least and its greatest value. It is empty in code that cannot run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Interval(pub i128, pub i128);

impl Interval {
    /// Wider than any type, and narrow enough to add up.
    pub const ANY: Self = Self(-(1 << 100), 1 << 100);
    pub const EMPTY: Self = Self(1, 0);

    pub fn is_empty(self) -> bool {
        self.0 > self.1
    }

    pub fn is_within(self, outer: Self) -> bool {
        self.is_empty() || (outer.0 <= self.0 && self.1 <= outer.1)
    }

    pub fn has(self, value: i128) -> bool {
        self.0 <= value && value <= self.1
    }

    /// For an operation whose extremes lie at those of its operands.
    fn corners(self, other: Self, operation: impl Fn(i128, i128) -> i128) -> Self {
        let corners = [(self.0, other.0), (self.0, other.1), (self.1, other.0), (self.1, other.1)];
        let values = corners.map(|(a, b)| operation(a, b).clamp(Self::ANY.0, Self::ANY.1));
        Self(
            values.into_iter().fold(i128::MAX, i128::min),
            values.into_iter().fold(i128::MIN, i128::max),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    And,
    /// Also `^`.
    Or,
    Min,
    Max,
    /// One of the two.
    Either,
    /// These two give 1 or 0.
    Less,
    Equal,
    /// The second, in code that runs only if the first is not 0.
    When,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Query {
    GlobalId,
    LocalId,
    GroupId,
    GlobalSize,
    LocalSize,
    Groups,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Term {
    Between(Interval),
    Argument {
        index: usize,
        is_signed: bool,
    },
    Query(Query, usize),
    Binary(Operator, usize, usize),
    /// A value in a type of this range. One that may wrap around can be any of the type's.
    Typed(usize, Interval),
    /// A value where a comparison has held. `compared` is what it was converted to for that.
    Bounded {
        value: usize,
        compared: usize,
        limit: usize,
        is_upper: bool,
    },
    Counter(Loop),
    /// The passes that a loop has made when its counter has some value.
    Passes(usize, Loop),
}

/// The terms of a loop's counter. `bounded` is what the loop's condition lets through.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Loop {
    pub start: usize,
    pub step: usize,
    pub bounded: usize,
    pub of_type: Interval,
}

/// What a launch adds to the terms.
pub trait Launched {
    /// The bytes of an argument that is a value.
    fn value(&self, index: usize) -> Option<&[u8]>;
    /// The size of an argument that is a buffer.
    fn buffer_size(&self, index: usize) -> Option<u64>;
    /// The offset, the global size, and the local size if the host gives one.
    fn axis(&self, axis: usize) -> (u64, u64, Option<u64>);
    /// How many groups at each end of an axis are left out.
    fn margin(&self, _axis: usize) -> u64 {
        0
    }
}

impl Term {
    pub fn operands(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Between(_) | Self::Argument { .. } | Self::Query(..) => Vec::new(),
            Self::Typed(value, _) => vec![value],
            Self::Binary(_, a, b) => vec![a, b],
            Self::Bounded { value, compared, limit, .. } => vec![value, compared, limit],
            Self::Counter(Loop { start, step, bounded, .. }) => vec![start, step, bounded],
            Self::Passes(value, Loop { start, step, bounded, .. }) => {
                vec![value, start, step, bounded]
            }
        }
    }

    pub fn interval(self, earlier: &[Interval], launch: Option<&dyn Launched>) -> Interval {
        match self {
            Self::Between(interval) => interval,
            Self::Argument { index, is_signed } => {
                let value = launch
                    .and_then(|it| it.value(index))
                    .and_then(|bytes| number(bytes, is_signed));
                value.map_or(Interval::ANY, |value| Interval(value, value))
            }
            Self::Query(query, axis) => launch
                .map_or(Interval::ANY, |it| answer(query, it.axis(axis), it.margin(axis).into())),
            Self::Binary(operator, a, b) => binary(operator, earlier[a], earlier[b]),
            Self::Typed(value, of_type) if earlier[value].is_within(of_type) => earlier[value],
            Self::Typed(_, of_type) => of_type,
            Self::Bounded { value, compared, limit, is_upper } => {
                match (earlier[value], earlier[limit]) {
                    (value, _) if value != earlier[compared] => value,
                    (value, limit) if is_upper => Interval(value.0, value.1.min(limit.1)),
                    (value, limit) => Interval(value.0.max(limit.0), value.1),
                }
            }
            Self::Counter(Loop { start, step, bounded, of_type }) => {
                counter(earlier[start], earlier[step], earlier[bounded], of_type)
            }
            Self::Passes(value, Loop { start, step, bounded, of_type }) => {
                let distance = binary(Operator::Subtract, earlier[value], earlier[start]);
                match binary(Operator::Divide, distance, earlier[step]) {
                    passes if passes.is_empty() => passes,
                    passes if rises(earlier[step], earlier[bounded], of_type).is_some() => {
                        Interval(passes.0.max(0), passes.1)
                    }
                    _ => Interval(0, Interval::ANY.1),
                }
            }
        }
    }
}

fn number(bytes: &[u8], is_signed: bool) -> Option<i128> {
    let mut wide = [if is_signed && *bytes.last()? >= 0x80 { 0xff } else { 0 }; 16];
    wide.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(i128::from_le_bytes(wide))
}

fn answer(
    query: Query,
    (offset, global, local): (u64, u64, Option<u64>),
    margin: i128,
) -> Interval {
    let (offset, global) = (i128::from(offset), i128::from(global));
    let local = local.map_or(Interval(1, global.max(1)), |size| {
        Interval(size.max(1).into(), size.max(1).into())
    });
    match query {
        Query::GlobalId => {
            Interval(offset + margin * local.0, offset + global - 1 - margin * local.0)
        }
        Query::LocalId => Interval(0, local.1 - 1),
        Query::GroupId => Interval(margin, (global - 1) / local.0 - margin),
        Query::GlobalSize => Interval(global, global),
        Query::LocalSize => local,
        Query::Groups => Interval(global / local.1, (global + local.0 - 1) / local.0),
    }
}

fn binary(operator: Operator, a: Interval, b: Interval) -> Interval {
    // OpenCL takes a shift's count modulo the width, which is at least 32 after promotion.
    let is_shift_plain = a.0 >= 0 && b.is_within(Interval(0, 31));
    match operator {
        Operator::Either if a.is_empty() => b,
        Operator::Either if b.is_empty() => a,
        _ if a.is_empty() || b.is_empty() => Interval::EMPTY,
        Operator::Either => Interval(a.0.min(b.0), a.1.max(b.1)),
        Operator::When if a == Interval(0, 0) => Interval::EMPTY,
        Operator::When => b,
        Operator::Less => Interval((a.1 < b.0).into(), (a.0 < b.1).into()),
        Operator::Equal => {
            Interval((a.0 == a.1 && a == b).into(), (a.0 <= b.1 && b.0 <= a.1).into())
        }
        Operator::Add => a.corners(b, i128::saturating_add),
        Operator::Subtract => a.corners(b, i128::saturating_sub),
        Operator::Multiply => a.corners(b, i128::saturating_mul),
        Operator::Min => a.corners(b, i128::min),
        Operator::Max => a.corners(b, i128::max),
        Operator::Divide if !b.has(0) => a.corners(b, |a, b| a / b),
        Operator::Remainder if b.0 > 0 && a.0 == a.1 && b.0 == b.1 => a.corners(b, |a, b| a % b),
        Operator::Remainder if b.0 > 0 => Interval(a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1)),
        Operator::ShiftLeft if is_shift_plain => a.corners(b, |a, b| a.saturating_mul(1 << b)),
        Operator::ShiftRight if is_shift_plain => a.corners(b, |a, b| a >> b),
        Operator::And if a.0 >= 0 && b.0 >= 0 => Interval(0, a.1.min(b.1)),
        Operator::And if a.0 >= 0 || b.0 >= 0 => Interval(0, if a.0 >= 0 { a.1 } else { b.1 }),
        Operator::Or if a.0 >= 0 && b.0 >= 0 => {
            Interval(0, (a.1.max(b.1) as u128 + 1).next_power_of_two() as i128 - 1)
        }
        _ => Interval::ANY,
    }
}

/// Which way a counter moves. It is `None` if that varies, or if its last step can wrap it around.
fn rises(step: Interval, bounded: Interval, of_type: Interval) -> Option<bool> {
    let is_rising = step.0 > 0 && bounded.1 + step.1 <= of_type.1;
    (is_rising || (step.1 < 0 && bounded.0 + step.0 >= of_type.0)).then_some(is_rising)
}

fn counter(start: Interval, step: Interval, bounded: Interval, of_type: Interval) -> Interval {
    if start.is_empty() || step.is_empty() {
        return Interval::EMPTY;
    }
    let is_regular = start.0 == start.1 && step.0 == step.1;
    match rises(step, bounded, of_type) {
        Some(true) => {
            let beyond_last = if is_regular { (bounded.1 - start.0).rem_euclid(step.0) } else { 0 };
            Interval(start.0, bounded.1 - beyond_last)
        }
        Some(false) => Interval(bounded.0, start.1),
        None => bounded,
    }
}

#[cfg(test)]
mod tests {
    use super::Operator::*;
    use super::*;

    fn small_intervals() -> impl Iterator<Item = Interval> + Clone {
        (-5..=6).flat_map(|least| (least..=6).map(move |greatest| Interval(least, greatest)))
    }

    #[test]
    fn every_result_is_in_its_interval() {
        type Model = fn(i128, i128) -> Option<i128>;
        let models: [(Operator, Model); 16] = [
            (Add, i128::checked_add),
            (Subtract, i128::checked_sub),
            (Multiply, i128::checked_mul),
            (Divide, i128::checked_div),
            (Remainder, i128::checked_rem),
            (ShiftLeft, |a, b| Some(a << (b & 31))),
            (ShiftRight, |a, b| Some(a >> (b & 31))),
            (And, |a, b| Some(a & b)),
            (Or, |a, b| Some(a | b)),
            (Or, |a, b| Some(a ^ b)),
            (Min, |a, b| Some(a.min(b))),
            (Max, |a, b| Some(a.max(b))),
            (Less, |a, b| Some((a < b).into())),
            (Equal, |a, b| Some((a == b).into())),
            (When, |a, b| (a != 0).then_some(b)),
            (Either, |a, b| Some(if (a + b) % 2 == 0 { a } else { b })),
        ];
        for (operator, model) in models {
            for (a, b) in small_intervals().flat_map(|a| small_intervals().map(move |b| (a, b))) {
                let interval = binary(operator, a, b);
                let mut results =
                    (a.0..=a.1).flat_map(|x| (b.0..=b.1).filter_map(move |y| model(x, y)));
                assert!(
                    results.all(|it| interval.has(it)),
                    "{a:?} {operator:?} {b:?}: {interval:?}"
                );
            }
        }
    }

    #[test]
    fn every_pass_of_a_loop_is_in_its_interval() {
        let of_type = Interval(-8, 7);
        for (start, step, limit) in
            (-8..8).flat_map(|a| (-3..4).flat_map(move |b| (-8..8).map(move |c| (a, b, c))))
        {
            for bounded in [Interval(-8, limit), Interval(limit, 7)] {
                let interval =
                    counter(Interval(start, start), Interval(step, step), bounded, of_type);
                let values = std::iter::successors(Some(start), |it| {
                    Some((it + step + 8).rem_euclid(16) - 8)
                });
                let mut passes = values.take(40).take_while(|&it| bounded.has(it));
                assert!(
                    passes.all(|it| interval.has(it)),
                    "{start} {step} {bounded:?}: {interval:?}"
                );
            }
        }
    }
}
