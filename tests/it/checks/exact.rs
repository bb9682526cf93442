//! The exact checks: each kind of finding, and the idioms that look like one and are none.

use fpgart::DesignSpec;

use super::{cases, run};
use crate::support::error_of;

const HELPERS: &str = "
    typedef struct { char tag; int a[2], b; } Record;
    typedef struct { Record inner; int4 lanes; } Outer;
    constant int table[4] = {1, 2, 3, 4};
    int twice(int x) { return 2 * x; }
    int first_of(int x, int y) { return x; }
    int field(Record r) { return r.b; }
    Record made(int b) { Record r; r.b = b; return r; }
    void fill(int* to, int count) { for (int i = 0; i < count; i++) to[i] = i; }";
const SYNC: &str = "-DSYNC=barrier(CLK_LOCAL_MEM_FENCE|CLK_GLOBAL_MEM_FENCE)";

/// A body, its work-items, and what is said of it with n = 4 and a buffer of 8.
const MISTAKES: [(&str, usize, &str); 28] = [
    (
        "int a[4]; for (int i = 0; i <= n; i++) a[i] = i; *o = a[0];",
        1,
        "writes outside array `a`: index 4, and it has 4",
    ),
    ("int a[2][4] = {0}; *o = a[0][n];", 1, "a read from outside array `a`: index 4, and it has 4"),
    (
        "Record r = {0}; r.a[n - 2] = 1; *o = r.b;",
        1,
        "writes outside array `a`: index 2, and it has 2",
    ),
    ("((global Record*)o)->a[n - 2] = 1;", 1, "writes outside array `a`: index 2"),
    ("*o = table[n];", 1, "outside array `table`: index 4"),
    ("int a[4], *p = a; p[n] = 1;", 1, "writes outside array `p`: index 4, and it has 4"),
    (
        "o[id] = id > 5 ? o[id + 2] : 0;",
        8,
        "work-item 6 of kernel k6 depends on a read from outside buffer `o`: index 8",
    ),
    ("int x = o[1000 * n]; *o = 0;", 1, "reads outside buffer `o`: index 4000"),
    (
        "local int t[4]; t[id % 4] = 1; SYNC; o[id] = t[id % 4 - 1];",
        8,
        "outside array `t`: index -1",
    ),
    (
        "int sum; for (int i = 0; i < n; i++) sum += i; *o = sum;",
        1,
        "a read of `sum`, which was never set. The value is left in buffer `o`",
    ),
    (
        "int a[4]; a[0] = a[1] = a[3] = 0; for (int i = 0; i < n; i++) o[i] = twice(a[i]);",
        1,
        "`a` at index 2, which was never set",
    ),
    ("int flag; if (flag) *o = 1;", 1, "used as a condition"),
    ("int at; o[at & 1] = 1;", 1, "used in the address of a write"),
    ("Record r, s; r.b = 1; s = r; *o = s.a[1];", 1, "`s` at index 2, which was never set"),
    ("int4 v; v.xyz = (int3)(1); *(global int4*)o = v;", 1, "`v`"),
    ("int x, y = 0; if (x > y) y = x; *o = y;", 1, "a read of `x`"),
    ("local int count; atomic_inc(&count); SYNC; o[id] = count;", 8, "`count`"),
    ("float a[4]; *o = vload4(0, a).x;", 1, "`a` at index 0, which was never set"),
    (
        "o[id % 4] += 1;",
        8,
        "work-item 4 of kernel k18 reads `o` at index 0, in a race with work-item 0",
    ),
    (
        "o[0] = id;",
        8,
        "work-item 1 of kernel k19 writes `o` at index 0, in a race with work-item 0, which writes",
    ),
    (
        "local int t[4]; t[id % 4] = id; o[id] = id % 4 ? t[id % 4 - 1] : 0;",
        8,
        "reads `t` at index 0, in a race",
    ),
    ("int x = o[0]; if (id == 7) o[0] = x + 1;", 8, "in a race with work-item 6, which reads"),
    ("o[id] = 1; SYNC; o[id] += o[0];", 8, "in a race"),
    (
        "if (id < 2) SYNC;",
        4,
        "only 2 of a group's 4 work-items reach this barrier: work-item 0 does, and work-item 2 has ended",
    ),
    ("if (id % 2) SYNC; else SYNC;", 4, "and work-item 1 waits at"),
    (
        "_Pragma(\"ivdep\") for (int i = 1; i < n; i++) o[i] = o[i - 1] + 1;",
        1,
        "reads `o` at index 1, which it wrote 1 pass before",
    ),
    (
        "int a[8] = {0}; _Pragma(\"ivdep array(a) safelen(3)\") for (int i = 2; i < 8; i++) a[i] = a[i - 2] + 1;",
        1,
        "2 passes before",
    ),
    (
        "int r[600]; for (int t = 0; t < 100 * n; t++) { for (int i = 599; i > 0; i--) r[i] = r[i - 1]; r[0] = t; } *o = r[400];",
        1,
        "`r` at index 400, which was never set",
    ),
];

