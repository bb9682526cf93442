//! OpenCL C, through the lexer and the gathering of headers. The text is also its own header.

#![no_main]

libfuzzer_sys::fuzz_target!(|_text: &[u8]| {
    #[cfg(fuzzing)]
    fpgart_bitstream::source::scan_with_itself(_text);
});
