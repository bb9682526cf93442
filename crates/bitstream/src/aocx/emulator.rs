//! The binary of Intel's fast emulator.
//!
//! It has no package, and once the emulator has loaded it, the emulator tells nothing about its
//! kernels. Their signatures are in the metadata that the compiler left in the LLVM bitcode.

use std::collections::HashMap;

use super::Sections;
use super::bitcode::{self, Bits, Item};
use crate::layout::{LE, U32, layouts};
use crate::region::{Damage, MAX_ROWS, Region};
use crate::{ArgInfo, ArgKind, Description, ElementType, Format, KernelInfo, Target};

// Block ids and record codes, from LLVM's bitcode format.
const MODULE: u64 = 8;
const CONSTANTS: u64 = 11;
const FUNCTION: u64 = 12;
const METADATA: u64 = 15;
const ATTACHMENTS: u64 = 16;
const METADATA_KINDS: u64 = 22;
const STRING_TABLE: u64 = 23;
const MODULE_FUNCTION: u64 = 8;
const MODULE_OTHER_GLOBALS: [u64; 3] = [7, 14, 15];
const CONSTANT_TYPE: u64 = 1;
const CONSTANT_ZERO: u64 = 2;
const CONSTANT_INTEGER: u64 = 4;
const METADATA_VALUE: u64 = 2;
const METADATA_NODE: u64 = 3;
const METADATA_STRINGS: u64 = 35;
const METADATA_WITHOUT_ID: [u64; 6] = [4, 6, 10, 36, 38, 39];

const LONGEST_NAME: usize = 1024;
const MOST_ARGS: usize = 1024;

pub(super) fn read(sections: &Sections<'_>) -> Result<Description, Damage> {
    let ir = sections.get(".ocl.ir").ok_or_else(|| {
        Damage::Unsupported("it is an emulator binary with no .ocl.ir section".into())
    })?;
    let mut module = Module::default();
    let kernels =
        bitcode::walk(ir.bytes()?, |item| module.visit(item)).and_then(|()| module.kernels());
    let mut kernels = kernels.ok_or_else(|| ir.malformed("it is not intact LLVM bitcode"))?;
    if let Some(records) = sections.get(".ocl.meta") {
        let mut offset = 0;
        for kernel in &mut kernels {
            match add_value_sizes(kernel, records, offset) {
                Some(found_at) => offset = found_at,
                None => break,
            }
        }
    }
    Ok(Description {
        target: Some(Target::Emulation),
        profiling_counters: Some(false),
        kernels,
        ..Description::new(Format::Aocx)
    })
}

#[derive(Clone, Copy)]
enum Leaf<'a> {
    Text(&'a [u8]),
    Number(u64),
    Other,
}

enum Metadata<'a> {
    Leaf(Leaf<'a>),
    /// Each operand is an id plus one.
    Node(Vec<u64>),
}

#[derive(Default)]
struct Module<'a> {
    /// By value id: the integer, if the value is one.
    values: Vec<Option<u64>>,
    /// For each function with a body, where its name is in the string table.
    definitions: Vec<(u64, u64)>,
    kind_names: HashMap<u64, String>,
    metadata: Vec<Metadata<'a>>,
    /// Ids past this belong to the function being read.
    module_metadata: usize,
    bodies_seen: usize,
    /// Each with its position among the definitions.
    kernels: Vec<(usize, KernelInfo)>,
    args_seen: usize,
    string_table: &'a [u8],
}

