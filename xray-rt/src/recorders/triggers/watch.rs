//! One set of armed triggers: the requests that are left for its thread, and that thread's work.

use std::fmt::Display;
use std::panic::PanicHookInfo;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use xray_buffers::{Arena, Catalog, MAX_FUNCTIONS, Overdue};
use xray_fmt::{FunctionId, Note};

use super::signal_names::{FATAL, SignalName};
use super::snapshots::{Cause, Destination};
use crate::config::Triggers;
use crate::control::Claim;
use crate::error::Error;
use crate::os::warn;
use crate::probe::PerProcess;
use crate::recorders::own_thread::EXIT_WAIT;
use crate::sync::lock;

/// A call that ends within this of its limit is snapshot whole, when it ends.
const GRACE: Duration = Duration::from_millis(500);
const WATCHDOG_PERIOD: Duration = Duration::from_millis(100);
/// Keeps a slow call's duration to 16 ticks, and up to a day.
const DURATION_SHIFT: u32 = 4;

/// The triggers that are armed in this process.
static WATCHES: PerProcess<RwLock<Vec<Arc<Watch>>>> = PerProcess::new();

/// This never waits, so it visits none while a set of triggers is being armed or disarmed.
pub fn each_watch(mut visit: impl FnMut(&Watch)) {
    if let Some(Ok(watches)) = WATCHES.existing().map(RwLock::try_read) {
        watches.iter().for_each(|watch| visit(watch));
    }
}

/// Changes the list, and gives each function the tightest limit that any of them then has for it.
pub fn change_watches(
    arena: &Arena,
    change: impl FnOnce(&mut Vec<Arc<Watch>>),
) -> Result<(), Error> {
    let mut watches = WATCHES.get()?.write().unwrap_or_else(PoisonError::into_inner);
    let id_limit =
        |watches: &[Arc<Watch>]| watches.iter().map(|it| it.id_limit()).max().unwrap_or(0);
    let before = id_limit(&watches);
    change(&mut watches);
    for function in (0..before.max(id_limit(&watches))).filter_map(FunctionId::new) {
        arena.set_limit(function, watches.iter().map(|it| it.limit(function)).fold(0, tighter));
    }
    Ok(())
}

/// The lesser of two limits, of which 0 means none.
pub fn tighter(a: u64, b: u64) -> u64 {
    if a == 0 || b == 0 { a | b } else { a.min(b) }
}

pub struct Watch {
    pub arena: Arc<Arena>,
    catalog: Arc<Catalog>,
    /// By function id, in ticks, or 0.
    limits: Vec<u64>,
    on_panic: bool,
    on_crash: bool,
    signals: Vec<i32>,
    ticks_per_second: f64,
    destination: Mutex<Box<dyn Destination>>,
    thread: OnceLock<Thread>,
    requests: Requests,
}

/// Each is 0 when there is none.
#[derive(Default)]
struct Requests {
    /// The slowest call that has ended.
    slow_call: AtomicU64,
    /// A call that has not, by its deadline.
    overdue: AtomicU64,
    signal: AtomicI32,
    crash: AtomicI32,
    stop: AtomicBool,
    made: AtomicU64,
    served: AtomicU64,
}

impl Watch {
    pub fn new(
        triggers: &Triggers,
        limits: Vec<u64>,
        destination: Box<dyn Destination>,
        claim: &Claim,
    ) -> Self {
        Self {
            arena: claim.arena.clone(),
            catalog: claim.catalog.clone(),
            limits,
            on_panic: triggers.on_panic,
            on_crash: triggers.on_crash,
            signals: triggers.signals.clone(),
            ticks_per_second: claim.arena.clock().ticks_in(Duration::from_secs(1)) as f64,
            destination: Mutex::new(destination),
            thread: OnceLock::new(),
            requests: Requests::default(),
        }
    }

    pub fn served_by(&self, thread: Thread) {
        self.thread.get_or_init(|| thread);
    }

    fn id_limit(&self) -> u32 {
        self.limits.len() as u32
    }

    fn limit(&self, function: FunctionId) -> u64 {
        self.limits.get(function.get() as usize).copied().unwrap_or(0)
    }

    pub fn on_slow_call(&self, function: FunctionId, ticks: u64) {
        if (1..ticks).contains(&self.limit(function)) {
            self.request(|it| {
                _ = it.slow_call.fetch_max(pack(ticks >> DURATION_SHIFT, function), Relaxed)
            });
        }
    }

    /// Returns whether the signal is one of these triggers.
    pub fn on_signal(&self, signal: i32) -> bool {
        if self.on_crash && FATAL.contains(&signal) {
            self.request(|it| it.crash.store(signal, Relaxed));
            self.wait_until_served();
        }
        let is_wanted = self.signals.contains(&signal);
        if is_wanted {
            self.request(|it| it.signal.store(signal, Relaxed));
        }
        is_wanted
    }

