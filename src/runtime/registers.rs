//! The registers of a compute unit that no driver starts.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use fpgart_bitstream::{ArgKind, Register};
use fpgart_opencl::xrt::UnitRegisters;
use parking_lot::Mutex;

use super::allocation::Allocation;
use super::{Arg, Buffer, Kernel};
use crate::{Error, Result};

const WORD: usize = 4;

/// Why a unit's registers cannot be used as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum RegisterError {
    /// The unit cannot be reserved for the host.
    #[error("cannot use the registers of {unit}: {why}")]
    Unavailable { unit: String, why: String },
    /// The xclbin lists no register of that name.
    #[error("{unit} has no register \"{name}\"; it has {}", fpgart_base::text::list(known))]
    Unknown { unit: String, name: String, known: Vec<String> },
    /// The value is of another kind or size than the register.
    #[error("register {name} of {unit} holds {expected}, not {given}")]
    Mismatch { unit: String, name: String, expected: String, given: String },
    /// The driver refused the offset.
    #[error(
        "cannot reach offset {offset:#x} of {unit}, which must be a multiple of 4 inside its registers: {why}"
    )]
    Refused { unit: String, offset: u32, why: String },
}

/// A register, by the name that the xclbin gives it or by its offset in bytes. It converts from both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterId<'a> {
    /// An argument's name.
    Name(&'a str),
    /// An offset from the unit's base address.
    Offset(u32),
}

impl<'a> From<&'a str> for RegisterId<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl From<u32> for RegisterId<'_> {
    fn from(offset: u32) -> Self {
        Self::Offset(offset)
    }
}

/// The control registers of one compute unit of a user-managed or free-running kernel.
///
/// The unit is reserved for this handle until it is dropped. fpgart cannot see what the unit does,
/// so reads and writes of its buffers do not wait for it.
///
/// ```no_run
/// let design = fpgart::load("counter")?;
/// let (registers, out) = (design.kernel("count")?.registers()?, design.device().buffer::<u32>(64)?);
/// registers.write_address("out", &out)?;
/// registers.write("n", 64_u32)?;
/// registers.write(0x00, 1_u32)?; // ap_start
/// while registers.read::<u32>(0x00)? & 2 == 0 {} // ap_done
/// let counts = out.to_vec()?;
/// # Ok::<(), fpgart::Error>(())
/// ```
pub struct Registers {
    unit: UnitRegisters,
    /// By register. The unit may use them for as long as it has their addresses.
    buffers: Mutex<BTreeMap<u32, Arc<Allocation>>>,
    name: String,
    kernel: Kernel,
}

impl Kernel {
    /// The registers of its only compute unit, or of the one that [`Self::on_unit`] has named.
    pub fn registers(&self) -> Result<Registers> {
        let (info, state) = (self.info(), &self.design.device().0);
        let refuse = |why: &str| {
            Err(RegisterError::Unavailable { unit: info.name.clone(), why: why.into() }.into())
        };
        let unit = match (&info.units[..], self.unit) {
            ([], _) => return refuse(&format!("{} has none", state.info)),
            _ if !info.autorun && !info.user_managed => {
                return refuse("XRT starts this kernel itself, so launch it");
            }
            (units, Some(position)) => &units[position],
            ([only], None) => only,
            (units, None) => {
                let names = Vec::from_iter(units.iter().map(|unit| &*unit.name));
                return refuse(&format!("name one of its units: {}", names.join(", ")));
            }
        };
        if unit.address.is_none() {
            return refuse("it was built with no control interface");
        }
        let name = format!("{}:{}", info.name, unit.name);
        match state.driver().registers(
            state.context.device,
            &state.info,
            self.design.description(),
            &name,
        ) {
            Ok(unit) => {
                Ok(Registers { unit, buffers: Mutex::default(), name, kernel: self.clone() })
            }
            Err(why) => Err(RegisterError::Unavailable { unit: name, why }.into()),
        }
    }
}