impl<'a> Module<'a> {
    fn visit(&mut self, item: Item<'a, '_>) -> Option<()> {
        let Item::Record { blocks, code, fields, blob } = item else {
            if matches!(item, Item::Enter(FUNCTION)) {
                self.bodies_seen += 1;
                self.metadata.truncate(self.module_metadata);
            }
            return Some(());
        };
        match (blocks, code, fields) {
            ([MODULE], MODULE_FUNCTION, &[offset, size, _, _, is_declaration, ..]) => {
                self.values.push(None);
                self.definitions.extend((is_declaration == 0).then_some((offset, size)));
            }
            ([MODULE], ..) if MODULE_OTHER_GLOBALS.contains(&code) => self.values.push(None),
            ([MODULE, CONSTANTS], CONSTANT_TYPE, _) => {}
            ([MODULE, CONSTANTS], CONSTANT_ZERO, _) => self.values.push(Some(0)),
            ([MODULE, CONSTANTS], CONSTANT_INTEGER, &[value]) => self.values.push(Some(value >> 1)),
            ([MODULE, CONSTANTS], ..) => self.values.push(None),
            ([MODULE, METADATA_KINDS], _, [kind, name @ ..]) => {
                self.kind_names.insert(*kind, name.iter().map(|&c| c as u8 as char).collect());
            }
            ([.., METADATA], ..) => {
                self.add_metadata(code, fields, blob)?;
                if blocks == [MODULE, METADATA] {
                    self.module_metadata = self.metadata.len();
                }
            }
            // An odd length starts with an instruction; an even one is about the function.
            ([MODULE, FUNCTION, ATTACHMENTS], ..) if fields.len().is_multiple_of(2) => {
                self.add_kernel(fields)?;
            }
            ([STRING_TABLE], ..) => self.string_table = blob,
            _ => {}
        }
        Some(())
    }

    fn add_metadata(&mut self, code: u64, fields: &[u64], blob: &'a [u8]) -> Option<()> {
        match (code, fields) {
            (METADATA_STRINGS, &[count, offset]) => {
                let (lengths, mut text) = blob.split_at_checked(usize::try_from(offset).ok()?)?;
                let mut lengths = Bits::new(lengths);
                for _ in 0..count {
                    let string = text.split_off(..usize::try_from(lengths.variable(6)?).ok()?)?;
                    self.metadata.push(Metadata::Leaf(Leaf::Text(string)));
                }
            }
            (METADATA_VALUE, &[_, value]) => {
                let number = usize::try_from(value).ok().and_then(|id| *self.values.get(id)?);
                self.metadata.push(Metadata::Leaf(number.map_or(Leaf::Other, Leaf::Number)));
            }
            (METADATA_NODE, _) => self.metadata.push(Metadata::Node(fields.to_vec())),
            _ if METADATA_WITHOUT_ID.contains(&code) => {}
            _ => self.metadata.push(Metadata::Leaf(Leaf::Other)),
        }
        Some(())
    }

