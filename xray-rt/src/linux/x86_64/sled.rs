//! The assembly that goes into traced code, and the sections that it adds to.

use std::arch::asm;
use std::ops::Range;

use crate::linux::gate::GATE;
use crate::linux::sled_table::MapEntry;

/// A sled, its entry in the table, and room for its stub.
///
/// The flags of the table's section must be those that linkme gives it: with any others, mold
/// makes two sections and the table is silently empty. `@PLT` lets a static library go into a
/// shared one. The room is in memory only, so stubs add nothing to the size of the binary.
#[doc(hidden)]
#[macro_export]
macro_rules! __sled {
    ($describe:literal, $target:literal, $($operands:tt)*) => {
        ::core::arch::asm!(
            ".p2align 3, , 4",
            "2: .byte 0x0F, 0x1F, 0x44, 0x00, 0x00",
            ".pushsection linkme_XRAY_SLEDS_1, \"awR\", @progbits",
            ".p2align 2",
            ::core::concat!(".long 2b - ., ", $describe, ", ", $target),
            ".popsection",
            ".pushsection xray_stubs, \"awR\", @nobits",
            ".zero 32",
            ".popsection",
            $($operands)*,
            options(nostack),
        )
    };
}

/// Declares the function that describes the traced function around it.
///
/// Its symbol is what `llvm-xray -m` shows. LLVM's entry also needs a sled that clang's runtime
/// can overwrite, should it be in the same program: that gets 11 bytes that never run.
#[doc(hidden)]
#[macro_export]
macro_rules! __describe {
    ($name:ident) => {
        #[inline(never)]
        fn $name() -> $crate::__private::Description {
            let map_entry;
            // SAFETY: this only takes the address of the entry that it emits.
            unsafe {
                ::core::arch::asm!(
                    "2: lea {0}, [rip + 5f]",
                    "jmp 4f",
                    "3: .zero 11",
                    "4: .pushsection xray_instr_map, \"aR\", @progbits",
                    "5: .quad 3b - ., 2b - .",
                    ".byte 0, 1, 2",
                    ".zero 13",
                    ".popsection",
                    out(reg) map_entry,
                    options(nomem, nostack, preserves_flags),
                );
            }
            $crate::__private::Description {
                path: ::core::any::type_name_of_val(&$name),
                file: ::core::file!(),
                line: ::core::line!(),
                map_entry,
            }
        }
    };
}

/// Puts a sled here, and one at every way out of the enclosing block.
#[doc(hidden)]
#[macro_export]
macro_rules! __trace_call {
    () => {
        let _exit = {
            $crate::__describe!(xray);
            struct Exit;
            impl ::core::ops::Drop for Exit {
                #[inline(always)]
                fn drop(&mut self) {
                    // SAFETY: patched or not, a sled changes nothing but the flags.
                    unsafe {
                        $crate::__sled!("{0}@PLT - .", "{1}", sym xray, const $crate::__private::EXIT_SLED);
                    }
                }
            }
            // SAFETY: as above.
            unsafe {
                $crate::__sled!("{0}@PLT - .", "{1}", sym xray, const $crate::__private::ENTRY_SLED);
            }
            Exit
        };
    };
}

/// Whether an event here is to be logged. Unpatched, it is a nop that falls through to false.
#[inline(always)]
pub fn event_sled() -> bool {
    // SAFETY: patched, the sled jumps to the label, as the compiler knows that it may.
    unsafe {
        __sled!("0", "{0} - .", label {
            return GATE.epoch() != 0;
        });
    }
    false
}

/// The addresses of a section, to which this adds `$extra` bytes so that it always exists.
macro_rules! section {
    ($name:literal, $flags:literal, $extra:literal) => {{
        let (start, stop): (usize, usize);
        // SAFETY: this only takes the addresses of symbols that the linker defines.
        unsafe {
            asm!(
                concat!(".pushsection ", $name, ", ", $flags),
                concat!(".fill ", $extra),
                ".popsection",
                concat!(".hidden __start_", $name, ", __stop_", $name),
                concat!("lea {0}, [rip + __start_", $name, "]"),
                concat!("lea {1}, [rip + __stop_", $name, "]"),
                out(reg) start,
                out(reg) stop,
                options(nomem, nostack, preserves_flags),
            );
        }
        start..stop
    }};
}

/// Whole pages with room for a stub for each sled.
pub fn stub_room() -> Range<usize> {
    // Two pages more than the sleds reserve make up for the parts of pages at the ends.
    let section = section!("xray_stubs", "\"awR\", @nobits", 8192);
    section.start.next_multiple_of(4096)..section.end & !4095
}

pub fn instrumentation_map() -> &'static [MapEntry] {
    let section = section!("xray_instr_map", "\"aR\", @progbits", 0);
    let entries = std::ptr::with_exposed_provenance(section.start);
    // SAFETY: the section is read-only and holds nothing but entries, which need no alignment.
    unsafe { std::slice::from_raw_parts(entries, section.len() / size_of::<MapEntry>()) }
}
