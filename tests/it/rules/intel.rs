//! Intel's rules, each beside what Intel's own emulator makes of the same source.

use fpgart::bitstream::Vendor;
use fpgart::{DesignSpec, Device};

use super::{Verdict, assert_verdicts, builds, expand};

/// The emulator refuses each of these too.
const REFUSED: &[(&str, &str)] = &[
    (
        "channel int c; K a() { WRITE(c, 1); } K b() { WRITE(c, 2); }",
        "channel c is written by a and b",
    ),
    ("channel int c; K a() { READ(c); } K b() { if (0) READ(c); }", "channel c is read by a and b"),
    (
        "channel int c; void f() { WRITE(c, 1); } K a() { f(); } K b() { f(); }",
        "written by a and b",
    ),
    (
        "channel int c; void f(channel int x) { WRITE(x, 1); } K a() { f(c); } K b() { f(c); }",
        "written by a and b",
    ),
    ("channel int c; K a() { WRITE(c, 1); } K b() { a(); }", "written by a and b"),
    (
        "channel int c[2]; enum { Y, Z }; K a() { WRITE(c[Z], 1); } K b() { const int i = 3; WRITE(c[i - 2], 1); }",
        "channel c[1] is written by a and b",
    ),
    ("channel int c[2]; K a() { WRITE(c, 1); }", "channel c is not a single channel"),
    ("!channel int c; K a() { WRITE(c, 1); }", "needs `#pragma OPENCL EXTENSION cl_intel_channels"),
    ("!channel int c;\n#pragma OPENCL EXTENSION cl_intel_channels : enable\nK a() {}", "before it"),
    ("channel int c = 1; K a() {}", "cannot have an initializer"),
    ("K a(channel int c) { WRITE(c, 1); }", "must be at file scope"),
    ("K a() { int channel = 1; }", "`channel` is a keyword"),
    (
        "typedef struct { int x; } S; channel S c; K a() { WRITE(c, 1); }",
        "takes `S`, but is given `int`",
    ),
    ("channel int4 c; K a() { WRITE(c, (float4)1); }", "takes `int4`, but is given `float4`"),
    ("channel int c [[depth(1.5)]]; K a() {}", "`depth` takes a constant integer, not `1.5`"),
    ("channel int c [[io(3)]]; K a() {}", "`io` takes a string"),
    ("channel int c; K a() { int x; write_pipe(c, &x); }", "takes a pipe, not channel c"),
    ("pipe int p; K a() {}", "as only Xilinx allows"),
    ("K a(pipe int p) { int x = 1; write_pipe(p, &x); }", "to be `write_only`"),
    ("K a(write_only pipe int p) { int x; read_pipe(p, &x); }", "to be `read_only`"),
    (
        "K a(write_only pipe int p) { float x = 1; write_pipe(p, &x); }",
        "takes `int*`, but is given `float*`",
    ),
    (
        "K a(write_only pipe int p) { int x = 1; write_pipe_block(p, &x); }",
        "only `read_pipe` and `write_pipe`",
    ),
    ("K a(write_only pipe int p [[intel_host_accessible]]) {}", "cl_intel_fpga_host_pipe"),
    ("[[autorun]] K a() {}", "needs `max_global_work_dim(0)` or"),
    ("[[autorun, max_global_work_dim(0)]] K a(int n) {}", "cannot have arguments"),
    ("[[autorun, reqd_work_group_size(2, 3, 1)]] K a() {}", "a power of two"),
    (
        "channel int c [[io(\"x\")]]; [[autorun, max_global_work_dim(0)]] K a() { WRITE(c, 1); }",
        "cannot use I/O channel c",
    ),
    ("[[autorun(1), max_global_work_dim(0)]] K a() {}", "takes 0 arguments, not 1"),
    ("[[num_compute_units(2)]] void f() {} K a() {}", "is for kernels, and f is none"),
    ("[[max_global_work_dim(2 * 2)]] K a() {}", "from 0 to 3, not 4"),
    ("[[max_global_work_dim(0), reqd_work_group_size(2, 1, 1)]] K a() {}", "must be 1, 1, 1"),
    ("[[max_work_group_size(2, 1, 1), reqd_work_group_size(4, 1, 1)]] K a() {}", "is [2, 1, 1]"),
    ("[[num_simd_work_items(4), reqd_work_group_size(6, 1, 1)]] K a() {}", "must divide"),
    ("[[num_simd_work_items(0)]] K a() {}", "at least 1, not 0"),
    ("[[num_compute_units(1, 1, 1, 1)]] K a() {}", "1 to 3 arguments, not 4"),
    ("[[num_compute_units(2, 0)]] K a() {}", "from 1 to 16384, not 0"),
    ("[[uses_global_work_offset(-1)]] K a() {}", "at least 0, not -1"),
    ("K a() { local int [[numbanks(3)]] m[8]; }", "`numbanks` takes a power of two, not 3"),
    ("K a() { enum { W = 5 }; int m[8] [[bankwidth(W + 1)]]; }", "a power of two, not 6"),
    ("K a(int n) { int [[numbanks(n)]] m[8]; }", "not `n`"),
    ("K a(global int* [[numbanks(2)]] o) {}", "o is an argument"),
    ("K a() { int [[singlepump, doublepump]] m[8]; }", "both `singlepump` and `doublepump`"),
    ("K a() { int [[register]] m[8] [[numbanks(2)]]; }", "both `register` and `numbanks`"),
    ("K a() { int [[memory(\"mlab\")]] m[8]; }", "\"MLAB\" or \"BLOCK_RAM\""),
    ("K a() { int [[merge(\"x\", \"deep\")]] m[8]; }", "\"depth\" or \"width\""),
    ("K a() { int [[bank_bits(2, 4)]] m[8]; }", "must be consecutive"),
    ("K a() { int [[bank_bits(3, 4), numbanks(8)]] m[8]; }", "8 banks need 3"),
    ("K a() { int [[force_pow2_depth(2)]] m[8]; }", "from 0 to 1"),
    ("K a([[local_mem_size(3)]] local int* m) {}", "a power of two from 2"),
    ("K a([[buffer_location(1)]] global int* m) {}", "takes a string"),
    ("K a(int n) {\n#pragma unroll n\nwhile (n--); }", "not `n`"),
    ("#define WIDTH 4\nK a(int n) {\n#pragma unroll WIDHT\nwhile (n--); }", "not `WIDHT`"),
    ("#define II 0\nK a(int n) {\n#pragma ii II\nwhile (n--); }", "at least 1, not 0"),
    ("K a(int n) {\n#pragma max_interleaving 2\nwhile (n--); }", "from 0 to 1"),
    ("K a(int n) {\n#pragma ivdep safelen(-1)\nwhile (n--); }", "not -1"),
    ("K a(int n) {\n#pragma ivdep array(m)\nwhile (n--); }", "`m`, which is no array"),
    ("K a(int n) {\n#pragma loop_coalesce\nn++; }", "right before a loop"),
    ("K a(int n) {\n#pragma unroll\n#pragma nounroll\nwhile (n--); }", "cannot have both"),
    (
        "K a(int n) {\n#pragma disable_loop_pipelining\n#pragma ii 2\nwhile (n--); }",
        "cannot have both",
    ),
    ("K a() { undeclared(); }", "undeclared"),
];

