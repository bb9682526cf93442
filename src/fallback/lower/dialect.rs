//! The vendors' spellings that need no knowledge of the program: attributes, pragmas and types.

use super::syntax::KERNEL;
use super::tree::{Kind, Node};

/// Hints for the hardware compilers. So is every attribute that starts with `xcl_`.
const IGNORED_ATTRIBUTES: &[&str] = &[
    "num_simd_work_items",
    "max_work_group_size",
    "uses_global_work_offset",
    "task",
    "scheduler_target_fmax_mhz",
    "max_global_work_dim",
    "num_vector_lanes",
    "num_copies",
    "max_unroll_loops",
    "max_share_resources",
    "num_share_resources",
    "stall_enable",
    "use_stall_enable_clusters",
    "no_global_work_offset",
    "buffer_location",
    "local_mem_size",
    "register",
    "memory",
    "numbanks",
    "bankwidth",
    "bank_bits",
    "singlepump",
    "doublepump",
    "numreadports",
    "numwriteports",
    "numports_readonly_writeonly",
    "max_replicates",
    "merge",
    "simple_dual_port",
    "private_copies",
    "force_pow2_depth",
    "max_concurrency",
    "nounroll",
    "static_array_reset",
    "intel_host_accessible",
];
/// Later passes read these, and leave them out.
const READ_ATTRIBUTES: &[&str] =
    &["depth", "xcl_reqd_pipe_depth", "io", "blocking", "autorun", "num_compute_units"];
const IGNORED_PRAGMAS: &[&str] = &[
    "ivdep",
    "ii",
    "loop_coalesce",
    "max_concurrency",
    "max_interleaving",
    "nofusion",
    "speculated_iterations",
    "disable_loop_pipelining",
    "loop_fuse",
    "HLS",
    "hls",
    "SDS",
    "max_reinvocation_delay",
];
const VENDOR_EXTENSIONS: &[&str] = &["cl_intel_", "cl_altera_", "cl_xilinx_", "cl_khr_fp16"];
/// Each has a stand-in in `dialect.cl`.
const BUILT_INS: &[&str] = &[
    "__fpga_reg",
    "__builtin_fpga_reg",
    "__pipelined_load",
    "__pipelined_store",
    "__burst_coalesced_load",
    "__burst_coalesced_store",
    "__burst_coalesced_cached_load",
    "__prefetching_load",
    "CLK_CHANNEL_MEM_FENCE",
];

pub(super) fn is_read_later(node: &Node) -> bool {
    node.kind == Kind::Attribute && READ_ATTRIBUTES.contains(&&*node.text)
}

/// What the source turned out to use.
#[derive(Default)]
pub(super) struct Dialect {
    /// Whether pocl could not take it as it was, or only with warnings.
    pub is_spoken: bool,
    pub computes_with_halves: bool,
    pub is_hls: bool,
}

impl Dialect {
    pub fn translate(&mut self, nodes: Vec<Node>) -> Vec<Node> {
        let mut kept: Vec<Node> = Vec::with_capacity(nodes.len());
        let mut rest = nodes.into_iter().peekable();
        while let Some(mut node) = rest.next() {
            if node.is_any(&["__attribute__", "__attribute"])
                && let Some(outer) = rest.next_if(|next| next.is("("))
            {
                for entry in outer.inner.iter().flat_map(Node::parts) {
                    self.attribute(entry, &mut kept);
                }
            } else if node.is_any(&["ap_int", "ap_uint"])
                && rest.next_if(|next| next.is("<")).is_some()
            {
                let bits = rest.by_ref().take_while(|next| !next.is(">")).collect();
                kept.extend(node.is("ap_uint").then(|| node.respelt("unsigned")));
                self.bit_int(&node, bits, &mut kept);
            } else if node.kind == Kind::Pragma {
                let is_kept = self.keeps_pragma(&node.inner);
                self.is_spoken |= !is_kept;
                kept.extend(is_kept.then_some(node));
            } else {
                self.is_spoken |= node.is_any(BUILT_INS);
                self.is_hls |= node.is("::")
                    || (node.is("template") && rest.peek().is_some_and(|next| next.is("<")));
                // pocl refuses the suffix of 1.5h.
                if let Some(digits) = half_literal(&node) {
                    self.is_spoken |= self.computes_with_halves;
                    node.text = format!("((half){digits}f)").into();
                }
                node.inner = self.translate(node.inner);
                let mut head = kept.iter().rev().take_while(|node| !node.is_any(&[";", "{", "("]));
                if node.is("(") && head.any(|node| node.is_any(KERNEL)) {
                    self.fix_argument_sizes(&mut node.inner);
                }
                kept.push(node);
            }
        }
        let is_stray = |position: usize| {
            let is_loop = |next: &Node| next.is_any(&["for", "while", "do"]);
            kept[position].unrolling().is_some() && !kept.get(position + 1).is_some_and(is_loop)
        };
        let strays: Vec<bool> = (0..kept.len()).map(is_stray).collect();
        self.is_spoken |= strays.contains(&true);
        kept.into_iter()
            .zip(strays)
            .filter(|(_, is_stray)| !is_stray)
            .map(|(node, _)| node)
            .collect()
    }

