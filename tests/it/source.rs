//! Building from source: options, headers, the log and the cache.

use std::fs;

use fpgart::DesignSpec;

use crate::support::{Machine, error_of, write};

const ANSWER: &str = "kernel void answer(global int* x) { *x = VALUE; }\n";

fn own_cache(machine: Machine) -> Machine {
    machine.set("FPGART_CACHE_DIR", "cache")
}

/// The kernel's result, and whether the build came from the cache.
fn answer(spec: impl Into<DesignSpec>) -> anyhow::Result<(i32, bool)> {
    let (design, mut x) = (fpgart::load(spec)?, [0]);
    design.kernel("answer")?.run((&mut x,))?;
    Ok((x[0], design.is_from_cache()))
}

on_stacks!([Pocl, Emulator] where own_cache; fn the_cache_follows_source_headers_and_options(_) {
    write("./main.cl", format!("#include \"near.h\"\n{ANSWER}"));
    write("./near.h", "#include <far.h>\n#define VALUE (FAR + EXTRA)\n");
    write("my headers/far.h", "#define FAR 10\n");
    let spec = |extra| DesignSpec::new("main").include("my headers").define("EXTRA", extra);
    assert_eq!(answer(spec("1 + 1"))?, (12, false));
    assert_eq!(answer(spec("1 + 1"))?, (12, true));
    assert_eq!(answer(DesignSpec::new("main").options("-I 'my headers' -D 'EXTRA=1 + 1'"))?, (12, true));
    assert_eq!(answer(spec("3"))?, (13, false));
    assert_eq!(answer(spec("3").options("-cl-mad-enable"))?, (13, false));
    write("my headers/far.h", "#define FAR 20\n");
    assert_eq!(answer(spec("3"))?, (23, false));
    write("./far.h", "#define FAR 30\n");
    assert_eq!(answer(DesignSpec::new("main").define("EXTRA", 3))?, (33, false));
});

on_stacks!([Pocl] where own_cache; fn a_damaged_cache_entry_is_built_again(_) {
    let spec = || DesignSpec::source(ANSWER).define("VALUE", 7);
    answer(spec())?;
    for length in [usize::MAX, 100, 0] {
        for entry in fs::read_dir("cache")? {
            let path = entry?.path();
            let mut bytes = fs::read(&path)?;
            *bytes.last_mut().unwrap() ^= 1;
            write(path, &bytes[..length.min(bytes.len())]);
        }
        assert_eq!(answer(spec())?, (7, false));
        assert_eq!(answer(spec())?, (7, true));
    }
});

on_stacks!([Pocl] where own_cache; fn a_header_named_by_a_macro_is_never_cached(_) {
    write("dir/main.cl", format!("#define HEADER \"value.h\"\n#include HEADER\n{ANSWER}"));
    for value in [1, 2] {
        write("dir/value.h", format!("#define VALUE {value}\n"));
        assert_eq!(answer("dir/main")?, (value, false));
    }
});

on_stacks!([Pocl, Emulator] fn guards_cycles_and_comments_work_as_in_a_compiler(_) {
    write("./main.cl", format!("/*\n#include \"broken.h\"\n*/\n#include \"a.h\"\n  #  include \"sub/../a.h\" // again\n#if 0\n#include \"absent.h\"\n#endif\n{ANSWER}"));
    write("./broken.h", "*/ #error never");
    write("./a.h", "#pragma once\n#include \"sub\\b.h\"\nconstant int once = B;\n#define VALUE once");
    write("sub/b.h", "#ifndef B\n#define B 5\n#include \"../a.h\"\n#endif // \\");
    assert_eq!(answer("main")?.0, 5);
});

on_stacks!([Pocl, Emulator] fn the_log_points_at_the_users_own_lines(_) {
    write("./main.cl", "#ifdef NEVER\n#include \"fine.h\"\n#endif\nconstant int a = first;\n#include \"bad.h\"\nconstant int c = third;\n");
    write("./fine.h", "\n\n\n");
    write("./bad.h", "\nconstant int b = second;\n");
    let error = error_of(fpgart::load(DesignSpec::new("main").define("A", 1)));
    assert_says!(error, "CL_BUILD_PROGRAM_FAILURE", "main.cl:4:", "bad.h:2:", "main.cl:6:", "undeclared identifier 'second'");
    let warned = fpgart::load(DesignSpec::source("#warning careful\nkernel void f(void) {}"))?;
    assert_says!(warned.build_log(), "careful");
    assert_says!(error_of(fpgart::load(DesignSpec::source(ANSWER).define("A", "1\n#error"))), "on one line");
    assert_says!(error_of(fpgart::load(DesignSpec::source(ANSWER).options("-D 'A"))), "quote is not closed");
});

