//! Which kernels in a source are certain to be NDRanges, on a device with a compiler of its own.
//! No driver query tells, and such a host may have no clang.

use std::collections::HashMap;

use super::lexer::{Kind, Lexer};

const ID_FUNCTIONS: [&str; 5] = [
    "get_global_id",
    "get_local_id",
    "get_group_id",
    "get_global_linear_id",
    "get_local_linear_id",
];

/// The functions and macros that ask for a work-item's id, themselves or through others.
///
/// Conditions are not evaluated. So a use inside an `#if` does not count, and a name with
/// several definitions counts only if all of them ask.
pub fn functions_that_use_ids(source: &str) -> Vec<&str> {
    let definitions = definitions(source);
    // For each name, its definitions that are not known to ask, and the definitions that mention it.
    // It is one table because each kind of table adds to the size of a deployed host.
    let mut table: HashMap<&str, (usize, Vec<usize>)> = HashMap::new();
    for (position, (name, mentions)) in definitions.iter().enumerate() {
        table.entry(name).or_default().0 += 1;
        mentions.iter().for_each(|mention| table.entry(mention).or_default().1.push(position));
    }
    let (mut pending, mut names) = (Vec::from(ID_FUNCTIONS), Vec::new());
    let mut asks = vec![false; definitions.len()];
    while let Some(callee) = pending.pop() {
        // The source may define an id function of its own.
        let (0, users) = table.entry(callee).or_default() else { continue };
        for position in std::mem::take(users) {
            let name = definitions[position].0;
            if !std::mem::replace(&mut asks[position], true) {
                let undecided = &mut table.entry(name).or_default().0;
                *undecided -= 1;
                if *undecided == 0 {
                    names.push(name);
                    pending.push(name);
                }
            }
        }
    }
    names
}

/// Each function and macro, with the words in its body.
fn definitions(source: &str) -> Vec<(&str, Vec<&str>)> {
    let mut definitions = Vec::new();
    let (mut braces, mut parentheses, mut conditions) = (0_usize, 0_usize, 0_usize);
    let (mut name, mut previous) = (None, "");
    let (mut body, mut conditions_at_start) = (Vec::new(), 0);
    for token in Lexer::new(source) {
        match (token.kind, token.text) {
            (Kind::Directive, _) => {
                let mut words = token.words().map(|word| word.text);
                match words.next() {
                    Some("if" | "ifdef" | "ifndef") => conditions += 1,
                    Some("endif") => conditions = conditions.saturating_sub(1),
                    Some("define") => {
                        definitions.extend(words.next().map(|name| (name, words.collect())))
                    }
                    _ => {}
                }
                continue;
            }
            (_, "{") => {
                if braces == 0 {
                    conditions_at_start = conditions;
                }
                braces += 1;
            }
            (_, "}") => {
                braces = braces.saturating_sub(1);
                if braces == 0 {
                    let body = std::mem::take(&mut body);
                    definitions.extend(name.take().map(|name| (name, body)));
                }
            }
            (Kind::Word, word) if braces > 0 && conditions <= conditions_at_start => {
                body.push(word)
            }
            _ if braces > 0 => {}
            (_, "(") => {
                if parentheses == 0 && previous != "__attribute__" {
                    name = Some(previous);
                }
                parentheses += 1;
            }
            (_, ")") => parentheses = parentheses.saturating_sub(1),
            (_, ";") => name = None,
            _ => {}
        }
        previous = token.text;
    }
    definitions
}
