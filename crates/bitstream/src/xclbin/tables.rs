//! An xclbin's binary tables: banks, compute units, their wiring, clocks and monitors.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    CLOCK_FREQ_TOPOLOGY, CONNECTIVITY, DEBUG_IP_LAYOUT, GROUP_CONNECTIVITY, GROUP_TOPOLOGY,
    IP_LAYOUT, MEM_TOPOLOGY, Sections,
};
use crate::region::{Damage, Region};
use crate::{Bank, Clock, Description, KernelInfo, Stream, StreamEnd, UnitInfo};

const STREAM_MEMORY_TYPES: [u8; 2] = [3, 9];
const COMPUTE_UNIT_TYPES: [u32; 2] = [1, 7];
/// No bank has 256 GiB. A size this large is in bytes, as PYNQ and `sw_emu` builds state it.
const TOO_MANY_KIB: u64 = 1 << 28;
const AP_CTRL_NONE: u8 = 2;
const NO_REGISTERS: u64 = u64::MAX;
const MONITOR_TYPES: [u8; 3] = [3, 7, 8];

/// For each IP_LAYOUT row that is a compute unit, the positions of its kernel and of itself.
type UnitRows = HashMap<u32, (usize, usize)>;

pub(super) fn read(sections: &Sections<'_>, design: &mut Description) -> Result<(), Damage> {
    // XRT numbers the banks by the GROUP tables where a file has them.
    let mut streams = BTreeMap::new();
    if let Some(table) = sections.get(GROUP_TOPOLOGY).or(sections.get(MEM_TOPOLOGY)) {
        streams = read_memories(table, design)?;
    }
    if let Some(table) = sections.get(IP_LAYOUT) {
        let units = read_units(table, design)?;
        if let Some(table) = sections.get(GROUP_CONNECTIVITY).or(sections.get(CONNECTIVITY)) {
            read_connections(table, &units, &mut streams, design)?;
        }
    }
    design.streams = streams.into_values().filter(|stream| !stream.ends.is_empty()).collect();
    if let Some(table) = sections.get(CLOCK_FREQ_TOPOLOGY)
        && let Some(clocks) = design.optional(clocks(table))
    {
        design.clocks = clocks;
    }
    design.profiling_counters = match sections.get(DEBUG_IP_LAYOUT) {
        Some(table) => design.optional(has_monitors(table)),
        None => Some(false),
    };
    Ok(())
}

/// Records the banks, and returns the streams by their row.
fn read_memories(
    table: Region<'_>,
    design: &mut Description,
) -> Result<BTreeMap<u32, Stream>, Damage> {
    let mut streams = BTreeMap::new();
    for (index, row) in (0..).zip(table.rows("the memories", 8, table.u32(0)?.into(), 40)?) {
        let name = row.string(24, 16)?;
        if STREAM_MEMORY_TYPES.contains(&row.u8(0)?) {
            streams.insert(index, Stream { name, ends: Vec::new() });
        } else {
            let stated = row.u64(8)?;
            let size = if stated < TOO_MANY_KIB { stated * 1024 } else { stated };
            let (address, used) = (Some(row.u64(16)?), row.u8(1)? != 0);
            design.banks.push(Bank {
                index,
                name,
                size,
                address,
                used,
                channel: None,
                memory: None,
            });
        }
    }
    Ok(streams)
}

/// The table outranks the XML, whose units are all that older emulation files have.
fn read_units(table: Region<'_>, design: &mut Description) -> Result<UnitRows, Damage> {
    let kernels = &mut design.kernels;
    let mut positions: HashMap<String, usize> =
        kernels.iter().enumerate().map(|(at, kernel)| (kernel.name.clone(), at)).collect();
    let in_xml = kernels.clone();
    let mut units_in_xml: HashMap<&String, Vec<&str>> = in_xml
        .iter()
        .map(|kernel| (&kernel.name, kernel.units.iter().rev().map(|unit| &*unit.name).collect()))
        .collect();
    let mut listed = BTreeSet::new();
    let mut rows = UnitRows::new();
    for (index, row) in (0..).zip(table.rows("the units", 8, table.u32(0)?.into(), 80)?) {
        let full_name = row.string(16, 64)?;
        // Some old files give only the kernel's name.
        let Some((kernel_name, unit_name)) = full_name.split_once(':').or_else(|| {
            let in_xml = units_in_xml.get_mut(&full_name)?.pop()?;
            Some((&*full_name, in_xml))
        }) else {
            continue;
        };
        let ip_type = row.u32(0)?;
        if !COMPUTE_UNIT_TYPES.contains(&ip_type) {
            continue;
        }
        let position = *positions.entry(kernel_name.to_owned()).or_insert_with(|| {
            kernels.push(KernelInfo { name: kernel_name.to_owned(), ..KernelInfo::default() });
            kernels.len() - 1
        });
        let kernel = &mut kernels[position];
        if listed.insert(position) {
            kernel.units.clear();
        }
        // A user-managed kernel has this protocol here too.
        kernel.autorun |=
            ip_type == COMPUTE_UNIT_TYPES[0] && row.u8(5)? == AP_CTRL_NONE && !kernel.user_managed;
        rows.insert(index, (position, kernel.units.len()));
        let address = Some(row.u64(8)?).filter(|&address| address != NO_REGISTERS);
        kernel.units.push(UnitInfo { name: unit_name.to_owned(), address, ..UnitInfo::default() });
    }
    Ok(rows)
}

fn read_connections(
    table: Region<'_>,
    units: &UnitRows,
    streams: &mut BTreeMap<u32, Stream>,
    design: &mut Description,
) -> Result<(), Damage> {
    let rows = table.rows("the connections", 4, table.u32(0)?.into(), 12)?;
    let fields = |row: &Region<'_>| Ok((row.u32(4)?, row.u32(0)?, row.u32(8)?));
    let mut connections: Vec<_> = rows.iter().map(fields).collect::<Result<_, Damage>>()?;
    fpgart_base::order::sort(&mut connections);
    connections.dedup();
    for (unit_row, arg, memory) in connections {
        let Some(&(kernel, unit)) = units.get(&unit_row) else { continue };
        let kernel = &mut design.kernels[kernel];
        let unit = &mut kernel.units[unit];
        if let Some(stream) = streams.get_mut(&memory) {
            stream.ends.push(StreamEnd {
                kernel: kernel.name.clone(),
                unit: unit.name.clone(),
                arg,
            });
        } else if design.banks.binary_search_by_key(&memory, |bank| bank.index).is_ok() {
            unit.banks.entry(arg).or_default().push(memory);
        } else if !design.banks.is_empty() {
            let why = format!("{} is wired to memory {memory}, which is not listed", unit.name);
            return Err(table.malformed(why));
        }
    }
    Ok(())
}

fn clocks(table: Region<'_>) -> Result<Vec<Clock>, Damage> {
    let rows = table.rows("the clocks", 2, table.u16(0)?.into(), 136)?;
    rows.iter()
        .map(|row| Ok(Clock { name: row.string(8, 128)?, mhz: row.u16(0)?.into() }))
        .collect()
}

fn has_monitors(table: Region<'_>) -> Result<bool, Damage> {
    let rows = table.rows("the monitors", 8, table.u16(0)?.into(), 144)?;
    Ok(rows.iter().any(|row| row.u8(0).is_ok_and(|kind| MONITOR_TYPES.contains(&kind))))
}
