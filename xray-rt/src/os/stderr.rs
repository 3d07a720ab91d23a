//! Warnings, which go to descriptor 2 only while that is the program's standard error.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::io::{FdFlags, fcntl_getfd};
use xray_buffers::{FileIdentity, MAX_PAYLOAD, Text, without_write_signals};

use super::pthread::Pthread;
use crate::sync::lock;

/// How long a warning waits for a [`Relay`] that is stuck in a full pipe.
const RELAY_TIMEOUT: Duration = Duration::from_secs(1);
const IDLE_PERIOD: Duration = Duration::from_secs(1);

/// What descriptor 2 was when the runtime was loaded.
static AT_START: OnceLock<FileIdentity> = OnceLock::new();

thread_local!(static RELAY: Cell<*const Arc<Relay>> = const { Cell::new(std::ptr::null()) });

pub fn remember_stderr() {
    let _ = FileIdentity::of(io::stderr()).map(|identity| AT_START.set(identity));
}

/// Prints a problem that has no caller to be returned to. It neither allocates nor panics, and on
/// the program's threads it takes no lock.
pub fn warn(problem: impl Display) {
    Text::with(format_args!("xray: {problem}\n"), |line| {
        if !write(line.kept()) {
            Relay::with_current(|relay| relay.map(|relay| relay.pass_on(line.kept())));
        }
    });
}

/// Returns false if descriptor 2 is not standard error.
fn write(line: &[u8]) -> bool {
    let write = || Ok(rustix::io::write(io::stderr(), line).map(drop)?);
    is_stderr().unwrap_or(false).then(|| without_write_signals(write)).is_some()
}

/// A program that has closed descriptor 2 gets that number for its next file or socket. So a new
/// one counts only if it looks like a redirection: a terminal or a log, which children inherit.
fn is_stderr() -> io::Result<bool> {
    let stderr = io::stderr();
    if AT_START.get() == Some(&FileIdentity::of(&stderr)?) {
        return Ok(true);
    }
    let is_device = FileType::from_raw_mode(fstat(&stderr)?.st_mode).is_char_device();
    let is_terminal = is_device && io::IsTerminal::is_terminal(&stderr);
    let is_inherited = !fcntl_getfd(&stderr)?.contains(FdFlags::CLOEXEC);
    Ok(is_inherited && (is_terminal || fcntl_getfl(&stderr)?.contains(OFlags::APPEND)))
}

/// A thread that prints the warnings of threads that have left the program's descriptor table.
/// If they kept a copy of standard error instead, closing it would no longer end its pipe.
pub struct Relay {
    mailbox: Arc<Mailbox>,
    thread: Option<Pthread<()>>,
}

struct Mailbox {
    /// The line to print, empty if there is none, or `None` when the relay is to end.
    line: Mutex<Option<Vec<u8>>>,
    changed: Condvar,
}

impl Relay {
    /// `spawn` starts a thread that shares the program's descriptors. It calls `when_idle` after
    /// each second without a warning.
    pub fn start(
        spawn: impl FnOnce(Box<dyn FnOnce() + Send>) -> io::Result<Pthread<()>>,
        when_idle: fn(),
    ) -> io::Result<Arc<Self>> {
        let line = Mutex::new(Some(Vec::with_capacity(MAX_PAYLOAD)));
        let mailbox = Arc::new(Mailbox { line, changed: Condvar::new() });
        let shared = mailbox.clone();
        Ok(Arc::new(Self {
            thread: Some(spawn(Box::new(move || shared.serve(when_idle)))?),
            mailbox,
        }))
    }

    /// Runs `work`, with this thread's warnings going through the relay.
    pub fn serving<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> R {
        struct Reset;
        impl Drop for Reset {
            fn drop(&mut self) {
                RELAY.set(std::ptr::null());
            }
        }
        RELAY.set(self);
        let _reset = Reset;
        work()
    }

    /// Lends `then` the relay that serves this thread.
    pub fn with_current<R>(then: impl FnOnce(Option<&Arc<Self>>) -> R) -> R {
        // SAFETY: the pointer is set only during `serving`, which borrows what it points to.
        then(unsafe { RELAY.get().as_ref() })
    }

    /// Returns once the line is printed, since the process may be about to die.
    fn pass_on(&self, text: &[u8]) {
        let Mailbox { line, changed } = &*self.mailbox;
        let when_empty = |line| {
            let is_full =
                |line: &mut Option<Vec<u8>>| line.as_ref().is_some_and(|it| !it.is_empty());
            let result = changed.wait_timeout_while(line, RELAY_TIMEOUT, is_full);
            result.unwrap_or_else(PoisonError::into_inner).0
        };
        let mut line = when_empty(lock(line));
        if let Some(empty) = line.as_mut().filter(|it| it.is_empty()) {
            empty.extend_from_slice(text);
            changed.notify_all();
            drop(when_empty(line));
        }
    }
}

impl Mailbox {
    fn serve(&self, when_idle: fn()) {
        let mut copy = [0; MAX_PAYLOAD];
        loop {
            let is_empty = |line: &mut Option<Vec<u8>>| line.as_ref().is_some_and(Vec::is_empty);
            let line = self.changed.wait_timeout_while(lock(&self.line), IDLE_PERIOD, is_empty);
            let (line, wait) = line.unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                drop(line);
                when_idle();
                continue;
            }
            let Some(size) = line.as_ref().map(Vec::len) else { return };
            copy[..size].copy_from_slice(line.as_deref().unwrap_or_default());
            // Unlocked, so that the others can give up if this blocks.
            drop(line);
            write(&copy[..size]);
            lock(&self.line).as_mut().map(Vec::clear);
            self.changed.notify_all();
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let is_stuck = lock(&self.mailbox.line).take().is_some_and(|line| !line.is_empty());
        self.mailbox.changed.notify_all();
        // Its code may be unloaded next.
        let _ = self.thread.take().filter(|_| !is_stuck).map(Pthread::join);
    }
}
