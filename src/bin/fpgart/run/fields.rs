//! A struct that the command line gives field by field, as in `p.gain=0.5 p.taps[1].at=3`.

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::{ArgInfo, BitField, ElementType, NumberKind, TypeInfo};

use super::literal;

/// How many names a message lists.
const MOST_NAMES: usize = 12;

struct Builder<'a> {
    /// The argument's name, for messages.
    name: &'a str,
    unused: Vec<(&'a str, &'a str)>,
    bytes: Vec<u8>,
    known: Vec<String>,
    missing: Vec<String>,
}

/// The bytes of the struct. Each field must be given, so that none is 0 by oversight.
pub fn value(arg: &ArgInfo, given: &[(&str, &str)]) -> Result<Vec<u8>> {
    let Some(info @ TypeInfo::Struct(_)) = arg.type_info.as_deref() else {
        ensure!(arg.element.is_none(), "it is no struct");
        bail!("no source gives its fields, so it needs a file that holds the value")
    };
    let mut builder = Builder {
        name: arg.name.as_deref().unwrap_or_default(),
        unused: given.into(),
        bytes: vec![0; info.size()],
        known: Vec::new(),
        missing: Vec::new(),
    };
    builder.fill(info, "", 0)?;
    let Builder { name, unused, bytes, known, missing } = builder;
    if let Some((path, _)) = unused.first() {
        let count = given.iter().filter(|(other, _)| other == path).count();
        ensure!(count == 1, "{name}{path} is given twice");
        bail!("it has no field {name}{path}; it has {}", some_of(&known));
    }
    ensure!(missing.is_empty(), "there is no value for {}", some_of(&missing));
    Ok(bytes)
}

/// What to type for a struct, for a message.
pub fn example(arg: &ArgInfo) -> Option<String> {
    let (name, TypeInfo::Struct(info)) = (arg.name.as_ref()?, arg.type_info.as_deref()?) else {
        return None;
    };
    Some(format!("{name}.{}=VALUE", info.fields.first()?.name))
}

fn some_of(names: &[String]) -> String {
    let rest = if names.len() > MOST_NAMES { " and more" } else { "" };
    names[..names.len().min(MOST_NAMES)].join(", ") + rest
}

impl<'a> Builder<'a> {
    fn take(&mut self, path: &str) -> Option<&'a str> {
        let position = self.unused.iter().position(|(given, _)| *given == path)?;
        Some(self.unused.remove(position).1)
    }

    /// Like [`Self::take`], for a field that must be given.
    fn need(&mut self, path: &str) -> Option<&'a str> {
        let (text, name) = (self.take(path), format!("{}{path}", self.name));
        self.missing.extend(text.is_none().then(|| name.clone()));
        self.known.push(name);
        text
    }

    /// Whether the field, or a part of it, is given.
    fn has_part_of(&self, path: &str) -> bool {
        let mut rests = self.unused.iter().filter_map(|(given, _)| given.strip_prefix(path));
        rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    fn fill(&mut self, info: &TypeInfo, path: &str, offset: usize) -> Result<()> {
        let name = self.name;
        let misuse = |text: &str| format!("cannot use {name}{path}={text}");
        match info {
            TypeInfo::Struct(own) => {
                let path_of = |field: &str| format!("{path}.{field}");
                let mut fields = Vec::from_iter(&own.fields);
                if own.is_union {
                    fields.retain(|field| self.has_part_of(&path_of(&field.name)));
                    let all = own.fields.iter().map(|it| format!("{name}{}", path_of(&it.name)));
                    let all = some_of(&Vec::from_iter(all));
                    ensure!(fields.len() == 1, "a union takes exactly one of {all}");
                }
                fields.into_iter().try_for_each(|field| {
                    // Bit-fields go by their own names.
                    let is_bits = matches!(field.type_info, TypeInfo::BitFields(..));
                    let path = if is_bits { path.into() } else { path_of(&field.name) };
                    self.fill(&field.type_info, &path, offset + field.offset)
                })
            }
            TypeInfo::Array(inner, len)
                if matches!(info.element(), TypeInfo::Struct(_))
                    || (self.has_part_of(path) && self.unused.iter().all(|it| it.0 != path)) =>
            {
                (0..*len).try_for_each(|index| {
                    self.fill(inner, &format!("{path}[{index}]"), offset + index * inner.size())
                })
            }
            TypeInfo::BitFields(fields, _) => fields.iter().try_for_each(|field| {
                let path = format!("{path}.{}", field.name);
                let Some(text) = self.need(&path) else { return Ok(()) };
                let (bytes, is_signed) =
                    (&mut self.bytes[offset..], field.number.kind == NumberKind::Signed);
                let value = literal::integer(text);
                BitField::write(bytes, field.offset, field.width, value.unwrap_or(0));
                ensure!(
                    value == Some(BitField::read(bytes, field.offset, field.width, is_signed)),
                    "{name}{path} has {} bits, which cannot hold {text}",
                    field.width
                );
                Ok(())
            }),
            _ => {
                let Some(text) = self.need(path) else { return Ok(()) };
                let bytes = numbers(info, text).with_context(|| misuse(text))?;
                self.bytes[offset..][..bytes.len()].copy_from_slice(&bytes);
                Ok(())
            }
        }
    }
}

/// The bytes of a number, a vector or an array of them, from values with commas between them.
pub fn numbers(info: &TypeInfo, text: &str) -> Result<Vec<u8>> {
    let (number, constants) = match info.element() {
        TypeInfo::Number(number) => (*number, &[][..]),
        TypeInfo::Enum(own) => (own.number, &own.values[..]),
        _ => (ElementType::scalar(NumberKind::Unsigned, 1), &[][..]),
    };
    let as_number = |word: &str| match constants.iter().find(|(name, _)| name == word.trim()) {
        Some((_, value)) => Ok(value.to_string()),
        None if constants.is_empty() || literal::integer(word).is_some() => Ok(word.into()),
        None => {
            let names = Vec::from_iter(constants.iter().map(|(name, _)| name.clone()));
            bail!("{info} has no constant {word:?}; it has {}", some_of(&names))
        }
    };
    let words = text.split(',').map(as_number).collect::<Result<Vec<String>>>()?;
    let (lanes, count) = (usize::from(number.lanes), info.size() / number.size());
    ensure!(
        words.len() == lanes * count,
        "{info} takes {} numbers, not {}",
        lanes * count,
        words.len()
    );
    let vectors = words.chunks(lanes).map(|lanes| literal::typed(number, &lanes.join(",")));
    Ok(vectors.collect::<Result<Vec<_>>>()?.concat())
}