on_stacks!([Pocl, Emulator] fn fast_math_is_off_unless_asked_for(_) {
    let source = format!("#ifdef __FAST_RELAXED_MATH__\n#define VALUE 1\n#else\n#define VALUE 0\n#endif\n{ANSWER}");
    assert_eq!(answer(DesignSpec::source(&source))?.0, 0);
    assert_eq!(answer(DesignSpec::source(&source).options("-cl-fast-relaxed-math"))?.0, 1);
});

on_stacks!([Pocl] fn a_source_loads_however_it_was_saved(_) {
    let text = format!("// café\n#define VALUE \\\n 9\n{ANSWER}");
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<u8> = text.chars().map(|c| c as u8).collect();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    for saved in [utf16, latin1, windows, text.replace('\n', "\r").into_bytes()] {
        assert_eq!(answer(write("dé \"jà\"/my design.cl", &saved))?.0, 9);
        assert_eq!(answer(&*saved.leak())?.0, 9);
    }
    assert_eq!(answer(write("with_nul.cl", format!("// \0\n{text}")))?.0, 9);
});

on_stacks!([Pocl] fn a_kernel_that_asks_for_an_id_is_an_ndrange(_) {
    let design = fpgart::load(DesignSpec::source(
        "#define ID get_global_id(0)
        #ifdef WIDE
        #define MAYBE get_global_id(0)
        #else
        #define MAYBE 0
        #endif
        int helper(void) { return ID; }
        kernel void through_helper(global int* x) { x[helper()] = 1; }
        kernel void commented(global int* x) { /* get_global_id(0) */ printf(\"get_local_id\"); }
        kernel void switched(global int* x) { x[MAYBE] = 1;
        #if 0
        x[ID] = 1;
        #endif
        }
        kernel void in_a_branch(global int* x) {
        #ifndef WIDE
        x[ID] = 1;
        #endif
        }
        __attribute__((reqd_work_group_size(1, 1, 1))) kernel void ones(global int* x) { x[ID] = 1; }",
    ))?;
    let ndranges = design.description().kernels.iter().filter(|kernel| kernel.ndrange);
    assert_eq!(ndranges.map(|kernel| &kernel.name).collect::<Vec<_>>(), ["through_helper", "in_a_branch", "ones"]);
});

on_stacks!([Pocl] fn the_fallbacks_binary_loads_again_and_a_cut_one_is_refused(_) {
    let kept = fpgart::load(DesignSpec::source(ANSWER).define("VALUE", 3))?.binary()?;
    write("./main.bin", &kept);
    assert_eq!(answer("main")?.0, 3);
    // A design that needs no check has pocl's own binary. A cut of one byte is told only on Debian's pocl.
    let pocls = fpgart::load(DesignSpec::source("kernel void idle(void) {}"))?.binary()?;
    fpgart::load(write("./idle.bin", &pocls))?.kernel("idle")?.run(())?;
    let last = std::env::var_os("FPGART_TEST_POCL").is_none().then(|| &pocls[..pocls.len() - 1]);
    let cuts = [&kept, &pocls].into_iter().flat_map(|it| [100, it.len() / 2, it.len() - 200].map(|length| &it[..length]));
    for cut in cuts.chain([&kept[..kept.len() - 1], &pocls[..20]]).chain(last) {
        assert_says!(error_of(fpgart::load(write("./cut.bin", cut))), "truncated");
    }
    assert_says!(error_of(fpgart::load(write("./junk.bin", "junk"))), "a binary of unknown kind");
});

on_stacks!([Pocl] fn headers_that_multiply_are_refused(_) {
    for level in 0..30 {
        write(format!("./{level}.h"), format!("#include \"{}.h\"\n", level + 1).repeat(2));
    }
    assert_says!(error_of(fpgart::load(DesignSpec::source("#include \"0.h\""))), "past the limit of");
});

#[test]
fn processes_fill_one_cache_at_once() {
    let machine = own_cache(Machine::pocl()).file("main.cl", ANSWER);
    let run = |n| machine.spawn_fpgart(&format!("run main -DVALUE=6 answer x={n}.bin:1"));
    for (n, mut process) in (0..4).map(run).collect::<Vec<_>>().into_iter().enumerate() {
        assert!(process.wait().unwrap().success());
        assert_eq!(machine.read(&format!("{n}.bin")), 6_i32.to_le_bytes());
    }
    // The lowering, the bitcode and the build.
    assert_eq!(fs::read_dir(machine.path("cache")).unwrap().count(), 3);
    machine
        .set("FPGART_CACHE_DIR", "main.cl/not a folder")
        .fpgart("run main -DVALUE=6 answer x=x.bin:1")
        .output();
}
