//! Kernel signatures for the fixtures, read from lines such as `kernel void f(global int* x)`.

use fpgart::bitstream::{ArgKind, ElementType};

pub const SUITE: &str =
    concat!(include_str!("../../../bitstreams/suite.cl"), include_str!("../../designs/flags.cl"));
pub const VADD: &str = include_str!("../../../bitstreams/vadd.cl");

const PARAMS_SIZE: usize = 12;

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub kind: ArgKind,
    pub type_name: String,
    pub is_const: bool,
    /// As the host passes it.
    pub size: usize,
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub name: String,
    pub params: Vec<Param>,
    pub autorun: bool,
    /// `[0; 3]` is an NDRange of any group size.
    pub local_size: [usize; 3],
}

pub fn signatures(source: &str) -> Vec<Signature> {
    let pieces: Vec<&str> = source.split("kernel void ").collect();
    let signature = |pair: &[&str]| {
        let attributes = pair[0]
            .trim_end()
            .lines()
            .last()
            .filter(|line| line.starts_with("__attribute__"))
            .unwrap_or("");
        let (name, rest) = pair[1].split_once('(').unwrap();
        let (params, body) = rest.split_once(')').unwrap();
        let local_size = match attributes.split_once("reqd_work_group_size(") {
            Some((_, size)) => [size.split(',').next().unwrap().parse().unwrap(), 1, 1],
            None if body.contains("get_global_id") => [0; 3],
            None => [1; 3],
        };
        let params =
            params.split(',').filter(|text| !["", "void"].contains(text)).map(param).collect();
        Signature { name: name.into(), params, autorun: attributes.contains("autorun"), local_size }
    };
    pieces.windows(2).map(signature).collect()
}

fn param(text: &str) -> Param {
    let words: Vec<&str> = text.split_whitespace().filter(|word| *word != "restrict").collect();
    let kind = match words[0] {
        "global" => ArgKind::Global,
        "constant" => ArgKind::Constant,
        "local" => ArgKind::Local,
        "stream" => ArgKind::Stream,
        _ => ArgKind::Value,
    };
    let [.., type_name, name] = words[..] else { panic!("bad parameter {text}") };
    let size = if kind == ArgKind::Value {
        ElementType::parse(type_name).map_or(PARAMS_SIZE, ElementType::size)
    } else {
        8
    };
    Param {
        name: name.into(),
        kind,
        type_name: type_name.into(),
        is_const: words.contains(&"const"),
        size,
    }
}