    /// Xilinx's compiler takes arguments of a pointer's size, which OpenCL forbids.
    fn fix_argument_sizes(&mut self, parameters: &mut [Node]) {
        let by_value = |nodes: &&mut [Node]| !nodes.iter().any(|node| node.is_any(&["*", "["]));
        for node in parameters.split_mut(|node| node.is(",")).filter(by_value).flatten() {
            let sign = match &*node.text {
                "size_t" | "uintptr_t" => "u",
                "ptrdiff_t" | "intptr_t" => "",
                _ => continue,
            };
            node.text = format!("{sign}{}", if usize::BITS == 64 { "long" } else { "int" }).into();
            self.is_spoken = true;
        }
    }

    fn bit_int(&mut self, at: &Node, bits: Vec<Node>, kept: &mut Vec<Node>) {
        self.is_spoken = true;
        kept.push(at.respelt("_BitInt"));
        kept.push(Node { kind: Kind::Group, inner: bits, ..at.respelt("(") });
    }

    fn attribute(&mut self, entry: &[Node], kept: &mut Vec<Node>) {
        let Some(first) = entry.first() else { return };
        let name = first.text.trim_matches('_');
        let arguments = entry.get(1).map(|group| group.inner.clone()).unwrap_or_default();
        let attribute = Node { kind: Kind::Attribute, inner: arguments, ..first.respelt(name) };
        let is_hint = IGNORED_ATTRIBUTES.contains(&name) || name.starts_with("xcl_");
        if name == "ap_int" {
            // It may also stand after the name of a typedef.
            let has_name =
                matches!(&kept[..], [.., int, name] if int.is("int") && name.kind == Kind::Word);
            let name = kept.pop_if(|_| has_name);
            kept.pop_if(|previous| previous.is("int"));
            self.bit_int(first, attribute.inner, kept);
            kept.extend(name);
        } else if name == "opencl_unroll_hint" {
            self.is_spoken |= matches!(&attribute.inner[..], [count] if count.is("0"));
            let inner = [first.respelt("unroll")].into_iter().chain(attribute.inner).collect();
            kept.push(Node { kind: Kind::Pragma, inner, ..first.respelt("#") });
        } else if is_read_later(&attribute) {
            self.is_spoken = true;
            kept.push(attribute);
        } else if is_hint {
            self.is_spoken = true;
        } else {
            kept.push(attribute);
        }
    }

    fn keeps_pragma(&mut self, words: &[Node]) -> bool {
        match words {
            [_, second, name, ..] if second.is("EXTENSION") => {
                self.computes_with_halves |= name.is("cl_khr_fp16");
                let is_vendors = VENDOR_EXTENSIONS.iter().any(|stem| name.text.starts_with(stem));
                !is_vendors && words.len() == 5
            }
            [first, ..] => !first.is_any(IGNORED_PRAGMAS),
            [] => true,
        }
    }
}

fn half_literal(node: &Node) -> Option<&str> {
    let digits = node.text.strip_suffix(['h', 'H']).filter(|_| node.kind == Kind::Other)?;
    digits.parse::<f64>().is_ok().then_some(digits)
}
