//! What a design file holds, in terms that are the same for every vendor.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ElementType, TypeInfo};

/// The kind of a design file, as its content shows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Xilinx's container, also under the name `.awsxclbin`.
    Xclbin,
    /// Intel's container, also under the names `.aocr` and `.aoco`.
    Aocx,
    /// ALICE O2's container of one binary per device.
    Qoclpb,
    /// fpgart's container of builds for several devices.
    Bundle,
    /// OpenCL C, or HLS C++.
    Source,
    /// SPIR-V.
    Spirv,
    /// A program binary that pocl wrote.
    Pocl,
    /// Another driver's program binary, which only that driver can read.
    #[default]
    Binary,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Xclbin => "a Xilinx xclbin",
            Self::Aocx => "an Intel aocx",
            Self::Qoclpb => "a QOCLPB container",
            Self::Bundle => "an fpgart bundle",
            Self::Source => "OpenCL C source",
            Self::Spirv => "SPIR-V",
            Self::Pocl => "a pocl program binary",
            Self::Binary => "a binary of unknown kind",
        })
    }
}

/// What a bitstream was built to run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// A board.
    Hardware,
    /// The kernels as host code: Xilinx's `sw_emu` or one of Intel's emulators.
    Emulation,
    /// The kernels as RTL: Xilinx's `hw_emu` or Intel's simulator.
    Simulation,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hardware => "hardware",
            Self::Emulation => "software emulation",
            Self::Simulation => "hardware simulation",
        })
    }
}

/// The facts that a design file states. A fact that the file does not hold is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The kind of file.
    pub format: Format,
    /// What it was built to run on.
    pub target: Option<Target>,
    /// Xilinx's platform name or Intel's board variant. Intel's fast emulator records none.
    pub board: Option<String>,
    /// The board that an emulation or simulation build stands in for.
    pub stands_for: Option<String>,
    /// The FPGA part.
    pub part: Option<String>,
    /// What identifies this build: the xclbin's uuid or the aocx's random hash.
    pub id: Option<String>,
    /// The shell interfaces that an xclbin needs, as 32 hex digits each.
    pub interface_uuids: Vec<String>,
    /// The timestamp of the shell that an xclbin was built against; 0 on current shells.
    pub shell_timestamp: Option<u64>,
    /// The release of the vendor's compiler.
    pub tool_version: Option<String>,
    /// The xclbin's major version, the aocx's autodiscovery version or the bundle's version.
    pub metadata_version: Option<u32>,
    /// Whether a signature is attached.
    pub signed: bool,
    /// Whether the file holds code for its target, and not only metadata.
    pub has_code: bool,
    /// Whether it is a flat xclbin with no overlay, which a Zynq or a Kria loads only as metadata.
    #[serde(skip)]
    #[doc(hidden)]
    pub is_flat: bool,
    /// Whether a stand-in for a vendor's compiler has built it, so that no board can run it.
    #[serde(skip)]
    #[doc(hidden)]
    pub is_for_fallback: bool,
    /// Whether it is a source in HLS C++.
    #[serde(skip)]
    #[doc(hidden)]
    pub is_cpp: bool,
    /// The kernels, without those that the vendor's tools add for themselves.
    pub kernels: Vec<KernelInfo>,
    /// The memory banks.
    pub banks: Vec<Bank>,
    /// The streams between kernels. Only an xclbin lists them.
    pub streams: Vec<Stream>,
    /// The clocks.
    pub clocks: Vec<Clock>,
    /// Whether profiling counters are built in.
    pub profiling_counters: Option<bool>,
    /// The paths of the source files embedded in it.
    pub sources: Vec<String>,
    /// The builds inside a bundle or a QOCLPB container.
    pub entries: Vec<Entry>,
    /// What could not be read, and so is missing above.
    pub notes: Vec<String>,
}

impl Description {
    pub(crate) fn new(format: Format) -> Self {
        Self { format, has_code: true, ..Self::default() }
    }

    /// Finds a kernel by name.
    pub fn kernel(&self, name: &str) -> Option<&KernelInfo> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }

    /// Finds a bank by its [`Bank::index`].
    pub fn bank(&self, index: u32) -> Option<&Bank> {
        self.banks.iter().find(|bank| bank.index == index)
    }

    /// Keeps the facts of a section that may be lost without losing the file.
    pub(crate) fn optional<T>(&mut self, facts: Result<T, super::Damage>) -> Option<T> {
        facts.map_err(|damage| self.notes.push(damage.to_string())).ok()
    }
}

