//! Gives a thread a descriptor table of its own.
//!
//! No `close` or `dup2` of the program's reaches that table, a fork does not inherit it, and it has
//! room when the program's is full. Threads that the thread starts share it.

use std::os::fd::{IntoRawFd, RawFd};

use rustix::fs::{Mode, OFlags, open};

/// Leaves the program's table for one that has only `keep`. Returns false if the system allows no
/// way to do that, as before Linux 5.9 under Docker's default seccomp profile.
///
/// # Safety
///
/// This thread must never again use any other descriptor that is open now.
pub unsafe fn leave_shared_table(keep: Option<RawFd>) -> bool {
    // SAFETY: the caller's promise is passed on.
    let has_left = unsafe { by_close_range(keep) || by_unshare(keep) };
    // Writes to these fail, so a stray `eprintln!` cannot land in a log or a socket.
    for _standard_stream in (0..3).filter(|_| has_left) {
        let _ =
            open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map(|it| it.into_raw_fd());
    }
    has_left
}

unsafe fn by_close_range(keep: Option<RawFd>) -> bool {
    // SAFETY: the first call unshares the table before it closes anything, and the second is made
    // only if the first has succeeded.
    let close_range = |first: RawFd, last: RawFd, flags: u32| unsafe {
        libc::syscall(libc::SYS_close_range, first, last, flags) == 0
    };
    // With the highest possible end, the kernel does not copy the descriptors that it would close.
    let has_left = close_range(keep.map_or(0, |it| it + 1), -1, libc::CLOSE_RANGE_UNSHARE);
    if let Some(keep @ 1..) = keep.filter(|_| has_left) {
        close_range(0, keep - 1, 0);
    }
    has_left
}

/// Copies that stayed open would keep the program's pipes and sockets from ending.
unsafe fn by_unshare(keep: Option<RawFd>) -> bool {
    const TABLE: &str = "/proc/thread-self/fd";
    // SAFETY: this takes no pointer.
    if std::fs::metadata(TABLE).is_err() || unsafe { libc::unshare(libc::CLONE_FILES) } != 0 {
        return false;
    }
    // SAFETY: the table is now this thread's, which has no use for the copies in it.
    let close = |copy| _ = (Some(copy) != keep).then(|| unsafe { libc::close(copy) });
    // The listing needs a free number.
    close(0);
    let entries = std::fs::read_dir(TABLE).into_iter().flatten().flatten();
    let copies = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Vec::from_iter(copies).into_iter().for_each(close);
    true
}