/// Intel's guide forbids these, and the emulator lets them pass.
const FORBIDDEN: &[(&str, &str)] = &[
    (
        "channel int c[4]; K a() { for (int i = 0; i < 3; i++) { int j = i + 1; WRITE(c[j], 1); } } K b() { WRITE(c[3], 1); }",
        "channel c[3] is written by a and b",
    ),
    (
        "channel int c[2]; COPIES(4) K a() { WRITE(c[get_compute_id(0) / 2], 1); }",
        "c[0] is written by several copies of a",
    ),
    (
        "K a(write_only pipe int p) { int x = 1; write_pipe(p, &x); } K b(write_only pipe int p) { int x = 2; write_pipe(p, &x); }",
        "pipe p is written by a and b",
    ),
    (
        "K a(read_only pipe int p) { int x; read_pipe(p, &x); read_pipe(p, &x); }",
        "a second call in a",
    ),
    (
        "channel int c; [[num_simd_work_items(2), reqd_work_group_size(4, 1, 1)]] K a() { WRITE(c, 1); }",
        "cannot use channel c",
    ),
    ("[[autorun, max_global_work_dim(1)]] K a() {}", "needs `max_global_work_dim(0)`"),
    (
        "[[autorun, reqd_work_group_size(1, 1, 1), num_compute_units(2)]] K a() { get_compute_id(0); }",
        "`get_compute_id` needs a to have",
    ),
    ("K a() { int [[bankwidth(2)]] m[8]; }", "a bank of 2 bytes"),
];

