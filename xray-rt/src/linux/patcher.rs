//! Rewrites sleds while other threads run them.
//!
//! A sled lies within one aligned word, and is changed by one store of that word, so a thread
//! fetches either the whole nop or the whole jump. Pages stay executable throughout, and are
//! writable only during the rewrite.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use region::Protection;

use super::arch::{self, Instruction, STUB_SIZE};
use super::control::Set;
use super::module;
use super::sled_table::{Sled, Target};
use crate::Error;

struct Site {
    address: usize,
    jump: Instruction,
    /// The function's id, or 0 for an event.
    function: u32,
}

pub struct Patcher {
    segments: Vec<Segment>,
}

/// The sites in one segment of code.
struct Segment {
    /// By function.
    sites: Vec<Site>,
    /// The [`span`] of them all.
    span: Range<usize>,
}

/// The addresses from the first of `sites` to the last.
fn span(sites: &[Site]) -> Range<usize> {
    let addresses = || sites.iter().map(|site| site.address);
    addresses().min().unwrap_or(0)..addresses().max().map_or(0, |last| last + 1)
}

impl Patcher {
    /// Writes the stubs for `sleds`, which must be all that this module has.
    pub fn new(sleds: &[Sled]) -> Result<Self, Error> {
        let room = arch::stub_room();
        let stubs = room.start..room.start + sleds.len() * STUB_SIZE;
        assert!(stubs.end <= room.end, "each sled reserves room for its stub");
        let code = module::code();
        let mut segments: Vec<Vec<Site>> = code.iter().map(|_| Vec::new()).collect();
        let write_stubs = || {
            for (sled, stub) in sleds.iter().zip(stubs.clone().step_by(STUB_SIZE)) {
                let destination = match sled.target {
                    Target::Code(address) => address,
                    Target::Trampoline(function, edge) => {
                        let bytes = arch::stub(stub, sled.site, function, edge);
                        // SAFETY: the room is reserved for this, and writable now. No thread runs
                        // there yet, unless this is a forked child, which writes the same bytes.
                        unsafe {
                            std::ptr::with_exposed_provenance_mut::<[u8; STUB_SIZE]>(stub)
                                .write(bytes)
                        };
                        stub
                    }
                };
                let jump = Instruction::jump(sled.site, destination);
                if let Some(segment) = code.iter().position(|code| code.contains(&sled.site)) {
                    segments[segment].push(Site {
                        address: sled.site,
                        jump,
                        function: sled.function.map_or(0, |id| id.get()),
                    });
                }
            }
        };
        if !stubs.is_empty() {
            // SAFETY: the room is whole pages that hold nothing but stubs.
            unsafe { while_writable(stubs.clone(), write_stubs) }?;
        }
        let segment = |mut sites: Vec<Site>| {
            sites.sort_unstable_by_key(|site| site.function);
            Segment { span: span(&sites), sites }
        };
        membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
        Ok(Self { segments: segments.into_iter().map(segment).collect() })
    }

    /// Brings the sleds of the functions that are `changing` in step: those that are `wanted` are
    /// patched, and the others are not. A sled that something else has changed is left alone, and
    /// reported at the end.
    pub fn rewrite(&self, changing: &Set, wanted: &Set) -> Result<(), Error> {
        let (Some(least), Some(most)) = (changing.minimum(), changing.maximum()) else {
            return Ok(());
        };
        let mut changed = None;
        let has_no_gap = changing.contains_all_in_range(least..most);
        for Segment { sites: all, span: whole } in &self.segments {
            let before = |id| all.partition_point(|site| (site.function as usize) < id);
            let sites = &all[before(least)..before(most + 1)];
            if sites.is_empty() {
                continue;
            }
            let span = if sites.len() == all.len() { whole.clone() } else { span(sites) };
            let rewrite_sites = || {
                for site in sites {
                    let function = site.function as usize;
                    // SAFETY: the site is a sled, and this runs in `while_writable`.
                    if (has_no_gap || changing[function]) && !unsafe { site.set(wanted[function]) }
                    {
                        changed = Some(site.address);
                    }
                }
            };
            // One change of protection for each sled would take a thousand times as long.
            // SAFETY: the range lies in one segment of code.
            unsafe { while_writable(span, rewrite_sites) }?;
        }
        // Makes every core drop instructions that it fetched earlier. Where a sandbox refuses
        // this, the interrupts for the change of protection and the coherent cache do the same.
        membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
        changed.map_or(Ok(()), |address| Err(Error::SledChanged { address }))
    }
}

impl Site {
    /// Returns false, and writes nothing, if the sled is neither the nop nor our jump.
    ///
    /// # Safety
    ///
    /// The site's page must be writable, and the lock of [`while_writable`] held.
    #[inline]
    unsafe fn set(&self, patched: bool) -> bool {
        let (offset, word) = (self.address % 8, self.address & !7);
        // SAFETY: the word is aligned, is in the sled's page, and the lock keeps other writers out.
        let word = unsafe { AtomicU64::from_ptr(std::ptr::with_exposed_provenance_mut(word)) };
        let (old, new) =
            if patched { (Instruction::NOP, self.jump) } else { (self.jump, Instruction::NOP) };
        let bytes = word.load(Relaxed);
        let found = Instruction::within(bytes, offset);
        if found == old {
            word.store(new.placed(bytes, offset), Relaxed);
        }
        found == old || found == new
    }
}

/// # Safety
///
/// The pages of `code` must be meant to be readable and executable, and nothing else.
unsafe fn while_writable(code: Range<usize>, write: impl FnOnce()) -> Result<(), Error> {
    let protect = |protection| {
        let start = std::ptr::with_exposed_provenance::<u8>(code.start);
        // SAFETY: the pages never lose a permission that their users need, says the caller.
        unsafe { region::protect(start, code.len(), protection) }
            .map_err(|error| Error::PatchingForbidden(io::Error::from(error)))
    };
    // Another version of this crate must not take the permission away meanwhile. The lock holds a
    // pid, so that a forked child can tell that its holder is not there.
    let (lock, pid) = (arch::patch_lock(), std::process::id());
    while lock.swap(pid, Acquire) == pid {
        std::thread::yield_now();
    }
    let result = protect(Protection::READ_WRITE_EXECUTE).and_then(|()| {
        write();
        protect(Protection::READ_EXECUTE)
    });
    lock.store(0, Release);
    result
}

fn membarrier(command: libc::c_int) {
    // SAFETY: the call takes no pointer, and no command of it changes memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) };
}
