//! One set of armed triggers: the requests that are left for its thread, and that thread's work.

use std::fmt::Display;
use std::panic::PanicHookInfo;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use xray_buffers::{Arena, Catalog, FlightReader, Overdue, WATCH_PERIOD, watch};
use xray_fmt::{FunctionId, Note};

use super::ballast::Ballast;
use super::destination::Destination;
use super::rate_limit::RateLimit;
use super::signal_names::{FATAL, SignalName};
use super::slots::Slots;
use super::slow_calls::{SlowCall, Slowest};
use super::writer::{Cause, Verdict, Writer};
use crate::config::Triggers;
use crate::control::Claim;
use crate::error::Error;
use crate::probe::PerProcess;
use crate::recorders::own_thread::EXIT_WAIT;
use crate::sync::lock;

/// A call that ends within this of its limit is snapshot whole, when it ends.
const GRACE: Duration = Duration::from_millis(500);
const WATCHDOG_PERIOD: Duration = Duration::from_millis(100);
/// A program that outlives a fatal signal by this long has survived it. Nothing else shows that a
/// handler has left by `siglongjmp`, and a crash reporter can take seconds to end the process.
pub const SURVIVAL: Duration = Duration::from_secs(10);

/// The triggers that are armed in this process.
pub static WATCHES: PerProcess<Slots<Watch>> = PerProcess::new();

/// Offers something to each set of triggers, and returns whether any took it. This never waits.
pub fn offer(takes: impl FnMut(&Watch) -> bool) -> bool {
    WATCHES.existing().is_some_and(|watches| watches.offer(takes))
}

pub struct Watch {
    pub arena: Arc<Arena>,
    catalog: Arc<Catalog>,
    /// By function id, in ticks, or 0.
    pub limits: Vec<u64>,
    on_panic: bool,
    pub on_crash: bool,
    signals: Vec<i32>,
    ticks_per_second: f64,
    armed_at: Instant,
    rate_limits: [RateLimit; Cause::COUNT],
    /// Shared with the writer.
    passed_over: Arc<AtomicU64>,
    writer: Mutex<Writer>,
    thread: OnceLock<Thread>,
    requests: Requests,
    slowest: Slowest,
    errands: Sender<Errand>,
}

/// Each is 0 when there is none.
#[derive(Default)]
struct Requests {
    /// The function of a call that has not ended by its deadline.
    overdue: AtomicU64,
    signal: AtomicU64,
    fatal_signal: AtomicI32,
    /// The [`Verdict`] on `fatal_signal`.
    verdict: AtomicI32,
    stop: AtomicBool,
    made: AtomicU64,
    served: AtomicU64,
}

/// A snapshot that a thread of the program could not write itself.
pub struct Errand {
    reason: String,
    outcome: Sender<Result<Option<PathBuf>, Error>>,
}

impl Watch {
    /// Also returns what [`Self::serve`] needs.
    pub fn new(
        triggers: &Triggers,
        limits: Vec<u64>,
        reader: FlightReader,
        destination: Box<dyn Destination>,
        claim: &Claim,
    ) -> (Arc<Self>, Receiver<Errand>) {
        let (passed_over, (errands, inbox)) = (Arc::<AtomicU64>::default(), mpsc::channel());
        let watch = Self {
            arena: claim.arena.clone(),
            catalog: claim.catalog.clone(),
            limits,
            on_panic: triggers.on_panic,
            on_crash: triggers.on_crash,
            signals: triggers.signals.clone(),
            ticks_per_second: claim.arena.clock().ticks_in(Duration::from_secs(1)) as f64,
            armed_at: Instant::now(),
            rate_limits: std::array::from_fn(|_| RateLimit::new(triggers.min_interval)),
            slowest: Slowest::new(reader.freezer()),
            writer: Mutex::new(Writer::new(reader, destination, passed_over.clone())),
            passed_over,
            thread: OnceLock::new(),
            requests: Requests::default(),
            errands,
        };
        (Arc::new(watch), inbox)
    }