    /// The operands of the node that is attached to a function under `name`.
    fn attached(&self, pairs: &[u64], name: &str) -> Option<Vec<Leaf<'a>>> {
        let is_named = |kind| self.kind_names.get(&kind).is_some_and(|known| known == name);
        let node = |id: u64| self.metadata.get(usize::try_from(id).ok()?);
        let pair = pairs.chunks_exact(2).find(|pair| is_named(pair[0]))?;
        let Metadata::Node(operands) = node(pair[1])? else { return None };
        let leaf = |operand: &u64| match operand.checked_sub(1).and_then(node) {
            Some(&Metadata::Leaf(leaf)) => leaf,
            _ => Leaf::Other,
        };
        Some(operands.iter().take(MOST_ARGS).map(leaf).collect())
    }

    fn add_kernel(&mut self, pairs: &[u64]) -> Option<()> {
        let Some(spaces) = self.attached(pairs, "kernel_arg_addr_space") else { return Some(()) };
        self.args_seen += spaces.len() + 1;
        if self.args_seen > MAX_ROWS {
            return None;
        }
        let [names, types, base_types, qualifiers] = ["name", "type", "base_type", "type_qual"]
            .map(|what| self.attached(pairs, &format!("kernel_arg_{what}")).unwrap_or_default());
        let arg = |(index, space): (u32, &Leaf<'_>)| {
            let text = |list: &[Leaf<'_>]| match list.get(index as usize) {
                Some(Leaf::Text(text)) => name_from(text),
                _ => String::new(),
            };
            let (base_type, qualifier) = (text(&base_types), text(&qualifiers));
            let kind = match space {
                _ if ArgKind::is_object_type(&base_type) || qualifier.contains("pipe") => {
                    ArgKind::Object
                }
                Leaf::Number(0) => ArgKind::Value,
                Leaf::Number(1) => ArgKind::Global,
                Leaf::Number(2) => ArgKind::Constant,
                Leaf::Number(3) => ArgKind::Local,
                _ => ArgKind::Object,
            };
            let mut arg = ArgInfo::new(index, kind).declared(&text(&names), &text(&types));
            arg.set_element(arg.element.or_else(|| element_of_base_type(&base_type)));
            arg.read_only |= arg.is_buffer() && qualifier.contains("const");
            arg
        };
        let required_local_size = match self.attached(pairs, "reqd_work_group_size").as_deref() {
            Some(&[Leaf::Number(x), Leaf::Number(y), Leaf::Number(z)]) => {
                Some([x, y, z].map(|size| size as usize)).filter(|size| !size.contains(&0))
            }
            _ => None,
        };
        let kernel = KernelInfo {
            args: (0..).zip(&spaces).map(arg).collect(),
            autorun: matches!(
                self.attached(pairs, "autorun").as_deref(),
                Some([Leaf::Number(1..)])
            ),
            ndrange: required_local_size.is_some_and(|size| size != [1; 3]),
            required_local_size,
            ..KernelInfo::default()
        };
        self.kernels.push((self.bodies_seen.checked_sub(1)?, kernel));
        Some(())
    }

    fn kernels(&mut self) -> Option<Vec<KernelInfo>> {
        let mut kernels = Vec::new();
        for (definition, kernel) in self.kernels.drain(..) {
            let &(offset, size) = self.definitions.get(definition)?;
            let name = name_from(
                Region::file(self.string_table).part("", offset, size).ok()?.bytes().ok()?,
            );
            // The compiler keeps a twin of each kernel for calls from other kernels.
            if !name.starts_with("__clang_ocl_kern_imp_") {
                kernels.push(KernelInfo { name, ..kernel });
            }
        }
        Some(kernels)
    }
}

fn name_from(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_NAME)]).into_owned()
}

/// Clang spells the type behind `float4` as `float __attribute__((ext_vector_type(4)))`.
fn element_of_base_type(name: &str) -> Option<ElementType> {
    ElementType::parse(&name.replace(" __attribute__((ext_vector_type(", "").replace(")))", ""))
}

layouts! {
    /// What follows a kernel's name in `.ocl.meta`. Intel does not publish these two layouts.
    struct KernelRecord: 12 bytes {
        unknown: [u8; 8],
        arg_count: U32,
    }

    struct ArgRecord: 16 bytes {
        kind: U32,
        size: U32,
        unknown: [u8; 8],
    }
}

/// The size of a struct passed by value is only in the emulator's own records, which follow
/// each kernel's name. Returns where the kernel's records are.
fn add_value_sizes(kernel: &mut KernelInfo, records: Region<'_>, from: usize) -> Option<usize> {
    const STRUCT: u32 = 7;
    let length = (kernel.name.len() as u32 + 1).to_le_bytes();
    let heading = [&length, kernel.name.as_bytes(), &[0]].concat();
    let found =
        records.bytes().ok()?.get(from..)?.windows(heading.len()).position(|at| at == heading)?;
    let offset = (from + found + heading.len()) as u64;
    let count = records.field::<KernelRecord>(offset).ok()?.arg_count.get(LE);
    if count as usize != kernel.args.len() {
        return None;
    }
    let first_row = offset + size_of::<KernelRecord>() as u64;
    let rows: &[ArgRecord] = records.rows("", first_row, count.into()).ok()?;
    for (arg, row) in kernel.args.iter_mut().zip(rows) {
        if arg.kind == ArgKind::Value && arg.size.is_none() && row.kind.get(LE) == STRUCT {
            arg.size = Some(row.size.get(LE) as usize);
        }
    }
    Some(first_row as usize)
}
