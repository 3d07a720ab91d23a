//! Arms and disarms one set of triggers.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once, Weak};
use std::thread::JoinHandle;

use xray_fmt::FunctionId;

use super::signal_names::FATAL;
use super::signals;
use super::snapshots::{Cause, Destination};
use super::watch::{self, Watch, each_watch, tighter};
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
    signals: Vec<signals::Caught>,
}

impl Armed {
    pub fn new(
        triggers: &Triggers,
        destination: Box<dyn Destination>,
        claim: &Claim,
    ) -> Result<Self, Error> {
        static HOOK: Once = Once::new();
        let mut limits = Vec::new();
        for (patterns, limit) in &triggers.slow_calls {
            let chosen = with_controller(|controller| controller.table.matching(patterns))?;
            let ticks = claim.arena.clock().ticks_in(*limit).max(1);
            limits.resize(chosen.len(), 0);
            chosen.ones().for_each(|id| limits[id] = tighter(limits[id], ticks));
        }
        let watch = Arc::new(Watch::new(triggers, limits, destination, claim));
        let mut armed = Self { watch: watch.clone(), thread: None, signals: Vec::new() };
        let thread =
            armed.thread.insert(own_thread::spawn("xray-triggers", move || watch.serve())?);
        armed.watch.served_by(thread.thread().clone());
        watch::change_watches(&claim.arena, |watches| watches.push(armed.watch.clone()))?;
        hooks::ON_SLOW_CALL.set(Some(on_slow_call));
        HOOK.call_once(|| os::at_exit(wait_for_snapshots));

        let fatal = FATAL.iter().filter(|_| triggers.on_crash);
        for &signal in fatal.chain(&triggers.signals) {
            armed.signals.push(signals::catch(signal)?);
        }
        if triggers.on_panic {
            hook_panics();
        }
        Ok(armed)
    }

    pub fn fire(&self, reason: &str) -> Result<Option<PathBuf>, Error> {
        self.watch.snapshot(Cause::Code, reason)
    }
}

impl Drop for Armed {
    fn drop(&mut self) {
        self.signals.clear();
        let leave = |watches: &mut Vec<_>| watches.retain(|it| !Arc::ptr_eq(it, &self.watch));
        // This can fail only if adding it has.
        let _ = watch::change_watches(&self.watch.arena, leave);
        self.watch.stop();
        self.thread.take().map(JoinHandle::join);
    }
}

/// At exit, waits for the snapshots that have been asked for.
extern "C" fn wait_for_snapshots() {
    each_watch(Watch::wait_until_served);
}

fn on_slow_call(function: FunctionId, ticks: u64) {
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
