//! ELF files: their sleds, symbols and source lines.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| xray_fuzz::map(
    &[b"\x7fELF", bytes.get(4..).unwrap_or_default()].concat()
));
