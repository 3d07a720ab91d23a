//! The runtime on a system that has sleds.
//!
//! A record's way is [`arch`] (sled, stub, trampoline), then perhaps [`dispatch`] and [`thread`],
//! then `xray-buffers`. Turning tracing on goes from [`recording`] or [`record_link`] through
//! [`control`] to [`patcher`].

#[path = "x86_64/mod.rs"]
mod arch;
mod control;
mod dispatch;
mod environment;
mod gate;
mod handlers;
mod listener;
mod module;
mod own_thread;
mod patcher;
mod process;
mod record_link;
mod recording;
mod sled_table;
pub mod sleds;
mod stream_thread;
mod thread;
mod triggers;

use std::fmt::Display;
use std::time::Duration;

pub use control::{functions, patching_status, set_patched};
pub use environment::variable;
pub use handlers::change_handlers;
pub use listener::listen;
pub use recording::{Flight, LEAST_MEMORY, Stream, save};
use xray_buffers::Text;

use crate::Error;
use crate::api::lock;

/// How long a stalled disk or pipe can hold up the end of the process.
const EXIT_WAIT: Duration = Duration::from_secs(10);

/// Reports what has no caller to be returned to. It takes no lock, and cannot panic.
pub fn warn(problem: impl Display) {
    Text::with(format_args!("xray: {problem}\n"), |line| {
        // SAFETY: the bytes are valid for reads.
        unsafe { libc::write(libc::STDERR_FILENO, line.kept().as_ptr().cast(), line.kept().len()) };
    });
}

/// Moves `value` to pages of its own. The allocator may be what is being traced, with its lock held.
fn mapped<T>(value: T) -> std::io::Result<std::ptr::NonNull<T>> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping is writable, aligned to a page and never at address 0.
    unsafe {
        let pages = libc::mmap(std::ptr::null_mut(), size_of::<T>(), access, flags, -1, 0);
        if pages == libc::MAP_FAILED {
            return Err(std::io::Error::last_os_error());
        }
        pages.cast::<T>().write(value);
        Ok(std::ptr::NonNull::new_unchecked(pages.cast()))
    }
}

fn check_limit(what: &'static str, found: u64, least: u64, most: u64) -> Result<(), Error> {
    (least..=most).contains(&found).then_some(()).ok_or(Error::Limit { what, least, most, found })
}
