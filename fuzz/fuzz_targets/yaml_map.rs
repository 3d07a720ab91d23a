//! YAML maps, and the demangling of their names.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| xray_fuzz::map(&[b"# map\n", bytes].concat()));