    pub fn served_by(&self, thread: Thread) {
        self.thread.get_or_init(|| thread);
    }

    pub fn limit(&self, function: FunctionId) -> u64 {
        self.limits.get(function.get() as usize).copied().unwrap_or(0)
    }

    /// The signals that these triggers need to see.
    pub fn caught_signals(&self) -> impl Iterator<Item = i32> {
        FATAL.iter().filter(|_| self.on_crash).chain(&self.signals).copied()
    }

    /// Runs on the call's own thread. Returns whether it is slow for these triggers.
    pub fn on_slow_call(&self, function: FunctionId, ticks: u64) -> bool {
        let is_slow = (1..ticks).contains(&self.limit(function));
        if is_slow && self.admit(Cause::SlowCall, ticks) {
            if self.slowest.put(SlowCall { function, ticks }) {
                self.pass_over();
            }
            self.wake();
        }
        is_slow
    }

    /// Returns whether the signal is one of these triggers.
    pub fn on_signal(&self, signal: i32) -> bool {
        let is_wanted = self.signals.contains(&signal);
        if is_wanted && self.admit(Cause::Signal, 0) {
            self.leave(&self.requests.signal, signal as u64);
            self.wake();
        }
        is_wanted
    }

    /// Callers take turns, and then [`Self::wait_until_served`].
    pub fn on_fatal_signal(&self, signal: i32, verdict: Verdict) {
        self.requests.fatal_signal.store(signal, Relaxed);
        self.requests.verdict.store(verdict as i32, Release);
        self.wake();
    }

    /// Returns whether a panic is one of these triggers.
    pub fn on_panic(&self, panic: &PanicHookInfo<'_>) -> bool {
        if self.on_panic {
            Cause::Panic.report(self.snapshot_now(Cause::Panic, format_args!("a thread {panic}")));
        }
        self.on_panic
    }

    /// Writes a snapshot for a thread of the program, unless the last of this cause is too recent.
    pub fn snapshot_now(
        &self,
        cause: Cause,
        reason: impl Display,
    ) -> Result<Option<PathBuf>, Error> {
        if !self.admit(cause, 0) {
            return Ok(None);
        }
        let outcome = lock(&self.writer).write(&reason);
        let outcome = match outcome {
            // The triggers' thread has a descriptor table of its own.
            Err(Error::Log { ref source, .. }) if source.raw_os_error() == Some(libc::EMFILE) => {
                let (sender, answer) = mpsc::channel();
                let _ = self.errands.send(Errand { reason: reason.to_string(), outcome: sender });
                self.wake();
                answer.recv().unwrap_or(outcome)
            }
            outcome => outcome,
        };
        outcome.inspect_err(|_| self.pass_over())
    }

    pub fn stop(&self) {
        self.requests.stop.store(true, Release);
        self.wake();
    }

