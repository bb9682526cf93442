//! Things by name, in the order in which they were first met, and not too many of them.

use std::collections::HashMap;

use fpgart_bitstream::MAX_ROWS;

pub(super) struct Named<T> {
    pub items: Vec<T>,
    positions: HashMap<String, usize>,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { items: Vec::new(), positions: HashMap::new() }
    }
}

impl<T> Named<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.positions.get(name).map(|&position| &self.items[position])
    }

    pub fn position(&mut self, name: &str, new: impl FnOnce() -> T) -> Result<usize, String> {
        match self.positions.get(name) {
            Some(&position) => Ok(position),
            None if self.items.len() == MAX_ROWS => {
                Err(format!("there are more names than the limit of {MAX_ROWS}"))
            }
            None => {
                self.positions.insert(name.into(), self.items.len());
                self.items.push(new());
                Ok(self.items.len() - 1)
            }
        }
    }

    pub fn entry(&mut self, name: &str, new: impl FnOnce() -> T) -> Result<&mut T, String> {
        self.position(name, new).map(|position| &mut self.items[position])
    }
}
