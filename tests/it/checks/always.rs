//! The checks that are always on.

use fpgart::Arg;

use super::{cases, run};
use crate::support::error_of;

const UNSET: i32 = 0x7f7f_7f7f;
const HELPERS: &str = "
    typedef struct { int a, b[3]; } Four;
    typedef struct __attribute__((packed)) { char a; int4 b; } Packed;
    typedef struct { int a; } __attribute__((aligned(64))) Wide;
    constant int table[4] = {1, 2, 3, 4};
    void put(global int* to, int at) { to[at] = 1; }
    int pick(const int* from, int at) { return from[at]; }
    int pick_local(local int* from, int at) { return from[at]; }
    int pick_constant(constant int* from, int at) { return from[at]; }";

/// With 8 work-items and n = 8, each writes exactly up to the end of a buffer of this length.
/// Most are shapes that a launch can be proved right for, which must be proved for no shorter one.
const FITTING: [(&str, usize); 45] = [
    ("o[id] = 1;", 8),
    ("if (id < n - 2) o[id] = 1;", 6),
    ("if (id > n - 3) return; o[id] = 1;", 6),
    ("if (id < 2 || id >= 5) return; o[id + 1] = 1;", 6),
    ("if (id >= 3) {} else o[2 * id] = 1;", 5),
    ("id < 3 ? (o[id] = 1) : 0;", 3),
    ("if (id < 3) { id += 4; o[id] = 1; }", 7),
    ("if ((uint)(id - 1) < 3u) o[id] = 1;", 4),
    ("for (int i = 0; i <= n; i++) o[i] = 1;", 9),
    ("for (int i = 1; i < n; i += 3) for (int j = 0; j < 3; j++) o[i + j] = 1;", 10),
    ("for (int i = n; i >= 0; i--) o[i] = 1;", 9),
    ("for (int i = 0; i < 4; i++) { i += 2; o[i] = 1; }", 6),
    ("int at = 0; for (int i = 0; i < n; i++) { o[at] = 1; at++; }", 8),
    ("int at = 0; switch (n) { case 1: at = 0; break; case 8: at = 5; default: o[at] = 1; }", 6),
    ("int at = 0; again: o[at] = 1; if (++at < n) goto again;", 8),
    ("int at = 0, *p = &at; *p = n; o[at] = 1;", 9),
    ("o[(uchar)(250 + id) / 32] = 1;", 8),
    ("o[(id * 5) % 7 + (id & 1) + (n >> 2)] = 1;", 9),
    ("o[clamp(id + 2, 0, n)] = 1 + o[get_group_id(0) * get_local_size(0) + get_local_id(0)];", 9),
    ("int at = id + 3; o[id == n - 1 ? at : at + 1] = 1;", 11),
    ("int at = id + 3; if (id != n - 1) o[at + 1] = 1;", 11),
    ("int at = id + 3; if (id != 0) o[at + 1] = 1;", 12),
    ("int at = id + 3; if (id == n - 1 || id > 5) return; o[at] = 1;", 9),
    ("int at = 2 * id; if (id < 6 && id != 5) at += 4; else at = 0; o[at] = 1;", 13),
    ("int at = id; if (id == 4) at = 20; o[at] = 1;", 21),
    (
        "for (int y = 0; y < n; y++) for (int x = 0; x < n; x++) o[y * n + x + (y == n - 1 ? 0 : n)] = 1;",
        64,
    ),
    ("int at = 1; for (int i = 0; i < n; i++) at += 3; o[at] = 1;", 26),
    ("int at = 30; for (int i = 0; i < n; i++) { if (i == 2) break; at -= 3; } o[at] = 1;", 25),
    ("int at = 30; for (int i = 0; i < n; i++) { if (i < 7) continue; o[at] = 1; at -= 3; }", 31),
    ("int at = 0, by = 1; for (int i = 0; i < 4; i++) { by += 2; at += by; o[at] = 1; }", 25),
    ("for (int i = n, at = 0; i > 0; i -= 2, at += n) o[at] = 1;", 25),
    ("global int* p = o; for (int i = 0; i < n; i++) { *p = 1; p += 2; }", 15),
    ("switch (n) { case 1: if (n == 1) { case 8: o[n] = 1; } }", 9),
    ("((global Wide*)o)[id].a = 1;", 113),
    ("int at = 0; for (uchar i = 0; i < 254; i += 6) { o[at] = 1; at++; }", 85),
    ("global int* row = o + 2 * n; row[id] = 1;", 24),
    ("global int* p = o; while (n--) *p++ = 1;", 8),
    ("((global int4*)o)[id].y = 1;", 32),
    ("((global int4*)o + id)->hi.x = 1;", 32),
    ("((global Four*)o)[id].b[2] = 1;", 32),
    ("((global Packed*)o)[id / 2].b = 1;", 17),
    ("vstore3((int3)(1), id, o);", 24),
    ("atomic_inc(o + id);", 8),
    ("put(o + 1, id);", 9),
    (
        "local int t[4]; t[id % 4] = 1; barrier(CLK_LOCAL_MEM_FENCE);
      event_t copy = async_work_group_copy(o + id / 4 * 4, t, 4, 0); wait_group_events(1, &copy);",
        8,
    ),
];

