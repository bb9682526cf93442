use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{KERNELS, bytes, integers, listing, machine, saved, shell, ways};
use crate::support::aocx::Aocx;

#[test]
fn npy_names_get_numpy_files_also_when_they_are_pipes() {
    let machine = machine();
    let expected = ("'<i4'".into(), vec![4], vec![2, 4, 6, 8]);
    for (way, piped) in ways("in.bin", "OUT.NPY").iter().zip(ways("in.bin", "pipe.npy")) {
        shell(&machine, &format!("rm -f OUT.NPY; fpgart {way}")).output();
        assert_eq!(saved::<i32>(&machine, "OUT.NPY"), expected);
        let reader = "rm -f pipe.npy; mkfifo pipe.npy; cat pipe.npy > got &";
        shell(&machine, &format!("{reader} fpgart {piped} && wait")).output();
        assert_eq!(saved::<i32>(&machine, "got"), expected);
    }
}

#[test]
fn no_output_replaces_an_input_under_any_name() {
    let machine = machine();
    fs::hard_link(machine.path("in.bin"), machine.path("hard.bin")).unwrap();
    symlink("in.bin", machine.path("soft.bin")).unwrap();
    let others = [
        "stream k add a=@in b=in.bin o=@out -i other.bin -o hard.bin".into(),
        "run k add a=in.bin b=other.bin o=other.bin:in.bin".into(),
        "run k twice a=in.bin o=o.bin:4 n=4 bump x=in.bin:4".into(),
    ];
    let machine = machine.file("other.bin", [0; 16]);
    let names = ["in.bin", "icd/../in.bin", "hard.bin", "soft.bin"];
    for way in names.into_iter().flat_map(|name| ways("in.bin", name)).chain(others) {
        assert_says!(machine.fpgart(&way).error(), "would overwrite");
    }
    for way in ways("-", "in.bin") {
        assert_says!(shell(&machine, &format!("fpgart {way} < in.bin")).error(), "would overwrite");
    }
    assert_eq!(integers(&machine, "in.bin"), [1, 2, 3, 4]);
    machine.fpgart("run k bump x=in.bin:soft.bin").output();
    assert_eq!(integers(&machine, "in.bin"), [2, 2, 3, 4]);
}

#[test]
fn no_output_replaces_a_file_of_the_design() {
    let bitstream = Aocx::of(KERNELS).bytes();
    let machine = machine()
        .file("main.cl", "#include \"part.def\"\n#define NAMED \"named.h\"\n#include NAMED")
        .file("part.def", KERNELS)
        .file("named.h", "")
        .file("model.rtl", "int f(int x) { return x; }")
        .file("built.aocx", &bitstream);
    machine.fpgart("pack k.cl -o bundle").output();
    fs::hard_link(machine.path("built.aocx"), machine.path("alias.bin")).unwrap();
    for (design, victim) in [
        ("main.cl", "main.cl"),
        ("main.cl", "part.def"),
        ("main.cl", "named.h"),
        ("k.cl --model model.rtl", "model.rtl"),
        ("built.aocx", "alias.bin"),
        ("bundle", "bundle"),
    ] {
        let before = machine.read(victim);
        let error = machine.fpgart(&format!("run {design} bump x={victim}:1")).error();
        assert_says!(error, "would overwrite");
        assert_eq!(machine.read(victim), before);
    }
}

