//! The source means what it does to a real compiler, with channels and without.

use fpgart::{Arg, DesignSpec};

use super::{collected, compiler_messages, load};
use crate::support::{Machine, error_of, write};

/// With a channel in the design, `collect` runs on a fiber.
fn on_threads_and_fibers(source: &str, expected: &[i32]) -> anyhow::Result<()> {
    for extra in ["", "channel int unused;\n"] {
        let design = load(&format!("{extra}{source}"))?;
        assert_eq!(collected(&design, &[], expected.len())?, expected, "{extra}{source}");
        assert_eq!(compiler_messages(&design), [""; 0], "{extra}{source}");
    }
    Ok(())
}

on_stacks!([Pocl] fn macros_are_the_compilers_whatever_else_the_source_has(_) {
    on_threads_and_fibers("// Ported from the __xilinx__ version.
        #define MASK 0x1E
        #ifdef OTHER_VENDOR
        #include <hls_stream.h>
        #endif
        __attribute__((max_global_work_dim(0))) kernel void collect(global int* out) {
            #pragma OPENCL FP_CONTRACT OFF
            #if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && FLT_MAX_10_EXP > 30 && defined(__clang__) && cl_intel_channels
            out[0] = __OPENCL_C_VERSION__;
            #endif
            #pragma ivdep
            __attribute__((opencl_unroll_hint((1 << 3))))
            for (int i = 0; i < 1; i++) out[1] = MASK+1;
            volatile float given = 1.0f + 0x1p-12f;
            float x = given;
            out[2] = as_int(x * x - 1.0f);
        }", &[120, 31, 0x3a00_0000])?;
    let error = error_of(load("#if 0\n#include <hls_stream.h>\n#endif\nkernel void k(global int* o) { *o = typo; }"));
    assert_says!(error, "<source>:4:", "'typo'");
    assert!(!error.contains("HLS"), "{error}");
});

on_stacks!([Pocl] fn declarations_are_read_with_their_types_and_scopes(_) {
    on_threads_and_fibers("
        struct S { char a; };
        typedef local int shared;
        const int SIZE = 2, TABLE[] = {5, 6};
        __attribute__((noinline)) const int* table(void) { static const int t[] = {1, 2, 3}; return t; }
        int __attribute__((overloadable)) which(local int* p) { return get_local_size(0) + 9; }
        int __attribute__((overloadable)) which(global int* p) { return 20; }
        int __attribute__((overloadable)) which(float x) { while (x < 30) x++; return x; }
        int (in_parentheses)(int x) { constant int steps[SIZE] = {7, 8}; return steps[x * get_global_size(0)]; }
        kernel void collect(global int* out) {
            struct S { long a, b; };
            constant struct S s[1] = {{300}};
            shared row[SIZE], one;
            int local other[4], *to_other = other;
            local int* local pointer;
            local struct { int one, row; } pair;
            local int (*whole)[4] = &other;
            pointer = row, one = 4, pair.one = 5, to_other[3] = 9;
            pointer[1] = one + pair.one + (*whole)[3];
            char copy[sizeof row];
            int results[] = {s[0].a, table()[2], row[1], sizeof copy, which(row), which(out), which(1.f), in_parentheses(1), TABLE[1]};
            for (int i = 0; i < 9; i++) out[i] = results[i];
        }", &[300, 3, 18, 8, 10, 20, 30, 8, 6])?;
});

on_stacks!([Pocl] fn an_extern_array_of_channels_takes_its_bounds_from_its_definition(_) {
    let design = load("
        extern channel int lanes[][2];
        kernel void send(void) { for (int i = 0; i < 3; i++) write_channel_intel(lanes[2][1], i + 1); }
        channel int lanes[3][2] __attribute__((depth(3)));
        kernel void collect(global int* out) { for (int i = 0; i < 3; i++) out[i] = read_channel_intel(lanes[2][1]); }")?;
    assert_eq!(collected(&design, &["send"], 3)?, [1, 2, 3]);
    assert_says!(error_of(load("extern channel int lanes[];")), "bounds of channel `lanes`");
});

on_stacks!([Pocl] fn recursion_is_a_build_error(_) {
    let source = "int odd(int);\nint even(int n) { return !n || odd(n - 1); }\nint odd(int n) { return n && even(n - 1); }
        kernel void k(global int* o) { *o = even(*o); }";
    assert_says!(error_of(load(source)), "<source>:3:", "`even` is called recursively");
});

on_stacks!([Pocl, Emulator] fn headers_are_read_as_often_as_the_preprocessor_says(_) {
    write("./again.h", "#ifndef ONE\n#define ONE\ns += 1;\n#include \"again.h\"\n#elif !defined(TWO)\n#define TWO\ns += 10;
        #include \"again.h\"\n#else\ns += 100;\n#endif");
    for level in 0..30 {
        let later: String = (level + 1..30).map(|next| format!("#include \"{next}.h\"\n")).collect();
        write(format!("./{level}.h"), format!("#pragma once\n{later}"));
    }
    let design = fpgart::load(write("./main.cl", "#include \"0.h\"\nkernel void collect(global int* out) { int s = 0;
        #if __has_include(\"again.h\") && !__has_include(<absent.h>)\n#include \"again.h\"\n#endif\n*out = s; }"))?;
    assert_eq!(collected(&design, &[], 1)?, [111]);
});

#[test]
fn a_bundle_takes_the_headers_that_a_source_asks_about() {
    let source =
        "#if __has_include(\"value.h\") && !__has_include(<absent.h>)\n#define VALUE 7\n#endif
        kernel void k(global int* out) { *out = VALUE; }";
    let machine = Machine::pocl().file("src/k.cl", source).file("src/value.h", "");
    machine.fpgart("pack src/k.cl -o k.fpgart").output();
    std::fs::remove_dir_all(machine.path("src")).unwrap();
    machine.fpgart("run k.fpgart k out=out.bin:1").output();
    assert_eq!(machine.read("out.bin"), 7_i32.to_le_bytes());
}

#[test]
fn warnings_are_shown_also_from_the_cache_which_needs_no_clang() {
    for extra in ["", "channel int unused;"] {
        let source = format!(
            "{extra}\n#warning careful\nkernel void k(global int* out) {{\n*out = 1 << 40; }}"
        );
        let machine = Machine::pocl().set("FPGART_CACHE_DIR", "cache").file("k.cl", source);
        let run = |machine: &Machine| machine.fpgart("run k.cl k out=out.bin:1").exits(0).stderr;
        assert_says!(run(&machine), "k.cl:2:", "careful");
        assert_says!(run(&machine.set("FPGART_CLANG", "absent")), "k.cl:2:", "careful");
    }
}

#[test]
fn a_missing_clang_is_named_by_a_build_and_by_the_doctor() {
    let machine =
        Machine::pocl().set("FPGART_CLANG", "absent").file("k.cl", "kernel void k(void) {}");
    assert_says!(machine.fpgart("run k.cl k").error(), "needs clang", "apt install clang");
    assert_says!(machine.fpgart("doctor").exits(1).stdout, "there is no clang");
}

on_stacks!([Pocl] fn a_kernel_with_no_channel_needs_no_turn_on_the_schedulers_thread(_) {
    let design = load("channel int never;
        kernel void task(void) { read_channel_intel(never); }
        kernel void wide(global int* out) { out[get_global_id(0)] = 1; }
        kernel void turn(global int* out) {
            local int tile[4];
            tile[get_local_id(0)] = get_global_id(0);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] += tile[3 - get_local_id(0)];
        }")?;
    // The scheduler stops for good at a deadlock.
    assert_says!(error_of(design.kernel("task")?.run(())), "deadlock");
    let mut out = [0; 4];
    for name in ["wide", "turn"] {
        design.kernel(name)?.global_size(4).local_size(4).run((&mut out,))?;
    }
    assert_eq!(out, [4, 3, 2, 1]);
});

on_stacks!([Pocl] fn barriers_work_in_three_dimensions_and_with_large_private_memory(_) {
    let design = load("typedef struct { int v[512]; } Row;
        kernel void mirror(global int* out, local int* tile, int n) {
            Row rows[512];
            int me = get_local_linear_id();
            rows[n].v[n] = me;
            tile[me] = get_global_linear_id();
            work_group_barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_linear_id()] = tile[get_local_size(0) * get_local_size(1) * get_local_size(2) - 1 - rows[n].v[n]];
        }")?;
    let mut out = vec![0; 8192];
    design.kernel("mirror")?.global_size([2, 3, 8]).local_size([2, 3, 4]).run((&mut out, Arg::local::<i32>(24), 5))?;
    assert_eq!(out[..48], Vec::from_iter((0..24).rev().chain((24..48).rev())));
    design.kernel("mirror")?.global_size(8192).run((&mut out, Arg::local::<i32>(16), 511))?;
    assert_eq!(out[8191], 8176);
});

on_stacks!([Pocl] fn a_group_with_channels_can_have_over_4096_items(_) {
    let design = load("channel int c;
        kernel void send(void) { barrier(CLK_LOCAL_MEM_FENCE); write_channel_intel(c, get_local_id(0)); }
        kernel void take(global int* out) { out[get_local_id(0)] = read_channel_intel(c); }")?;
    let mut out = vec![0; 8192];
    design.kernel("send")?.global_size(8192).local_size(8192).launch(())?.detach();
    design.kernel("take")?.global_size(8192).local_size(8192).run((&mut out,))?;
    assert_eq!(out, Vec::from_iter(0..8192));
});

#[test]
fn a_design_runs_under_a_limit_on_address_space() {
    let source = "channel int c[301];
        __attribute__((autorun, num_compute_units(300))) kernel void add(void) {
            write_channel_intel(c[get_compute_id(0) + 1], read_channel_intel(c[get_compute_id(0)]) + 1);
        }
        kernel void k(global int* out) { write_channel_intel(c[0], 1); *out = read_channel_intel(c[300]); }";
    let script = format!(
        "ulimit -v 8000000; exec '{}' run k.cl k out=out.bin:1",
        env!("CARGO_BIN_EXE_fpgart")
    );
    let machine = Machine::pocl()
        .set("POCL_MAX_PTHREAD_COUNT", "2")
        .file("k.cl", source)
        .file("limited.sh", script);
    machine.run("/bin/sh", "limited.sh").output();
    assert_eq!(machine.read("out.bin"), 301_i32.to_le_bytes());
}

on_stacks!([Pocl] fn kernels_do_not_take_the_hosts_rounding(_) {
    unsafe extern "C" {
        fn fesetround(mode: i32) -> i32;
    }
    let upward = if cfg!(target_arch = "x86_64") { 0x800 } else { 0x40_0000 };
    let source = "channel int unused; kernel void k(global float* x) { x[0] += x[1]; }";
    let (design, mut x) = (fpgart::load(DesignSpec::source(source))?, [1.0_f32, 1e-20]);
    // SAFETY: nothing here computes with floats until the mode is put back.
    assert_eq!(unsafe { fesetround(upward) }, 0);
    let outcome = design.kernel("k")?.run((&mut x,));
    // SAFETY: 0 is the default, to nearest.
    unsafe { fesetround(0) };
    outcome?;
    assert_eq!(x[0], 1.0);
});

on_stacks!([Pocl] fn any_loop_that_waits_on_memory_lets_the_writer_run(_) {
    for wait in [
        "int seen = 0; for (; !seen;) seen = *(volatile global int*)flag;",
        "for (int i = 0, seen = 0; !seen; i++) seen = atomic_or(flag, 0);",
        "bool valid; while (!*flag) { read_channel_nb_intel(never, &valid); mem_fence(CLK_GLOBAL_MEM_FENCE); }",
    ] {
        let design = load(&format!("channel int never;
            kernel void watch(global int* flag) {{ {wait} flag[1] = 2; }}
            kernel void raise(global int* flag) {{ uint x = 1; while ((x *= 5) << 6 != 1 << 6); *flag = 1; }}"))?;
        let (flag, mut group) = (design.device().buffer::<i32>(2)?, design.device().group());
        group.add(&design.kernel("watch")?, (&flag,))?.add(&design.kernel("raise")?, (&flag,))?;
        group.run()?;
        assert_eq!(flag.to_vec()?, [1, 2]);
    }
});

#[test]
fn a_function_that_prints_is_not_lost() {
    let source = r#"static __attribute__((noinline)) int say(int x) { printf("said %d\n", x); return x + 1; }
        kernel void k(global int* out) { *out = say(*out); }"#;
    let machine = Machine::pocl().file("k.cl", source);
    assert_says!(machine.fpgart("run k.cl k out=out.bin:1").output(), "said 0");
    assert_eq!(machine.read("out.bin"), 1_i32.to_le_bytes());
}

on_stacks!([Pocl] fn shift_registers_give_what_their_loops_say(_) {
    // The counter's first value, the condition, the step, and the offsets written and read.
    let loops = [
        (0, "i < 199", 1, 0, 1), (199, "i > 0", -1, 0, -1), (1, "i <= 199", 1, -1, 0), (198, "i >= 0", -1, 1, 0),
        (0, "i < 184", 1, 0, 16), (190, "i >= 20", -1, 0, -7), (5, "i < 180", 1, 0, 3),
        // These are no shifts, or too short to be worth a window.
        (1, "i < 200", 1, 0, -1), (198, "i >= 0", -1, 0, 1), (0, "i < 20", 1, 0, 1),
    ];
    let mut source = String::new();
    for (number, (first, condition, step, to, from)) in loops.into_iter().enumerate() {
        let index = |offset: i32| format!("i {} {}", if offset < 0 { '-' } else { '+' }, offset.abs());
        let (step, to, from) = (if step > 0 { "++" } else { "--" }, index(to), index(from));
        source += &format!("kernel void k{number}(global int* out, int passes) {{
            int ones[200] = {{1, 2, 3}}; int2 pairs[200];
            for (int i = 0; i < 200; i++) pairs[i] = -i;
            for (int pass = 0; pass < passes; pass++) {{
                #pragma unroll
                for (int i = {first}; {condition}; i{step}) {{ ones[{to}] = ones[{from}]; pairs[{to}] = pairs[{from}]; }}
                ones[pass * 7 % 200] += pass; pairs[pass * 13 % 200].y += ones[100];
            }}
            for (int i = 0; i < 200; i++) out[i] = ones[i] + pairs[i].y;
        }}\n");
    }
    let designs = [load(&source)?, fpgart::load(fpgart::DesignSpec::source(source).check())?];
    for (number, (first, condition, step, to, from)) in loops.into_iter().enumerate() {
        let limit: i32 = condition.rsplit(' ').next().unwrap().parse()?;
        let counters = std::iter::successors(Some(first), |i| Some(i + step));
        let counters = Vec::from_iter(counters.take_while(|i| (limit - i) * step > 0 || (condition.contains('=') && *i == limit)));
        let (mut ones, mut pairs, mut out) = (vec![0; 200], Vec::from_iter((0..200).map(|i| -i)), vec![0; 200]);
        ones[..3].copy_from_slice(&[1, 2, 3]);
        for pass in 0..700 {
            for (to, from) in counters.iter().map(|i| ((i + to) as usize, (i + from) as usize)) {
                (ones[to], pairs[to]) = (ones[from], pairs[from]);
            }
            ones[pass * 7 % 200] += pass as i32;
            pairs[pass * 13 % 200] += ones[100];
        }
        for design in &designs {
            design.kernel(&format!("k{number}"))?.run((&mut out, 700))?;
            assert_eq!(out, Vec::from_iter(ones.iter().zip(&pairs).map(|(one, pair)| one + pair)), "k{number}");
        }
    }
});
