//! The values and buffers that a command line's arguments stand for.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::{ArgInfo, ArgKind, ElementType, Format, TypeInfo};
use fpgart::data::{FileId, Input, Output};
use fpgart::{Arg, Buffer, Device, Kernel};

use super::call::{Call, Given};
use super::{fields, literal};
use crate::files::{Files, Filling, PART_BYTES, Start, Transfer, bytes_in, input_path};

enum Value {
    Bytes(Vec<u8>),
    Local(usize),
    /// A position in [`Data::buffers`].
    Buffer(usize),
}

/// A buffer that goes into a file. Other kernels share it by naming that file.
struct Saved {
    file: Option<FileId>,
    /// The shape and the type that were asked for, unless it starts as an input.
    request: Option<(Vec<usize>, Option<ElementType>, Option<usize>)>,
    buffer: usize,
    /// The position of the kernel that first named it.
    kernel: usize,
}

pub struct Data<'a> {
    device: &'a Device,
    pub buffers: Vec<Buffer<u8>>,
    saved: Vec<Saved>,
    /// One for each of `saved`, until they are taken.
    outputs: Vec<Output>,
    /// For each kernel, its arguments in order.
    values: Vec<Vec<Option<Value>>>,
    /// Each kernel that only reads an earlier one's output, with that earlier one.
    follows: Vec<(usize, usize)>,
    /// An aocx with no source does not tell, and then kernels that share a buffer run together.
    may_hide_channels: bool,
}

impl<'a> Data<'a> {
    pub fn new(device: &'a Device) -> Self {
        let (buffers, saved, outputs, values, follows) = Default::default();
        Self { device, buffers, saved, outputs, values, follows, may_hide_channels: false }
    }

    /// A stream's own arguments, which start with `@`, are left out.
    pub fn gather(
        device: &'a Device,
        kernels: &[Kernel],
        calls: &[Call<'_>],
        files: &mut Files,
        is_stream: bool,
    ) -> Result<Self> {
        let may_hide_channels = kernels
            .iter()
            .map(|kernel| kernel.design().description())
            .any(|design| design.format == Format::Aocx && design.sources.is_empty());
        let mut data = Self { may_hide_channels, ..Self::new(device) };
        let mut args = Vec::new();
        let signatures =
            Vec::from_iter(calls.iter().zip(kernels).map(|(call, it)| call.signature(it)));
        for (position, (kernel, call)) in signatures.iter().zip(calls).enumerate() {
            let mut values = Vec::new();
            for (slot, (arg, given)) in call.values(kernel)?.into_iter().enumerate() {
                values.push(match given {
                    Given::Fields(given) => {
                        let bytes = fields::value(arg, &given);
                        let bytes = bytes
                            .with_context(|| format!("cannot set `{arg}` of {}", kernel.name))?;
                        Some(Value::Bytes(bytes))
                    }
                    Given::Text(text) => {
                        args.push((position, slot, arg, text));
                        None
                    }
                });
            }
            data.values.push(values);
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
            let value = match arg.kind {
                ArgKind::Global | ArgKind::Constant => {
                    data.buffer(position, arg, text, files).map(Value::Buffer)
                }
                _ => value(arg, text, is_source, files),
            };
            data.values[position][slot] =
                Some(value.with_context(|| format!("cannot use {text} for `{arg}` of {name}"))?);
        }
        if let Some((arg, text)) = unsaved.filter(|_| !data.has_outputs()) {
            log::warn!("no result is saved; for `{arg}` that takes {text}:COUNT or {text}:OUTPUT");
        }
        Ok(data)
    }

    /// The output of another kernel that has this file.
    fn saved_by_another(&self, kernel: usize, path: &Path) -> Option<&Saved> {
        let file = FileId::of(path).filter(|_| path != Path::new("-"))?;
        self.saved.iter().find(|it| it.kernel != kernel && it.file.as_ref() == Some(&file))
    }

    /// Makes the buffer that `text` stands for, and returns its position in [`Self::buffers`].
    pub fn buffer(
        &mut self,
        kernel: usize,
        arg: &ArgInfo,
        text: &str,
        files: &mut Files,
    ) -> Result<usize> {
        let transfer = Transfer::parse(text)?;
        let data_type = transfer.data_type(arg.into())?;
        let mut request = None;
        let (start, output) = match transfer {
            Transfer::Input(from) => match self.saved_by_another(kernel, from) {
                // Named in that order, the file is meant to be read and then replaced.
                Some(output)
                    if output.kernel > kernel && output.request.is_some() && from.exists() =>
                {
                    bail!(
                        "a later kernel's output would overwrite it; to share that output, name its kernel first"
                    )
                }
                Some(&Saved { buffer, kernel: writer, .. }) => {
                    // One that may write it too could be what the other waits for.
                    let follows = arg.read_only && writer < kernel;
                    self.follows.extend(follows.then_some((kernel, writer)));
                    if !follows || self.may_hide_channels {
                        log::warn!(
                            "two kernels share {text} while they run together, so only a channel can order them"
                        );
                    }
                    return Ok(buffer);
                }
                None if input_path(from).exists() => files.buffer(&transfer, data_type)?,
                None if text.parse::<f64>().is_ok() => {
                    bail!("a pointer takes a file, not a number")
                }
                None if !arg.read_only && arg.kind == ArgKind::Global => {
                    bail!("there is no such file; an output needs its size, as in {text}:1024")
                }
                None => files.buffer(&transfer, data_type)?,
            },
            Transfer::Update { from, .. } => {
                ensure!(
                    self.saved_by_another(kernel, from).is_none(),
                    "another kernel of this run writes {}; give that name alone to share it",
                    from.display()
                );
                files.buffer(&transfer, data_type)?
            }
            Transfer::Output { path, ref shape, .. } => {
                request = Some((shape.clone(), data_type.element, data_type.size));
                match self.saved_by_another(kernel, path).filter(|it| it.request == request) {
                    Some(output) => return Ok(output.buffer),
                    None if arg.read_only => {
                        ensure!(
                            !path.exists(),
                            "the kernel only reads it, and an input takes no size"
                        );
                        let size = bytes_in(shape, data_type.bytes());
                        (Start::Zeros(size.context("the size is too large")?), None)
                    }
                    None => files.buffer(&transfer, data_type)?,
                }
            }
        };
        let label = arg.name.as_deref().unwrap_or(text);
        let buffer = match start {
            Start::Bytes(bytes) => self.device.upload_labelled(label, &bytes)?,
            Start::File(input, size) => upload_in_parts(self.device, label, *input, size)?,
            Start::Zeros(size) => self.device.buffer(size)?.labelled(label),
        };
        if let Some(output) = output {
            let file = FileId::of(output.path());
            self.saved.push(Saved { file, request, buffer: self.buffers.len(), kernel });
            self.outputs.push(output);
        }
        self.buffers.push(buffer);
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

    /// For each kernel, the number of its group. One that reads another's output is in a later group.
    pub fn groups(&self) -> Vec<usize> {
        let mut groups: Vec<usize> = Vec::new();
        for kernel in 0..self.values.len() {
            let writers = self.follows.iter().filter(|(reader, _)| *reader == kernel);
            groups.push(writers.map(|&(_, writer)| groups[writer] + 1).max().unwrap_or(0));
        }
        groups
    }

    pub fn has_outputs(&self) -> bool {
        !self.saved.is_empty()
    }

    /// For each output, what reads its buffer back into it.
    pub fn results(&mut self) -> impl Iterator<Item = Filling<'_>> {
        let buffers = self.saved.iter().map(|saved| &self.buffers[saved.buffer]);
        buffers.zip(self.outputs.drain(..)).map(|(buffer, mut output)| -> Filling<'_> {
            Box::new(move || download_in_parts(buffer, &mut output).map(|()| output))
        })
    }
}

