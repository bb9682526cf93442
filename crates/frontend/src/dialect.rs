//! Respells what only the vendors' compilers can parse, so that clang can give it types.
//!
//! A channel becomes a variable of its element's type, and the attributes that matter become
//! annotations. Hints for the hardware go, and are listed for the vendors' rules. This is the only
//! pass that works on bare tokens.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::operation::Operation;
use super::text::{Edits, Text};

/// Hints for the hardware compilers. So is every attribute that starts with `xcl_`.
pub(super) const HINTS: &str = "num_simd_work_items max_work_group_size uses_global_work_offset task \
    scheduler_target_fmax_mhz max_global_work_dim num_vector_lanes num_copies max_unroll_loops \
    max_share_resources num_share_resources stall_enable use_stall_enable_clusters \
    no_global_work_offset buffer_location local_mem_size register memory numbanks bankwidth \
    bank_bits singlepump doublepump numreadports numwriteports numports_readonly_writeonly \
    max_replicates merge simple_dual_port private_copies force_pow2_depth max_concurrency \
    nounroll static_array_reset intel_host_accessible opencl_unroll_hint";
pub(super) const ANNOTATED: &str =
    "depth xcl_reqd_pipe_depth io blocking autorun num_compute_units";
const VENDOR_EXTENSIONS: [&str; 4] = ["cl_intel_", "cl_altera_", "cl_xilinx_", "cl_khr_fp16"];
/// What may stand before `channel` and is no part of its element's type.
const CHANNEL_QUALIFIERS: &str =
    "extern static const read_only write_only __read_only __write_only";
/// The math functions that Intel's compiler also has under C's names, as in `sqrtf`.
const ALSO_WITH_F: &str = "acos asin atan ceil cos cosh exp exp10 exp2 fabs floor hypot ldexp log \
    log10 log1p log2 pow powr sin sinh sqrt tan tanh";

/// Stands right before a loop that is unrolled in full. The preprocessor leaves no other comment.
pub(super) const UNROLLED: &str = "/*unrolled*/";
/// Starts the comment that is left where a hint stood. The hint's number follows.
const HINT_MARK: &str = "/*hint ";
/// Stands for `channel` or `pipe` at file scope, before the annotation.
pub(super) const CHANNEL_STORAGE: &str = "extern __constant";

pub(super) struct Translation {
    pub text: String,
    pub computes_with_halves: bool,
    pub hints: Vec<Hint>,
    /// The tokens at which `channel` or `pipe` starts a declaration.
    pub keywords: Vec<usize>,
    /// What Intel's emulator says of the words that only its compiler for boards has, as a log.
    pub emulators_errors: String,
}

/// An attribute or a pragma, as it was written.
pub(super) struct Hint {
    pub is_pragma: bool,
    pub name: String,
    /// A pragma has one: the rest of its line.
    pub arguments: Vec<String>,
    /// In the text before its translation.
    pub offset: usize,
}

impl Hint {
    /// For `#pragma OPENCL EXTENSION name : behaviour`, those two.
    pub fn extension(&self) -> Option<(&str, &str)> {
        let rest = self.arguments.first().filter(|_| self.is_pragma && self.name == "OPENCL")?;
        let (name, behaviour) = rest.trim_start().strip_prefix("EXTENSION")?.split_once(':')?;
        Some((name.trim(), behaviour.trim()))
    }
}

/// By its number, the offset at which each hint stood in a translated text.
pub(super) fn hint_marks(text: &Text) -> HashMap<usize, usize> {
    let mark = |(offset, _): (usize, &str)| {
        let (number, _) = text.all[offset + HINT_MARK.len()..].split_once("*/")?;
        Some((number.parse().ok()?, offset))
    };
    text.all.rmatch_indices(HINT_MARK).filter_map(mark).collect()
}

pub(super) fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

fn annotation(name: &str) -> String {
    format!("__attribute__((__annotate__(\"{name}\")))")
}

struct Translator<'a> {
    text: &'a Text,
    edits: Edits,
    /// The names that the source declares as functions, and `channel` or `pipe` if it is a type.
    own_names: HashSet<&'a str>,
    has_channels: bool,
    /// The `channel` or `pipe` of the declaration at hand.
    keyword: Option<usize>,
    keywords: Vec<usize>,
    hints: Vec<Hint>,
    emulators_errors: String,
}