#[test]
fn modes_are_kept_and_links_are_followed() {
    let machine = machine().file("out.bin", "earlier");
    let set_mode =
        |mode| fs::set_permissions(machine.path("out.bin"), Permissions::from_mode(mode));
    let mode = || machine.path("out.bin").metadata().unwrap().permissions().mode() & 0o777;
    symlink("far.bin", machine.path("link.bin")).unwrap();
    for (way, linked) in ways("in.bin", "out.bin").iter().zip(ways("in.bin", "link.bin")) {
        set_mode(0o600).unwrap();
        machine.fpgart(way).output();
        assert_eq!(mode(), 0o600);
        set_mode(0o444).unwrap();
        assert_says!(machine.fpgart(way).error(), "read-only");

        shell(&machine, &format!("rm -f far.bin; umask 027; fpgart {linked}")).output();
        assert!(machine.path("link.bin").is_symlink());
        assert_eq!(integers(&machine, "far.bin"), [2, 4, 6, 8]);
        assert_eq!(machine.path("far.bin").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn a_failure_leaves_every_earlier_file() {
    let machine = machine().file("out.bin", "earlier");
    let before = listing(&machine);
    for script in [
        "head -c 15 in.bin | fpgart stream k twice a=@in o=@out n=@len --batch 1 -i - -o out.bin",
        "fpgart run ports twice n=4 --port tx=out.bin --port typo=in.bin",
        "fpgart run ports twice n=5 --port tx=out.bin --port rx=in.bin",
        "fpgart run k bump x=out.bin:1 talk o=/dev/full:1",
    ] {
        shell(&machine, script).error();
        assert_eq!(machine.read("out.bin"), b"earlier", "{script}");
        assert_eq!(listing(&machine), before);
    }
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let machine = machine().file("out.bin", "earlier");
    shell(&machine, "mkfifo feed").output();
    let before = listing(&machine);
    for command in [
        "stream k twice a=@in o=@out n=@len --batch 1024 -i feed -o out.bin",
        "run ports twice n=100000000 --port rx=feed --port tx=out.bin",
    ] {
        // A pipe holds far less than this, so by its end the command is writing.
        let feed = "exec 3> feed; head -c 2000000 /dev/zero >&3";
        shell(&machine, &format!("\"$0\" {command} & {feed}; kill -KILL $!; wait $!")).exits(137);
        assert_eq!(
            (machine.read("out.bin"), listing(&machine)),
            (b"earlier".into(), before.clone())
        );
    }
}

#[test]
fn data_has_standard_output_to_itself() {
    let machine = machine();
    for way in ["-", "/dev/stdout"].into_iter().flat_map(|name| ways("in.bin", name)) {
        let script = format!("fpgart {way} | cat > got && fpgart {way} >> got");
        assert_says!(shell(&machine, &script).exits(0).stderr, "on the fallback");
        assert_eq!(integers(&machine, "got"), [2, 4, 6, 8, 2, 4, 6, 8], "{way}");
    }
    let talking = machine.fpgart("run k talk o=-:1").exits(0);
    assert_eq!(talking.stdout.as_bytes(), bytes(&[7]));
    assert_says!(talking.stderr, "hello");
    assert_says!(machine.fpgart("run k talk o=o.bin:1").output(), "hello");
    machine.fpgart("run k talk o=-:1 --json").exits(2);
}

#[test]
fn a_slow_reader_gets_every_byte_and_one_that_leaves_is_a_failure() {
    let numbers = Vec::from_iter(0..100_000);
    let machine = machine().file("in.bin", bytes(&numbers));
    let large = |output| ways("in.bin", output).map(|way| way.replace('4', "100000"));
    for (way, direct) in large("slow").iter().zip(large("-")) {
        let reader = "rm -f slow; mkfifo slow; (sleep 0.5; cat) < slow > got &";
        shell(&machine, &format!("{reader} fpgart {way} && wait")).output();
        assert_eq!(integers(&machine, "got"), Vec::from_iter(numbers.iter().map(|x| 2 * x)));
        assert_says!(
            shell(&machine, &format!("fpgart {direct} | head -c 4")).error(),
            "Broken pipe"
        );
    }
}

#[test]
fn a_kernel_that_reads_anothers_output_waits_for_it_unless_a_channel_joins_them() {
    let slow =
        "kernel void slow(global int* o, int n) { volatile int x = 0; while (n--) x++; *o = x; }";
    let machine = machine().file("k.cl", format!("{KERNELS}{slow}"));
    let chain =
        "slow o=t.bin:1 n=30000000 twice a=t.bin o=u.bin:1 n=1 add a=t.bin b=u.bin o=out.bin:1";
    assert_eq!(machine.fpgart(&format!("run k {chain}")).exits(0).stderr, "");
    assert_eq!(integers(&machine, "out.bin"), [90_000_000]);

    let joined = "channel int c;
        kernel void put(global int* t) { *t = 5; for (int i = 0; i < 9; i++) write_channel_intel(c, i); }
        kernel void get(global const int* t, global int* o) {
            for (int i = 0; i < 9; i++) *o += read_channel_intel(c);
            *o += *t;
        }";
    let machine = machine.file("k.cl", joined);
    machine.fpgart("run k put t=t.bin:1 get t=t.bin o=out.bin:1").output();
    assert_eq!(integers(&machine, "out.bin"), [41]);
}