fn upload_in_parts(
    device: &Device,
    label: &str,
    mut input: Input,
    size: usize,
) -> Result<Buffer<u8>> {
    let (buffer, mut part) = (device.unwritten_bytes(size)?.labelled(label), Vec::new());
    let element = size / input.remaining().map_or(1, |count| count as usize);
    // Each part starts at an offset that keeps DMA.
    let (count, mut start) = ((PART_BYTES / element).next_multiple_of(64).max(64), 0);
    while start < size {
        part.clear();
        input.append_to(&mut part, count)?;
        ensure!(!part.is_empty(), "it has ended early");
        buffer.write_at(start, &part)?;
        start += part.len();
    }
    Ok(buffer)
}

fn download_in_parts(buffer: &Buffer<u8>, output: &mut Output) -> Result<()> {
    let mut part = vec![0; buffer.len().min(PART_BYTES)];
    for start in (0..buffer.len().max(1)).step_by(PART_BYTES) {
        part.truncate(buffer.len() - start);
        buffer.read_at(start, &mut part)?;
        output.write(&part)?;
    }
    Ok(())
}

fn value(arg: &ArgInfo, text: &str, is_source: bool, files: &mut Files) -> Result<Value> {
    let is_file = input_path(text.as_ref()).metadata().is_ok_and(|file| !file.is_dir());
    let mut from_file = || Ok(Value::Bytes(files.read(text.as_ref(), arg.into())?.bytes.to_vec()));
    let is_struct = match arg.type_info.as_deref() {
        Some(info) => !matches!(info, TypeInfo::Enum(_)) && arg.element.is_none(),
        // The compiler has said that it is no number.
        None => is_source && arg.size.is_some() && arg.element.is_none(),
    };
    let number = || match arg.type_info.as_deref() {
        Some(info @ TypeInfo::Enum(_)) => fields::numbers(info, text),
        _ => literal::value(arg, text),
    };
    match arg.kind {
        ArgKind::Local => {
            let count =
                literal::dimensions(text).and_then(|shape| bytes_in(&shape, arg.size.unwrap_or(1)));
            count.map(Value::Local).context("local memory takes a number of elements")
        }
        ArgKind::Value if is_struct => {
            let or_fields = fields::example(arg).map(|it| format!(", or each field as in {it}"));
            ensure!(
                is_file,
                "it needs a file that holds the value{}",
                or_fields.unwrap_or_default()
            );
            from_file()
        }
        ArgKind::Value => match number() {
            Err(_) if is_file => from_file(),
            bytes => bytes.map(Value::Bytes),
        },
        _ => bail!("fpgart cannot pass an image, a sampler or a pipe"),
    }
}