    pub fn on_panic(&self, panic: &PanicHookInfo<'_>) {
        if self.on_panic {
            self.snapshot_and_tell(Cause::Panic, format_args!("a thread {panic}"));
        }
    }

    pub fn stop(&self) {
        self.request(|it| it.stop.store(true, Relaxed));
    }

    pub fn wait_until_served(&self) {
        let (made, start) = (self.requests.made.load(Acquire), Instant::now());
        while self.requests.served.load(Acquire) < made && start.elapsed() < EXIT_WAIT {
            thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn snapshot(&self, cause: Cause, reason: impl Display) -> Result<Option<PathBuf>, Error> {
        lock(&self.destination).take(cause, &reason).map(|path| path.map(PathBuf::from))
    }

    /// The work of the thread. For a crash it allocates nothing: the allocator may be what crashed.
    pub fn serve(&self) {
        let Requests { slow_call, overdue, signal, crash, stop, made, served } = &self.requests;
        loop {
            let (number, is_last) = (made.load(Acquire), stop.load(Acquire));
            if let signal @ 1.. = crash.swap(0, Relaxed) {
                self.snapshot_and_tell(
                    Cause::Crash(signal),
                    format_args!("the program got {}", SignalName(signal)),
                );
            }
            if let Some((ticks, function)) = unpack(slow_call.swap(0, Relaxed)) {
                let (name, took) = (self.name(function), self.time(ticks << DURATION_SHIFT));
                let limit = self.time(self.limit(function));
                self.snapshot_and_tell(
                    Cause::SlowCall,
                    format_args!("{name} took {took:.2?}, over its limit of {limit:.2?}"),
                );
            }
            if let Some((_, function)) = unpack(overdue.swap(0, Relaxed)) {
                let (name, limit) = (self.name(function), self.time(self.limit(function)));
                self.snapshot_and_tell(
                    Cause::OverdueCall,
                    format_args!("{name} has not returned, well over its limit of {limit:.2?}"),
                );
            }
            if let signal @ 1.. = signal.swap(0, Relaxed) {
                self.snapshot_and_tell(
                    Cause::Signal,
                    format_args!("the program got {}", SignalName(signal)),
                );
            }
            served.store(number, Release);
            if is_last {
                return;
            } else if self.limits.is_empty() {
                thread::park();
            } else {
                thread::park_timeout(WATCHDOG_PERIOD);
                self.look_for_overdue_calls();
            }
        }
    }

    /// Each call is listed once, so it is passed on to all the triggers that watch its function.
    fn look_for_overdue_calls(&self) {
        let clock = self.arena.clock();
        let before = clock.now().saturating_sub(clock.ticks_in(GRACE));
        for Overdue { function, .. } in self.arena.overdue(before) {
            each_watch(|watch| {
                if watch.limit(function) != 0 {
                    watch.request(|it| it.overdue.store(pack(0, function), Relaxed));
                }
            });
        }
    }

    /// Safe in a signal handler: `unpark` is an atomic swap and a futex call.
    fn request(&self, leave: impl FnOnce(&Requests)) {
        leave(&self.requests);
        self.requests.made.fetch_add(1, AcqRel);
        self.thread.get().inspect(|thread| thread.unpark());
    }

    fn snapshot_and_tell(&self, cause: Cause, reason: impl Display) {
        match lock(&self.destination).take(cause, &reason) {
            Ok(Some(path)) => {
                warn(format_args!("wrote {}, as {}", path.display(), cause.summary()))
            }
            Ok(None) => {}
            Err(error) => warn(error),
        }
    }

    /// Found only when a snapshot is really taken.
    fn name(&self, function: FunctionId) -> impl Display {
        std::fmt::from_fn(move |f| {
            let name = self.catalog.notes().find_map(|note| match note {
                Note::Function { id, name, .. } if id == function => Some(name),
                _ => None,
            });
            write!(f, "`{}`", name.unwrap_or_default())
        })
    }

    fn time(&self, ticks: u64) -> Duration {
        Duration::from_secs_f64(ticks as f64 / self.ticks_per_second)
    }
}

const ID_BITS: u32 = MAX_FUNCTIONS.count_ones();

/// A number and a function in one word, which is not 0 and is ordered by the number.
fn pack(number: u64, function: FunctionId) -> u64 {
    number.min(u64::MAX >> ID_BITS) << ID_BITS | u64::from(function.get())
}

fn unpack(word: u64) -> Option<(u64, FunctionId)> {
    Some((word >> ID_BITS, FunctionId::new(word as u32 & MAX_FUNCTIONS as u32)?))
}
