//! The executable or shared library that this copy of the runtime is linked into.

use std::ffi::{c_int, c_void};
use std::ops::Range;

pub fn is_executable() -> bool {
    // The main program is visited first.
    find().visited == 1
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
    find().code().collect()
}

/// The loader's lock is held during the visit, so nothing is allocated there.
fn find() -> Search {
    let mut search = Search { visited: 0, base: 0, headers: &[] };
    // SAFETY: `visit` is given the `Search` that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search
}

struct Search {
    visited: usize,
    base: usize,
    headers: &'static [libc::Elf64_Phdr],
}

impl Search {
    fn code(&self) -> impl Iterator<Item = Range<usize>> {
        let is_code =
            |it: &&libc::Elf64_Phdr| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_X != 0;
        self.headers.iter().filter(is_code).map(|header| {
            let start = self.base + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        })
    }
}

/// Stops at the module that holds this very function.
unsafe extern "C" fn visit(
    module: *mut libc::dl_phdr_info,
    _: usize,
    search: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a valid `module`, whose headers stay mapped as long as it does;
    // only those of this module are kept. `find` passes a `Search`.
    let search = unsafe {
        let (module, search) = (&*module, &mut *search.cast::<Search>());
        search.headers = std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into());
        search.base = module.dlpi_addr as usize;
        search
    };
    search.visited += 1;
    search.code().any(|code| code.contains(&(visit as *const () as usize))).into()
}
