//! Choosing the compute unit for a launch, and the bank for each of its buffers.

use std::cmp::Reverse;
use std::sync::Arc;

use fpgart_bitstream::{ArgInfo, Bank};
use smallvec::SmallVec;

use super::allocation::Tag;
use super::design::Loaded;
use super::unit::Unit;
use crate::{Error, Result};

/// One pointer argument of a launch.
pub(super) struct Need<'a> {
    pub arg: &'a ArgInfo,
    pub size: usize,
    /// `None` for a slice, whose buffer lasts for this launch only.
    pub buffer: Option<&'a Tag>,
    /// The bank that the buffer is in.
    pub bank: Option<u32>,
    /// Why it cannot leave that bank, if it cannot.
    pub fixed_by: Option<&'static str>,
}

/// The bytes that would have to go from one bank to another.
fn bytes_to_move(needs: &[Need<'_>], plan: &Plan) -> usize {
    let moved =
        needs.iter().zip(plan).filter(|(need, bank)| need.bank.is_some() && need.bank != **bank);
    moved.map(|(need, _)| need.size.max(1)).sum()
}

/// For each need, its bank. `None` where the design does not say.
pub(super) type Plan = SmallVec<[Option<u32>; 8]>;

impl Loaded {
    /// `grouped` has the units that earlier launches of the same group have taken.
    pub fn place<'u>(
        &self,
        units: &'u [Arc<Unit>],
        needs: &[Need<'_>],
        grouped: &[Arc<Unit>],
    ) -> Result<(&'u Arc<Unit>, Plan)> {
        if let [only] = units {
            return Ok((
                only,
                self.plan(only, needs).map_err(|need| self.unreachable(only, needs, need))?,
            ));
        }
        let mut able: SmallVec<[(&Arc<Unit>, Plan); 2]> =
            units.iter().filter_map(|unit| Some((unit, self.plan(unit, needs).ok()?))).collect();
        let least = able.iter().map(|(_, plan)| bytes_to_move(needs, plan)).min();
        able.retain(|(_, plan)| Some(bytes_to_move(needs, plan)) == least);
        let times_grouped =
            |unit: &Arc<Unit>| grouped.iter().filter(|taken| Arc::ptr_eq(taken, unit)).count();
        // A lasting buffer's bank must not depend on which unit happens to be busy.
        if least > Some(0) || needs.iter().any(|need| need.buffer.is_some() && need.bank.is_none())
        {
            let score = |(unit, plan): &&(&Arc<Unit>, Plan)| {
                let overflows = needs
                    .iter()
                    .zip(plan)
                    .any(|(need, bank)| bank.is_some_and(|bank| !self.has_room(bank, need)));
                (
                    overflows,
                    times_grouped(unit),
                    Reverse(
                        plan.iter()
                            .flatten()
                            .map(|&bank| self.kernels_reaching(bank))
                            .sum::<usize>(),
                    ),
                )
            };
            let best = able.iter().min_by_key(score).map(|(_, plan)| plan.clone());
            able.retain(|(_, plan)| Some(&*plan) == best.as_ref());
        }
        let schedule = (able.len() > 1).then(|| self.device.0.scheduler.poll());
        // Nor must the unit at the end of a stream, whose partner is a particular one.
        let load = |unit: &Unit| {
            schedule.as_ref().filter(|_| unit.network.is_none()).map_or(0, |it| it.load_of(unit))
        };
        let best = able.into_iter().min_by_key(|(unit, _)| (times_grouped(unit), load(unit)));
        drop(schedule);
        best.ok_or_else(|| {
            // The unit that gets furthest shows best which buffer is the odd one.
            let failures =
                units.iter().rev().filter_map(|unit| Some((unit, self.plan(unit, needs).err()?)));
            let (unit, need) = failures.max_by_key(|&(_, need)| need).unwrap_or((&units[0], 0));
            self.unreachable(unit, needs, need)
        })
    }

    /// The error is the position of the need that the unit cannot meet.
    fn plan(&self, unit: &Unit, needs: &[Need<'_>]) -> Result<Plan, usize> {
        let reaches = |need: &Need<'_>, bank: u32| {
            unit.banks.get(&need.arg.index).is_none_or(|banks| banks.contains(&bank))
        };
        let bank_for = |(position, need): (usize, &Need<'_>)| {
            let is_same_buffer = |other: &&Need<'_>| {
                need.buffer.zip(other.buffer).is_some_and(|(a, b)| std::ptr::eq(a, b))
            };
            // A buffer that is given for several arguments needs a bank that all of them reach.
            let all_reach = |bank: u32| {
                reaches(need, bank)
                    && needs.iter().filter(is_same_buffer).all(|other| reaches(other, bank))
            };
            let stays =
                |bank| need.fixed_by.map_or_else(|| all_reach(bank), |_| reaches(need, bank));
            if unit.banks.is_empty() || need.bank.is_some_and(stays) {
                return Ok(need.bank);
            }
            let suits = |bank: &&Bank| {
                let is_wired = bank.used || unit.banks.contains_key(&need.arg.index);
                // One channel of an Intel memory is only for a buffer that the user puts there.
                let is_whole = bank.channel.is_none();
                need.fixed_by.is_none() && is_wired && is_whole && all_reach(bank.index)
            };
            let choices = self.program.description.banks.iter().filter(suits);
            let rank = |bank: &&Bank| {
                Reverse((
                    self.has_room(bank.index, need),
                    self.kernels_reaching(bank.index),
                    self.free_in(bank.index),
                ))
            };
            choices.min_by_key(rank).map(|bank| Some(bank.index)).ok_or(position)
        };
        needs.iter().enumerate().map(bank_for).collect()
    }

    fn free_in(&self, bank: u32) -> u64 {
        let size = self.program.description.bank(bank).map_or(0, |bank| bank.size);
        size.saturating_sub(self.device.0.usage.in_bank(bank))
    }

    fn has_room(&self, bank: u32, need: &Need<'_>) -> bool {
        need.bank == Some(bank) || need.size as u64 <= self.free_in(bank)
    }

    /// A bank that more kernels reach is less likely to make the buffer move later.
    fn kernels_reaching(&self, bank: u32) -> usize {
        let reaches = |unit: &Arc<Unit>| unit.banks.values().any(|banks| banks.contains(&bank));
        self.units.iter().filter(|units| units.iter().any(reaches)).count()
    }

    fn unreachable(&self, unit: &Unit, needs: &[Need<'_>], position: usize) -> Error {
        let name = |bank: &u32| {
            self.program
                .description
                .bank(*bank)
                .map_or(format!("bank {bank}"), |bank| bank.name.clone())
        };
        let need = &needs[position];
        Error::UnreachableBank {
            buffer: need.buffer.map_or("a slice".into(), Tag::to_string),
            bank: match need.bank.zip(need.fixed_by) {
                Some((bank, reason)) => format!("{}, {reason}", name(&bank)),
                None => "use by another argument that is wired elsewhere".into(),
            },
            arg: format!("`{}` of kernel {}", need.arg, unit.label),
            reachable: unit.banks.get(&need.arg.index).into_iter().flatten().map(name).collect(),
        }
    }
}
