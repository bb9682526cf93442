//! Users' data is not lost, overwritten or misread, and the code that runs is theirs.

mod changes;
mod code;
mod inputs;
mod outputs;
mod ports;
mod records;
mod stream;

use std::fs;

use crate::support::Machine;
use crate::support::machine::Ran;

const KERNELS: &str = "
    kernel void twice(global const int* a, global int* o, int n) { while (n--) o[n] = 2 * a[n]; }
    kernel void add(global const int* a, global const int* b, global int* o) { *o = *a + *b; }
    kernel void bump(global int* x) { ++*x; }
    kernel void talk(global int* o) { *o = 7; printf(\"hello\\n\"); }";
const PORTS: &str = r#"
    channel int rx __attribute__((io("rx")));
    channel int tx __attribute__((io("tx")));
    kernel void twice(int n) { while (n--) write_channel_intel(tx, 2 * read_channel_intel(rx)); }"#;

/// Each way to double the four integers of `IN` into `OUT`.
const WAYS: [&str; 3] = [
    "run k.cl twice a=IN o=OUT:4 n=4",
    "stream k.cl twice a=@in o=@out n=@len -i IN -o OUT",
    "run ports.cl twice n=4 --port rx=IN --port tx=OUT",
];

fn ways(input: &str, output: &str) -> [String; 3] {
    WAYS.map(|way| way.replace("IN", input).replace("OUT", output))
}

fn machine() -> Machine {
    Machine::pocl()
        .file("k.cl", KERNELS)
        .file("ports.cl", PORTS)
        .file("in.bin", bytes(&[1, 2, 3, 4]))
}

/// Runs a script in which `fpgart` is the command.
fn shell(machine: &Machine, script: &str) -> Ran {
    let script = format!("set -o pipefail; fpgart() {{ \"$0\" \"$@\"; }}; {script}");
    Ran::of(machine.command("bash").args(["-c", &script, env!("CARGO_BIN_EXE_fpgart")]))
}

fn integers(machine: &Machine, name: &str) -> Vec<i32> {
    bytemuck::pod_collect_to_vec(&machine.read(name))
}

fn listing(machine: &Machine) -> Vec<std::ffi::OsString> {
    let entries = fs::read_dir(machine.path("")).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name()));
    names.sort();
    names
}

pub fn npy(dtype: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let dtype = if dtype.starts_with('[') { dtype.into() } else { format!("'{dtype}'") };
    let header = format!(
        "{:117}\n",
        format!("{{'descr': {dtype}, 'fortran_order': {order}, 'shape': {shape}, }}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

pub fn bytes<T: fpgart::Pod>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

/// The type, the shape and the values.
pub fn saved<T: npyz::Deserialize>(machine: &Machine, name: &str) -> (String, Vec<u64>, Vec<T>) {
    let content = machine.read(name);
    let file = npyz::NpyFile::new(&content[..]).unwrap();
    (file.dtype().descr(), file.shape().to_vec(), file.into_vec().unwrap())
}
