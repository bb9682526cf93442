//! The order in which the work-items of a group use a channel.

use super::{collected, load};

/// Runs `body` in one group of four, whose `l` is the local id, and returns what it puts.
fn order_of(body: &str, count: usize) -> anyhow::Result<Vec<i32>> {
    let design = load(&format!(
        "channel int c, aside __attribute__((depth(64)));
        #define PUT(x) write_channel_intel(c, x)
        #define PUT_ONCE(x) do {{ PUT(x); }} while (0)
        void detour(int n) {{ for (int i = 0; i < n; i++) write_channel_intel(aside, i); }}
        void twice(int l) {{ for (int pass = 0; pass < 2; pass++) PUT(10 * pass + l); }}
        __attribute__((reqd_work_group_size(4, 1, 1)))
        kernel void send(void) {{ int l = get_local_id(0); {body} }}
        kernel void collect(global int* out) {{
            for (int i = 0; i < {count}; i++) out[i] = read_channel_intel(c);
        }}"
    ))?;
    design.kernel("send")?.global_size(4).launch(())?.detach();
    collected(&design, &[], count)
}

on_stacks!([Pocl] fn what_is_no_loop_over_a_channel_leaves_the_order_alone(_) {
    assert_eq!(order_of("PUT_ONCE(2 * l); PUT_ONCE(2 * l + 1);", 8)?, [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(order_of("int n = l; again: if (n++ < 4) goto again; PUT(l);", 4)?, [0, 1, 2, 3]);
});

on_stacks!([Pocl] fn items_are_in_step_again_after_a_loop_that_only_some_make(_) {
    let passes = [0, 1, 2, 3, 10, 11, 12, 13];
    for body in [
        "if (l == 0) for (int i = 0; i < 2; i++) write_channel_intel(aside, i); twice(l);",
        "if (l == 2) detour(3); else if (l == 1) detour(1);\n#pragma nounroll\n for (int p = 0; p < 2; p++) PUT(10 * p + l);",
        "for (int p = 0; p < 2; p++) { PUT(10 * p + l); if (l < 2) detour(2 + l); }",
        "for (int p = 0; p < 2; p++) { detour(l); PUT(10 * p + l); }",
        "int p = 0; do { if (l == 0) detour(2); PUT(10 * p + l); } while (++p < 2);",
        "int p = 0; again: PUT(10 * p + l); if (++p < 2) goto again;",
    ] {
        assert_eq!(order_of(body, 8)?, passes, "{body}");
    }
});