pub(super) fn translate(text: &Text) -> Result<Translation, String> {
    let mut translator = Translator {
        text,
        edits: Edits::default(),
        own_names: HashSet::new(),
        has_channels: false,
        keyword: None,
        keywords: Vec::new(),
        hints: Vec::new(),
        emulators_errors: String::new(),
    };
    let computes_with_halves = translator.pragmas();
    translator.declarations();
    translator.expressions()?;
    let Translator { edits, hints, keywords, emulators_errors, .. } = translator;
    Ok(Translation {
        text: text.with(&edits),
        computes_with_halves,
        hints,
        keywords,
        emulators_errors,
    })
}

impl Text {
    fn is_attribute(&self, index: usize) -> bool {
        is_in("__attribute__ __attribute", self.word(index))
            && [1, 2].map(|ahead| self.word(index + ahead)) == ["("; 2]
    }

    /// The first token from `index` on that is no part of an attribute.
    pub(super) fn after_attributes(&self, mut index: usize) -> usize {
        while self.is_attribute(index) {
            index = self.find(index + 2, &[]) + 1;
        }
        index
    }
}

impl<'a> Translator<'a> {
    /// Keeps those that clang gives a meaning. Returns whether one enables `half`.
    fn pragmas(&mut self) -> bool {
        let mut enables_halves = false;
        for span in &self.text.pragmas {
            let line = self.text.at(span).trim_start_matches('#').replace([':', '(', ';'], " ");
            let words: Vec<&str> = line.split_whitespace().skip(1).collect();
            let is_kept = match words[..] {
                ["OPENCL", "EXTENSION", name, ..] => {
                    enables_halves |= name == "cl_khr_fp16";
                    !VENDOR_EXTENSIONS.iter().any(|stem| name.starts_with(stem))
                        && self.text.at(span).trim_end().ends_with("able")
                }
                ["clang", "loop", ..] | ["GCC", "unroll" | "nounroll", ..] => false,
                ["OPENCL" | "STDC" | "GCC" | "clang" | "pack" | "float_control", ..] => true,
                _ => false,
            };
            let name = words.first().copied().unwrap_or_default();
            let after_keyword = self.text.at(span).split_once("pragma").unwrap_or_default().1;
            let rest = after_keyword.split_once(name).unwrap_or_default().1;
            let mark = self.list_hint(true, name, vec![rest.into()], span.start);
            if !is_kept {
                self.edits.replace(span.clone(), mark);
            }
            if words == ["unroll"] {
                self.mark_unrolled(self.text.index(span.end));
            }
        }
        enables_halves
    }

    /// Returns its mark.
    fn list_hint(
        &mut self,
        is_pragma: bool,
        name: &str,
        arguments: Vec<String>,
        offset: usize,
    ) -> String {
        self.hints.push(Hint { is_pragma, name: name.into(), arguments, offset });
        format!("{HINT_MARK}{}*/", self.hints.len() - 1)
    }

    fn mark_unrolled(&mut self, from: usize) {
        let next = self.text.after_attributes(from);
        if is_in("for while do", self.text.word(next)) {
            self.edits.insert(self.text.span(next).start, UNROLLED);
        }
    }

