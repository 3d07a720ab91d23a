//! Tells crashes from the faults that a program survives.
//!
//! A fatal signal is a crash when it reaches the default action. Until then it belongs to the
//! program's handler, which may repair a fault thousands of times a second. But a handler can also
//! end the process unseen, by `_exit` or by raising a signal that it has reset and unblocked. So the
//! first signal of each kind that a handler gets is *undecided*: it has a provisional snapshot, which
//! is removed if the program survives.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::time::Instant;

use rustix::thread::{Pid, gettid};

use super::delivery::Delivery;
use super::reserve_stack::Guarded;
use super::signal_names::FATAL;
use super::watch::{SURVIVAL, offer};
use super::writer::Verdict;
use crate::os::keeping_errno;

/// The values of `si_code` that are told apart for each signal. Those of faults begin at 1.
const CODES: usize = u64::BITS as usize / FATAL.len();

static STATE: Guarded<Crashes> = Guarded::new(Crashes { undecided: None, crashed: None });
/// The thread whose faults need [`STATE`] whatever their kind: that of the undecided signal, or 0.
static ALERT: AtomicI32 = AtomicI32::new(0);
/// All threads, so that no handler ends the process in the middle of a snapshot.
const EVERY_THREAD: i32 = -1;

pub struct Crashes {
    undecided: Option<Undecided>,
    /// Threads that crash together get one snapshot. This is a time because the first process of a
    /// container survives a signal's default action.
    crashed: Option<Instant>,
}

struct Undecided {
    signal: c_int,
    since: Instant,
    place: Place,
    has_returned: bool,
}

/// Where a thread is.
struct Place {
    thread: Pid,
    /// An address in the caller's stack frame. Stacks grow down.
    frame: usize,
    /// The lowest address of the signal stack, if `frame` is on it.
    signal_stack: Option<usize>,
    /// The address of the interrupted context, and its registers.
    context: usize,
    registers: Registers,
    /// The signals that were blocked there.
    mask: libc::sigset_t,
}

/// The start of a machine context, which has general registers on each CPU.
type Registers = [u64; 17];

/// The kinds of fatal signal that one handler has had: a bit for each signal and `si_code`.
pub struct Kinds(AtomicU64);

impl Kinds {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    fn bit(delivery: &Delivery) -> u64 {
        let index = FATAL.iter().position(|&it| it == delivery.signal).unwrap_or(0);
        1 << (index * CODES + (delivery.code().max(0) as usize).min(CODES - 1))
    }

    /// After `abort`, the process ends even if the handler returns, so that kind is always new.
    fn has(&self, delivery: &Delivery) -> bool {
        self.0.load(SeqCst) & Self::bit(delivery) != 0 && !delivery.may_be_abort()
    }
}

/// Lends `work` the state, on the reserve stack. This keeps `errno`.
#[inline(always)]
pub fn with_state(mut work: impl FnMut(&mut Crashes)) {
    STATE.with(&mut |crashes| {
        ALERT.store(EVERY_THREAD, SeqCst);
        crashes.crashed.take_if(|when| when.elapsed() >= SURVIVAL);
        crashes.undecided.take_if(|it| it.since.elapsed() >= SURVIVAL);
        keeping_errno(|| work(crashes));
        ALERT
            .store(crashes.undecided.as_ref().map_or(0, |it| it.place.thread.as_raw_pid()), SeqCst);
    });
}

/// Whether a handler that has had the kinds `seen` can get the signal without
/// [`Crashes::before_handler`].
pub fn is_routine(delivery: &Delivery, seen: &Kinds) -> bool {
    seen.has(delivery) && !is_alert() || !offer(|watch| watch.on_crash)
}

/// The process is exiting, which is a crash if the handler of an undecided signal has called `exit`.
pub fn at_exit() {
    if is_alert() && offer(|watch| watch.on_crash) {
        let here = Place::here();
        with_state(|crashes| {
            if let Some(undecided) = crashes.undecided.take() {
                let is_crash = undecided.leads_to(&here);
                tell(
                    undecided.signal,
                    if is_crash { Verdict::Confirmed } else { Verdict::Survived },
                );
            }
        });
    }
}

