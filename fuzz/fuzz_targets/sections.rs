//! One section of an otherwise sound file, which reaches each inner parser at once.

#![no_main]

use fpgart_fuzz::aocx::Aocx;
use fpgart_fuzz::kernels::VADD;
use fpgart_fuzz::xclbin::Xclbin;
use fpgart_fuzz::{AOCX_SECTIONS, XCLBIN_SECTIONS, exercise};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, content)) = input.split_first() else { return };
    let choice = usize::from(choice);
    exercise(match XCLBIN_SECTIONS.get(choice) {
        Some(&kind) => {
            Xclbin { sections: [(kind, content.to_vec())].into(), ..Xclbin::of(VADD) }.bytes()
        }
        None => Aocx::of(VADD).with(AOCX_SECTIONS[choice % AOCX_SECTIONS.len()], content).bytes(),
    });
});
