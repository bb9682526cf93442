//! A platform's banks, in the order in which hosts count them, and what `sp` options name of them.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Result, anyhow};
use fpgart_bitstream::xclbin::write::Memory;

use crate::sdk::platform::Platform;

const PLRAM_BANKS: u32 = 6;

/// Banks of one kind, which lie one after the other.
struct Family {
    name: String,
    rows: Range<u32>,
}

pub struct Memories {
    platform: String,
    families: Vec<Family>,
    banks: Vec<Memory>,
    /// The first and the last row of each.
    groups: Vec<(u32, u32)>,
}

/// `HBM[2:5]` is `HBM` with 2 and 5. `bank1` is an older name of `DDR[1]`.
fn parse(memory: &str) -> Option<(String, Option<(u32, u32)>)> {
    let memory = memory.to_uppercase();
    // A suffix may follow, which chooses a path through the switch.
    let (name, range) = match (memory.split_once('['), memory.strip_prefix("BANK")) {
        (Some((name, rest)), _) => (name, rest.split_once(']')?.0),
        (None, Some(number)) => ("DDR", number),
        (None, None) => return Some((memory, None)),
    };
    let (first, last) = range.split_once(':').unwrap_or((range, range));
    Some((name.into(), Some((first.parse().ok()?, last.parse().ok()?))))
}

impl Memories {
    /// A platform that is not known has whatever memories are `named`.
    pub fn of<'a>(platform: &Platform, named: impl Iterator<Item = &'a str>) -> Self {
        let named = BTreeSet::from_iter(
            named.filter(|_| !platform.is_known()).filter_map(parse).map(|it| it.0),
        );
        let hbm_banks = if named.contains("HBM") { 32 } else { platform.card.hbm_banks };
        let hbm_bytes = if platform.card.part.contains("u55") || !platform.is_known() {
            512 << 20
        } else {
            256 << 20
        };
        let usual = [
            ("HBM", hbm_banks, hbm_bytes),
            ("DDR", platform.card.ddr_banks, 16 << 30),
            ("PLRAM", PLRAM_BANKS, 128 << 10),
            ("HOST", 1, 16 << 30),
        ];
        let others = named
            .iter()
            .filter(|name| usual.iter().all(|it| it.0 != *name))
            .map(|name| (&**name, 1, 16 << 30));
        let (mut families, mut banks) = (Vec::new(), Vec::new());
        for (position, (name, count, size)) in
            (0_u64..).zip(usual.into_iter().chain(others)).filter(|it| it.1.1 > 0)
        {
            let first = banks.len() as u32;
            banks.extend((0..count).map(|index| {
                // XRT finds the bank of an old host's flag by this name.
                let name = if name == "DDR" && first == 0 {
                    format!("bank{index}")
                } else {
                    format!("{name}[{index}]")
                };
                Memory { name, address: (position << 38) + u64::from(index) * size, size }
            }));
            families.push(Family { name: name.into(), rows: first..first + count });
        }
        Self { platform: platform.name.clone(), families, banks, groups: Vec::new() }
    }

    /// Follows the lines of a Tcl script for the link, such as `update_plram_specification … PLRAM_MEM01 { SIZE 2M … }`.
    pub fn resize_plram(&mut self, script: &str) {
        for call in script.split("update_plram_specification").skip(1) {
            let mut words = call
                .split(|it: char| it.is_whitespace() || "{}".contains(it))
                .filter(|it| !it.is_empty());
            let index = words.find_map(|it| it.strip_prefix("PLRAM_MEM")?.parse::<u32>().ok());
            let size = words.skip_while(|it| *it != "SIZE").nth(1).and_then(|it| {
                let (number, shift) = it
                    .strip_suffix('M')
                    .map(|it| (it, 20))
                    .or(it.strip_suffix('K').map(|it| (it, 10)))?;
                Some(u64::from(number.parse::<u16>().ok()?) << shift)
            });
            let rows = index.and_then(|index| self.rows(&format!("PLRAM[{index}]")));
            if let Some((rows, size)) = rows.zip(size) {
                let row = rows.start as usize;
                let growth = size.saturating_sub(self.banks[row].size);
                self.banks[row].size = size;
                let later =
                    self.banks[row + 1..].iter_mut().take_while(|it| it.name.starts_with("PLRAM"));
                later.for_each(|bank| bank.address += growth);
            }
        }
    }

    /// The rows that an argument reaches. Which bank is the default differs between releases of
    /// a platform, so one that names none reaches all the banks of the first kind.
    pub fn reached<'a>(&mut self, named: impl Iterator<Item = &'a str>) -> Result<Vec<u32>> {
        let mut rows = BTreeSet::new();
        for memory in named {
            rows.extend(self.rows(memory).ok_or_else(|| {
                let all =
                    self.families.iter().map(|it| format!("{}[0:{}]", it.name, it.rows.len() - 1));
                anyhow!(
                    "cannot link: platform {} has no memory {memory}, only {}",
                    self.platform,
                    Vec::from_iter(all).join(", ")
                )
            })?);
        }
        let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else {
            return Ok(self.families[0].rows.clone().collect());
        };
        let is_one_kind =
            self.families.iter().any(|it| it.rows.contains(&first) && it.rows.contains(&last));
        if first < last && rows.len() as u32 == last - first + 1 && is_one_kind {
            self.groups.extend((!self.groups.contains(&(first, last))).then_some((first, last)));
            let group = self.groups.iter().position(|&it| it == (first, last)).unwrap_or_default();
            rows.insert((self.banks.len() + group) as u32);
        }
        Ok(rows.into_iter().collect())
    }

    fn rows(&self, memory: &str) -> Option<Range<u32>> {
        let (name, range) = parse(memory)?;
        let all = self.families.iter().find(|it| it.name == name)?.rows.clone();
        let Some((first, last)) = range else { return Some(all) };
        (first <= last && (last as usize) < all.len())
            .then(|| all.start + first..all.start + last + 1)
    }

    /// The banks, and the groups of them.
    pub fn into_rows(self) -> (Vec<Memory>, Vec<Memory>) {
        let group = |&(first, last): &(u32, u32)| {
            let Memory { address, size, .. } = self.banks[first as usize];
            Memory { name: "MBG".into(), address, size: size * u64::from(last - first + 1) }
        };
        let groups = self.groups.iter().map(group).collect();
        (self.banks, groups)
    }
}
