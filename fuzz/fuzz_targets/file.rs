//! Whole files of every format.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fpgart_fuzz::exercise(bytes.to_vec()));
