//! FPGA OpenCL C, through the passes that see it before clang does.

#![no_main]

libfuzzer_sys::fuzz_target!(|_text: &[u8]| {
    #[cfg(fuzzing)]
    fpgart_frontend::respell_anything(_text);
});