/// One build inside a container.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its file name in a bundle, or its device's name in a QOCLPB container.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// The device's vendor, in a QOCLPB container.
    pub device_vendor: Option<String>,
    /// The device's address bits, in a QOCLPB container.
    pub address_bits: Option<u32>,
    /// Why it cannot be read, if it cannot.
    pub damage: Option<String>,
    /// What it holds.
    #[serde(flatten)]
    pub description: Description,
}

/// A kernel's signature and its place in the design.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Its name.
    pub name: String,
    /// Whether it starts by itself: Intel's `autorun` or Xilinx's free-running.
    pub autorun: bool,
    /// Its arguments, without those that the driver fills in.
    pub args: Vec<ArgInfo>,
    /// Whether it is known to need a global size.
    pub ndrange: bool,
    /// The work-group size that it was compiled for.
    pub required_local_size: Option<[usize; 3]>,
    /// Its compute units. Only an xclbin names them.
    pub units: Vec<UnitInfo>,
    /// Whether the host steers it through its registers, and no driver starts it.
    #[serde(default)]
    pub user_managed: bool,
    /// The control registers of each of its units. Only an xclbin lists them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub registers: Vec<Register>,
    /// Whether its xclbin shows that it uses an OpenCL pipe.
    #[serde(skip)]
    #[doc(hidden)]
    pub has_pipes: bool,
    /// Whether the host can exchange values with it as it runs, through `xrt::mailbox`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[doc(hidden)]
    pub has_mailbox: bool,
    /// Whether one start can run it many times, as `xrt::autostart` asks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[doc(hidden)]
    pub counts_restarts: bool,
}

impl KernelInfo {
    /// Whether it takes something from the host, and yet no driver starts it.
    pub fn is_steered_by_registers(&self) -> bool {
        let takes_something = || self.args.iter().any(|arg| arg.kind != ArgKind::Stream);
        self.user_managed || (self.autorun && takes_something())
    }
}

/// A value in the control registers of a compute unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Register {
    /// Its name: an argument's, a field's such as `params.gain`, or one that XRT fills in.
    pub name: String,
    /// Its offset in bytes.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// The index of the argument that it holds. `None` if XRT fills it in, as it does `group_id`.
    pub arg: Option<u32>,
    /// Where it starts in that argument's value, in bytes.
    pub offset_in_arg: u32,
}

/// How an argument reaches its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ArgKind {
    /// A scalar, vector or struct, by value.
    Value,
    /// A pointer to global memory.
    Global,
    /// A pointer to constant memory.
    Constant,
    /// A pointer to local memory; the host gives only its size.
    Local,
    /// A stream to another kernel; the host gives nothing.
    Stream,
    /// An image, a sampler, a pipe or another object that fpgart cannot pass.
    Object,
}

impl ArgKind {
    #[doc(hidden)]
    pub fn is_object_type(name: &str) -> bool {
        let is_image =
            ["image1d_", "image2d_", "image3d_"].iter().any(|stem| name.starts_with(stem));
        (is_image && name.ends_with("_t")) || matches!(name, "sampler_t" | "queue_t")
    }
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArgInfo {
    /// Its position for the driver, which counts streams too.
    pub index: u32,
    /// Its name. Intel's files hold none before release 16.1.
    pub name: Option<String>,
    /// How it is passed.
    pub kind: ArgKind,
    /// Its type as declared, such as `float4*`.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// The built-in type of the value, or of what the pointer points to.
    pub element: Option<ElementType>,
    /// The size in bytes of the value, or of what the pointer points to.
    pub size: Option<usize>,
    /// The layout of that value, with a struct's fields. It is filled in only on request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub type_info: Option<Box<TypeInfo>>,
    /// Whether the kernel is declared never to write through it.
    pub read_only: bool,
    /// On an Intel board with several memories, the indices of the banks that it reaches. An xclbin
    /// states this for each [unit](UnitInfo::banks).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub banks: Vec<u32>,
}

impl ArgInfo {
    #[doc(hidden)]
    pub fn new(index: u32, kind: ArgKind) -> Self {
        let read_only = kind == ArgKind::Constant;
        let (name, type_name, element, size, type_info, banks) = Default::default();
        Self { index, name, kind, type_name, element, size, type_info, read_only, banks }
    }

    /// Records the name and the declared type. An empty string means that it is not known.
    #[doc(hidden)]
    pub fn declared(mut self, name: &str, type_name: &str) -> Self {
        self.name = (!name.is_empty()).then(|| name.to_owned());
        self.type_name = (!type_name.is_empty()).then(|| type_name.to_owned());
        self.set_element(ElementType::parse(type_name));
        self
    }