impl Registers {
    /// Reads a value of one word or several, the lowest first.
    pub fn read<'a, T: Pod>(&self, register: impl Into<RegisterId<'a>>) -> Result<T> {
        let mut value = T::zeroed();
        self.read_bytes(register, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    /// Writes a value of one word or several, the lowest first.
    pub fn write<'a, T: Pod>(&self, register: impl Into<RegisterId<'a>>, value: T) -> Result<()> {
        self.write_bytes(register, bytemuck::bytes_of(&value))
    }

    /// [`Self::read`], for a size that is known only at run time.
    pub fn read_bytes<'a>(
        &self,
        register: impl Into<RegisterId<'a>>,
        value: &mut [u8],
    ) -> Result<()> {
        let start = self.offset_of(register.into(), value.len())?;
        for (offset, part) in word_offsets(start).zip(value.chunks_mut(WORD)) {
            let word = self.unit.read(offset).map_err(self.refusal(offset))?;
            part.copy_from_slice(&word.to_le_bytes()[..part.len()]);
        }
        Ok(())
    }

    /// [`Self::write`], for a size that is known only at run time.
    pub fn write_bytes<'a>(&self, register: impl Into<RegisterId<'a>>, value: &[u8]) -> Result<()> {
        let start = self.offset_of(register.into(), value.len())?;
        for (offset, part) in word_offsets(start).zip(value.chunks(WORD)) {
            let mut word = [0; WORD];
            word[..part.len()].copy_from_slice(part);
            self.unit.write(offset, u32::from_le_bytes(word)).map_err(self.refusal(offset))?;
        }
        Ok(())
    }

    /// Puts a buffer in a bank that this pointer argument reaches, and writes its address there.
    ///
    /// Its memory stays in place, even if the buffer is dropped, until the register gets another
    /// buffer or this handle is dropped.
    pub fn write_address<T: Pod>(&self, name: &str, buffer: &Buffer<T>) -> Result<()> {
        let register = self.named(name)?;
        let args = &self.kernel.info().args;
        let arg = args.iter().find(|arg| Some(arg.index) == register.arg);
        let Some(arg) = arg.filter(|arg| arg.kind != ArgKind::Value) else {
            return Err(self.mismatch(register, "a value".into(), "a buffer's address".into()));
        };
        let allocation = self.kernel.place_for(arg, &Arg::from(buffer))?;
        let address = address_of(&allocation, buffer)?.to_le_bytes();
        let (low, high) = address.split_at((register.size as usize).min(address.len()));
        if high.iter().any(|&byte| byte != 0) {
            let given = format!("the address {:#x}", u64::from_le_bytes(address));
            return Err(self.mismatch(register, format!("{} bytes", register.size), given));
        }
        self.write_bytes(register.offset, low)?;
        self.buffers.lock().insert(register.offset, allocation);
        Ok(())
    }

    /// The register of that name, as the xclbin describes it.
    pub fn named(&self, name: &str) -> Result<&Register> {
        let all = &self.kernel.info().registers;
        // HLS renames `out` to `out_r`.
        let spelt = |name: &str| all.iter().find(|register| register.name == name);
        spelt(name).or_else(|| spelt(&format!("{name}_r"))).ok_or_else(|| {
            let known = all.iter().map(|register| register.name.clone()).collect();
            RegisterError::Unknown { unit: self.name.clone(), name: name.into(), known }.into()
        })
    }

    fn offset_of(&self, register: RegisterId<'_>, size: usize) -> Result<u32> {
        let register = match register {
            RegisterId::Offset(offset) => return Ok(offset),
            RegisterId::Name(name) => self.named(name)?,
        };
        match size.div_ceil(WORD) == (register.size as usize).div_ceil(WORD) {
            true => Ok(register.offset),
            false => {
                Err(self.mismatch(register, format!("{} bytes", register.size), size.to_string()))
            }
        }
    }

    fn mismatch(&self, register: &Register, expected: String, given: String) -> Error {
        let (unit, name) = (self.name.clone(), register.name.clone());
        RegisterError::Mismatch { unit, name, expected, given }.into()
    }

    fn refusal(&self, offset: u32) -> impl FnOnce(std::io::Error) -> RegisterError {
        move |why| RegisterError::Refused { unit: self.name.clone(), offset, why: why.to_string() }
    }
}

fn word_offsets(start: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(start), |offset| Some(offset.saturating_add(WORD as u32)))
}

fn address_of<T: Pod>(allocation: &Allocation, buffer: &Buffer<T>) -> Result<u64> {
    let unsupported = || Error::Unsupported {
        device: buffer.device().info().to_string(),
        feature: "device addresses",
    };
    let address = allocation.memory.device_address().ok_or_else(unsupported)?;
    address.map_err(Error::during(format_args!("get the address of {}", allocation.tag)))
}

impl<T: Pod> Buffer<T> {
    /// Its address on a Xilinx card, for a unit's registers or for a table that a kernel reads.
    ///
    /// It must have a bank, from [`Device::buffer_in_bank`](crate::Device::buffer_in_bank) or from
    /// a launch, and then stays in that bank. The address holds until another design is loaded.
    pub fn device_address(&self) -> Result<u64> {
        let no_bank = || Error::NoBank { buffer: self.storage.tag.to_string() };
        // Holding it keeps the buffer from moving meanwhile.
        let allocation = self.storage.allocation()?.ok_or_else(no_bank)?;
        let address = address_of(&allocation, self)?;
        *self.storage.fixed_in.lock() = self.bank();
        Ok(address)
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Registers({})", self.name)
    }
}
