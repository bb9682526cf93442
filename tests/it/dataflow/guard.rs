//! A kernel gives one result however its design is dressed, on the fallback and on Intel's
//! emulator, and that result is a model's.

use std::fmt::Write;

use fpgart::{DesignSpec, Device};
use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};

const GROUP: usize = 8;
const ITEMS: usize = 2 * GROUP;
/// The kernels' second argument, which the compiler cannot know.
const WIDTH: u32 = 3;
const VARIABLES: usize = 3;

/// What goes before the source, and what goes first in each kernel. A kernel that asks a pipe for
/// its depth runs on fibers.
const DRESSES: [(&str, &str); 5] = [
    ("", ""),
    ("#pragma OPENCL EXTENSION cl_intel_channels : enable\nchannel int unused;", ""),
    ("// Not for __xilinx__.", "_Pragma(\"ivdep\") for (int i = 0; i < 1; i++);"),
    // A loop on a channel gives each work-item a fiber. One call outside any loop gives each group one.
    (
        "pipe int p __attribute__((xcl_reqd_pipe_depth(16)));",
        "for (int i = 0; i < 1; i++) get_pipe_max_packets(p);",
    ),
    ("pipe int p __attribute__((xcl_reqd_pipe_depth(16)));", "get_pipe_max_packets(p);"),
];

/// The generated kernels, as a tree that is both printed and run.
enum Step {
    /// `v[to] = v[to] * factor + v[from] + id`.
    Mix { to: usize, from: usize, factor: u32 },
    /// The same with an element of a private array, which it then replaces.
    Table(usize),
    /// Each item takes a neighbour's value through local memory, between barriers.
    Exchange { variable: usize, shift: usize, in_helper: bool },
    /// A tree reduction, whose sum only the first item takes.
    Reduce(usize),
    /// A branch that is the same for a whole group.
    Uniform { remainder: u32, then: Vec<Step>, otherwise: Vec<Step> },
    /// A branch that differs among items, and so has no barrier.
    Divergent { variable: usize, then: Vec<Step> },
    /// `WIDTH` passes, in one of C's three loops. It may be left after the second.
    Loop { form: usize, breaks: bool, body: Vec<Step> },
}

fn steps(random: &mut impl Rng, depth: usize, may_wait: bool) -> Vec<Step> {
    let step = |random: &mut _| {
        let mut pick = |bound: usize| RngExt::random_range(random, 0..bound);
        let (variable, other, number) = (pick(VARIABLES), pick(VARIABLES), pick(97));
        match pick(if depth == 0 { 5 } else { 10 }) {
            1 => Step::Table(variable),
            2 | 3 if may_wait => {
                Step::Exchange { variable, shift: 1 + number % 7, in_helper: other == 0 }
            }
            4 if may_wait => Step::Reduce(variable),
            5 | 6 => Step::Uniform {
                remainder: number as u32 % 2,
                then: steps(random, depth - 1, may_wait),
                otherwise: steps(random, depth - 1, may_wait),
            },
            7 => Step::Divergent { variable, then: steps(random, depth - 1, false) },
            8 | 9 => {
                let body = steps(random, depth - 1, may_wait);
                Step::Loop { form: other, breaks: number % 3 == 0, body }
            }
            _ => Step::Mix { to: variable, from: other, factor: 3 + 2 * number as u32 },
        }
    };
    (0..random.random_range(1..4)).map(|_| step(random)).collect()
}

const HELPERS: &str = "
    #define SYNC barrier(CLK_LOCAL_MEM_FENCE)
    uint exchange(local uint* shared, uint value, int shift) {
        shared[get_local_id(0)] = value;
        SYNC;
        uint taken = shared[(get_local_id(0) + shift) % 8];
        SYNC;
        return taken;
    }\n";

/// Every loop calls its counter `i`, so the inner ones hide the outer.
fn print(steps: &[Step]) -> String {
    let one = |step: &Step| {
        match step {
        Step::Mix { to, from, factor } => format!("v{to} = v{to} * {factor} + v{from} + id;"),
        Step::Table(v) => format!("{{ uint* at = table + v{v} % 4; v{v} += *at; *at = v{v} ^ 5; }}"),
        Step::Exchange { variable: v, shift, in_helper: true } => {
            format!("v{v} += exchange(shared, v{v}, {shift});")
        }
        Step::Exchange { variable: v, shift, .. } => {
            format!("shared[me] = v{v}; SYNC; v{v} += shared[(me + {shift}) % 8]; SYNC;")
        }
        Step::Reduce(v) => format!(
            "shared[me] = v{v}; SYNC;
            for (int i = 1 << (width - 1); i > 0; i /= 2) {{ if (me < i) shared[me] += shared[me + i]; SYNC; }}
            if (me == 0) v{v} = shared[me];"
        ),
        Step::Uniform { remainder, then, otherwise } => format!(
            "if ((width + get_group_id(0)) % 2 == {remainder}) {{ {} }} else {{ {} }}",
            print(then),
            print(otherwise)
        ),
        Step::Divergent { variable, then } => format!("if (v{variable} & 4) {{ {} }}", print(then)),
        Step::Loop { form, breaks, body } => {
            let body = print(body) + if *breaks { "if (i == 1) break;" } else { "" };
            match form {
                0 => format!("for (uint i = 0; i < width; i++) {{ {body} }}"),
                1 => format!("{{ uint i = 0; while (i < width) {{ {body} i++; }} }}"),
                _ => format!("{{ uint i = 0; do {{ {body} }} while (++i < width); }}"),
            }
        }
    }
    };
    steps.iter().map(one).collect::<Vec<_>>().join("\n") + "\n"
}

