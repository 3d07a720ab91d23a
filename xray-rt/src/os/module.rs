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
    let loaded = || segments().iter().filter(|segment| segment.p_type == libc::PT_LOAD);
    let first = loaded().next().map_or(0, |segment| segment.p_vaddr);
    let addresses = |segment: &Elf64_Phdr| {
        let start = start() + (segment.p_vaddr - first) as usize;
        start..start + segment.p_memsz as usize
    };
    loaded().filter(|segment| segment.p_flags & libc::PF_X != 0).map(addresses).collect()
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
