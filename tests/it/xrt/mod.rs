//! What only XRT has, on the real XRT over the virtual card.

mod banks;
mod commands;
mod environment;
mod loading;
mod native;
mod registers;

use fpgart::Design;
use fpgart::bitstream::Bitstream;

use crate::support::xclbin::Xclbin;

/// Each kernel adds its own number to the first element.
const BANKED: &str = "
kernel void both(global int* a, global int* b) { *a += *b; }
kernel void only_0(global int* x) { *x += 1; }
kernel void only_1(global int* x) { *x += 10; }
kernel void wide(global int* x) { *x += 100; }
kernel void twin(global int* x) { *x += 1000; }";

fn banked() -> Xclbin {
    let file = Xclbin { bank_kib: vec![1024, 1024, 4096], ..Xclbin::of(BANKED) };
    file.with_units("both", &[&[0], &[1]])
        .with_units("only_1", &[&[1]])
        .with_units("wide", &[&[0, 2]])
        .with_units("twin", &[&[0], &[0]])
}

/// In an xclbin a stream is an argument, and in OpenCL C it is a pipe.
fn streaming() -> Xclbin {
    let signatures = "
        kernel void feed(global int* x, stream int out, uint n)
__attribute__((autorun))
        kernel void relay(stream int in, stream int out)
        kernel void drain(stream int in, global int* x, uint n)";
    Xclbin::of(signatures).computing(STREAMING)
}

const STREAMING: &str = "
pipe int first __attribute__((xcl_reqd_pipe_depth(16)));
pipe int second __attribute__((xcl_reqd_pipe_depth(16)));
kernel void feed(global int* x, uint n) {
    for (int i = 0; i < n; i++) write_pipe_block(first, &i);
}
__attribute__((autorun)) kernel void relay(void) {
    int item;
    read_pipe_block(first, &item);
    write_pipe_block(second, &item);
}
kernel void drain(global int* x, uint n) {
    for (int item; n--; *x += item) read_pipe_block(second, &item);
}";

fn load(file: &Xclbin) -> fpgart::Result<Design> {
    fpgart::load(Bitstream::from_bytes(file.bytes())?)
}
