//! The assembly that goes into traced code, and the sections that it adds to.

use std::arch::asm;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::sync::atomic::AtomicU32;

use xray_buffers::{MAX_PAGE_SIZE, page_size};

use crate::probe::GATE;

/// Stands for this version of the crate in the names of sections, which other versions in the same
/// program must not share.
#[doc(hidden)]
pub const COPY: u32 = include!(concat!(env!("OUT_DIR"), "/copy.rs"));

pub(super) const SLED_SIZE: usize = 5;

/// A sled, its entry in the table, and room for its stub.
///
/// As written it is a nop, so `nostack` holds. Patched, it does use the stack, but only beyond the
/// red zone and with an alignment of its own, as a signal handler does at any instruction.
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
            ".pushsection linkme_XRAY_SLEDS_{copy}, \"awR\", @progbits",
            ".p2align 2",
            ::core::concat!(".long 2b - ., ", $describe, ", ", $target),
            ".popsection",
            ".pushsection xray_stubs_{copy}, \"awR\", @nobits",
            ".zero 32",
            ".popsection",
            $($operands)*,
            copy = const $crate::__private::COPY,
            options(nostack),
        )
    };
}

/// Emits the entry of `xray_instr_map` for the function that it is in, and gives its address.
///
/// That function's symbol is what `llvm-xray -m` shows. The entry also needs a sled that clang's
/// runtime can overwrite, should it be in the same program: all get the same 11 bytes, which
/// never run. The section is ordered by those, since the compiler's entries are ordered by their code,
/// and mold would otherwise make two sections.
#[doc(hidden)]
#[macro_export]
macro_rules! __map_entry {
    () => {{
        let __xray_entry;
        // SAFETY: this only takes the address of the entry that it emits.
        unsafe {
            ::core::arch::asm!(
                "2: lea {0}, [rip + 5f]",
                ".ifndef .Lxray_unused_sled",
                ".pushsection .text.xray_unused_sled, \"axR\", @progbits",
                ".p2align 4",
                ".set .Lxray_unused_sled, .",
                ".zero 11",
                ".popsection",
                ".endif",
                ".pushsection xray_instr_map, \"aoR\", @progbits, .text.xray_unused_sled",
                "5: .quad .Lxray_unused_sled - ., 2b - .",
                ".byte 0, 1, 2",
                ".zero 13",
                ".popsection",
                out(reg) __xray_entry,
                options(nomem, nostack, preserves_flags),
            );
        }
        __xray_entry
    }};
}

/// Has `value` computed before the next sled, which takes no instruction if it is an integer.
///
/// A large value with a destructor is not the result of pure work, and is left alone. A small one
/// takes no call even in a debug build.
#[inline(always)]
#[expect(asm_sub_register, reason = "the operands are only in comments")]
pub fn hold<T>(value: T) -> T {
    #[repr(C)]
    union Overlay<T, Part: Copy, const N: usize> {
        value: ManuallyDrop<T>,
        parts: [MaybeUninit<Part>; N],
    }
    macro_rules! hold_as {
        ($class:ident, $part:ty, $($index:literal)*) => {{
            let overlay: Overlay<T, $part, { [$($index),*].len() }> = Overlay { value: ManuallyDrop::new(value) };
            // SAFETY: both fields begin the union. The parts may reach past the value, but may hold
            // any bytes, also undefined ones, and are only read. The value is what was written.
            unsafe {
                $(asm!("/* {} */", in($class) overlay.parts[$index], options(nomem, nostack, preserves_flags));)*
                ManuallyDrop::into_inner(overlay.value)
            }
        }};
    }
    match const { size_of::<T>() } {
        0 => value,
        1 => hold_as!(reg_byte, u8, 0),
        2 => hold_as!(reg, u16, 0),
        3..=4 => hold_as!(reg, u32, 0),
        // Two small scalars come back in two registers, and joining them would take instructions.
        5..=8 if const { align_of::<T>() < 8 } => hold_as!(reg, u32, 0 1),
        5..=8 => hold_as!(reg, u64, 0),
        9..=16 => hold_as!(reg, u64, 0 1),
        17..=32 => hold_as!(reg, u64, 0 1 2 3),
        _ if const { std::mem::needs_drop::<T>() } => value,
        _ => {
            std::hint::black_box(&value);
            value
        }
    }
}

/// Whether an event here is to be logged. Unpatched, it is a nop that falls through to false.
#[inline(always)]
pub fn event_sled() -> bool {
    // SAFETY: patched, the sled jumps to the label, as the compiler knows that it may.
    unsafe {
        __sled!("0", "{0} - .", label {
            std::hint::cold_path();
            return GATE.epoch().is_open();
        });
    }
    false
}

/// The addresses of a section, to which this adds `$extra` bytes so that it always exists.
macro_rules! section {
    ($name:literal, $flags:literal, $extra:literal $(, $operand:ident = const $value:expr)*) => {{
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
                $($operand = const $value,)*
                options(nomem, nostack, preserves_flags),
            );
        }
        start..stop
    }};
}

/// Whole pages with room for a stub for each sled.
pub fn stub_room() -> Range<usize> {
    // Two pages more than the sleds reserve make up for the parts of pages at the ends.
    let section = section!("xray_stubs_{copy}", "\"awR\", @nobits", "{spare}", copy = const COPY, spare = const 2 * MAX_PAGE_SIZE);
    section.start.next_multiple_of(page_size())..section.end - section.end % page_size()
}

/// How many times this version of the crate is in this module. Each adds a byte here.
#[inline(never)]
pub fn copies() -> usize {
    section!("xray_copies_{copy}", "\"aR\", @progbits", 1, copy = const COPY).len()
}

/// A word that all versions of the crate in this module share.
pub fn patch_lock() -> &'static AtomicU32 {
    let section = section!("xray_patch_lock", "\"awR\", @nobits", 8);
    // SAFETY: the word is aligned and within the section, is zero at first, and is only used so.
    unsafe { &*std::ptr::with_exposed_provenance(section.start.next_multiple_of(4)) }
}

/// The addresses of LLVM's table of functions.
pub fn instrumentation_map() -> Range<usize> {
    // SAFETY: this emits no instruction. It makes the section that the map is ordered by.
    unsafe {
        asm!(".pushsection .text.xray_unused_sled, \"axR\", @progbits", ".zero 1", ".popsection")
    };
    section!("xray_instr_map", "\"aoR\", @progbits, .text.xray_unused_sled", 0)
}

/// The addresses of [`xray_fmt::CompiledTable::SECTION`], which has only zeroes unless `cargo xray` has
/// linked the program.
pub fn compiled_table() -> Range<usize> {
    section!("xray_compiled_1", "\"aR\", @progbits", 1)
}
