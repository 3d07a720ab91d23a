//! The executable or shared library that this copy of the runtime is linked into.
//!
//! Its headers are read without the loader, whose lock a forked child can inherit held.

use std::ffi::c_void;
use std::ops::Range;

use libc::{Elf64_Ehdr, Elf64_Phdr};

unsafe extern "C" {
    /// The linker defines it in each module, at the start of the first segment.
    safe static __ehdr_start: Elf64_Ehdr;
}

pub fn is_executable() -> bool {
    // SAFETY: `getauxval` has no preconditions.
    segments().as_ptr().addr() as u64 == unsafe { libc::getauxval(libc::AT_PHDR) }
}

/// Makes `dlclose` leave it in place, for when it has a thread that never ends.
pub fn keep_loaded() {
    let mut module = std::mem::MaybeUninit::uninit();
    // SAFETY: `dladdr` fills in `module` when it succeeds, and opening a library that is already
    // loaded runs none of its code.
    unsafe {
        if !is_executable() && libc::dladdr(keep_loaded as *const c_void, module.as_mut_ptr()) != 0
        {
            libc::dlopen(
                module.assume_init().dli_fname,
                libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE,
            );
        }
    }
}

/// The addresses of its segments of code.
pub fn code() -> Vec<Range<usize>> {
    let is_code = |it: &&Elf64_Phdr| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_X != 0;
    segments().iter().filter(is_code).map(addresses).collect()
}

/// From the start of the machine function that has `address` to the start of the next, by the
/// unwinder's index in `.eh_frame_hdr`.
pub fn function_around(address: usize) -> Option<Range<usize>> {
    /// Version 1, with the encodings that all linkers use: 4-byte offsets from the section.
    const FORMAT: i32 = i32::from_le_bytes([1, 0x1B, 0x03, 0x3B]);
    let section = addresses(segments().iter().find(|it| it.p_type == libc::PT_GNU_EH_FRAME)?);
    let words = std::ptr::with_exposed_provenance::<i32>(section.start);
    // SAFETY: the section is aligned to 4 bytes, and is in a read-only segment that stays mapped.
    let words = unsafe { std::slice::from_raw_parts(words, section.len() / 4) };
    let [FORMAT, _, count, ref pairs @ ..] = *words else { return None };
    let functions = pairs.as_chunks().0.get(..count as usize)?;
    let start = |&[offset, _]: &[i32; 2]| section.start.wrapping_add_signed(offset as isize);
    let next = functions.partition_point(|function| start(function) <= address);
    Some(start(&functions[next.checked_sub(1)?])..functions.get(next).map_or(usize::MAX, start))
}

fn addresses(segment: &Elf64_Phdr) -> Range<usize> {
    let first = segments().iter().find(|it| it.p_type == libc::PT_LOAD).map_or(0, |it| it.p_vaddr);
    let start = start() + (segment.p_vaddr - first) as usize;
    start..start + segment.p_memsz as usize
}

fn start() -> usize {
    (&raw const __ehdr_start).addr()
}

fn segments() -> &'static [Elf64_Phdr] {
    let first = std::ptr::with_exposed_provenance(start() + __ehdr_start.e_phoff as usize);
    // SAFETY: linkers put the program headers after the ELF header, in the same read-only segment,
    // which stays mapped for as long as this code does.
    unsafe { std::slice::from_raw_parts(first, __ehdr_start.e_phnum.into()) }
}
