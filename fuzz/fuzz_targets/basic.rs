//! Basic-mode logs.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| -> libfuzzer_sys::Corpus {
    xray_fuzz::log_of_mode(0, bytes)
});
