//! FPGA OpenCL C, through the fallback's lowering.

#![no_main]

libfuzzer_sys::fuzz_target!(|_text: &[u8]| {
    #[cfg(fuzzing)]
    fpgart::fallback::lower_anything(_text);
});