on_stacks!([Pocl] fn a_write_is_caught_from_the_first_byte_past_a_buffer(_) {
    // With local memory a kernel is not for pocl to launch, and a proof picks the engine's other copy.
    let dressed = FITTING.iter().enumerate().map(|(number, case)| format!("{}{}", if number % 2 == 1 { "local int unused; " } else { "" }, case.0));
    let design = fpgart::load(cases(HELPERS, Vec::from_iter(dressed).iter().map(String::as_str)))?;
    for (number, (body, length)) in FITTING.into_iter().enumerate() {
        println!("{body}");
        let error = error_of(run(&design, number, 8, length - 1, 8));
        assert_says!(error, format!("kernel k{number}: writes outside buffer `o`"));
        assert!(body.starts_with("put") || error.contains(&format!("cases.cl:{}", number + 1)), "{error}");
        assert_ne!(run(&design, number, 8, length, 8)?, vec![0; length]);
    }
});

on_stacks!([Pocl] fn nothing_outside_a_buffer_is_touched(_) {
    let bodies = ["o[n] = 1;", "o[0] = o[n];", "put(o, n);", "barrier(CLK_LOCAL_MEM_FENCE); ((global char*)o)[n] = 1;"];
    let design = fpgart::load(cases(HELPERS, bodies))?;
    assert_says!(error_of(run(&design, 0, 1, 8, -1)), "writes outside buffer `o`: index -1, and it has 8 elements");
    assert_says!(error_of(run(&design, 3, 1, 8, 32)), "index 32, and it has 32 elements of 1 bytes");
    assert_says!(error_of(run(&design, 2, 1, 8, i32::MAX)), "writes outside buffer `o`");
    for far in [1000, -1000, i32::MAX] {
        assert_says!(error_of(run(&design, 1, 1, 8, far)), "reads outside buffer `o`");
    }
    assert_eq!(run(&design, 1, 1, 8, 8)?[0], UNSET);
    assert_eq!(run(&fpgart::load(cases(HELPERS, bodies).allow_overread())?, 1, 1, 8, i32::MAX)?[0], UNSET);

    // A part of a buffer, and shared memory, have neighbours that are the host's own.
    let device = design.device();
    for buffer in [device.buffer::<i32>(256)?, device.shared_buffer(256)?] {
        buffer.write(&[5; 256])?;
        assert_says!(error_of(design.kernel("k0")?.global_size(1).run((&buffer, 256))), "index 256");
    }
    let buffer = device.upload(&[5; 4096])?;
    assert_says!(error_of(design.kernel("k0")?.global_size(1).run((Arg::range(&buffer, 1024..1088), 64))), "index 64, and it has 64");
});

on_stacks!([Pocl] fn the_operands_of_channel_calls_are_checked(_) {
    let head = "channel int c __attribute__((depth(4))); pipe int p __attribute__((xcl_reqd_pipe_depth(16)));";
    let bodies = [("write_channel_intel(c, o[n]);", "reads"), ("write_pipe_block(p, o + n);", "reads"), ("write_pipe(p, o); read_pipe(p, &o[n]);", "writes")];
    for (body, verb) in bodies {
        let design = fpgart::load(cases(head, [body]))?;
        run(&design, 0, 1, 8, 7)?;
        assert_says!(error_of(run(&design, 0, 1, 8, 1000)), format!("{verb} outside buffer `o`"));
    }
});

on_stacks!([Pocl] fn a_division_by_zero_has_its_line(_) {
    let bodies = ["o[id] = 100 / (n - id);", "*o %= n - 3;", "*o = ((int2)(1) / (int2)(1, n - 3)).y;", "*o = 100 / (n - 3.0f) > 9;"];
    let design = fpgart::load(cases("", bodies))?;
    for number in 0..3 {
        assert_says!(error_of(run(&design, number, 4, 4, 3)), format!("divides by zero at cases.cl:{}", number + 1));
    }
    assert_eq!(run(&design, 0, 4, 4, 4)?, [25, 33, 50, 100]);
    assert_eq!(run(&design, 3, 1, 1, 3)?, [1]);
});

on_stacks!([Pocl] fn a_read_outside_an_on_chip_array_is_harmless(_) {
    let reads = [
        "int a[4] = {1, 2, 3, 4}; o[id] = a[n];",
        "int a[2][2] = {1, 2, 3, 4}; o[id] = a[0][n];",
        "Four s = {0, {1, 2, 3}}; int a[4] = {1, 2, 3, 4}; o[id] = n ? a[(uint)n] + 0 * s.b[n] : 1;",
        "int a[4] = {1, 2, 3, 4}; o[id] = pick(a, n);",
        "o[id] = table[n];",
        "local int t[4]; t[id] = id + 1; barrier(CLK_LOCAL_MEM_FENCE); o[id] = t[n];",
        "local int t[4]; t[id] = id + 1; barrier(CLK_LOCAL_MEM_FENCE); o[id] = pick_local(t, n);",
    ];
    for head in ["", "channel int unused;"] {
        let design = fpgart::load(cases(&format!("{head}{HELPERS}"), reads))?;
        for (number, body) in reads.into_iter().enumerate() {
            for (n, expected) in [(2, 3), (-1, UNSET), (1 << 30, UNSET), (i32::MIN, UNSET)] {
                assert_eq!(run(&design, number, 4, 4, n)?, [expected; 4], "{body} {n}");
            }
        }
    }
    let design = fpgart::load(cases(HELPERS, ["int a[4]; a[n] = 1; *o = a[0];", "*o = pick_constant(table, n);"]))?;
    assert_says!(error_of(run(&design, 0, 1, 1, 4)), "writes outside array `a`: index 4");
    assert_eq!(run(&design, 1, 1, 1, 3)?, [4]);
});

