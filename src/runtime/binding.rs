//! Matching what the host gave to what the kernel declares, before a driver sees any of it.

use fpgart_bitstream::{ArgInfo, ArgKind, ElementType, KernelInfo, NumberKind};
use smallvec::SmallVec;

use super::Device;
use super::arg::{Arg, Given, HostType, Reach};
use super::buffer::{RANGE_ALIGNMENT, range_step};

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

/// The arguments that the host passes.
pub(super) fn declared(kernel: &KernelInfo) -> impl Iterator<Item = &ArgInfo> {
    kernel.args.iter().filter(|arg| arg.kind != ArgKind::Stream)
}

/// Puts `args` in the order of [`declared`], and checks each.
pub(super) fn bind(
    kernel: &KernelInfo,
    device: &Device,
    args: &mut [Arg<'_>],
) -> Result<(), ArgProblem> {
    if args.len() != declared(kernel).count() || args.iter().any(|arg| arg.name.is_some()) {
        put_in_order(kernel, args)?;
    }
    let mut local_room = device.info().local_memory.unwrap_or(u64::MAX);
    for (info, arg) in declared(kernel).zip(args) {
        if let Err(expected) = check(info, arg, device, &mut local_room) {
            let (arg, given) = (info.to_string(), describe(arg, device));
            return Err(ArgProblem::Mismatch { arg, expected, given });
        }
    }
    Ok(())
}

/// Checks a new value for one argument of a bound launch.
pub(super) fn check_one(
    kernel: &KernelInfo,
    device: &Device,
    position: usize,
    arg: &mut Arg<'_>,
) -> Result<(), ArgProblem> {
    let Some(info) = declared(kernel).nth(position) else {
        let (expected, given) = (declared(kernel).count(), position.saturating_add(1));
        return Err(ArgProblem::TooMany { expected, given });
    };
    let outcome = match info.kind {
        ArgKind::Value => check(info, arg, device, &mut 0),
        _ => Err("to stay as it was bound, since only values can change".into()),
    };
    outcome.map_err(|expected| ArgProblem::Mismatch {
        arg: info.to_string(),
        expected,
        given: describe(arg, device),
    })
}

pub(super) fn position_of(kernel: &KernelInfo, name: &str) -> Result<usize, ArgProblem> {
    let exact = declared(kernel).position(|arg| arg.name.as_deref() == Some(name));
    let position = exact.or_else(|| declared(kernel).position(|arg| arg.answers_to(name)));
    position.ok_or_else(|| ArgProblem::UnknownName { name: name.into() })
}

fn put_in_order(kernel: &KernelInfo, args: &mut [Arg<'_>]) -> Result<(), ArgProblem> {
    let (expected, given) = (declared(kernel).count(), args.len());
    let mut places: SmallVec<[Option<usize>; 16]> = SmallVec::new();
    for arg in &*args {
        let place_of = |name: &str| match position_of(kernel, name)? {
            taken if places.contains(&Some(taken)) => Err(ArgProblem::Twice { name: name.into() }),
            place => Ok(place),
        };
        places.push(arg.name.map(place_of).transpose()?);
    }
    if given > expected {
        return Err(ArgProblem::TooMany { expected, given });
    }
    let named = places.clone();
    let mut free = (0..expected).filter(|&place| !named.contains(&Some(place)));
    let mut places: SmallVec<[usize; 16]> =
        places.into_iter().filter_map(|place| place.or_else(|| free.next())).collect();
    if let Some(missing) = free.next().and_then(|place| declared(kernel).nth(place)) {
        return Err(ArgProblem::TooFew { expected, given, missing: missing.to_string() });
    }
    for position in 0..given {
        while let place = places[position]
            && place != position
        {
            args.swap(position, place);
            places.swap(position, place);
        }
    }
    Ok(())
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
            Given::Buffer { storage, reach: Reach::From(offset @ 1..), .. }
                if *offset > storage.tag.size || !storage.is_shared() =>
            {
                Err(format!("a shared buffer that reaches the offset of {offset} bytes"))
            }
            Given::Buffer { storage, reach: Reach::Only(range), .. }
                if range.start >= range.end || range.end > storage.tag.size =>
            {
                Err(format!(
                    "at least one of the buffer's {} bytes, and no others",
                    storage.tag.size
                ))
            }
            Given::Buffer { reach: Reach::Only(range), .. }
                if !range.start.is_multiple_of(RANGE_ALIGNMENT) =>
            {
                let step = range_step(host.size);
                Err(format!(
                    "a range that starts at a multiple of {step} elements, as a card demands"
                ))
            }
            // A number given for a pointer is a slip. A struct is meant to travel in a buffer.
            Given::Value(_) if host.element.is_some() || info.element.is_some() => {
                Err("a buffer or a slice".into())
            }
            Given::Value(bytes) if info.size.is_some_and(|size| size != bytes.len()) => {
                Err(sized("a struct of"))
            }
            Given::Local { .. } => Err("a buffer or a slice".into()),
            _ if !suits_pointer(info, host) => Err(sized("elements of")),
            // A kernel with a count of 0 may be given nothing at all.
            given if (1..info.size.unwrap_or(0)).contains(&given.len()) => {
                Err(sized("at least one element of"))
            }
            _ => Ok(()),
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
        Given::Null => "a null pointer".into(),
        Given::Local { bytes } => format!("{bytes} bytes of local memory"),
        Given::Buffer { storage, .. } if !storage.device.is(device) => {
            format!("{} on {}", storage.tag, storage.device.info())
        }
        Given::Buffer { storage, reach: Reach::Only(bytes), .. } => {
            let [start, end] = [bytes.start, bytes.end].map(|byte| byte / size.max(1));
            format!("elements {start}..{end} of {}, which are of {name}", storage.tag)
        }
        Given::Buffer { storage, .. } => {
            format!("{} with elements of {name} ({size} bytes)", storage.tag)
        }
        slice => format!("a slice of {} {name} ({size} bytes each)", slice.len() / size.max(1)),
    }
}
