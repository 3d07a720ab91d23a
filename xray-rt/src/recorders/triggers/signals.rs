//! Catches signals for the triggers, and passes them on to the actions that they had.
//!
//! A handler of the program's runs as the kernel would have run it. It may leave by `siglongjmp`, so
//! nothing is held across its call.

use std::ffi::{c_int, c_void};

use libc::siginfo_t;

use super::action::{Action, Wrappers};
use super::crashes::{self, Crashes, Kinds};
use super::delivery::Delivery;
use super::signal_names::FATAL;
use super::watch::offer;
use crate::error::Error;
use crate::os::{keeping_errno, module, warn};

const LAST_SIGNAL: u64 = 64;
/// The different actions that a process can have wrapped.
const WRAPPER_COUNT: usize = 32;

macro_rules! wrappers {
    ($($index:literal)*) => { Wrappers::new([$(wrapper::<$index>),*]) };
}

static WRAPPERS: Wrappers<WRAPPER_COUNT> = wrappers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
/// By wrapper.
static SEEN: [Kinds; WRAPPER_COUNT] = [const { Kinds::new() }; _];

/// Wraps the action of `signal`, which other triggers have done before if it `is_caught`.
pub fn catch(signal: c_int, is_caught: bool) -> Result<(), Error> {
    Error::check_limit("a signal's number", signal as u64, 1..=LAST_SIGNAL)?;
    let wrap = |current: Action| {
        if WRAPPERS.behind(&current).is_some() {
            return Ok(());
        } else if signal == libc::SIGHUP && current.is_ignored() {
            // `exec` turns a handler into the default action, so a hangup would end subprocesses.
            warn("SIGHUP is ignored, as under `nohup`, and takes no snapshot; use another signal");
            return Ok(());
        } else if is_caught {
            // The handler that has replaced our wrapper may go on calling it.
            module::keep_loaded();
        }
        WRAPPERS.wrap(signal, &current)
    };
    let failed = Error::system("catch the signal", "choose another, such as SIGUSR1");
    Action::of(signal).and_then(wrap).map_err(failed)
}

/// Gives `signal` its own action back, unless the program has set another since.
pub fn release(signal: c_int) {
    let Ok(current) = Action::of(signal) else { return };
    match WRAPPERS.behind(&current) {
        Some(original) => _ = original.install(signal),
        // That handler may go on calling our wrapper.
        None if current.has_handler() => module::keep_loaded(),
        None => {}
    }
}

/// A signal stack can be small, and has to hold a second signal if the program's handler aborts. So
/// this frame stays small, and the work is in functions that have returned by then.
unsafe extern "C" fn wrapper<const INDEX: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    let delivery = Delivery { signal, info, context };
    let Some(original) = WRAPPERS.wrapped(INDEX) else { return };
    if original.has_handler() {
        let is_undecided = before_handler(&delivery, original, &SEEN[INDEX]);
        // SAFETY: the action has a handler, and was this signal's until it was wrapped.
        unsafe { original.call(signal, info, context) };
        after_handler(&delivery, original, is_undecided);
    } else {
        without_handler(&delivery, original, &SEEN[INDEX]);
    }
}

/// Returns whether the signal is undecided.
#[inline(never)]
fn before_handler(delivery: &Delivery, original: &Action, seen: &Kinds) -> bool {
    let (signal, mut is_undecided) = (delivery.signal, false);
    keeping_errno(|| {
        offer(|watch| watch.on_signal(signal));
        if original.is_one_shot() {
            wrap_again(signal, original);
        }
        if FATAL.contains(&signal) && !crashes::is_routine(delivery, seen) {
            crashes::with_state(|crashes| is_undecided = crashes.before_handler(delivery, seen));
        }
    });
    is_undecided
}

#[inline(never)]
fn after_handler(delivery: &Delivery, original: &Action, is_undecided: bool) {
    keeping_errno(|| {
        let has_kept_action = wrap_again(delivery.signal, original);
        if is_undecided {
            crashes::with_state(|crashes| crashes.after_handler(delivery, has_kept_action));
        }
    });
}

/// Keeps a signal caught after `original`, its handler, has set the action. Returns whether the
/// signal still goes to that handler.
///
/// A handler gives up on a fault by restoring the default action, and then returns or raises the
/// signal. Either way the signal comes again, to the new wrapper, as a crash.
fn wrap_again(signal: c_int, original: &Action) -> bool {
    let Ok(current) = Action::of(signal) else { return false };
    if let Some(wrapped) = WRAPPERS.behind(&current) {
        return wrapped.address() == original.address();
    }
    let is_same = current.address() == original.address();
    if is_same || !current.has_handler() && FATAL.contains(&signal) {
        if offer(|watch| watch.caught_signals().any(|it| it == signal)) {
            let _ = WRAPPERS.wrap(signal, &current);
        }
    } else if !current.has_handler() {
        // It may have raised the signal to end the process, which a trigger must not prevent.
        wait_for_snapshots();
    }
    is_same
}

#[inline(never)]
fn without_handler(delivery: &Delivery, original: &Action, seen: &Kinds) {
    crashes::with_state(|crashes| act_as_kernel(delivery, original, seen, crashes));
}

/// Deals with a signal that was ignored or had its default action.
fn act_as_kernel(delivery: &Delivery, original: &Action, seen: &Kinds, crashes: &mut Crashes) {
    let (signal, is_fatal) = (delivery.signal, FATAL.contains(&delivery.signal));
    let is_trigger = offer(|watch| watch.on_signal(signal));
    // A later handler that calls the one it found would have found none.
    let is_chained =
        || Action::of(signal).is_ok_and(|it| it.has_handler() && WRAPPERS.behind(&it).is_none());
    let is_harmless = || original.is_ignored() || is_trigger && !is_fatal || is_chained();
    if is_fatal && delivery.is_fault() || !is_harmless() {
        if is_fatal {
            crashes.on_crash(delivery);
        }
        let _ = original.to_default().install(signal);
        delivery.repeat();
    } else if delivery.may_be_abort() && crashes.before_handler(delivery, seen) {
        crashes.after_handler(delivery, false);
    }
}

/// Waits for the snapshots that have been asked for.
pub fn wait_for_snapshots() {
    offer(|watch| {
        watch.wait_until_served();
        true
    });
}
