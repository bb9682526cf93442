//! A board's memories as banks, and the banks that each argument reaches.
//!
//! A memory, such as `DDR` or `HBM3`, has one channel or more, and each is a bank: `DDR[1]`. Where
//! there are several memories, one that has several channels is also a bank as a whole: `DDR`.

use std::collections::HashMap;
use std::sync::Arc;

use crate::xml::Element;
use crate::{ArgInfo, ArgKind, Bank, Description, GlobalMemory};

/// The runtime leaves this much unused at address 0.
const NULL_BYTES: u64 = 1024;
/// These bound the work that a damaged file causes. The runtime has room for 32 memories.
const MAX_MEMORIES: usize = 64;
const MAX_CHANNELS: usize = 64;

/// What the kernel interface says about memories.
#[derive(Debug, Default)]
pub(super) struct Wiring {
    /// Their names and the runtime's numbers for them, with the default memory first. Old versions
    /// list none.
    pub memories: Vec<(String, u32)>,
    pub locations: Locations,
}

/// By kernel, the `buffer_location` of each argument.
pub(super) type Locations = HashMap<String, Vec<Option<String>>>;

fn location_of<'a>(arg: &ArgInfo, locations: &'a [Option<String>]) -> Option<&'a str> {
    locations.get(arg.index as usize)?.as_deref()
}

fn name_of(memory: &Element) -> String {
    memory.text("name").unwrap_or_else(|| "DDR".into())
}

/// The host's own memory is listed too, on a board that can share it.
fn is_on_board(memory: &&Element) -> bool {
    memory.text("allocation_type").is_none_or(|kinds| kinds.contains("device"))
}

/// Each channel's address and size.
fn channels_of(memory: &Element) -> Vec<(Option<u64>, u64)> {
    let range = |channel: &Element| Some((channel.number("address"), channel.number("size")?));
    memory.children("interface").filter_map(range).take(MAX_CHANNELS).collect()
}

/// Adds the banks of `board_spec.xml` to a design whose kernels have been read.
pub(super) fn read(spec: &Element, wiring: &Wiring, design: &mut Description) {
    let listed = || spec.children("global_mem").take(MAX_MEMORIES);
    let are_several = listed().filter(is_on_board).count() > 1;
    let by_spec = || {
        let default = listed().filter(|memory| memory.get("default") == "1");
        let others = listed().filter(|memory| memory.get("default") != "1");
        default.chain(others).map(name_of).zip(0..).collect()
    };
    let order = if wiring.memories.is_empty() { &by_spec() } else { &wiring.memories };
    let mut wholes = Vec::new();
    for element in listed() {
        let (name, channels) = (name_of(element), channels_of(element));
        let size = channels.iter().fold(0, |sum, (_, size)| size.saturating_add(sum));
        let start = channels.iter().filter_map(|&(address, _)| address).min();
        let position = order.iter().position(|(known, _)| *known == name).filter(|_| are_several);
        let memory = position.map(|position| {
            Arc::new(GlobalMemory {
                name: name.clone(),
                location: order[position].1,
                is_default: position == 0,
                room: size.saturating_sub(if start == Some(0) { NULL_BYTES } else { 0 }),
                named_by: argument_in(&name, wiring, design),
            })
        });
        let (name, has_parts) = (format!("{name:.32}"), channels.len() > 1);
        let whole =
            Bank { index: 0, name, size, address: start, used: true, channel: None, memory };
        for (number, &(address, size)) in channels.iter().enumerate() {
            // The runtime counts channels from the lowest address.
            let lower = (0..channels.len()).filter(|&at| (channels[at].0, at) < (address, number));
            let channel = has_parts.then_some(lower.count() as u32);
            let (index, name) = (design.banks.len() as u32, format!("{}[{number}]", whole.name));
            design.banks.push(Bank { index, name, size, address, channel, ..whole.clone() });
        }
        if has_parts && whole.memory.is_some() {
            wholes.push(whole);
        }
    }
    for whole in wholes {
        design.banks.push(Bank { index: design.banks.len() as u32, ..whole });
    }
    wire_arguments(wiring, design);
}

/// A global argument whose `buffer_location` is this memory.
fn argument_in(memory: &str, wiring: &Wiring, design: &Description) -> Option<(String, u32)> {
    design.kernels.iter().find_map(|kernel| {
        let locations = wiring.locations.get(&kernel.name)?;
        let mut global = kernel.args.iter().filter(|arg| arg.kind == ArgKind::Global);
        let arg = global.find(|arg| location_of(arg, locations) == Some(memory))?;
        Some((kernel.name.clone(), arg.index))
    })
}

fn wire_arguments(wiring: &Wiring, design: &mut Description) {
    for kernel in &mut design.kernels {
        let locations = wiring.locations.get(&kernel.name);
        for arg in kernel.args.iter_mut().filter(|arg| arg.is_buffer()) {
            let location = locations.and_then(|locations| location_of(arg, locations));
            let is_wanted = |memory: &GlobalMemory| {
                location.map_or(memory.is_default, |name| name == memory.name)
            };
            let reached =
                design.banks.iter().filter(|bank| bank.memory.as_deref().is_some_and(is_wanted));
            arg.banks = reached.map(|bank| bank.index).take(MAX_CHANNELS + 1).collect();
        }
    }
}
