//! The values and buffers that a command line's arguments stand for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::{ArgInfo, ArgKind, ElementType, Format};
use fpgart::{Arg, Buffer, Device, Kernel};

use super::call::Call;
use super::files::{self, Layout};
use super::literal;

enum Value {
    Bytes(Vec<u8>),
    Local(usize),
    /// A position in [`Data::buffers`].
    Buffer(usize),
}

/// What the text of a pointer argument asks for.
enum Transfer<'a> {
    Input(&'a Path),
    Output { path: &'a Path, shape: Vec<usize>, element: Option<ElementType> },
    Update { from: &'a Path, to: &'a Path },
}

impl<'a> Transfer<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let Some((rest, last)) = text.rsplit_once(':').filter(|_| !Path::new(text).exists()) else {
            return Ok(Self::Input(text.as_ref()));
        };
        if let Some(shape) = literal::dimensions(last) {
            return Ok(Self::Output { path: rest.as_ref(), shape, element: None });
        }
        match rest
            .rsplit_once(':')
            .and_then(|(path, shape)| Some((path, literal::dimensions(shape)?)))
        {
            Some((path, shape)) => {
                let element = ElementType::parse(last)
                    .with_context(|| format!("{last:?} is not an OpenCL type"))?;
                Ok(Self::Output { path: path.as_ref(), shape, element: Some(element) })
            }
            None if last.is_empty() || last.parse::<f64>().is_ok() => {
                bail!("{last:?} is not a number of elements")
            }
            None => Ok(Self::Update { from: rest.as_ref(), to: last.as_ref() }),
        }
    }
}

struct Saved {
    path: PathBuf,
    layout: Layout,
    buffer: usize,
    /// The position of the kernel that first named it.
    kernel: usize,
}

pub struct Data<'a> {
    device: &'a Device,
    buffers: Vec<Buffer<u8>>,
    outputs: Vec<Saved>,
    /// For each kernel, its arguments in order.
    values: Vec<Vec<Option<Value>>>,
}