    /// A size that the file states outranks the one that a type's name suggests.
    pub(crate) fn set_element(&mut self, element: Option<ElementType>) {
        self.element = element.filter(|element| self.size.is_none_or(|n| n == element.size()));
        self.size = self.size.or(self.element.map(ElementType::size));
    }

    /// Whether it takes a buffer.
    pub fn is_buffer(&self) -> bool {
        matches!(self.kind, ArgKind::Global | ArgKind::Constant)
    }

    /// Whether a host passes a value or memory for it.
    #[doc(hidden)]
    pub fn is_passed(&self) -> bool {
        !matches!(self.kind, ArgKind::Stream | ArgKind::Object)
    }

    /// Whether its type is declared by the name of a number, and so is no struct and no enum.
    #[doc(hidden)]
    pub fn is_plain(&self) -> bool {
        let name = self.type_name.as_deref().unwrap_or_default();
        (self.element.is_some() && ElementType::parse(name) == self.element)
            || ["ap_uint<", "ap_int<"].iter().any(|start| name.starts_with(start))
    }

    /// Whether `name` is its name, before or after Xilinx's HLS renamed `out` to `out_r`.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name.as_deref().is_some_and(|own| own == name || own.strip_suffix("_r") == Some(name))
    }
}

/// Prints as a declaration, such as `global const float* a`.
impl fmt::Display for ArgInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let says_const = self.type_name.as_ref().is_some_and(|name| name.contains("const "));
        f.write_str(match self.kind {
            ArgKind::Global if self.read_only && !says_const => "global const ",
            ArgKind::Global => "global ",
            ArgKind::Constant => "constant ",
            ArgKind::Local => "local ",
            _ => "",
        })?;
        match (&self.type_name, self.kind, self.size) {
            (Some(name), ..) => f.write_str(name)?,
            (None, ArgKind::Value, Some(size)) => write!(f, "<{size} bytes>")?,
            (None, ArgKind::Global | ArgKind::Constant | ArgKind::Local, _) => f.write_str("*")?,
            (None, ..) => f.write_str("?")?,
        }
        match &self.name {
            Some(name) => write!(f, " {name}"),
            None => write!(f, " #{}", self.index),
        }
    }
}

/// Prints as a signature, such as `scale(global float* x, uint n)`.
impl fmt::Display for KernelInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args: Vec<String> = self.args.iter().map(ArgInfo::to_string).collect();
        write!(f, "{}({})", self.name, args.join(", "))
    }
}

/// One copy of a kernel in the fabric.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UnitInfo {
    /// Its name, such as `vadd_1`.
    pub name: String,
    /// For each buffer argument's index, the indices of the banks that it reaches.
    pub banks: BTreeMap<u32, Vec<u32>>,
    /// The address of its registers. A free-running unit may have none.
    #[serde(default)]
    pub address: Option<u64>,
}

/// A memory bank.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bank {
    /// Its number for the driver.
    pub index: u32,
    /// Its name, such as `DDR[0]`.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// The address at which it starts on the card, if the file says.
    pub address: Option<u64>,
    /// Whether the design is wired to it.
    pub used: bool,
    /// On an Intel board, which channel of its memory it is. `None` if it is the whole memory.
    #[serde(skip)]
    #[doc(hidden)]
    pub channel: Option<u32>,
    /// On an Intel board with several memories, the one that it belongs to.
    #[serde(skip)]
    #[doc(hidden)]
    pub memory: Option<Arc<GlobalMemory>>,
}

/// One of an Intel board's several memories.
#[derive(Clone, Debug, PartialEq)]
pub struct GlobalMemory {
    /// As the board's package names it.
    pub name: String,
    /// The runtime's number for it.
    pub location: u32,
    /// Whether arguments with no `buffer_location` are in it.
    pub is_default: bool,
    /// Its largest buffer, in bytes.
    pub room: u64,
    /// A kernel and an argument of it that has this memory as its `buffer_location`.
    pub named_by: Option<(String, u32)>,
}

/// A stream that joins kernels.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stream {
    /// Its name.
    pub name: String,
    /// What it is attached to.
    pub ends: Vec<StreamEnd>,
}

/// Where a stream meets a kernel.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StreamEnd {
    /// The kernel's name.
    pub kernel: String,
    /// The compute unit's name.
    pub unit: String,
    /// The argument's index.
    pub arg: u32,
}

/// A clock.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Clock {
    /// Its name.
    pub name: String,
    /// Its frequency in MHz.
    pub mhz: f64,
}