    /// Goes through all that can be part of a declaration.
    fn declarations(&mut self) {
        let text = self.text;
        let (mut depth, mut is_kernel, mut is_typedef) = (0_usize, false, false);
        let (mut in_parameters, mut previous) = (false, "");
        // The tokens of the declaration or parameter so far, without attributes.
        let mut head: Vec<usize> = Vec::new();
        let mut index = 0;
        while index < text.tokens.len() {
            if text.is_attribute(index) {
                index = self.attributes(index, previous, &head);
                continue;
            }
            let (word, next) = (text.word(index), text.word(text.after_attributes(index + 1)));
            let is_outermost = depth == usize::from(in_parameters);
            match word {
                "kernel" | "__kernel" => is_kernel = true,
                "typedef" if depth == 0 => is_typedef = true,
                "channel" | "pipe" if is_outermost => {
                    let is_qualifier = |&earlier: &usize| {
                        is_in(CHANNEL_QUALIFIERS, text.word(earlier))
                            || is_in("signed unsigned", text.word(earlier))
                    };
                    if is_typedef && !is_name(next) {
                        self.own_names.insert(word);
                    } else if is_name(next)
                        && head.iter().all(is_qualifier)
                        && !self.own_names.contains(word)
                    {
                        self.channel(index, &head, in_parameters);
                    }
                }
                "const" if is_outermost && self.keyword.is_some() => {
                    self.edits.replace(text.span(index), "");
                }
                // Xilinx's compiler takes arguments of a pointer's size, which OpenCL forbids.
                "size_t" | "uintptr_t" | "ptrdiff_t" | "intptr_t"
                    if is_kernel && in_parameters && is_outermost && !self.is_pointer(index) =>
                {
                    let sign = if is_in("size_t uintptr_t", word) { "u" } else { "" };
                    let name = if usize::BITS == 64 { "long" } else { "int" };
                    self.edits.replace(text.span(index), format!("{sign}{name}"));
                }
                "(" | "[" | "{" => {
                    if word == "(" && depth == 0 && self.keyword.is_none() {
                        self.own_names.insert(previous);
                        in_parameters = true;
                    }
                    depth += 1;
                }
                ")" | "]" | "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            head.push(index);
            let is_in_channel = self.keyword.is_some() && !in_parameters;
            let ends_parameter = in_parameters && depth <= 1 && is_in("( , )", word);
            let ends_declaration = depth == 0 && (word == ";" || (word == "}" && !is_in_channel));
            if ends_parameter || ends_declaration || (word == ";" && !is_in_channel) {
                head.clear();
                self.keyword = None;
            }
            in_parameters &= depth > 0;
            is_kernel &= !ends_declaration;
            is_typedef &= !(ends_declaration && word == ";");
            (previous, index) = (word, index + 1);
        }
    }

    /// Whether the parameter with this token in its type is a pointer or an array.
    fn is_pointer(&self, index: usize) -> bool {
        is_in("* [", self.text.word(self.text.find(index, &[",", "*", "["])))
    }

    fn channel(&mut self, keyword: usize, head: &[usize], is_parameter: bool) {
        (self.has_channels, self.keyword) = (true, Some(keyword));
        self.keywords.push(keyword);
        for &qualifier in head {
            let new = match self.text.word(qualifier) {
                "write_only" | "__write_only" => annotation("write_only"),
                word if is_in(CHANNEL_QUALIFIERS, word) => String::new(),
                _ => continue,
            };
            self.edits.replace(self.text.span(qualifier), new);
        }
        let storage = if is_parameter { "" } else { CHANNEL_STORAGE };
        let pipe =
            if self.text.word(keyword) == "pipe" { annotation("pipe") } else { String::new() };
        self.edits
            .replace(self.text.span(keyword), format!("{storage} {}{pipe}", annotation("channel")));
    }

    /// Respells one `__attribute__((…))`, and returns the token after it.
    fn attributes(&mut self, start: usize, previous: &str, head: &[usize]) -> usize {
        let text = self.text;
        let (entries, close) = text.list(start + 2);
        let span_of =
            |part: &Range<usize>| text.span(part.start).start..text.span(part.end - 1).end;
        for entry in entries {
            let (span, name) = (span_of(&entry), text.word(entry.start).trim_matches('_'));
            let parts = if entry.len() > 1 { text.list(entry.start + 1).0 } else { Vec::new() };
            let parts = parts.iter().map(|part| text.at(&span_of(part)).into()).collect();
            let mark = self.list_hint(false, name, parts, span.start);
            self.edits.insert(text.span(start).start, format!(" {mark}"));
            let arguments = (entry.start + 2..entry.end - 1).next().map_or("", |first| {
                text.at(&(text.span(first).start..text.span(entry.end - 1).start))
            });
            if let Some(space) = numbered_space(name, arguments) {
                self.edits.insert(text.span(start).start, format!(" {space} "));
                self.edits.replace(span, "");
                continue;
            }
            let comma = if arguments.is_empty() { "" } else { ", " };
            let annotated = format!("__annotate__(\"{name}\"{comma}{arguments})");
            if name == "opencl_unroll_hint" && arguments.is_empty() {
                self.mark_unrolled(start);
            }
            match self.keyword {
                // Clang would give it to the struct that ends here.
                Some(keyword) if is_in(ANNOTATED, name) && previous == "}" => {
                    let at = text.span(keyword).end;
                    self.edits.insert(at, format!(" __attribute__(({annotated}))"));
                    self.edits.replace(span, "");
                }
                _ if is_in(ANNOTATED, name) => self.edits.replace(span, annotated),
                _ if is_in(HINTS, name) || name.starts_with("xcl_") => self.edits.replace(span, ""),
                // Clang's tree does not show this one's arguments.
                _ if name == "reqd_work_group_size" => {
                    self.edits.insert(span.end, format!(", {annotated}"));
                }
                _ if name == "ap_int" => {
                    let bits = format!("_BitInt({arguments})");
                    match head.iter().rfind(|&&earlier| text.word(earlier) == "int") {
                        Some(&int) => self.edits.replace(text.span(int), bits),
                        None => self.edits.insert(text.span(start).start, bits + " "),
                    }
                    self.edits.replace(span, "");
                }
                _ => {}
            }
        }
        // Clang takes not even an empty list before a label or after a loop's header.
        let is_hint = |entry: &Range<usize>| {
            let name = text.word(entry.start).trim_matches('_');
            !is_in(ANNOTATED, name) && (is_in(HINTS, name) || name.starts_with("xcl_"))
        };
        if text.list(start + 2).0.iter().all(is_hint) {
            self.edits.replace(text.span(start).start..text.span(close + 1).end, " ");
        }
        close + 2
    }

    /// Goes through the types, calls and numbers that may stand anywhere.
    fn expressions(&mut self) -> Result<(), String> {
        let text = self.text;
        for index in 0..text.tokens.len() {
            let (word, span) = (text.word(index), text.span(index));
            let is_member = index > 0 && text.word(index - 1) == ".";
            match text.word(index + 1) {
                "<" if is_in("ap_int ap_uint", word) => {
                    let sign = if word == "ap_uint" { "unsigned " } else { "" };
                    self.edits
                        .replace(span.start..text.span(index + 1).end, format!("{sign}_BitInt("));
                    self.edits.replace(text.span(text.find(index + 2, &[">"])), ")");
                }
                // Clang's tree has it, as it has `static`, and pocl refuses it.
                next if word == "register" && is_name(next) => {
                    self.edits.replace(span.clone(), "");
                    self.emulators_errors += &text.error(span.start, "OpenCL C has no `register`");
                }
                "(" if !self.own_names.contains(word) && !is_member => self.call(index)?,
                // pocl refuses the suffix of 1.5h.
                _ => {
                    if let Some(digits) = word.strip_suffix(['h', 'H'])
                        && digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
                    {
                        self.edits.replace(span, format!("((half){digits}f)"));
                    }
                }
            }
        }
        Ok(())
    }

    fn call(&mut self, callee: usize) -> Result<(), String> {
        let (text, name) = (self.text, self.text.word(callee));
        if let Some(operation) = Operation::called(name).filter(|_| self.has_channels) {
            return operation.respell(text, callee, &mut self.edits);
        }
        if let Some(plain) = name.strip_suffix('f').filter(|plain| is_in(ALSO_WITH_F, plain)) {
            self.edits.replace(text.span(callee), plain);
            for argument in text.list(callee + 1).0 {
                self.edits.insert(text.span(argument.start).start, "(float)(");
                self.edits.insert(text.span(argument.end).start, ")");
            }
            let what = format!("`{name}` is `{plain}` in OpenCL C");
            self.emulators_errors += &text.error(text.span(callee).start, what);
            return Ok(());
        }
        // All but the first are OpenCL 2.0's, which the vendors' compilers take in part.
        let new = match name {
            "get_compute_id" => "fpgart_get_compute_id",
            "get_enqueued_local_size" => "get_local_size",
            "work_group_barrier" => {
                let (scope, close) = (text.find(callee + 2, &[","]), text.find(callee + 2, &[]));
                self.edits.replace(text.span(scope).start..text.span(close).start, "");
                "barrier"
            }
            "get_local_linear_id" | "get_global_linear_id" => {
                let (id, size): (fn(u32) -> String, _) = match name {
                    "get_local_linear_id" => (|d| format!("get_local_id({d})"), "get_local_size"),
                    _ => (
                        |d| format!("get_global_id({d}) - get_global_offset({d})"),
                        "get_global_size",
                    ),
                };
                let sum = format!("((({}) * {size}(1) + {}) * {size}(0) + {}", id(2), id(1), id(0));
                self.edits.replace(text.span(callee).start..text.span(callee + 1).end, sum);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.edits.replace(text.span(callee), new);
        Ok(())
    }
}

/// Altera's compiler words its messages with these numbers, and designs have copied them.
fn numbered_space(attribute: &str, arguments: &str) -> Option<&'static str> {
    match (attribute, arguments.trim()) {
        ("address_space", "16776960") => Some("__global"),
        ("address_space", "16776961") => Some("__local"),
        ("address_space", "16776962") => Some("__constant"),
        _ => None,
    }
}

fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphabetic() || c == '_')
}
