//! Changing machine code that other threads may be running.

use std::io;
use std::ops::Range;

use rustix::mm::{MprotectFlags, mprotect};
use rustix::thread::{MembarrierCommand, membarrier};

/// Runs `write` while the pages of `code` are writable. They stay executable throughout.
///
/// # Safety
///
/// The pages must be meant to be readable and executable, and nothing else.
pub unsafe fn while_writable(code: Range<usize>, write: impl FnOnce()) -> io::Result<()> {
    let start = code.start - code.start % xray_buffers::page_size();
    let protect = |extra| {
        let flags = MprotectFlags::READ | MprotectFlags::EXEC | extra;
        // SAFETY: the pages never lose a permission that their users need, says the caller.
        unsafe { mprotect(std::ptr::with_exposed_provenance_mut(start), code.end - start, flags) }
    };
    protect(MprotectFlags::WRITE)?;
    write();
    Ok(protect(MprotectFlags::empty())?)
}

/// Must come once before [`synchronise_cores`].
pub fn prepare_to_synchronise() {
    let _ = membarrier(MembarrierCommand::RegisterPrivateExpeditedSyncCore);
}

/// Makes every core run a memory barrier, and drop the instructions that it fetched earlier.
/// Returns false if a sandbox refuses that.
pub fn synchronise_cores() -> bool {
    membarrier(MembarrierCommand::PrivateExpeditedSyncCore).is_ok()
}
