//! Takes snapshots when something goes wrong.
//!
//! A slow call or a signal comes where little can be done safely, so it only leaves a request for
//! the triggers' own thread. That thread is also the watchdog for calls that do not end.

mod pending;
mod signals;
mod snapshots;
mod watch;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::thread::JoinHandle;

use xray_buffers::Arena;
use xray_fmt::FunctionId;

pub use self::pending::Ticket;
pub use self::snapshots::{Cause, Snapshots};
use self::watch::Watch;
use super::control::Claim;
use super::process::Process;
use super::{lock, own_thread};
use crate::{Error, Triggers};

/// Where the snapshots of some triggers go.
pub trait Sink: Send {
    /// Takes a snapshot if it wants one now, and returns its file if it has one.
    fn take(&mut self, cause: Cause, reason: &dyn Display) -> Result<Option<&Path>, Error>;
}

/// The triggers that are armed in a process.
#[derive(Default)]
pub struct Watches(RwLock<Vec<Arc<Watch>>>);

/// Disarms its triggers when it is dropped.
pub struct Armed {
    process: &'static Process,
    watch: Arc<Watch>,
    thread: Option<JoinHandle<()>>,
    signals: Vec<signals::Caught>,
}

impl Armed {
    pub fn new(triggers: &Triggers, sink: Box<dyn Sink>, claim: &Claim) -> Result<Self, Error> {
        let mut limits = Vec::new();
        for (patterns, limit) in &triggers.slow_calls {
            let chosen = claim.process.control(|control| control.matching(patterns))?;
            let ticks = claim.arena.clock().ticks_in(*limit).max(1);
            limits.resize(chosen.len(), 0);
            chosen.ones().for_each(|id| limits[id] = tighter(limits[id], ticks));
        }
        let watch = Arc::new(Watch::new(triggers, limits, sink, claim));
        let mut armed = Self {
            process: claim.process,
            watch: watch.clone(),
            thread: None,
            signals: Vec::new(),
        };
        let thread =
            armed.thread.insert(own_thread::spawn("xray-triggers", move || watch.serve())?);
        armed.watch.served_by(thread.thread().clone());
        armed.process.watches.change(&claim.arena, |watches| watches.push(armed.watch.clone()));

        let fatal = signals::FATAL.iter().filter(|_| triggers.on_crash);
        for &signal in fatal.chain(&triggers.signals) {
            armed.signals.push(signals::catch(signal)?);
        }
        if triggers.on_panic {
            hook_panics();
        }
        Ok(armed)
    }

    pub fn pull(&self, reason: &str) -> Result<Option<PathBuf>, Error> {
        self.watch.snapshot(Cause::Code, reason)
    }
}

impl Drop for Armed {
    fn drop(&mut self) {
        self.signals.clear();
        let leave = |watches: &mut Vec<_>| watches.retain(|it| !Arc::ptr_eq(it, &self.watch));
        self.process.watches.change(&self.watch.arena, leave);
        self.watch.stop();
        self.thread.take().map(JoinHandle::join);
    }
}

impl Watches {
    /// Waits for the snapshots that have been asked for.
    pub fn settle(&self) {
        self.each(Watch::wait_until_served);
    }

    /// Gives each function the tightest limit that any of the triggers then has for it.
    fn change(&self, arena: &Arena, change: impl FnOnce(&mut Vec<Arc<Watch>>)) {
        let mut watches = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let id_limit =
            |watches: &[Arc<Watch>]| watches.iter().map(|it| it.id_limit()).max().unwrap_or(0);
        let before = id_limit(&watches);
        change(&mut watches);
        for function in (0..before.max(id_limit(&watches))).filter_map(FunctionId::new) {
            arena.set_limit(function, watches.iter().map(|it| it.limit(function)).fold(0, tighter));
        }
    }

    /// This never waits, so it passes over all while one is being armed or disarmed.
    fn each(&self, mut visit: impl FnMut(&Watch)) {
        if let Ok(watches) = self.0.try_read() {
            watches.iter().for_each(|watch| visit(watch));
        }
    }
}

fn each_watch(visit: impl FnMut(&Watch)) {
    if let Some(process) = Process::existing() {
        process.watches.each(visit);
    }
}

/// The lesser of two limits, of which 0 is none.
fn tighter(a: u64, b: u64) -> u64 {
    if a == 0 || b == 0 { a | b } else { a.min(b) }
}

#[cold]
pub fn on_slow_call(function: FunctionId, ticks: u64) {
    each_watch(|watch| watch.on_slow_call(function, ticks));
}

/// The hook stays, because others may have been chained to it. It does nothing once disarmed.
fn hook_panics() {
    /// Dangles once the program has replaced the hook.
    static HOOK: Mutex<Weak<()>> = Mutex::new(Weak::new());
    let mut hook = lock(&HOOK);
    if hook.strong_count() == 0 {
        let (previous, alive) = (std::panic::take_hook(), Arc::new(()));
        *hook = Arc::downgrade(&alive);
        std::panic::set_hook(Box::new(move |panic| {
            let _ = &alive;
            each_watch(|watch| watch.on_panic(panic));
            previous(panic);
        }));
    }
}