/// Published designs have these, and the emulator refuses them.
const OUTDATED: &[(&str, &str)] = &[
    ("!channel int c; K a() { write_channel_altera(c, 1); }", "a channel needs"),
    (
        "!#pragma OPENCL EXTENSION cl_altera_channels : enable\nchannel int c; K a() {}",
        "is now `cl_intel_channels`",
    ),
    (
        "channel int c; K a() { write_channel_altera(c, 1); } K b() { READ(c); }",
        "is now `write_channel_intel`",
    ),
    (
        "!#pragma OPENCL EXTENSION cl_intel_channels : enable;\nchannel int c; K a() {}",
        "`;` after `enable`",
    ),
    ("K a(global int* x) { *x = pow(2, *x); }", "call to 'pow' is ambiguous"),
    ("K a(global int* x) { register int y = *x; }", "has no `register`"),
    ("K a(global float* x) { *x = sqrtf(*x); }", "`sqrtf` is `sqrt`"),
    ("K a(int n) {\n#pragma ivdep\nagain: while (n--); }", "right before a loop"),
    ("K a(int n) {\n#pragma unroll\nn++; }", "right before a loop"),
    ("void f() { local int m[4]; } K a() { f(); }", "local address space"),
    ("[[max_work_group_size(64)]] K a() {}", "takes 3 arguments, not 1"),
];

/// The emulator takes these, and they are mistakes all the same.
const DOUBTFUL: &[(&str, &str)] = &[
    ("channel int c; K a() { WRITE(c, 1); }", "channel c is written by a, but no kernel reads it"),
    (
        "channel int c[3]; K a() { for (int i = 0; i < 2; i++) WRITE(c[i], 1); } K b() { for (int i = 2; i >= 0; i -= 1) READ(c[i]); }",
        "c[2] is read by b, but no kernel writes it",
    ),
    ("K a(global unsigned long long* x) {}", "`long long` has 128 bits"),
    ("channel int c[2]; K a() { WRITE(c[2], 1); }", "c[2] is outside its array"),
    (
        "channel int c; [[num_compute_units(2)]] K a() { WRITE(c, 1); } K b() { READ(c); }",
        "each compute unit of a",
    ),
    ("[[num_simd_work_items(4)]] K a() {}", "needs `reqd_work_group_size`"),
    (
        "K a(int n) {\n#pragma unrol 4\nwhile (n--); }",
        "unknown pragma `unrol` is ignored; did you mean `unroll`?",
    ),
    ("K a(int n) {\n#pragma II 1\nwhile (n--); }", "did you mean `ii`?"),
    ("K a(int n) {\n#pragma ivdep safe_len(2)\nwhile (n--); }", "is ignored with `safe_len`"),
    ("[[max_global_work_dimm(0)]] K a() {}", "did you mean `max_global_work_dim`?"),
    (
        "#pragma OPENCL EXTENSION cl_intel_channel : enable\nK a() {}",
        "did you mean `cl_intel_channels`?",
    ),
];

