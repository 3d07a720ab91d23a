//! YAML traces.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| xray_fuzz::log(&[b"# trace\n", bytes].concat()));
