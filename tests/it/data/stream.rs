use fpgart::Pipeline;

use super::{bytes, integers, machine};
use crate::suite::load;

const SOURCE: &str = "
    kernel void sparse(global const int* a, global int* o, int n) { while (n--) if (a[n]) o[n] = 1; }
    kernel void group(global const int* a, global int* o) {
        o[get_global_id(0)] = a[get_global_id(0)] + 100 * get_local_size(0);
    }
    kernel void pairs(global const int* a, global int* o) {
        int at = get_global_id(1) * get_global_size(0) + get_global_id(0);
        o[at] = a[2 * at] + a[2 * at + 1];
    }
    kernel void halve(global const int* a, global int* o, int n) {
        for (int i = 0; i < n; i++) o[i / 2] += a[i];
    }
    kernel void parity(global const int* a, global int* o, int n) { while (n--) o[a[n] % 2]++; }";

fn streamed(input: &[i32], words: &str) -> Vec<i32> {
    let machine = machine().file("k.cl", SOURCE).file("in.bin", bytes(input));
    machine.fpgart(&format!("stream k {words} a=@in o=@out -i in.bin -o out.bin")).output();
    integers(&machine, "out.bin")
}

#[test]
fn no_batch_shows_an_earlier_ones_results() {
    let input = Vec::from_iter((0..100).map(|position| i32::from(position == 0)));
    assert_eq!(streamed(&input, "sparse n=@len --batch 4"), input);
}

#[test]
fn global_and_local_sizes_hold_for_every_batch() {
    let input = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
    assert_eq!(streamed(&input, "group --local 4"), input.map(|x| x + 400));
    assert_eq!(streamed(&input, "group --local 4 --batch 6"), input.map(|x| x + 400));
    assert_eq!(streamed(&input, "group --global 6 --local 3"), input.map(|x| x + 300));
    assert_eq!(streamed(&input, "pairs --global 2,2 --batch 8 --results 4"), [3, 7, 11, 15, 19]);
}

#[test]
fn a_short_last_batch_keeps_all_its_results() {
    let input = [1, 2, 3, 4, 5, 6, 7, 8, 9];
    assert_eq!(streamed(&input, "halve n=@len --batch 6 --results 3"), [3, 7, 11, 15, 9]);
    assert_eq!(streamed(&input, "parity n=@len --batch 8 --results 2"), [4, 4, 0, 1]);
}

on_stacks!([Pocl, Emulator, Xrt, Board] fn every_batchs_output_starts_as_zeros(stack) {
    let design = load(stack)?;
    let mut batches = 0;
    Pipeline::new([&design], "vadd")?.run(
        std::iter::repeat_n([1.0_f32; 5], 20),
        |batch| {
            assert_eq!(batch.output.to_vec()?, [0.0_f32; 5]);
            batch.output.write(&[9.0; 5])?;
            batch.kernel.launch((batch.input, batch.input, batch.output, 0_u32))
        },
        |results| {
            batches += usize::from(results == [9.0; 5]);
            anyhow::Ok(())
        },
    )?;
    assert_eq!(batches, 20);
});
