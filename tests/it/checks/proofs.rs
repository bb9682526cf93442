//! A proof must never let an access through that leaves its buffer, whatever the code around it.

use fastrand::Rng;

use super::{cases, run};
use crate::support::error_of;

const KERNELS: usize = 80;
/// No kernel strays this far from the middle of its buffer.
const REACH: usize = 1 << 15;

fn pick<'a>(random: &mut Rng, words: &[&'a str]) -> &'a str {
    words[random.usize(..words.len())]
}

fn condition(random: &mut Rng, names: &[&str]) -> String {
    match random.u8(..6) {
        0 => {
            let (left, right) = (condition(random, names), condition(random, names));
            format!("({left} {} {right})", pick(random, &["&&", "||"]))
        }
        1 => format!("!({})", pick(random, names)),
        _ => {
            let (name, operator) =
                (pick(random, names), pick(random, &["==", "!=", "<", "<=", ">", ">="]));
            format!("{name} {operator} {}", pick(random, &["0", "1", "2", "n - 1", "n - 2", "id"]))
        }
    }
}

fn amount(random: &mut Rng, names: &[&str]) -> String {
    match random.u8(..5) {
        0 => format!(
            "({} ? {} : 0)",
            condition(random, names),
            pick(random, &["1", "-1", "n", "-n"])
        ),
        1 => format!("{} * {}", pick(random, names), pick(random, &["2", "-1", "n"])),
        _ => pick(random, &["1", "3", "n", "id"]).into(),
    }
}

/// `names` has `id` and the counters of the loops around it.
fn statement(random: &mut Rng, names: &[&str], depth: u32) -> String {
    let block = |random: &mut Rng, names: &[&str]| {
        format!(
            "{{ {} }}",
            String::from_iter((0..random.u8(1..3)).map(|_| statement(random, names, depth + 1)))
        )
    };
    match random.u8(if depth < 3 { 0..9 } else { 0..4 }) {
        0 | 1 => format!("at {} {}; ", pick(random, &["+=", "-="]), amount(random, names)),
        2 => format!("o[at + {}] = 1; ", amount(random, names)),
        3 if names.len() > 1 => {
            format!("if ({}) {}; ", condition(random, names), pick(random, &["break", "continue"]))
        }
        4 => format!("if ({}) {}", condition(random, names), block(random, names)),
        5 => format!(
            "if ({}) {} else {}",
            condition(random, names),
            block(random, names),
            block(random, names)
        ),
        6.. if names.len() < 3 => {
            let heads = [
                "# = 0; # < n; #++",
                "# = n - 1; # >= 0; #--",
                "# = id; # <= n; # += 3",
                "# = 1; # < id; #++, at += 2",
            ];
            let counter = ["x", "y"][names.len() - 1];
            let head = pick(random, &heads).replace('#', counter);
            format!("for (int {head}) {}", block(random, &[names, &[counter]].concat()))
        }
        _ => "at++; ".into(),
    }
}

on_stacks!([Pocl] fn the_last_element_that_a_generated_kernel_writes_is_missed_in_a_shorter_buffer(_) {
    let mut random = Rng::with_seed(15);
    let body = |_| {
        let statements = String::from_iter((0..3).map(|_| statement(&mut random, &["id"], 0)));
        // With local memory all are in one library, and not compiled one by one.
        format!("local int unused; int at = {REACH}; {statements} o[at] = 1;")
    };
    let bodies = Vec::from_iter((0..KERNELS).map(body));
    let design = fpgart::load(cases("", bodies.iter().map(String::as_str)))?;
    for (number, body) in bodies.iter().enumerate() {
        println!("{body}");
        let last = run(&design, number, 8, 2 * REACH, 8)?.iter().rposition(|&it| it != 0).unwrap();
        assert_says!(error_of(run(&design, number, 8, last, 8)), "writes outside buffer `o`");
    }
});
