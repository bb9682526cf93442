//! Runs the commands of the README and the manual, and checks their links.
//!
//! The `console` and `sh` blocks of a page run in order, as one script in a temporary folder. In a
//! `console` block, `$ ` starts a command, and the lines below it are what it prints. A command must
//! succeed, unless a line of that output starts with `error`, and then it must fail. If no output
//! is shown, none is compared. [`output::matches`] says how the rest is.
//!
//! Comments directly above a block say more about it:
//!
//! | comment | effect |
//! |---|---|
//! | `<!-- not run: REASON -->` | The block is left out. |
//! | `<!-- file: NAME -->` | The block is saved as that file. |
//! | `<!-- before: COMMAND -->` | That command runs first. It can use what `prelude.sh` defines. |
//! | `<!-- varies: TEXT -->` | Anything may be printed in the place of that text. |
//!
//! The other `rust` blocks are doctests, through `src/manual.rs`. To run one page, put its name in
//! `FPGART_TEST_PAGE`.

mod links;
mod output;
mod page;
mod script;

use std::{env, fs};

use page::Page;

use crate::support::repository;

#[test]
fn commands_print_what_the_pages_show() {
    let wanted = env::var("FPGART_TEST_PAGE").unwrap_or_default();
    let pages: Vec<_> = Page::all().into_iter().filter(|it| it.name.contains(&wanted)).collect();
    assert!(!pages.is_empty(), "there is no page {wanted}");
    let faults: Vec<_> = pages.iter().filter_map(|page| script::run(page).err()).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n\n"));
}

#[test]
fn no_sample_is_left_out_in_silence() {
    let doctests = fs::read_to_string(repository().join("src/manual.rs")).unwrap();
    for page in Page::all() {
        let has_doctests = doctests.contains(&format!("\"../{}\"", page.name));
        for block in page.blocks.iter().filter(|it| it.not_run.is_none() && it.file.is_none()) {
            let place = format!("{}:{}", page.name, block.line);
            match block.language.as_str() {
                "rust" | "rust,no_run" => assert!(has_doctests, "{place} is not in src/manual.rs"),
                "console" | "sh" | "text" | "c" | "cpp" | "ini" | "json" | "toml" | "yaml" => {}
                other => panic!("{place}: nothing tests a block in the language {other:?}"),
            }
        }
    }
}

#[test]
fn a_page_that_is_wrong_fails() {
    let fault = |block| script::run(&Page::parse("page.md", block)).err().unwrap_or_default();
    assert_eq!(fault("```console\n$ cd bitstreams\n$ ls vadd.*\nvadd.cl\n```"), "");
    assert_eq!(fault("<!-- not run: it fails -->\n```sh\nfalse\n```"), "");
    assert_says!(fault("```console\n$ true\n$ echo 2\n3\n```"), "page.md:3", "prints");
    assert_says!(fault("```console\n$ false | cat\n```"), "exits with 1");
    assert_says!(fault("```console\n$ echo error\nerror\n```"), "exits with 0");
    assert_says!(fault("```sh\nfalse\ntrue\n```"), "exits with 1");
    assert_says!(fault("```console\n$ exit\n```"), "did not end");
}
