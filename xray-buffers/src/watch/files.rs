//! What `/proc` says of one thread.

use std::ffi::CStr;
use std::fmt::{self, Display};

use rustix::fs::{CWD, Mode, OFlags, readlinkat_raw};

use crate::arch;
use crate::arena::checkpoint::ThreadName;
use crate::arena::sightings::Sighting;
use crate::os::Text;

/// What the first argument of a system call is.
#[derive(Clone, Copy)]
enum Subject {
    Descriptor,
    Address,
    Other,
}

macro_rules! calls {
    ($($subject:ident: $($number:ident)*;)*) => {
        &[$($((libc::$number, stringify!($number), Subject::$subject),)*)*]
    };
}

/// The calls in which threads usually sleep, on any CPU.
const CALLS: &[(i64, &str, Subject)] = calls! {
    Descriptor: SYS_read SYS_write SYS_readv SYS_writev SYS_pread64 SYS_pwrite64 SYS_preadv
        SYS_pwritev SYS_fsync SYS_fdatasync SYS_syncfs SYS_ftruncate SYS_fallocate SYS_flock SYS_fcntl
        SYS_ioctl SYS_close SYS_getdents64 SYS_accept SYS_accept4 SYS_connect SYS_recvfrom SYS_recvmsg
        SYS_sendto SYS_sendmsg SYS_splice SYS_copy_file_range;
    Address: SYS_futex;
    Other: SYS_nanosleep SYS_clock_nanosleep SYS_epoll_pwait SYS_epoll_pwait2 SYS_ppoll SYS_pselect6
        SYS_io_uring_enter SYS_wait4 SYS_waitid SYS_openat SYS_statx SYS_unlinkat SYS_renameat2 SYS_sync
        SYS_msync SYS_mmap SYS_munmap SYS_madvise SYS_rt_sigtimedwait SYS_rt_sigsuspend SYS_clone;
};

/// Reads the start of a small file.
pub(super) fn read_file<'a>(path: fmt::Arguments<'_>, buffer: &'a mut [u8]) -> Option<&'a str> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let file = with_path(path, |path| rustix::fs::open(path, flags, Mode::empty()).ok())?;
    let size = rustix::io::read(file, &mut *buffer).ok()?;
    buffer[..size].utf8_chunks().next().map(|chunk| chunk.valid())
}

fn with_path<R>(path: fmt::Arguments<'_>, then: impl FnOnce(&CStr) -> Option<R>) -> Option<R> {
    Text::with(format_args!("{path}\0"), |path| then(CStr::from_bytes_with_nul(path.kept()).ok()?))
}

/// The directory of a process. In another pid namespace than `/proc`, only `self` leads to this one.
pub(super) fn process_directory(pid: u32) -> impl Display {
    let is_own = pid == std::process::id();
    fmt::from_fn(move |f| if is_own { f.write_str("/proc/self") } else { write!(f, "/proc/{pid}") })
}

/// A thread of a process. It displays as its directory.
#[derive(Clone, Copy)]
pub(crate) struct TaskFiles {
    pub pid: u32,
    pub thread: u32,
}

impl Display for TaskFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/task/{}", process_directory(self.pid), self.thread)
    }
}

impl TaskFiles {
    pub fn name(self) -> Option<ThreadName> {
        let mut name = ThreadName::default();
        let line_end =
            read_file(format_args!("{self}/comm"), &mut name.0)?.trim_end_matches('\n').len();
        name.0[line_end..].fill(0);
        Some(name)
    }

    /// What the thread is doing at the time `ticks`, which is now.
    pub fn look(self, ticks: u64) -> Option<Sighting> {
        let (mut line, mut link) = ([0; 64], [0; 128]);
        let mut fields = read_file(format_args!("{self}/syscall"), &mut line)?.split_whitespace();
        let seen = |text| Text::with(text, |text| Some(Sighting::new(ticks, text.kept())));
        let number = match fields.next()? {
            "running" => return seen(format_args!("{}", Sighting::RUNNING)),
            "-1" => return seen(format_args!("fault")),
            number => number.parse().ok()?,
        };
        let own =
            arch::OWN_SYSTEM_CALLS.iter().map(|&(number, name)| (number, name, Subject::Other));
        let Some((_, name, subject)) =
            CALLS.iter().copied().chain(own).find(|call| call.0 == number)
        else {
            return seen(format_args!("system call {number}"));
        };
        let (name, argument) = (name.trim_start_matches("SYS_"), fields.next()?);
        let detail = match subject {
            Subject::Descriptor => self.file_of(argument, &mut link).unwrap_or_default(),
            Subject::Address => argument,
            Subject::Other => "",
        };
        seen(format_args!("{name}\t{detail}"))
    }

    fn file_of<'a>(self, descriptor: &str, link: &'a mut [u8]) -> Option<&'a str> {
        let descriptor = u64::from_str_radix(descriptor.strip_prefix("0x")?, 16).ok()? as u32;
        let path = format_args!("{self}/fd/{descriptor}");
        let size = with_path(path, |path| readlinkat_raw(CWD, path, &mut *link).ok())?;
        link[..size].utf8_chunks().next().map(|chunk| chunk.valid())
    }
}
