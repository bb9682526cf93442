//! The memory that a task is given: its arguments and its local variables.

use std::sync::atomic::Ordering;

use crate::abi::{Block, Item, Region, UNSET_BYTE, address};
use crate::launch::Argument;

pub(crate) struct Memory {
    /// The address of each argument's value.
    argument_table: Vec<u64>,
    _values: Vec<Block>,
    /// The address of each local variable, or 0 until the code asks for it.
    local_table: Vec<u64>,
    locals: Vec<Block>,
    regions: Vec<Region>,
}

impl Memory {
    /// `variables` is the number of local variables in the design.
    pub fn new(arguments: &[Argument], variables: usize) -> Result<Self, String> {
        let (mut values, mut locals, mut regions) = (Vec::new(), Vec::new(), Vec::new());
        for argument in arguments {
            let whole = |start: usize, size: usize| {
                (start.to_ne_bytes(), Region { start: start as u64, size: size as u64 })
            };
            let (pointer, region) = match *argument {
                Argument::Value(_) | Argument::Pipe(_) => Default::default(),
                Argument::Pointer(address, region) => (address.to_ne_bytes(), region),
                Argument::Buffer { ref start, size } => whole(start.load(Ordering::Acquire), size),
                Argument::Local(size) => {
                    let block = Block::new(size as u64)?;
                    let both = whole(block.start as usize, size);
                    locals.push(block);
                    both
                }
            };
            let value: &[u8] = if let Argument::Value(bytes) = argument { bytes } else { &pointer };
            let mut block = Block::new(value.len() as u64)?;
            block.bytes().copy_from_slice(value);
            values.push(block);
            regions.push(region);
        }
        let argument_table = values.iter().map(|block| block.start).collect();
        Ok(Self {
            argument_table,
            _values: values,
            local_table: vec![0; variables],
            locals,
            regions,
        })
    }

    /// Gives an item the addresses of the tables.
    pub fn show_to(&self, item: &Item) {
        item.args.set(address(self.argument_table.as_ptr()));
        item.locals.set(address(self.local_table.as_ptr()));
        item.regions.set(address(self.regions.as_ptr()));
        item.region_count.set(self.regions.len() as u64);
    }

    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    /// The tables must be shown again afterwards.
    pub fn allocate(&mut self, variable: usize, size: u64) -> Result<Region, String> {
        let mut block = Block::new(size)?;
        block.bytes().fill(UNSET_BYTE);
        let region = Region { start: block.start, size };
        self.local_table[variable] = block.start;
        self.regions.push(region);
        self.locals.push(block);
        Ok(region)
    }

    /// A group must not find what the one before has left.
    pub fn unset_locals(&mut self) {
        self.locals.iter_mut().for_each(|block| block.bytes().fill(UNSET_BYTE));
    }
}