/// A body, its work-items, and what it leaves in `o[0]`.
const IDIOMS: [(&str, usize, i32); 26] = [
    ("local int t[4]; t[id % 4] = 5; SYNC; int left = t[id % 4 - 1]; o[id] = id % 4 ? left : 7;", 8, 7),
    ("int next = o[n + 4]; *o = n > 4 ? next : 1;", 1, 1),
    ("int r[4]; for (int i = 0; i < 8; i++) { for (int j = 0; j < 3; j++) r[j] = r[j + 1]; r[3] = i;
      int sum = r[0] + r[3]; if (i >= 3) *o = sum; }", 1, 11),
    ("int r[2]; for (int i = 0; i < n; i++) { *o = r[0]; r[0] = i; }", 1, 2),
    ("int junk; *o = first_of(3, junk);", 1, 3),
    ("int junk, zero = n - 4; *o = 1 + junk * zero + (junk & zero);", 1, 1),
    ("int junk; if (junk > 0 && n < 0) o[1] = 1; if (junk < 0 || n > 0) *o = 2;", 1, 2),
    ("int junk; *o = select(junk, 6, n);", 1, 6),
    ("int junk, best = 0; if (junk > best) best = junk; best = 9; *o = best;", 1, 9),
    ("int junk, x = table[junk]; *o = (x, 3);", 1, 3),
    ("uint word; for (int i = 0; i < 4; i++) word = word << 8 | 1; *o = word;", 1, 0x0101_0101),
    ("Record r; r.b = 4; *o = field(r) + made(n).b;", 1, 8),
    ("Outer x, y; x.inner.b = 2; x.lanes.lo.y = 3; y = x; *o = y.inner.b * y.lanes.s1;", 1, 6),
    ("Record r; r.tag = 5; r.a[0] = r.a[1] = r.b = 0; *(global Record*)o = r; *o &= 0xff;", 1, 5),
    ("int3 v; v.x = v.y = v.z = 2; *(global int3*)o = v;", 1, 2),
    ("int a[4], b[4], *end = a + 4; fill(a, n); fill(b, n); *o = end[-1] + b[1];", 1, 4),
    ("float whole, part = modf(2.5f, &whole); int e; frexp(8.0f, &e); *o = whole + e + 2 * part;", 1, 7),
    ("union { int i; char c[4]; } u; for (int i = 0; i < 4; i++) u.c[i] = !i; *o = u.i;", 1, 1),
    ("int4 v, *p = &v; p->s1 = 2; p->hi = (int2)(n); *o = p->y + v.w;", 1, 6),
    ("*o = 3;", 8, 3),
    ("atomic_add(o, id);", 8, 28),
    ("((global char*)o)[id] = !id;", 8, 1),
    ("local int t[4]; t[id % 4] = id; SYNC; int x = t[3 - id % 4]; SYNC; t[id % 4] = x; o[id] = t[id % 4];", 8, 3),
    ("int r[2] = {0}; _Pragma(\"ivdep\") for (int i = 0; i < n; i++) { r[0] = r[1]; r[1] = i; o[i] += r[0] + 1; }", 1, 1),
    ("_Pragma(\"ivdep safelen(2)\") for (int i = 2; i < 8; i++) o[i] = o[i - 2] + 1; *o = o[6];", 1, 3),
    ("int r[600]; for (int t = 1; t <= 100 * n; t++) { for (int i = 599; i > 0; i--) r[i] = r[i - 1]; r[0] = t; } *o = r[399];", 1, 1),
];

