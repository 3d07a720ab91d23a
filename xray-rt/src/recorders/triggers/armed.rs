//! Arms and disarms one set of triggers.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once, OnceLock, Weak};
use std::thread::JoinHandle;

use xray_buffers::FlightReader;
use xray_fmt::FunctionId;

use super::destination::Destination;
use super::watch::{WATCHES, Watch, offer};
use super::writer::Cause;
use super::{crashes, signal_stacks, signals};
use crate::config::Triggers;
use crate::control::{Claim, with_controller};
use crate::error::Error;
use crate::os;
use crate::probe::hooks;
use crate::recorders::own_thread;
use crate::sync::lock;

/// Disarms its triggers when it is dropped.
pub struct Armed {
    watch: Arc<Watch>,
    thread: Option<JoinHandle<()>>,
    has_begun: Arc<OnceLock<()>>,
}

impl Armed {
    pub fn new(
        triggers: &Triggers,
        reader: FlightReader,
        destination: Box<dyn Destination>,
        claim: &Claim,
    ) -> Result<Self, Error> {
        static HOOK: Once = Once::new();
        let mut limits = Vec::new();
        for (patterns, limit) in &triggers.slow_calls {
            let chosen = with_controller(|controller| controller.table.matching(patterns))?;
            let ticks = claim.arena.clock().ticks_in(*limit).max(1);
            limits.resize(chosen.functions.len(), 0);
            chosen.functions.ones().for_each(|id| limits[id] = tighter(limits[id], ticks));
        }
        let (watch, errands) = Watch::new(triggers, limits, reader, destination, claim);
        let has_begun = Arc::new(OnceLock::new());
        let mut armed = Self { watch: watch.clone(), thread: None, has_begun: has_begun.clone() };
        let thread = own_thread::spawn("xray-triggers", move || {
            let _ = has_begun.set(());
            watch.serve(&errands);
        })?;
        armed.watch.served_by(armed.thread.insert(thread).thread().clone());
        hooks::ON_SLOW_CALL.set(Some(on_slow_call));
        HOOK.call_once(|| os::at_exit(at_exit));
        armed.join_the_others()?;
        if triggers.on_crash {
            hooks::ON_THREAD_ENDS.set(Some(signal_stacks::reclaim));
            hooks::ON_THREAD_RECORDS.set(Some(on_thread_records));
            claim.announce()?;
        }
        if triggers.on_panic {
            hook_panics();
        }
        Ok(armed)
    }

    pub fn fire(&self, reason: &str) -> Result<Option<PathBuf>, Error> {
        self.watch.snapshot_now(Cause::Code, reason)
    }

    /// The watch is listed for as long as its signals are caught, so each of those finds it.
    fn join_the_others(&self) -> Result<(), Error> {
        let mut watches = WATCHES.get()?.edit();
        let others = watches.members();
        watches.insert(self.watch.clone());
        self.publish_limits(&watches.members());
        self.watch.caught_signals().try_for_each(|it| signals::catch(it, any_catches(&others, it)))
    }

    fn leave_the_others(&self) {
        let Some(mut watches) = WATCHES.existing().map(|it| it.edit()) else { return };
        let mut others = watches.members();
        others.retain(|it| !Arc::ptr_eq(it, &self.watch));
        self.watch
            .caught_signals()
            .filter(|&it| !any_catches(&others, it))
            .for_each(signals::release);
        self.publish_limits(&others);
        watches.remove(&self.watch);
    }

    /// Gives each function that this set watches the tightest limit that `watches` have for it.
    fn publish_limits(&self, watches: &[Arc<Watch>]) {
        for function in (0..self.watch.limits.len() as u32).filter_map(FunctionId::new) {
            let limit = watches.iter().map(|it| it.limit(function)).fold(0, tighter);
            self.watch.arena.set_limit(function, limit);
        }
    }
}

impl Drop for Armed {
    fn drop(&mut self) {
        self.leave_the_others();
        self.watch.stop();
        let Some(thread) = self.thread.take() else { return };
        // In a constructor that `dlopen` runs, the thread cannot begin: it needs the loader's lock.
        if self.has_begun.get().is_none() {
            self.watch.wait_until_served();
        }
        match self.has_begun.get() {
            Some(()) => _ = thread.join(),
            None => os::module::keep_loaded(),
        }
    }
}

fn any_catches(watches: &[Arc<Watch>], signal: i32) -> bool {
    watches.iter().any(|watch| watch.caught_signals().any(|it| it == signal))
}

/// The lesser of two limits, of which 0 means none.
fn tighter(a: u64, b: u64) -> u64 {
    if a == 0 || b == 0 { a | b } else { a.min(b) }
}

extern "C" fn at_exit() {
    crashes::at_exit();
    signals::wait_for_snapshots();
}

fn on_thread_records() {
    if offer(|watch| watch.on_crash) {
        signal_stacks::provide();
    }
}

fn on_slow_call(function: FunctionId, ticks: u64) {
    offer(|watch| watch.on_slow_call(function, ticks));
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
            offer(|watch| watch.on_panic(panic));
            previous(panic);
        }));
    }
}