on_stacks!([Pocl] fn memory_that_was_never_set_holds_a_pattern(_) {
    let bodies = [
        "int a[4]; a[0] = 0; o[id] = a[n];",
        "int x; if (!n) x = 0; o[id] = x;",
        "for (int i = 0; i < 2; i++) { int a[400], b = 0; o[id] = a[n] + b; a[n] = 0; barrier(CLK_LOCAL_MEM_FENCE); }",
        "local int t[4]; o[id] = t[id % 4]; t[id % 4] = 0;",
        "Four s; s.a = 0; o[id] = s.b[n] + get_pipe_max_packets(p) - 16;",
    ];
    let design = fpgart::load(cases(&format!("pipe int p __attribute__((xcl_reqd_pipe_depth(16)));{HELPERS}"), bodies))?;
    for (number, body) in bodies.into_iter().enumerate() {
        assert_eq!(run(&design, number, 16, 16, 1)?, [UNSET; 16], "{body}");
    }
});

on_stacks!([Pocl] fn any_other_crash_fails_only_its_launch(_) {
    let bodies = ["*o = *(int*)(size_t)n;", "*o = INT_MIN / (n - 9);", "if (n) __builtin_trap(); *o = 7;"];
    for head in ["", "channel int c;"] {
        for (number, signal) in ["SIGSEGV at address 0x8", "SIGFPE", "SIG"].into_iter().enumerate() {
            let body = format!("{} {}", bodies[number], if head.is_empty() { "" } else { "write_channel_intel(c, 1);" });
            let design = fpgart::load(cases(head, [&*body]))?;
            assert_says!(error_of(run(&design, 0, 1, 1, 8)), format!("kernel k0: crashed with {signal}"));
        }
    }
    assert_eq!(run(&fpgart::load(cases("", [bodies[2]]))?, 0, 1, 1, 0)?, [7]);
});

on_stacks!([Pocl] fn a_kernel_can_have_many_buffers_and_a_large_group(_) {
    let parameters = Vec::from_iter((0..20).map(|n| format!("global int* b{n}"))).join(", ");
    let design = fpgart::load(fpgart::DesignSpec::source(format!(
        "kernel void many({parameters}) {{ barrier(CLK_LOCAL_MEM_FENCE); atomic_add(b0, b8[0] + b19[0]); }}"
    )))?;
    let buffers = (0..20).map(|n| design.device().upload(&[n])).collect::<Result<Vec<_>, _>>()?;
    let arguments = Vec::from_iter(buffers.iter().map(Arg::from));
    design.kernel("many")?.global_size(8192).local_size(8192).run(arguments)?;
    assert_eq!(buffers[0].to_vec()?, [27 * 8192]);
});

on_stacks!([Pocl] fn the_outer_groups_of_a_stencil_keep_their_checks(_) {
    const ITEMS: usize = 1 << 15;
    let bodies = ["o[id] = 1; o[id % 64 < 63 ? id + 1 : id] = 1;", "o[id + 1] = 1;", "o[id - n] = 1;", "o[id + n] = 1;"];
    let design = fpgart::load(cases("", bodies))?;
    assert_eq!(run(&design, 0, ITEMS, ITEMS, 0)?, vec![1; ITEMS]);
    for (number, n) in [(1, 0), (2, 1), (2, 33), (3, 4), (3, 5), (3, 257)] {
        let design = fpgart::load(cases("", bodies))?;
        assert_says!(error_of(run(&design, number, ITEMS, ITEMS, n)), "outside buffer `o`");
    }
});

on_stacks!([Pocl] fn a_proof_lasts_only_until_what_it_rests_on_changes(_) {
    let design = fpgart::load(cases("", ["o[id + n] = 1;", "local int unused; o[id + n] = 1;"]))?;
    let [long, short] = [8, 7].map(|length| design.device().buffer::<i32>(length));
    let (long, short) = (long?, short?);
    for name in ["k0", "k1"] {
        let kernel = design.kernel(name)?;
        for (items, buffer, n) in [(4, &long, 5), (5, &long, 4), (4, &short, 4)] {
            kernel.global_size(4).run((&long, 4))?;
            assert_says!(error_of(kernel.global_size(items).run((buffer, n))), "writes outside buffer `o`");
            buffer.write(&vec![0; buffer.len()])?;
        }
    }
});
