//! The runtime's state in one process. A forked child makes its own, and leaves its parent's alone.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use xray_buffers::Arena;

use super::control::Control;
use super::gate::{Epoch, GATE};
use super::stream_thread::LiveStreams;
use super::triggers::Watches;
use super::{environment, handlers, listener, lock, mapped, record_link, thread};
use crate::Error;

#[derive(Default)]
pub struct Process {
    /// Written only while nothing records, so a traced thread that cannot read it has no need to.
    arena: RwLock<Option<Arc<Arena>>>,
    /// Traced threads never take this lock.
    control: Mutex<Option<Control>>,
    pub streams: LiveStreams,
    pub watches: Watches,
}

impl Process {
    /// `None` until the runtime is first used in this process.
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or from `mapped` in `get`, and is never freed.
        unsafe { GATE.wiped.process.load(Acquire).as_ref() }
    }

    pub fn get() -> Result<&'static Self, Error> {
        loop {
            if let Some(process) = Self::existing() {
                return Ok(process);
            }
            GATE.wipe_on_fork().map_err(|source| Error::System {
                action: "keep forked children out of the buffers",
                source,
                remedy: "xray needs MADV_WIPEONFORK, which Linux has since 4.14",
            })?;
            install_hooks();
            // The loser of a race leaks an empty `Process`.
            let new = mapped(Self::default())
                .map_err(|source| Error::System {
                    action: "map a page",
                    source,
                    remedy: "the process is out of memory",
                })?
                .as_ptr();
            let _ = GATE.wiped.process.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire);
        }
    }

    /// Fails in a child of this process.
    pub fn check_not_forked(&self) -> Result<(), Error> {
        Self::existing().filter(|&it| std::ptr::eq(it, self)).map(drop).ok_or(Error::Forked)
    }

    /// The arena of the running recorders. This never waits.
    pub fn arena(&self) -> Option<Arc<Arena>> {
        self.arena.try_read().ok()?.clone()
    }

    pub fn replace_arena(&self, arena: Option<Arc<Arena>>) -> Option<Arc<Arena>> {
        std::mem::replace(&mut self.arena.write().unwrap_or_else(PoisonError::into_inner), arena)
    }

    pub fn control<R>(
        &'static self,
        then: impl FnOnce(&mut Control) -> Result<R, Error>,
    ) -> Result<R, Error> {
        then(self.lock_control()?.as_mut().expect("locking has made it"))
    }

    /// Not generic, so that programs have one copy of it.
    fn lock_control(&'static self) -> Result<MutexGuard<'static, Option<Control>>, Error> {
        record_link::announce_child();
        let mut control = lock(&self.control);
        if control.is_none() {
            *control = Some(Control::new(self)?);
        }
        Ok(control)
    }
}

fn install_hooks() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if !INSTALLED.swap(true, Relaxed) {
        // SAFETY: the C library runs or forgets both hooks if this module is unloaded.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_forked_child));
            libc::atexit(at_exit);
        }
    }
}

/// What does not belong to the parent carries on.
extern "C" fn in_forked_child() {
    listener::close_in_child();
    let unannounced = record_link::claim().map_or(0, |_| Epoch::UNANNOUNCED);
    thread::forget_parents_producer();
    GATE.set(Epoch::next(handlers::flag() | unannounced));
}

/// Writes what a recorder that is never dropped would lose.
extern "C" fn at_exit() {
    if let Some(process) = Process::existing() {
        process.watches.settle();
        process.streams.end_all();
        environment::at_exit();
    }
}