/// These come close to a rule.
const CLEAN: &[&str] = &[
    "channel int c[2]; K a() { WRITE(c[0], 1); WRITE(c[0], 2); } K b() { WRITE(c[1], 1); } K r(int i) { READ(c[i]); }",
    "channel int c[5]; K a() { WRITE(c[0], 1); } K r() { READ(c[4]); } COPIES(4) K p() { int id = get_compute_id(0); WRITE(c[id + 1], READ(c[id])); }",
    "channel int c[3], last; K a() { WRITE(c[0], 1); } K r() { READ(last); } COPIES(3) K p() { size_t id = get_compute_id(0); int x = READ(c[id]); if (id < 2) WRITE(c[id + 1], x); else WRITE(last, x); }",
    "channel int c; K r() { READ(c); } COPIES(2) K p() { if (get_compute_id(0)) return; WRITE(c, 1); }",
    "channel int c; K r() { READ(c); } COPIES(2) K p() { int is_first = 0; is_first = !get_compute_id(0); if (is_first) WRITE(c, 1); }",
    "channel int c[4]; K a() { for (int i = 0; i < 4; i++) { if (i == 3) break; WRITE(c[i], 1); } } K b() { WRITE(c[3], 1); } K r(int i) { READ(c[i]); }",
    "channel int c[2]; void put(int i) { WRITE(c[i], 1); } K a() { put(0); } K b() { put(1); } K r() { READ(c[0]); READ(c[1]); }",
    "channel int c [[io(\"x\"), depth(sizeof(int) << 2)]]; K a() { WRITE(c, 1.5f); }",
    "typedef struct s { int x; } S; channel S c; channel int4 v; K a() { struct s x; WRITE(c, x); WRITE(v, 1); } K r() { READ(c); READ(v); }",
    "typedef int T; K a(write_only pipe T p, global int* x) { write_pipe(p, x); }",
    "[[num_simd_work_items(4), reqd_work_group_size(8, 1, 1)]] K a() { const int n = 2; int m[8] [[numbanks(n)]], r[2] [[register]]; }",
    "#define W (2 + 2)\nK a(global int* x, int n) { enum { U = 2 };\n#pragma unroll W\n#pragma ivdep array(x) safelen(U)\nwhile (n--)\n#pragma unroll U\nfor (;;); }",
    "[[pure]] int f() { return 1; } K a(int n) { [[xcl_pipeline_loop(1)]] while (n--); }",
];

#[test]
fn what_intels_compiler_refuses_is_an_error() {
    assert_verdicts(Vendor::Intel, Verdict::Refused, [REFUSED, FORBIDDEN].concat());
}

#[test]
fn what_is_outdated_or_doubtful_is_a_warning() {
    assert_verdicts(Vendor::Intel, Verdict::Warned, [OUTDATED, DOUBTFUL].concat());
}

#[test]
fn what_only_comes_close_to_a_rule_is_no_finding() {
    assert_verdicts(Vendor::Intel, Verdict::Clean, CLEAN.iter().map(|case| (*case, "")).collect());
}

on_stacks! { [Emulator] fn the_emulator_refuses_what_the_rules_say_that_it_does(_) {
    let device = Device::open("intel")?;
    let refused = [REFUSED, OUTDATED].concat().into_iter().map(|case| (case.0, true));
    let taken = [FORBIDDEN, DOUBTFUL].concat().into_iter().map(|case| case.0).chain(CLEAN.iter().copied());
    for (case, is_refused) in refused.chain(taken.map(|case| (case, false))) {
        let outcome = builds(&device, DesignSpec::source(expand(case)));
        assert_eq!(outcome.is_err(), is_refused, "{case}\n{outcome:?}");
    }
}}
