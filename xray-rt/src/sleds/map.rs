//! LLVM's table of sleds, `xray_instr_map`.

use crate::arch;

/// An entry of version 2, whose addresses count from their own fields. Clang does not align the section.
#[repr(C, packed)]
pub struct MapEntry {
    sled: i64,
    function: i64,
    rest: [u8; 16],
}

impl MapEntry {
    pub(super) fn sled_address(&self) -> usize {
        (&raw const self.sled).addr().wrapping_add_signed(self.sled as isize)
    }

    pub(super) fn function_address(&self) -> u64 {
        ((&raw const self.function).addr() as u64).wrapping_add_signed(self.function)
    }
}

pub fn instrumentation_map() -> &'static [MapEntry] {
    let section = arch::instrumentation_map();
    let entries = std::ptr::with_exposed_provenance(section.start);
    // SAFETY: the section is read-only and holds nothing but entries, which need no alignment.
    unsafe { std::slice::from_raw_parts(entries, section.len() / size_of::<MapEntry>()) }
}
