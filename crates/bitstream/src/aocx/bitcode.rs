//! Walks the blocks and records of LLVM bitcode.
//!
//! The crates that do this size their allocations by the file's own counts, so a damaged file
//! could abort the host program.

use std::collections::HashMap;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;
const BLOCK_INFO: u64 = 0;
const SET_BLOCK_ID: u64 = 1;
const DEEPEST_BLOCK: usize = 8;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: u64,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    fn fixed(&mut self, width: u64) -> Option<u64> {
        if width > 32 || self.position + width > self.bytes.len() as u64 * 8 {
            return None;
        }
        let window = self.bytes[(self.position / 8) as usize..].iter().take(5);
        let word = window.rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let value = word >> (self.position % 8) & ((1 << width) - 1);
        self.position += width;
        Some(value)
    }

    /// A number in chunks whose top bit says that another follows.
    pub fn variable(&mut self, width: u64) -> Option<u64> {
        let payload = width.checked_sub(1).filter(|&bits| bits > 0)?;
        let mut value = 0;
        for shift in (0..64).step_by(usize::try_from(payload).ok()?) {
            let chunk = self.fixed(width)?;
            value |= (chunk & !(1 << payload)) << shift;
            if chunk >> payload == 0 {
                return Some(value);
            }
        }
        None
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }

    fn blob(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.variable(6)?).ok()?;
        self.align();
        let blob = self.bytes.get(usize::try_from(self.position / 8).ok()?..)?.get(..length)?;
        self.position += length as u64 * 8;
        self.align();
        Some(blob)
    }
}

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u64),
    Variable(u64),
    Char6,
    Array,
    Blob,
}

pub(super) enum Item<'a, 'r> {
    /// A block begins.
    Enter(u64),
    Record {
        /// The ids of the blocks around it, outermost first.
        blocks: &'r [u64],
        code: u64,
        fields: &'r [u64],
        blob: &'a [u8],
    },
}

struct Walker<'a, F> {
    bits: Bits<'a>,
    blocks: Vec<u64>,
    /// The abbreviations that every block of an id starts with.
    shared: HashMap<u64, Vec<Vec<Operand>>>,
    /// Operands may take no bits at all, so work is bounded apart from the input's length.
    operands_left: u64,
    visit: F,
}

/// Returns `None` if the bitcode is damaged or `visit` gives up.
pub(super) fn walk<'a>(
    bytes: &'a [u8],
    visit: impl FnMut(Item<'a, '_>) -> Option<()>,
) -> Option<()> {
    let bits = Bits::new(bytes.strip_prefix(b"BC\xc0\xde")?);
    let operands_left = bytes.len() as u64 * 8;
    let mut walker =
        Walker { bits, blocks: Vec::new(), shared: HashMap::new(), operands_left, visit };
    while walker.bits.fixed(2) == Some(ENTER_BLOCK) {
        walker.block()?;
    }
    Some(())
}

impl<'a, F: FnMut(Item<'a, '_>) -> Option<()>> Walker<'a, F> {
    fn block(&mut self) -> Option<()> {
        let (id, width) = (self.bits.variable(8)?, self.bits.variable(4)?);
        self.bits.align();
        let _words = self.bits.fixed(32)?;
        self.blocks.push(id);
        if self.blocks.len() > DEEPEST_BLOCK {
            return None;
        }
        (self.visit)(Item::Enter(id))?;
        let mut abbreviations = self.shared.get(&id).cloned().unwrap_or_default();
        self.spend(abbreviations.iter().map(|operands| operands.len() as u64 + 1).sum())?;
        let mut described_block = None;
        let mut fields = Vec::new();
        loop {
            fields.clear();
            let blob = match self.bits.fixed(width)? {
                END_BLOCK => break,
                ENTER_BLOCK => {
                    self.block()?;
                    continue;
                }
                DEFINE_ABBREVIATION => {
                    let abbreviation = self.abbreviation()?;
                    match described_block {
                        Some(block) => self.shared.entry(block).or_default().push(abbreviation),
                        None => abbreviations.push(abbreviation),
                    }
                    continue;
                }
                PLAIN_RECORD => self.record(
                    &[Operand::Variable(6), Operand::Array, Operand::Variable(6)],
                    &mut fields,
                )?,
                other => {
                    self.record(abbreviations.get(usize::try_from(other - 4).ok()?)?, &mut fields)?
                }
            };
            let (&code, fields) = fields.split_first()?;
            if (id, code) == (BLOCK_INFO, SET_BLOCK_ID) {
                described_block = fields.first().copied();
            }
            (self.visit)(Item::Record { blocks: &self.blocks, code, fields, blob })?;
        }
        self.bits.align();
        self.blocks.pop().map(drop)
    }

    fn abbreviation(&mut self) -> Option<Vec<Operand>> {
        let bits = &mut self.bits;
        (0..bits.variable(5)?)
            .map(|_| match bits.fixed(1)? {
                1 => bits.variable(8).map(Operand::Literal),
                _ => match bits.fixed(3)? {
                    1 => bits.variable(5).map(Operand::Fixed),
                    2 => bits.variable(5).map(Operand::Variable),
                    3 => Some(Operand::Array),
                    4 => Some(Operand::Char6),
                    5 => Some(Operand::Blob),
                    _ => None,
                },
            })
            .collect()
    }

    /// Appends the record's code and fields, and returns its blob.
    fn record(&mut self, operands: &[Operand], fields: &mut Vec<u64>) -> Option<&'a [u8]> {
        let mut operands = operands.iter().copied();
        while let Some(operand) = operands.next() {
            let (count, operand) = match operand {
                Operand::Blob => return self.bits.blob(),
                Operand::Array => (self.bits.variable(6)?, operands.next()?),
                scalar => (1, scalar),
            };
            self.spend(count)?;
            for _ in 0..count {
                fields.push(match operand {
                    Operand::Literal(value) => value,
                    Operand::Fixed(width) => self.bits.fixed(width)?,
                    Operand::Variable(width) => self.bits.variable(width)?,
                    Operand::Char6 => CHAR6[self.bits.fixed(6)? as usize].into(),
                    Operand::Array | Operand::Blob => return None,
                });
            }
        }
        Some(&[])
    }

    fn spend(&mut self, operands: u64) -> Option<()> {
        self.operands_left = self.operands_left.checked_sub(operands)?;
        Some(())
    }
}
