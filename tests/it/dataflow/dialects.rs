use fpgart::{Arg, DesignSpec};

use super::{collected, compiler_messages, load};
use crate::support::{Machine, error_of, write};

on_stacks!([Pocl] fn channels_hold_through_macros_helpers_and_shadows(_) {
    let design = load(include_str!("../../designs/shapes.cl"))?;
    assert_eq!(collected(&design, &["produce"], 14)?, Vec::from_iter(1..=14));
    assert_eq!(Vec::from_iter(compiler_messages(&design).into_iter().filter(|line| !line.contains("conversion"))), [""; 0]);
    let channels = design.dataflow().unwrap().channels()?;
    let depth = |name| channels.iter().find(|channel| channel.name == name).unwrap().depth;
    assert_eq!(["late", "lane_a", "lane_b", "grid[1][2][1]", "more_pairs", "levels"].map(depth), [5, 1, 8, 3, 2, 4]);
});

on_stacks!([Pocl] fn a_file_may_end_in_a_continued_line(_) {
    for ending in ["\\", "\\\n", "\\\r\n"] {
        write("./seven.h", format!("#define SEVEN 7 {ending}"));
        let design = fpgart::load(write("./main.cl", format!("#include \"seven.h\"
            channel int c;
            kernel void produce(void) {{ write_channel_intel(c, SEVEN); }}
            kernel void collect(global int* out) {{ *out = read_channel_intel(c); }}
            #define UNUSED {ending}")))?;
        assert_eq!(collected(&design, &["produce"], 1)?, [7], "{ending:?}");
    }
});

on_stacks!([Pocl] fn a_source_that_would_never_be_preprocessed_is_refused(_) {
    let twice = "#define SELF \"twice.cl\"\n#include SELF\n#include SELF\nchannel int c;";
    assert_says!(error_of(fpgart::load(write("./twice.cl", twice))), "#include nested too deeply");
    let calls = format!("{}1{}", "F(".repeat(50_000), ")".repeat(50_000));
    assert_says!(error_of(load(&format!("#define F(x) x\nchannel int c[{calls}];"))), "nest over 256 deep");
});

on_stacks!([Pocl] fn pipes_of_both_vendors_carry_data(_) {
    let xilinx = load("
        #ifndef __xilinx__
        #error the source knows only Xilinx
        #endif
        pipe int p __attribute__((xcl_reqd_pipe_depth(16)));
        kernel void fill(void) { for (int i = 0; i < 20; i++) write_pipe(p, &i); }
        kernel void collect(global int* out) {
            local int one;
            out[0] = get_pipe_num_packets(p) + get_pipe_max_packets(p);
            read_pipe_block(p, &one);
            for (int i = 0; i < 15; i++) out[2] = read_pipe(p, out + 1);
            out[3] = read_pipe(p, &one) < 0 && one == 0;
        }")?;
    xilinx.kernel("fill")?.run(())?;
    assert_eq!(collected(&xilinx, &[], 4)?, [32, 15, 0, 1]);

    let intel = load("
        kernel void fill(write_only pipe int __attribute__((blocking, depth(2))) link) {
            for (int i = 1; i <= 5; i++) write_pipe(link, &i);
        }
        kernel void collect(read_only pipe int link, global int* out) {
            for (int i = 0; i < 5; i++) while (read_pipe(link, out + i)) {}
        }")?;
    assert_eq!(collected(&intel, &["fill"], 5)?, [1, 2, 3, 4, 5]);
});

const LAX: &str = r#"
    #include "ihc_apint.h"
    #pragma OPENCL EXTENSION cl_khr_fp16 : enable
    #if !defined(INTELFPGA_CL) || defined(__xilinx__) || __OPENCL_C_VERSION__ != 120 || !cl_intel_channels
    #error the macros are not Intel's
    #endif
    int reversed(int x);
    __attribute__((reqd_work_group_size(4, 1, 1), num_simd_work_items(2), num_compute_units(2)))
    kernel void lax(global int* __attribute__((buffer_location("DDR"))) out, global half* halves) {
        int id = get_global_id(0), sum __attribute__((register)) = 0;
        __attribute__((opencl_unroll_hint(2))) __attribute__((xcl_dependence(variable="sum", type="intra")))
        summing: for (int i = 0; i < 3; i++) sum += i;
        #pragma unroll
        #pragma ivdep
        ap_uint<3> wraps = 7;
        int5_t negative = 15;
        wraps += 2, negative += 1;
        half4 h = (half4)(1.5h) * (half4)(2);
        halves[id] = sqrt(h.x * 3);
        out[id] = reversed(id) * 1000 + sum * 100 + wraps * 10 + (negative == -16) + vload_half(id, halves) * 10000;
    }
    int reversed(int x) {
        local int tile[4], *cell;
        cell = tile + get_local_id(0);
        *cell = x;
        { int tile = 0; x = tile; }
        barrier(CLK_LOCAL_MEM_FENCE);
        return tile[3 - get_local_id(0)] + x;
    }"#;

on_stacks!([Pocl] fn lax_c_runs_with_channels_and_without(_) {
    for extra in ["", "channel int unused;"] {
        let (design, mut out) = (load(&format!("{extra}{LAX}"))?, [0; 8]);
        assert_eq!(design.dataflow().is_some(), !extra.is_empty());
        assert_says!(design.kernel("lax")?.info().to_string(), "half* halves");
        design.kernel("lax")?.global_size(8).run((&mut out, &[0_u8; 16]))?;
        assert_eq!(out, [3, 2, 1, 0, 7, 6, 5, 4].map(|id| 30_311 + 1000 * id));
    }
});

on_stacks!([Pocl] fn math_functions_take_what_they_do_in_c(_) {
    let design = load("
        #if INTELFPGA_CL < 191
        #error this is an old release
        #endif
        float floorf(float x) { return 77; }
        kernel void collect(global int* out) {
            const __attribute__((address_space(16776960))) int* same = out;
            register const int odd = (1 << 24) + 1;
            out[0] = ceil(odd);
            out[1] = pow(2, sqrt((short)9)) + fmax(0.5f, 2.0);
            out[2] = ceilf(same[0]);
            out[3] = powf(2, fabsf(-3.0)) + ldexpf(1, 4) + floorf(1);
        }")?;
    assert_eq!(collected(&design, &[], 4)?, [(1 << 24) + 1, 10, 1 << 24, 101]);
    for call in ["min(1u, *out)", "abs(0.5f)", "sqrt(out)", "sqrt(1, 2)"] {
        let source = format!("channel int c; kernel void k(global int* out) {{ *out = {call}; }}");
        assert_says!(error_of(load(&source)), &call[..3]);
    }
});

on_stacks!([Pocl] fn names_types_and_macros_mean_what_they_do_on_a_board(_) {
    let source = r#"
        #pragma OPENCL EXTENSION cl_khr_fp16 : enable
        #if SHRT_MIN >= 0 || !defined(M_PI_2) || !defined(DBL_MAX)
        #error a standard macro is missing
        #endif
        typedef int wraps __attribute__((__ap_int(3)));
        int through_local(int x) {
            const int size = 4;
            local int tile[size];
            tile[1] = x;
            __typeof__(tile[1] + 0) copy = tile[1];
            return copy;
        }
        kernel void normalize(global int* length, size_t step) {
            int through_local(int);
            enum { SIZE = 2 };
            typedef short entry;
            constant entry table[SIZE] = {10, 20};
            half halves[4] = {1, 2, 3, 4};
            *length = table[step] + convert_int(vload4(0, halves).z) + 100 * sizeof __func__;
            *length += through_local((wraps)7);
        }"#;
    for extra in ["", "unsigned channel int unused;"] {
        let (design, mut length) = (load(&format!("{extra}{source}"))?, [0]);
        design.kernel("normalize")?.run((fpgart::Arg::named("step", 1_usize), &mut length))?;
        assert_eq!(length, [1022]);
    }
});

on_stacks!([Pocl] fn standard_opencl_keeps_its_own_names(_) {
    let design = load("
        typedef int pipe_t;
        constant int channel = 2;
        int read_pipe_block(int a, int b) { return a + b; }
        __attribute__((max_global_work_dim(0)))
        kernel void collect(global int* out) { struct { int channel; } s = {1}; *out = read_pipe_block(s.channel, channel); }")?;
    assert!(design.dataflow().is_none());
    assert_eq!(collected(&design, &[], 1)?, [3]);
});

on_stacks!([Pocl] fn large_private_arrays_fit(_) {
    let source = "kernel void big(global int* out, int step) {
        int table[1 << 24];
        for (int i = 0; i < 1 << 24; i += step) table[i] = i;
        *out = table[*out] + table[5 * step];
    }";
    for extra in ["", "channel int unused;"] {
        let mut out = [1 << 23];
        load(&format!("{extra}{source}"))?.kernel("big")?.run((&mut out, 512))?;
        assert_eq!(out, [(1 << 23) + 2560]);
    }
});

on_stacks!([Pocl] fn work_groups_with_channels_have_their_own_memory_and_copies(_) {
    let design = load("
        channel int c;
        kernel void send(global const int* in, local int* tile) {
            event_t copied = async_work_group_copy(tile, in + 4 * get_group_id(0), 4, 0);
            wait_group_events(1, &copied);
            write_channel_intel(c, tile[3 - get_local_id(0)]);
        }
        kernel void receive(global int* out, int4 terms) {
            local int tile[2][2];
            tile[get_local_id(1)][get_local_id(0)] = read_channel_intel(c);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(1) * 2 + get_global_id(0)] = tile[get_local_id(0)][get_local_id(1)] + terms.w;
        }")?;
    let (input, mut out) = (Vec::from_iter(0..8), [0; 8]);
    design.kernel("send")?.global_size(8).local_size(4).launch((&input, Arg::local::<i32>(4)))?.detach();
    design.kernel("receive")?.global_size([2, 4]).local_size([2, 2]).run((&mut out, [0, 0, 0, 10]))?;
    assert_eq!(out, [13, 11, 12, 10, 17, 15, 16, 14]);
});

on_stacks!([Pocl] fn messages_point_into_the_users_files(_) {
    write("./inc/stage.h", "// A helper.\r\nint next(void) {\r\n    return read_channel_intel(c) + oops;\r\n}\r\n");
    write("./main.cl", "\u{feff}channel int c;\n#define HEADER <stage.h>\n#include HEADER\nkernel void k(void) {\n\n    write_channel_intel(c,\n        nope);\n}\n");
    let error = error_of(fpgart::load(DesignSpec::new("main").include("inc")));
    assert_says!(error, "stage.h:3:", "'oops'", "main.cl:7:", "'nope'");
    assert!(!error.contains("fpgart>"), "{error}");

    for (source, message) in [
        ("channel int c[2];\nkernel void k(void) { read_channel_intel(c); }", "<source>:2: error: channel `c` takes 1 subscripts, not 0"),
        ("channel int c;\nkernel void k(int c) { read_channel_intel(c); }", "`c` is a variable here"),
        ("channel int c;\nkernel void k(void) { write_channel_intel(c); }", "takes 2 arguments, not 1"),
        ("channel int c;\nkernel void k(void) { (; }", "<source>:2: error: expected expression"),
        ("\n#define LANE(n) lane_##\nchannel int LANE(0);", "'##' cannot appear at end"),
        ("__attribute__((autorun)) kernel void k(int n) {}", "takes no arguments"),
        ("__attribute__((autorun, reqd_work_group_size(4096, 4096, 1))) kernel void a(void) {} kernel void k(void) {}", "a group of 1 to 1048576"),
        ("channel int c;\nkernel void k(int n,) {}", "<source>:2: error: expected parameter"),
        ("#include <hls_stream.h>\nextern \"C\" { void k(hls::stream<int>& s) {} }", "HLS C++"),
        ("channel int c __attribute__((depth(1L << 40))); kernel void k(void) {}", "up to 1 GiB"),
        ("channel int c[2]; kernel void k(void) {\nfor (int i = 0;; i++) write_channel_intel(c[i], i); }", "index 2 is outside channel array c, whose bound there is 2 (<source>:2)"),
    ] {
        assert_says!(error_of(load(source).and_then(|design| design.kernel("k")?.run(()))), message);
    }
    let twice = load("channel int c; kernel void a(void) { write_channel_intel(c, 1); } kernel void b(void) { write_channel_intel(c, 2); }")?;
    assert_says!(twice.build_log(), "channel c is written by a and b");
});

#[test]
fn an_rtl_function_is_named_and_takes_a_model() {
    let machine = Machine::pocl()
        .file(
            "top.cl",
            "int rtl_twice(int);\nkernel void k(global int* out) { *out = rtl_twice(21); }",
        )
        .file("model.cl", "int rtl_twice(int x) { return 2 * x; }");
    assert_says!(
        machine.fpgart("run top k out=out.bin:1").error(),
        "top.cl:2: error: function `rtl_twice` has no body",
        "--model"
    );
    machine.fpgart("run top k out=out.bin:1 --model model.cl").output();
    assert_eq!(machine.read("out.bin"), 42_i32.to_le_bytes());
}

#[test]
fn printf_shows_at_once_even_from_an_autorun_kernel() {
    let source = r#"
        channel char c;
        __attribute__((autorun)) kernel void show(void) {
            printf("%d %5.2f %s %v3hld %#lx %c 100%%\n", read_channel_intel(c), 1.5f, "text", (int3)(1, -2, 3), 255L, 'x');
        }
        int inner(int x) { printf("inner %d\n", x); return x; }
        kernel void send(void) {
            printf("outer %d %d %d\n", 1, inner(2), (ap_int<5>)-3);
            write_channel_intel(c, -7);
        }"#;
    assert_says!(
        Machine::pocl().file("k.cl", source).fpgart("run k send").output(),
        "inner 2\nouter 1 2 -3\n-7  1.50 text 1,-2,3 0xff x 100%\n"
    );
}