#[derive(Clone, Copy)]
struct Item {
    id: u32,
    variables: [u32; VARIABLES],
    table: [u32; 4],
}

/// Runs the items of one group in lockstep.
fn run(steps: &[Step], group: u32, items: &mut [Item]) {
    for step in steps {
        match *step {
            Step::Mix { to, from, factor } => {
                for Item { id, variables: v, .. } in items.iter_mut() {
                    v[to] = v[to].wrapping_mul(factor).wrapping_add(v[from]).wrapping_add(*id);
                }
            }
            Step::Table(at) => {
                for Item { variables: v, table, .. } in items.iter_mut() {
                    let entry = &mut table[v[at] as usize % 4];
                    v[at] = v[at].wrapping_add(*entry);
                    *entry = v[at] ^ 5;
                }
            }
            Step::Exchange { variable, shift, .. } => {
                let shared: Vec<u32> = items.iter().map(|item| item.variables[variable]).collect();
                for (me, item) in items.iter_mut().enumerate() {
                    item.variables[variable] =
                        shared[me].wrapping_add(shared[(me + shift) % GROUP]);
                }
            }
            Step::Reduce(variable) => {
                let values = items.iter().map(|item| item.variables[variable]);
                items[0].variables[variable] = values.fold(0, u32::wrapping_add);
            }
            Step::Uniform { remainder, ref then, ref otherwise } => {
                run(if (WIDTH + group) % 2 == remainder { then } else { otherwise }, group, items);
            }
            Step::Divergent { variable, ref then } => {
                for item in items.chunks_mut(1).filter(|it| it[0].variables[variable] & 4 != 0) {
                    run(then, group, item);
                }
            }
            Step::Loop { breaks, ref body, .. } => {
                (0..if breaks { 2 } else { WIDTH }).for_each(|_| run(body, group, items));
            }
        }
    }
}

/// A kernel's body, and what each item leaves in `out[id]`.
type Case = (String, Vec<u32>);

fn generated(count: usize) -> Vec<Case> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    let case = |_| {
        let steps = steps(&mut random, 2, true);
        let new = |id| Item { id, variables: [id, 7 * id + 1, WIDTH], table: [1, 2, 3, id] };
        let mut items: Vec<Item> = (0..ITEMS as u32).map(new).collect();
        items.chunks_mut(GROUP).zip(0..).for_each(|(items, group)| run(&steps, group, items));
        let body = format!(
            "uint v0 = id, v1 = 7 * id + 1, v2 = width, table[4] = {{1, 2, 3, id}};
            {} out[id] = v0 ^ v1 ^ v2;",
            print(&steps)
        );
        (body, items.iter().map(|item| item.variables.iter().fold(0, |all, v| all ^ v)).collect())
    };
    (0..count).map(case).collect()
}

