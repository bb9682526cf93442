//! Everything that can go wrong, each with both sides of the disagreement.

use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use fpgart_base::text::{list, size};
use fpgart_bitstream::{Bitstream, Misfit, OtherKernel, ReadError, ResolveError, Vendor};

use crate::{
    Activity, ArgProblem, BusCard, CallError, DriverProblem, Failure, Limit, Listing, Obstacle,
    Selector, SizeProblem, SourceError,
};

/// A result with fpgart's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its text says all that is known, so there is no chain of sources to walk.
///
/// Unless a kernel hangs or the driver fails, the device stays usable afterwards.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum Error {
    /// No file was found for a design's name.
    #[error(transparent)]
    Resolve(#[from] ResolveError),
    /// A design file cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// A source cannot be prepared for the compiler.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// A design given as bytes or text does not suit the device.
    #[error("cannot use {design} for {device}: {misfit}")]
    Misfit { design: String, device: String, misfit: Box<Misfit> },
    /// Several devices were tried, and each gave its own error.
    #[error("no device can take the design{}", lines(.0))]
    NoDeviceFits(Vec<Error>),
    /// No device matches the selector.
    #[error("{}", no_device(selector, listing))]
    NoDevice { selector: Selector, listing: Listing },
    /// A card is present, but no OpenCL driver offers it.
    #[error("{card} is present, but no OpenCL driver offers it{}", broken_stack(card, problems))]
    BrokenStack { card: BusCard, problems: Vec<DriverProblem> },
    /// Opening or programming the card would upset another program's kernels.
    #[error("{device} is in use by {user}")]
    InUse { device: String, user: String },
    /// An emulation mode lacks the tools that it needs.
    #[error("{device} cannot load a design: {missing}")]
    NotReady { device: String, missing: String },
    /// The device holds one design at a time, and the old one is still in use.
    #[error("cannot load {wanted} while the device holds {held}: {obstacle}")]
    Occupied { wanted: String, held: String, obstacle: Obstacle },
    /// The driver reported success, but the device holds something else.
    #[error("the device does not hold {design}: that has {wanted}, and the device has {held}")]
    WrongDesign { design: String, wanted: String, held: String },
    /// The source that would run in a bitstream's place has other kernels.
    #[error(
        "{source_file} is not the source of {bitstream}: the bitstream has {built}, and the source has {found}"
    )]
    OtherSource { source_file: String, bitstream: String, built: String, found: String },
    /// The design has changed since a module was generated from it.
    #[error(
        "the bindings do not match kernel {kernel} of {design}: they have {expected}, and the design has {found}"
    )]
    StaleBindings { design: String, kernel: String, expected: String, found: String },
    /// There is nothing to generate bindings for.
    #[cfg(feature = "bindings")]
    #[error("{design} is {format} that states no kernels")]
    NoKernels { design: String, format: fpgart_bitstream::Format },
    /// The compiler refused the source.
    #[error("cannot build {design}: {cause}\n{log}")]
    Build { design: String, cause: CallError, log: String },
    /// A source could not be read for a review or for its types.
    #[cfg(feature = "fallback")]
    #[error("cannot review {design}\n{log}")]
    Review { design: String, log: String },
    /// The design has no kernel of that name.
    #[error("{design} has no kernel \"{name}\"; it has {}", list(known))]
    UnknownKernel { design: String, name: String, known: Vec<String> },
    /// The kernel has no compute unit of that name.
    #[error("kernel {kernel} has no compute unit \"{name}\"; it has {}", list(known))]
    UnknownUnit { kernel: String, name: String, known: Vec<String> },
    /// The loaded design has no bank of that name.
    #[error("the loaded design uses no bank \"{name}\"; it uses {}", list(known))]
    UnknownBank { name: String, known: Vec<String> },
    /// The arguments do not match the kernel's signature.
    #[error("{signature}: {problem}")]
    Argument { signature: String, problem: ArgProblem },
    /// No driver starts this kernel, so a launch would drop its arguments.
    #[error(
        "{kernel} is free-running or user-managed, so it is steered through its registers, and not launched"
    )]
    NotLaunchable { kernel: String },
    /// The global or local size is missing or does not suit the kernel.
    #[error("kernel {kernel} {problem}")]
    WorkSize { kernel: String, problem: SizeProblem },
    /// A buffer has to stay in a bank that no suitable compute unit is wired to.
    #[error("{buffer} is in {bank}, but argument {arg} reaches only {}", list(reachable))]
    UnreachableBank { buffer: String, bank: String, arg: String, reachable: Vec<String> },
    /// A buffer has to move, but a group or a unit's registers refer to it where it is.
    #[error(
        "cannot move {buffer} to {bank}: a group that is not launched yet, or a unit's registers, hold it in another bank"
    )]
    Held { buffer: String, bank: String },
    /// A buffer that is still on the host has no address on the device.
    #[error("{buffer} has no address yet: no kernel has used it, and no bank was chosen for it")]
    NoBank { buffer: String },
    /// A unit's registers cannot be used as asked.
    #[error(transparent)]
    Register(#[from] crate::RegisterError),
    /// There is no room for a buffer.
    #[error("cannot allocate {bytes} bytes ({}): {limit}", size(*bytes))]
    TooLarge { bytes: u128, limit: Limit },
    /// A transfer reaches past the end of a buffer.
    #[error("elements {range:?} are outside {buffer}, which has {len}")]
    OutOfRange { buffer: String, range: Range<usize>, len: usize },
    /// The device lacks a feature.
    #[error("{device} has no {feature}")]
    Unsupported { device: String, feature: &'static str },
    /// Only the fallback can stop a kernel. `recovery` says what frees a card from one.
    #[error("{device} cannot cancel a kernel; {}", recovery.unwrap_or("it runs until this process ends"))]
    CannotCancel { device: String, recovery: Option<&'static str> },
    /// A wait ran past its deadline. The work goes on.
    #[error("still waiting for {waiting_for} after {after:.1?}{activity}")]
    Timeout { waiting_for: String, after: Duration, activity: Activity },
    /// A launch or a transfer failed on the device.
    #[error(transparent)]
    Failed(#[from] Failure),
    /// Work that wrote this buffer failed. Writing the whole buffer clears this.
    #[error("{buffer} holds no valid data: {failure}")]
    Spoiled { buffer: String, failure: Failure },
    /// The design was cancelled, or a launch failed on a board that may now hold another design.
    #[error("the design must be dropped and loaded again, since {failure}")]
    Voided { failure: Failure },
    /// A dataflow design on the fallback cannot do what was asked.
    #[cfg(feature = "fallback")]
    #[error(transparent)]
    Dataflow(#[from] crate::fallback::DataflowError),
    /// Profiling data cannot be made or read.
    #[error(transparent)]
    Profile(#[from] fpgart_report::ProfileError),
    /// There is no power reading.
    #[error(transparent)]
    Power(#[from] crate::power::PowerError),
    /// The host has no room for another thread.
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    /// The driver refused a call.
    #[error("cannot {action}: {cause}")]
    Driver { action: String, cause: CallError },
}

/// The same as `Display`, so that `unwrap` and a `main` that returns it show the explanation.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

impl Error {
    pub(crate) fn during(action: impl Display) -> impl FnOnce(CallError) -> Self {
        move |cause| Self::Driver { action: action.to_string(), cause }
    }

    pub(crate) fn other_source(source: &str) -> impl FnOnce(OtherKernel) -> Self {
        move |OtherKernel { bitstream, built, found }| Self::OtherSource {
            source_file: source.into(),
            bitstream,
            built,
            found,
        }
    }

    #[doc(hidden)]
    pub fn loading(design: &Bitstream) -> impl FnOnce(CallError) -> Self {
        move |cause| {
            let file = design.description();
            let facts = [
                file.target.map(|target| format!("built for {target}")),
                file.board.clone(),
                file.tool_version.as_ref().map(|version| format!("SDK {version}")),
            ];
            let facts: String =
                facts.into_iter().flatten().map(|fact| format!(", {fact}")).collect();
            Self::Driver {
                action: format!("load {} ({}{facts})", design.origin(), file.format),
                cause,
            }
        }
    }
}

fn lines(items: &[impl Display]) -> String {
    items.iter().map(|item| format!("\n  {}", item.to_string().replace('\n', "\n  "))).collect()
}

fn no_device(selector: &Selector, listing: &Listing) -> String {
    let mut text = match selector {
        Selector::Auto => "there is no OpenCL device".to_owned(),
        _ => format!("no device matches \"{selector}\""),
    };
    for (index, device) in listing.devices.iter().enumerate() {
        text += &format!(
            "\n  {index}: {} ({}, {})",
            device.board.name, device.board.vendor, device.kind
        );
    }
    text += &lines(&listing.problems);
    let advice = match selector {
        Selector::Vendor(Vendor::Xilinx) => {
            "A Xilinx device needs XRT, and a card or XCL_EMULATION_MODE."
        }
        Selector::Vendor(Vendor::Intel) => {
            "An Intel device needs the FPGA runtime and a board, or the emulator."
        }
        Selector::Vendor(Vendor::Fallback) | Selector::Auto => {
            "To run with no board, install pocl (on Debian and Ubuntu: apt install pocl-opencl-icd)."
        }
        _ => "",
    };
    format!("{text}\n  Drivers are registered in {}. {advice}", listing.registry.display())
        .trim_end()
        .into()
}

fn broken_stack(card: &BusCard, problems: &[DriverProblem]) -> String {
    let stack = if card.vendor == Vendor::Xilinx {
        "XRT"
    } else {
        "Intel's FPGA runtime and the board's package"
    };
    let cause = match &card.kernel_driver {
        _ if !problems.is_empty() => lines(problems),
        None => format!("\n  No kernel driver is bound to it; install {stack}."),
        Some(_) => {
            format!("\n  Check that {stack} is installed, and that this user may open the card.")
        }
    };
    format!("{cause}\n  To run on the CPU instead, set FPGART_DEVICE=fallback.")
}