impl<'a> Data<'a> {
    /// A stream's own arguments, which start with `@`, are left out.
    pub fn gather(
        device: &'a Device,
        kernels: &[Kernel],
        calls: &[Call<'_>],
        is_stream: bool,
    ) -> Result<Self> {
        let mut data =
            Self { device, buffers: Vec::new(), outputs: Vec::new(), values: Vec::new() };
        let mut args = Vec::new();
        for (position, (kernel, call)) in kernels.iter().zip(calls).enumerate() {
            let given = call.values(kernel.info())?;
            data.values.push(given.iter().map(|_| None).collect());
            args.extend(
                given
                    .into_iter()
                    .enumerate()
                    .map(|(slot, (arg, text))| (position, slot, arg, text)),
            );
        }
        args.retain(|&(.., text)| !(is_stream && text.starts_with('@')));
        // Outputs come first, so that another kernel's input can be one of them.
        args.sort_by_key(|&(.., arg, text)| match Transfer::parse(text) {
            Ok(Transfer::Output { .. }) if !arg.read_only => 0,
            Ok(Transfer::Input(_)) => 2,
            _ => 1,
        });
        let unsaved =
            args.iter().find(|(.., arg, _)| arg.kind == ArgKind::Global && !arg.read_only);
        let unsaved = unsaved.filter(|_| !is_stream).map(|&(.., arg, text)| (arg, text));
        for (position, slot, arg, text) in args {
            let name = &kernels[position].info().name;
            let is_source = kernels[position].design().description().format == Format::Source;
            let value = data.value(position, arg, text, is_source);
            data.values[position][slot] =
                Some(value.with_context(|| format!("cannot use {text} for `{arg}` of {name}"))?);
        }
        if let Some((arg, text)) = unsaved.filter(|_| !data.has_outputs()) {
            log::warn!("no result is saved; for `{arg}` that takes {text}:COUNT or {text}:OUTPUT");
        }
        Ok(data)
    }

    fn value(
        &mut self,
        kernel: usize,
        arg: &ArgInfo,
        text: &str,
        is_source: bool,
    ) -> Result<Value> {
        match arg.kind {
            ArgKind::Global | ArgKind::Constant => {
                self.buffer(kernel, arg, text).map(Value::Buffer)
            }
            ArgKind::Local => {
                let count = literal::dimensions(text)
                    .and_then(|shape| bytes_in(&shape, arg.size.unwrap_or(1)));
                count.map(Value::Local).context("local memory takes a number of elements")
            }
            // The compiler has said that it is no number.
            ArgKind::Value if is_source && arg.size.is_some() && arg.element.is_none() => {
                ensure!(Path::new(text).is_file(), "it needs a file that holds the value");
                Ok(Value::Bytes(files::read(text.as_ref(), arg)?.0))
            }
            ArgKind::Value => match literal::value(arg, text) {
                Err(_) if Path::new(text).is_file() => {
                    Ok(Value::Bytes(files::read(text.as_ref(), arg)?.0))
                }
                bytes => bytes.map(Value::Bytes),
            },
            _ => bail!("fpgart cannot pass an image, a sampler or a pipe"),
        }
    }

    fn buffer(&mut self, kernel: usize, arg: &ArgInfo, text: &str) -> Result<usize> {
        let transfer = Transfer::parse(text)?;
        let (Transfer::Input(path)
        | Transfer::Output { path, .. }
        | Transfer::Update { to: path, .. }) = transfer;
        let path = real(path)?;
        let shared = self.outputs.iter().find(|output| output.path == path);
        let (buffer, layout) = match transfer {
            Transfer::Input(from) => match shared.filter(|output| output.kernel != kernel) {
                Some(output) => {
                    log::warn!(
                        "two kernels share {text} while they run together, so only a channel can order them"
                    );
                    return Ok(output.buffer);
                }
                None if text.parse::<f64>().is_ok() && !from.exists() => {
                    bail!("a pointer takes a file, not a number")
                }
                None if !from.exists() && !arg.read_only && arg.kind == ArgKind::Global => {
                    bail!("there is no such file; an output needs its size, as in {text}:1024")
                }
                None => (self.device.upload(&files::read(from, arg)?.0)?, None),
            },
            Transfer::Update { from, .. } => {
                let source = real(from)?;
                ensure!(
                    self.outputs.iter().all(|other| other.path != source || other.kernel == kernel),
                    "another kernel of this run writes {}; give that name alone to share it",
                    from.display()
                );
                let (bytes, layout) = files::read(from, arg)?;
                (self.device.upload(&bytes)?, Some(layout))
            }
            Transfer::Output { shape, element, .. } => {
                if let Some((given, declared)) = element.zip(arg.element) {
                    ensure!(
                        given.has_lanes_like(declared),
                        "the kernel writes {declared}, not {given}"
                    );
                }
                let size = element.map(ElementType::size).or(arg.size);
                let size = size.with_context(|| {
                    format!("the design does not give its type; add one, as in {text}:float")
                })?;
                let layout = Layout::of(element.or(arg.element), size, &shape);
                if let Some(output) =
                    shared.filter(|output| output.kernel != kernel && output.layout == layout)
                {
                    return Ok(output.buffer);
                }
                ensure!(
                    !(arg.read_only && path.exists()),
                    "the kernel only reads it, and an input takes no size"
                );
                (
                    self.device.buffer(bytes_in(&shape, size).context("the size is too large")?)?,
                    Some(layout).filter(|_| !arg.read_only),
                )
            }
        };
        if let Some(layout) = layout {
            ensure!(shared.is_none(), "another output goes to the same file");
            files::check_ending(&path, arg)?;
            // A run on a board can take long, so a slip in the path should not wait for its end.
            ensure!(
                path.parent().is_some_and(Path::is_dir) && !path.is_dir(),
                "there is no place for the file {}",
                path.display()
            );
            self.outputs.push(Saved { path, layout, buffer: self.buffers.len(), kernel });
        }
        self.buffers.push(buffer.labelled(arg.name.as_deref().unwrap_or(text)));
        Ok(self.buffers.len() - 1)
    }

    pub fn args(&self, kernel: usize) -> Vec<Arg<'_>> {
        let arg = |value: &Value| match value {
            Value::Bytes(bytes) => Arg::bytes(bytes),
            Value::Local(bytes) => Arg::local::<u8>(*bytes),
            Value::Buffer(position) => (&self.buffers[*position]).into(),
        };
        self.values[kernel].iter().flatten().map(arg).collect()
    }

    pub fn has_outputs(&self) -> bool {
        !self.outputs.is_empty()
    }

    pub fn save(&self) -> Result<()> {
        let save = |Saved { path, layout, buffer, .. }: &Saved| {
            files::write(path, &self.buffers[*buffer].to_vec()?, layout)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        // One that fails must not cost the others.
        self.outputs.iter().map(save).fold(Ok(()), Result::and)
    }
}

/// One spelling for each file, also if it is not there yet.
fn real(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Ok(path.canonicalize().ok().or_else(in_real_folder).unwrap_or(path))
}

fn bytes_in(shape: &[usize], element_size: usize) -> Option<usize> {
    shape.iter().try_fold(element_size, |bytes, &extent| bytes.checked_mul(extent))
}
