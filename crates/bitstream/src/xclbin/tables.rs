//! An xclbin's binary tables: banks, compute units, their wiring, clocks and monitors.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::layout::{
    AP_CTRL_NONE, CLOCKS, CONNECTIONS, ClockFreq, Connection, IP_CONTROL_SHIFT, IP_KERNEL,
    MEMORIES, MONITORS, NO_REGISTERS, UNITS,
};
use super::{
    CLOCK_FREQ_TOPOLOGY, CONNECTIVITY, DEBUG_IP_LAYOUT, GROUP_CONNECTIVITY, GROUP_TOPOLOGY,
    IP_LAYOUT, MEM_TOPOLOGY, Sections,
};
use crate::layout::{LE, string};
use crate::region::{Damage, Region};
use crate::{Bank, Clock, Description, KernelInfo, Stream, StreamEnd, UnitInfo};

const STREAM_MEMORY_TYPES: [u8; 2] = [3, 9];
const IP_PS_KERNEL: u32 = 7;
/// No bank has 256 GiB. A size this large is in bytes, as PYNQ and `sw_emu` builds state it.
const TOO_MANY_KIB: u64 = 1 << 28;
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
    for (index, row) in (0..).zip(MEMORIES.read(table)?) {
        let name = string(&row.m_tag);
        if STREAM_MEMORY_TYPES.contains(&row.m_type) {
            streams.insert(index, Stream { name, ends: Vec::new() });
        } else {
            let stated = row.m_size.get(LE);
            let size = if stated < TOO_MANY_KIB { stated * 1024 } else { stated };
            let (address, used) = (Some(row.m_base_address.get(LE)), row.m_used != 0);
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
    for (index, row) in (0..).zip(UNITS.read(table)?) {
        let full_name = string(&row.m_name);
        // Some old files give only the kernel's name.
        let Some((kernel_name, unit_name)) = full_name.split_once(':').or_else(|| {
            let in_xml = units_in_xml.get_mut(&full_name)?.pop()?;
            Some((&*full_name, in_xml))
        }) else {
            continue;
        };
        let ip_type = row.m_type.get(LE);
        if ![IP_KERNEL, IP_PS_KERNEL].contains(&ip_type) {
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
        let protocol = (row.properties.get(LE) >> IP_CONTROL_SHIFT) as u8;
        // A user-managed kernel has this protocol here too.
        kernel.autorun |= ip_type == IP_KERNEL && protocol == AP_CTRL_NONE && !kernel.user_managed;
        rows.insert(index, (position, kernel.units.len()));
        let address = Some(row.m_base_address.get(LE)).filter(|&address| address != NO_REGISTERS);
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
    let fields = |row: &Connection| {
        [row.m_ip_layout_index, row.arg_index, row.mem_data_index].map(|field| field.get(LE))
    };
    let mut connections = Vec::from_iter(CONNECTIONS.read(table)?.iter().map(fields));
    fpgart_base::order::sort(&mut connections);
    connections.dedup();
    for [unit_row, arg, memory] in connections {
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
    let clock =
        |row: &ClockFreq| Clock { name: string(&row.m_name), mhz: row.m_freq_Mhz.get(LE).into() };
    Ok(CLOCKS.read(table)?.iter().map(clock).collect())
}

fn has_monitors(table: Region<'_>) -> Result<bool, Damage> {
    Ok(MONITORS.read(table)?.iter().any(|row| MONITOR_TYPES.contains(&row.m_type)))
}