    pub fn wait_until_served(&self) {
        let (made, start) = (self.requests.made.load(Acquire), Instant::now());
        while self.requests.served.load(Acquire) < made && start.elapsed() < EXIT_WAIT {
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// The work of the thread. For a crash it allocates nothing: the allocator may be what crashed.
    pub fn serve(&self, errands: &Receiver<Errand>) {
        let Requests { fatal_signal, stop, made, served, .. } = &self.requests;
        let (mut undecided_since, mut ballast) = (None, self.on_crash.then(Ballast::new).flatten());
        let mut last_search = Instant::now();
        loop {
            let (number, is_last) = (made.load(Acquire), stop.load(Acquire));
            if let Some(verdict) = self.next_verdict(undecided_since, is_last) {
                drop(ballast);
                lock(&self.writer).on_fatal_signal(fatal_signal.load(Relaxed), verdict);
                undecided_since = (verdict == Verdict::Undecided).then(Instant::now);
                ballast = Ballast::new();
            }
            self.serve_slow_call();
            self.serve_triggers();
            for Errand { reason, outcome } in errands.try_iter() {
                let _ = outcome.send(lock(&self.writer).write(reason));
            }
            served.store(number, Release);
            if is_last {
                return;
            } else if self.limits.is_empty() && undecided_since.is_none() {
                thread::park();
            } else {
                thread::park_timeout(WATCH_PERIOD);
                watch(&self.arena, std::process::id());
                if last_search.elapsed() >= WATCHDOG_PERIOD {
                    last_search = Instant::now();
                    self.look_for_overdue_calls();
                }
            }
        }
    }

    fn next_verdict(&self, undecided_since: Option<Instant>, is_last: bool) -> Option<Verdict> {
        let requested = self.requests.verdict.swap(0, Acquire);
        let has_survived = undecided_since.is_some_and(|it| is_last || it.elapsed() >= SURVIVAL);
        let verdict = Verdict::ALL.into_iter().find(|&it| it as i32 == requested);
        verdict.or(has_survived.then_some(Verdict::Survived))
    }

    fn serve_slow_call(&self) {
        if self.slowest.is_empty() {
            return;
        }
        let mut writer = lock(&self.writer);
        if let Some(SlowCall { function, ticks }) = self.slowest.take(&mut writer.freezer) {
            let (name, took) = (self.name(function), self.time(ticks));
            let limit = self.time(self.limit(function));
            let reason = format_args!("{name} took {took:.2?}, over its limit of {limit:.2?}");
            let outcome = writer.write_frozen(reason);
            drop(writer);
            Cause::SlowCall.report(outcome.inspect_err(|_| self.pass_over()));
        }
    }

    fn serve_triggers(&self) {
        let Requests { overdue, signal, .. } = &self.requests;
        if let Some(function) = FunctionId::new(overdue.swap(0, Acquire) as u32) {
            let (name, limit) = (self.name(function), self.time(self.limit(function)));
            self.snapshot(
                Cause::OverdueCall,
                format_args!("{name} has not returned, well over its limit of {limit:.2?}"),
            );
        }
        if let signal @ 1.. = signal.swap(0, Acquire) as i32 {
            self.snapshot(Cause::Signal, format_args!("the program got {}", SignalName(signal)));
        }
    }

    /// Each call is listed once, by the tightest limit of its function. So it is passed on to all
    /// the triggers whose own limit it has passed.
    fn look_for_overdue_calls(&self) {
        let clock = self.arena.clock();
        let now = clock.now();
        let before = now.saturating_sub(clock.ticks_in(GRACE));
        for Overdue { function, deadline } in self.arena.overdue(before) {
            let ticks = now - deadline + self.arena.limit(function);
            offer(|watch| {
                let is_overdue = (1..ticks).contains(&watch.limit(function));
                if is_overdue && watch.admit(Cause::OverdueCall, 0) {
                    watch.leave(&watch.requests.overdue, function.get().into());
                    watch.wake();
                }
                is_overdue
            });
        }
    }

    fn admit(&self, cause: Cause, ticks: u64) -> bool {
        let is_admitted = self.rate_limits[cause as usize].admit(self.armed_at.elapsed(), ticks);
        if !is_admitted {
            self.pass_over();
        }
        is_admitted
    }

    /// Leaves a request. If one of its kind is waiting already, the greater stays.
    fn leave(&self, place: &AtomicU64, request: u64) {
        if place.fetch_max(request, AcqRel) != 0 {
            self.pass_over();
        }
    }

    fn pass_over(&self) {
        self.passed_over.fetch_add(1, Relaxed);
    }

    /// Safe in a signal handler: `unpark` is an atomic swap and a futex call.
    fn wake(&self) {
        self.requests.made.fetch_add(1, AcqRel);
        self.thread.get().inspect(|thread| thread.unpark());
    }

    fn snapshot(&self, cause: Cause, reason: impl Display) {
        let outcome = lock(&self.writer).write(reason);
        cause.report(outcome.inspect_err(|_| self.pass_over()));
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