impl Crashes {
    /// The signal is about to end the process.
    pub fn on_crash(&mut self, delivery: &Delivery) {
        let is_sequel = self.undecided.take().is_some_and(|it| it.leads_to(&Place::of(delivery)));
        if self.crashed.is_none() {
            tell(delivery.signal, if is_sequel { Verdict::Confirmed } else { Verdict::Crashed });
            self.crashed = Some(Instant::now());
        }
    }

    /// A handler that has had the kinds `seen` is about to get the signal. Returns whether it is
    /// undecided, and so needs [`Self::after_handler`].
    pub fn before_handler(&mut self, delivery: &Delivery, seen: &Kinds) -> bool {
        let (signal, place) = (delivery.signal, Place::of(delivery));
        if self.crashed.is_some() || self.undecided.as_ref().is_some_and(|it| it.leads_to(&place)) {
            return false;
        }
        let is_new = !seen.has(delivery);
        if is_new {
            seen.0.fetch_or(Kinds::bit(delivery), SeqCst);
            tell(signal, Verdict::Undecided);
            self.undecided =
                Some(Undecided { signal, since: Instant::now(), place, has_returned: false });
        } else if self.undecided.take_if(|it| it.place.thread == place.thread).is_some() {
            tell(signal, Verdict::Survived);
        }
        is_new
    }

    /// The handler of an undecided signal has returned. Unless it `has_repaired` the fault, the
    /// signal may come again.
    pub fn after_handler(&mut self, delivery: &Delivery, has_repaired: bool) {
        let frame = std::ptr::from_ref(delivery).addr();
        let Some(undecided) = self.undecided.as_mut().filter(|it| it.place.frame == frame) else {
            return;
        };
        undecided.has_returned = true;
        if has_repaired && !delivery.may_be_abort() {
            self.undecided = None;
            tell(delivery.signal, Verdict::Survived);
        }
    }
}

fn is_alert() -> bool {
    let alert = ALERT.load(SeqCst);
    alert == EVERY_THREAD || alert != 0 && alert == gettid().as_raw_pid()
}

/// Gives the verdict to all crash triggers, and waits until they have acted on it.
fn tell(signal: c_int, verdict: Verdict) {
    offer(|watch| watch.on_crash.then(|| watch.on_fatal_signal(signal, verdict)).is_some());
    offer(|watch| watch.on_crash.then(|| watch.wait_until_served()).is_some());
}

impl Undecided {
    /// Whether its thread has got to `now` without going back to the program's work: it is still in
    /// the handler, or has the same signal again at the same instruction.
    fn leads_to(&self, now: &Place) -> bool {
        let then = &self.place;
        if then.thread != now.thread {
            return false;
        } else if self.has_returned {
            return now.context == then.context && now.registers == then.registers;
        }
        // SAFETY: the set is valid for reads.
        let is_blocked = unsafe { libc::sigismember(&now.mask, self.signal) } == 1;
        let is_inside = match then.signal_stack {
            Some(bottom) => now.frame >= bottom,
            None => is_blocked || now.context == then.context,
        };
        is_inside && now.frame < then.frame
    }
}

impl Place {
    fn of(delivery: &Delivery) -> Self {
        let frame = std::ptr::from_ref(delivery).addr();
        let mut place = Self { frame, context: delivery.context.addr(), ..Self::here() };
        if let Some(context) = delivery.context() {
            let bottom = context.uc_stack.ss_sp.addr();
            let is_on_it = frame.wrapping_sub(bottom) < context.uc_stack.ss_size;
            (place.signal_stack, place.mask) = (is_on_it.then_some(bottom), context.uc_sigmask);
            // SAFETY: a machine context begins with at least this many words.
            place.registers =
                unsafe { (&raw const context.uc_mcontext).cast::<Registers>().read() };
        }
        place
    }

    fn here() -> Self {
        // SAFETY: zeroes are the empty set, and with no new set the call only reads the mask.
        let mask = unsafe {
            let mut mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            mask
        };
        let (thread, frame) = (gettid(), (&raw const mask).addr());
        Self { thread, frame, signal_stack: None, context: 0, registers: [0; _], mask }
    }
}