on_stacks!([Pocl] fn each_mistake_is_named_once_with_its_place(_) {
    let design = fpgart::load(cases(HELPERS, MISTAKES.map(|case| case.0)).options(SYNC).check())?;
    for (number, (body, items, said)) in MISTAKES.into_iter().enumerate() {
        println!("{body}");
        let (error, place) = (error_of(run(&design, number, items, 8, 4)), format!("cases.cl:{}: ", number + 1));
        assert_says!(error, place, said, "; }");
        assert_eq!(error.matches(&place).count(), 1, "{error}");
        let again = error_of(run(&design, number, items, 8, 4));
        assert!(again.contains("found mistakes") && !again.contains(said), "{again}");
    }
});

on_stacks!([Pocl] fn the_usual_idioms_are_no_finding(_) {
    let design = fpgart::load(cases(HELPERS, IDIOMS.map(|case| case.0)).options(SYNC).check())?;
    for (number, (body, items, first)) in IDIOMS.into_iter().enumerate() {
        println!("{body}");
        assert_eq!(run(&design, number, items, 8, 4)?[0], first);
    }
});

const KERNELS: &str = "
    channel int token, relayed, data __attribute__((depth(2)));
    __attribute__((autorun)) kernel void relay(void) { write_channel_intel(relayed, read_channel_intel(token)); }
    kernel void early(global int* x, int is_early) {
        if (is_early) write_channel_intel(token, 0);
        *x += 1;
        if (!is_early) write_channel_intel(token, 0);
    }
    kernel void late(global int* x) { read_channel_intel(relayed); *x += 1; }
    kernel void source(void) { int warm; for (int i = 0; i < 4; i++) { write_channel_intel(data, warm); warm = i; } }
    kernel void sink(global int* x, int skipped) {
        for (int i = 0; i < 4; i++) { int value = read_channel_intel(data); if (i >= skipped) x[i] = value; }
    }";

on_stacks!([Pocl] fn channels_carry_order_and_undefined_values(_) {
    let design = fpgart::load(DesignSpec::source(KERNELS).check())?;
    let together = |is_early: i32| {
        let (x, mut group) = (design.device().upload(&[0])?, design.device().group());
        group.add(&design.kernel("early")?, (&x, is_early))?.add(&design.kernel("late")?, (&x,))?;
        group.launch()?.wait()?;
        design.kernel("early")?.run((&x, 1))?;
        design.kernel("late")?.run((&x,))?;
        x.to_vec()
    };
    assert_eq!(together(0)?, [4]);
    assert_says!(error_of(together(1)), "kernel late reads `x` at index 0, in a race with kernel early");

    let sent = |skipped: i32| {
        let mut x = [0; 4];
        design.kernel("source")?.launch(())?.detach();
        design.kernel("sink")?.run((&mut x, skipped)).map(|_| x)
    };
    assert_eq!(sent(1)?, [0, 0, 1, 2]);
    assert_says!(error_of(sent(0)), "<source>:10: kernel sink depends on a read of `warm`", "at <source>:12");
});

on_stacks!([Emulator] fn another_device_does_not_pass_for_checked(_) {
    let spec = DesignSpec::source("kernel void k(void) {}");
    assert_says!(error_of(spec.clone().check().load_on("intel")), "has no exact checks");
    spec.allow_overread().load_on("intel")?.kernel("k")?.run(())?;
});