fn written() -> Vec<Case> {
    /// It is given an item's global id, and that of the item at the other end of its group.
    type Model = fn(u32, u32) -> u32;
    let cases: [(&str, Model); 17] = [
        ("shared[me] = 1; SYNC; out[id] = 0;
          if (width == 3) {
              for (int step = 4; step > 0; step /= 2) { if (me < step) shared[me] += shared[me + step]; SYNC; }
              if (me == 0) out[id] = shared[me];
          } else {
              for (int step = width / 2; step > 0; step /= 2) { if (me < step) shared[me] += shared[me + step]; SYNC; }
              if (me == 0) out[id] = shared[me];
          }", |id, _| if id % 8 == 0 { 8 } else { 0 }),
        ("out += id; width *= id; SYNC; *out = width;", |id, _| 3 * id),
        ("uint* p = (uint*)(size_t)(uint[]){id}; SYNC; out[id] = *p;", |id, _| id),
        ("local uint row[9], shift; shift = 8; SYNC; out[id] = exchange(row + 1, id, shift);", |id, _| id),
        ("uint x = id, *p = &x; SYNC; *p += 1; SYNC; out[id] = x;", |id, _| id + 1),
        ("uint big[300]; for (int i = 0; i < 300; i++) big[i] = id + i; SYNC; out[id] = big[width] + sizeof big;",
         |id, _| id + 1203),
        ("struct { char a; uint4 b; } s = {1, (uint4)(id)}; const uint c = id; SYNC; out[id] = s.a + s.b.w + c;",
         |id, _| 2 * id + 1),
        ("uint x = id; { uint x = 2 * id; SYNC; out[id] = x; } out[id] += x;", |id, _| 3 * id),
        ("shared[me] = id; switch (width) { case 3: SYNC; out[id] = shared[7 - me]; break; default: out[id] = 0; }",
         |_, other| other),
        ("uint n = 0; again: shared[me] = id + n; SYNC; out[id] = shared[7 - me]; SYNC; if (++n < width) goto again;",
         |_, other| other + 2),
        ("out[id] = id; if (get_group_id(0)) return; shared[me] = id; SYNC; out[id] = shared[7 - me];",
         |id, other| if id < 8 { other } else { id }),
        ("if (exchange(shared, id, 8) == id) out[id] = 5; else out[id] = 6;", |_, _| 5),
        ("uint n = id; out[id] = exchange(shared, n++, 8) + exchange(shared, 1, 1); out[id] += n;", |id, _| 2 * id + 2),
        ("out[id] = id; barrier(CLK_GLOBAL_MEM_FENCE);
          event_t copy = async_work_group_copy(shared, out + id - me, 8, 0); wait_group_events(1, &copy);
          uint x = shared[7 - me]; SYNC; out[id] = x;", |_, other| other),
        ("local uint count; if (!me) count = 0; SYNC; atomic_add(&count, me); SYNC; out[id] = count;", |_, _| 28),
        ("shared[me] = id; if (width > 3) printf(\"%d\", me); SYNC; out[id] = shared[7 - me];", |_, other| other),
        ("constant uint primes[] = {2, 3, 5, 7}; SYNC; out[id] = primes[id % 4];",
         |id, _| [2, 3, 5, 7][id as usize % 4]),
    ];
    let results = |model: Model| (0..ITEMS as u32).map(|id| model(id, id ^ 7)).collect();
    cases.into_iter().map(|(body, model)| (body.into(), results(model))).collect()
}

/// pocl compiles each kernel that it launches, so `together` cases share one, each in a branch.
fn check(
    device: &str,
    cases: &[Case],
    together: usize,
    (head, first): (&str, &str),
) -> anyhow::Result<()> {
    let mut source = format!("{head}\n{HELPERS}");
    for (number, cases) in cases.chunks(together).enumerate() {
        writeln!(
            source,
            "kernel void k{number}(global uint* out, uint width, int which) {{
            local uint shared[8]; uint id = get_global_id(0); int me = get_local_id(0); {first}"
        )?;
        for (which, (body, _)) in cases.iter().enumerate() {
            match together {
                1 => writeln!(source, "{body}")?,
                _ => writeln!(source, "if (which == {which}) {{ {body} }}")?,
            }
        }
        source += "}\n";
    }
    // The emulator's optimizer crashes on some of these.
    let options = if device == "intel" { "-cl-opt-disable" } else { "" };
    let design = Device::open(device)?.load(DesignSpec::source(&source).options(options))?;
    for (index, (body, expected)) in cases.iter().enumerate() {
        let (kernel, mut out) = (design.kernel(&format!("k{}", index / together))?, vec![0; ITEMS]);
        let which = (index % together) as i32;
        kernel.global_size(ITEMS).local_size(GROUP).run((&mut out, WIDTH, which))?;
        assert_eq!(&out, expected, "{head}\n{body}");
    }
    Ok(())
}

on_stacks!([Pocl] fn written_kernels_match_their_models_in_every_dress(_) {
    for dress in DRESSES {
        check("fallback", &written(), 1, dress)?;
    }
});

on_stacks!([Pocl] fn generated_kernels_match_the_model_plain(_) {
    check("fallback", &generated(200), 5, DRESSES[0])?;
});

on_stacks!([Pocl] fn generated_kernels_match_the_model_with_an_unused_channel(_) {
    check("fallback", &generated(200), 5, DRESSES[1])?;
});

on_stacks!([Pocl] fn generated_kernels_match_the_model_with_a_vendors_pragma(_) {
    check("fallback", &generated(200), 5, DRESSES[2])?;
});

on_stacks!([Pocl] fn generated_kernels_match_the_model_on_fibers(_) {
    check("fallback", &generated(200), 5, DRESSES[3])?;
    check("fallback", &generated(100), 5, DRESSES[4])?;
});

on_stacks!([Pocl] where |machine| machine.set("FPGART_CHECK", "1"); fn the_exact_checks_change_no_result_and_find_nothing(_) {
    check("fallback", &written(), 17, DRESSES[0])?;
    check("fallback", &generated(60), 5, DRESSES[0])?;
});

on_stacks!([Emulator] fn the_models_match_intels_emulator(_) {
    check("intel", &written(), 1, DRESSES[1])?;
    check("intel", &generated(200), 5, DRESSES[1])?;
});
