//! The mistakes that the fallback finds in kernels.

mod always;
mod exact;
mod hosts;
mod proofs;

use std::fmt::Write;

use fpgart::{Design, DesignSpec};

/// Each body becomes a kernel `kN(global int* o, int n)`, on line N + 1 of the file `cases.cl`.
fn cases<'a>(helpers: &str, bodies: impl IntoIterator<Item = &'a str>) -> DesignSpec {
    let mut source = format!("{helpers}\n#line 1 \"cases.cl\"\n");
    for (number, body) in bodies.into_iter().enumerate() {
        let body = body.replace('\n', " ");
        writeln!(
            source,
            "kernel void k{number}(global int* o, int n) {{ int id = get_global_id(0); {body} }}"
        )
        .unwrap();
    }
    DesignSpec::source(source)
}

/// Runs a case on `items` work-items, in groups of at most 4, with a buffer of `length` zeros.
fn run(
    design: &Design,
    number: usize,
    items: usize,
    length: usize,
    n: i32,
) -> fpgart::Result<Vec<i32>> {
    let (kernel, mut out) = (design.kernel(&format!("k{number}"))?, vec![0; length]);
    kernel.global_size(items).local_size(items.min(4)).run((&mut out, n))?;
    Ok(out)
}
