//! Matching what the host gave to what the kernel declares, before a driver sees any of it.

use smallvec::SmallVec;

use super::Device;
use super::arg::{Arg, Given, HostType};
use crate::bitstream::{ArgInfo, ArgKind, ElementType, KernelInfo, NumberKind};

/// How a launch's arguments differ from the kernel's signature.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum ArgProblem {
    /// There are too many arguments.
    #[error("it takes {expected} arguments from the host, but {given} were given")]
    TooMany { expected: usize, given: usize },
    /// There are too few arguments.
    #[error(
        "it takes {expected} arguments from the host, but {given} were given; `{missing}` is missing"
    )]
    TooFew { expected: usize, given: usize, missing: String },
    /// A name is not that of an argument that the host passes.
    #[error("it takes no argument \"{name}\" from the host")]
    UnknownName { name: String },
    /// A name is used twice.
    #[error("\"{name}\" is given twice")]
    Twice { name: String },
    /// An argument is of the wrong kind, type or size.
    #[error("`{arg}` needs {expected}, but got {given}")]
    Mismatch { arg: String, expected: String, given: String },
}

pub(super) type Bound<'k, 'a> = SmallVec<[(&'k ArgInfo, Given<'a>); 8]>;

/// Pairs each argument that the host passes with what was given for it, in the kernel's order.
pub(super) fn bind<'k, 'a>(
    kernel: &'k KernelInfo,
    device: &Device,
    args: impl ExactSizeIterator<Item = Arg<'a>>,
) -> Result<Bound<'k, 'a>, ArgProblem> {
    let declared = || kernel.args.iter().filter(|arg| arg.kind != ArgKind::Stream);
    let (expected, given) = (declared().count(), args.len());
    let mut args: SmallVec<[Option<Arg<'a>>; 8]> = args.map(Some).collect();
    let mut named: SmallVec<[(u32, usize); 8]> = SmallVec::new();
    for (position, name) in
        args.iter().enumerate().filter_map(|(at, arg)| Some((at, arg.as_ref()?.name?)))
    {
        let exact = declared().find(|arg| arg.name.as_deref() == Some(name));
        let found = exact.or_else(|| declared().find(|arg| arg.answers_to(name)));
        let index = found.ok_or_else(|| ArgProblem::UnknownName { name: name.into() })?.index;
        if named.iter().any(|&(known, _)| known == index) {
            return Err(ArgProblem::Twice { name: name.into() });
        }
        named.push((index, position));
    }
    if given > expected {
        return Err(ArgProblem::TooMany { expected, given });
    }
    let mut unnamed =
        (0..given).filter(|position| named.iter().all(|(_, taken)| taken != position));
    let mut position_of = |info: &ArgInfo| {
        named
            .iter()
            .find(|(index, _)| *index == info.index)
            .map(|&(_, at)| at)
            .or_else(|| unnamed.next())
    };
    if given < expected {
        let missing = declared().find(|info| position_of(info).is_none());
        return Err(ArgProblem::TooFew {
            expected,
            given,
            missing: missing.map(ArgInfo::to_string).unwrap_or_default(),
        });
    }
    let mut local_room = device.info().local_memory.unwrap_or(u64::MAX);
    let mut bound = Bound::new();
    for info in declared() {
        let Some(mut arg) = position_of(info).and_then(|position| args[position].take()) else {
            continue;
        };
        if let Err(expected) = check(info, &mut arg, device, &mut local_room) {
            return Err(ArgProblem::Mismatch {
                arg: info.to_string(),
                expected,
                given: describe(&arg, device),
            });
        }
        bound.push((info, arg.given));
    }
    Ok(bound)
}

/// The error says what is needed.
fn check(
    info: &ArgInfo,
    arg: &mut Arg<'_>,
    device: &Device,
    local_room: &mut u64,
) -> Result<(), String> {
    let host = arg.host_type;
    let sized = |what: &str| match (info.element, info.size) {
        (Some(element), _) => format!("{what} {element} ({} bytes)", element.size()),
        (None, Some(size)) => format!("{what} {size} bytes"),
        (None, None) => format!("{what} its type"),
    };
    match (info.kind, &mut arg.given) {
        (ArgKind::Value, Given::Value(bytes)) => {
            if host.element.is_some_and(|vector| vector.lanes == 3)
                && info.element.is_some_and(|vector| vector.lanes == 3)
            {
                bytes.resize(bytes.len() / 3 * 4, 0);
            }
            let is_alike = info
                .element
                .zip(host.element)
                .is_none_or(|(ours, theirs)| ours.has_lanes_like(theirs));
            let fits =
                is_alike && !bytes.is_empty() && info.size.is_none_or(|size| size == bytes.len());
            fits.then_some(()).ok_or_else(|| sized("a value of"))
        }
        (ArgKind::Value, _) => Err(sized("a value of")),
        (ArgKind::Local, Given::Local { bytes })
            if (1..=*local_room).contains(&(*bytes as u64)) =>
        {
            *local_room -= *bytes as u64;
            Ok(())
        }
        (ArgKind::Local, Given::Local { bytes: 1.. }) => {
            Err(format!("at most the {local_room} bytes of local memory that are left"))
        }
        (ArgKind::Local, _) => Err("a size of local memory above 0".into()),
        (ArgKind::Global | ArgKind::Constant, given) => match given {
            Given::Buffer { storage, .. } if !storage.device.is(device) => {
                Err(format!("a buffer on {}", device.info()))
            }
            // A number given for a pointer is a slip. A struct is meant to travel in a buffer.
            Given::Value(_) if host.element.is_some() || info.element.is_some() => {
                Err("a buffer or a slice".into())
            }
            Given::Value(bytes) if info.size.is_some_and(|size| size != bytes.len()) => {
                Err(sized("a struct of"))
            }
            Given::Local { .. } => Err("a buffer or a slice".into()),
            _ => suits_pointer(info, host).then_some(()).ok_or_else(|| sized("elements of")),
        },
        _ => Err("an image, a sampler or a pipe, which fpgart cannot pass".into()),
    }
}

fn suits_pointer(info: &ArgInfo, host: HostType) -> bool {
    const BYTE: ElementType = ElementType::scalar(NumberKind::Unsigned, 1);
    match (info.element, host.element, info.size) {
        (Some(ours), Some(theirs), _) => theirs == BYTE || ours.has_lanes_like(theirs),
        // An array or a struct on the host may be several of the kernel's elements.
        (Some(ours), None, _) => {
            host.size.is_multiple_of(ours.size())
                || (ours.lanes != 3 && ours.size().is_multiple_of(host.size))
        }
        (None, None, Some(size)) => host.size == size,
        (None, ..) => true,
    }
}

fn describe(arg: &Arg<'_>, device: &Device) -> String {
    let HostType { name, size, .. } = arg.host_type;
    match &arg.given {
        Given::Value(_) => format!("a value of {name} ({size} bytes)"),
        Given::Local { bytes } => format!("{bytes} bytes of local memory"),
        Given::Buffer { storage, .. } if !storage.device.is(device) => {
            format!("{} on {}", storage.tag, storage.device.info())
        }
        Given::Buffer { storage, .. } => {
            format!("{} with elements of {name} ({size} bytes)", storage.tag)
        }
        Given::Input(_) | Given::Output { .. } => format!("a slice of {name} ({size} bytes)"),
    }
}
