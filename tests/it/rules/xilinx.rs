//! Xilinx's rules, which come from its guides alone.

use fpgart::bitstream::Vendor;

use super::{Verdict, assert_verdicts};

#[test]
fn what_xilinxs_guide_forbids_is_an_error() {
    let cases = vec![
        ("!channel int c; K a() {}", "channel c is Intel's"),
        ("!K a(read_only pipe int p) {}", "outside all kernels"),
        ("!pipe int p; K a() {}", "needs the attribute `xcl_reqd_pipe_depth`"),
        ("!pipe int p [[xcl_reqd_pipe_depth(8)]]; K a() {}", "from 16 to 32768, not 8"),
        ("!pipe int p [[xcl_reqd_pipe_depth(16 * 3)]]; K a() {}", "not 48"),
        ("!pipe int p [[xcl_reqd_pipe_depth(1 << 16)]]; K a() {}", "not 65536"),
        ("!pipe int inFifo [[xcl_reqd_pipe_depth(16)]]; K a() {}", "in lower case"),
        (
            "!pipe int p [[xcl_reqd_pipe_depth(16)]]; K a(global int* x) { write_pipe(p, x); }",
            "it has `write_pipe_block`",
        ),
        (
            "!pipe int p [[xcl_reqd_pipe_depth(16)]]; K a() { WRITE(p, 1); }",
            "`write_channel_intel` is Intel's",
        ),
        (
            "!pipe int p [[xcl_reqd_pipe_depth(16)]]; K a(global int* x) { write_pipe_block(p, x); read_pipe_block(p, x); }",
            "in different kernels",
        ),
        (
            "!pipe int p [[xcl_reqd_pipe_depth(16)]]; K a(global int* x) { read_pipe_block(p, x); } K b(global int* x) { read_pipe_block(p, x); }",
            "pipe p is read by a and b",
        ),
        ("!K a() { int m[8] [[xcl_array_partition(cyclical, 2, 1)]]; }", "not `cyclical`"),
        ("![[reqd_work_group_size(128, 64, 1)]] K a() {}", "8192 work-items"),
        ("!K a(global int* x) { *x = get_compute_id(0); }", "`get_compute_id` is Intel's"),
    ];
    assert_verdicts(Vendor::Xilinx, Verdict::Refused, cases);
}

#[test]
fn what_xilinx_would_ignore_is_a_warning() {
    let cases = vec![
        ("!K a(int n) { [[xcl_pipline_loop]] while (n--); }", "did you mean `xcl_pipeline_loop`?"),
        ("![[autorun]] K a() {}", "nothing would start this kernel"),
        ("![[xcl_dataflow]] K a(global int* x) { x[get_global_id(0)] = 1; }", "`xcl_dataflow`"),
    ];
    assert_verdicts(Vendor::Xilinx, Verdict::Warned, cases);
}

#[test]
fn a_portable_design_is_read_with_each_vendors_macro() {
    let case = "!#ifdef __xilinx__
        pipe int data_0 [[xcl_reqd_pipe_depth(32768)]];
        K a(global int* x) { write_pipe_block(data_0, x); }
        K b(global int* x) { read_pipe_block(data_0, x); }
        #elif defined INTELFPGA_CL
        #pragma OPENCL EXTENSION cl_intel_channels : enable
        channel int data; K a() { WRITE(data, 1); } K b() { READ(data); }
        #endif
        [[reqd_work_group_size(64, 64, 1)]] K c(int n) {
            int m[8] [[xcl_array_partition(complete, 1)]], k[8] [[xcl_array_partition(block, 2, 1)]];
            #pragma ivdep
            [[xcl_pipeline_loop(1)]] while (n--);
        }";
    for vendor in [Vendor::Xilinx, Vendor::Intel] {
        assert_verdicts(vendor, Verdict::Clean, vec![(case, "")]);
    }
}
