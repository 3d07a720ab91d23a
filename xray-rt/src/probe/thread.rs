//! Finds the calling thread's [`State`], from its first traced call to its end.
//!
//! This runs inside any traced function: in signal handlers, in the allocator, and while the
//! thread ends. So it allocates nothing, waits for no lock, and keeps `errno`.

use std::cell::Cell;
use std::ffi::c_void;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use xray_buffers::{on_spare_stack, with_signals_blocked};
use xray_fmt::Loss;

use super::gate::{Epoch, GATE};
use super::hooks;
use super::state::{self, IGNORED, State, UNAVAILABLE};
use crate::error::Error;
use crate::os::stack::{self, SignalStack};
use crate::os::{keeping_errno, module};

/// The C library makes four rounds of key destructors. Leaving in the third that we see lets the
/// others be traced, and still comes to pass if the thread's first record was in the first round.
const LEAVING_ROUND: u8 = 3;
const NO_KEY: u32 = u32::MAX;

/// Its value is the thread's state, and its destructor ends the thread's records.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

thread_local! {
    /// The key's value again, where the trampolines can read it directly. A shared library does
    /// not use this, since the loader would allocate for it.
    static STATE: Cell<Option<&'static State>> = const { Cell::new(None) };
}

/// Callers hold the control lock, or run before `main`. That is best: glibc allocates when a thread
/// first sets any key but the first 32, and its first record can be inside the allocator.
pub fn reserve_key() -> Result<u32, Error> {
    let mut key = KEY.load(Relaxed);
    if key == NO_KEY {
        // SAFETY: `key` is valid for writes, and its values are what the destructor expects.
        match unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } {
            0 => KEY.store(key, Relaxed),
            code => {
                let remedy = "the process has used up all its keys";
                let error = Error::system("create a thread-specific key", remedy);
                return Err(error(io::Error::from_raw_os_error(code)));
            }
        }
    }
    Ok(key)
}

/// Tells the trampolines where states are. Callers hold the control lock.
pub fn prepare(thread_pointer: usize) -> Result<(), Error> {
    GATE.state_key.store(reserve_key()?, Relaxed);
    if module::is_executable() {
        let state = STATE.with(Cell::as_ptr).expose_provenance();
        GATE.state_offset.store(state.wrapping_sub(thread_pointer), Relaxed);
    }
    Ok(())
}

/// Lends the calling thread's state to `work`, which must not unwind.
///
/// On a small signal stack, such as the 8 KiB that `std` sets up, `work` gets a stack of its own.
/// In a debug build it is a frame of its own, so none of its variables are on the small stack.
#[inline(always)]
pub fn with_state(mut work: impl FnMut(&State)) {
    match existing() {
        Some(state) if !state.signal_stack.get().is_cramped_at(stack::pointer()) => work(state),
        _ => with_new_state_or_stack(&mut work),
    }
}

#[cold]
#[inline(never)]
fn with_new_state_or_stack(work: &mut dyn FnMut(&State)) {
    let mut work = || work(current());
    if !keeping_errno(signal_stack).is_cramped_at(stack::pointer()) {
        work();
    } else if !keeping_errno(|| on_spare_stack(&mut work)) {
        GATE.with_arena(|arena| arena.count_loss(Loss::NoBuffer));
    }
}

/// The time and the calling thread's id, if something is recording.
#[inline]
pub(super) fn time_and_id() -> Option<(u64, u32)> {
    let (now, state) = (GATE.now()?, current());
    let ask = || rustix::thread::gettid().as_raw_pid() as u32;
    if !state.is_claimed() {
        return Some((now, ask()));
    }
    if state.thread_id.get() == 0 {
        state.thread_id.set(ask());
    }
    Some((now, state.thread_id.get()))
}

pub(super) fn signal_stack() -> SignalStack {
    existing().map_or(SignalStack::NONE, |state| state.signal_stack.get()).refreshed()
}

#[inline(always)]
pub(super) fn existing() -> Option<&'static State> {
    if GATE.state_offset.load(Relaxed) != 0 {
        return STATE.get();
    }
    let key = KEY.load(Relaxed);
    // SAFETY: the key exists, and its value is null or from `set_state`.
    (key != NO_KEY).then(|| unsafe { libc::pthread_getspecific(key).cast::<State>().as_ref() })?
}

#[inline]
pub(super) fn current() -> &'static State {
    existing().unwrap_or_else(first_state)
}

#[cold]
fn first_state() -> &'static State {
    let claim = || {
        let state = State::claim()?;
        let is_set = set_state(state);
        if !is_set {
            state.release();
        }
        is_set.then_some(state)
    };
    // A signal handler may have claimed one just before signals were blocked.
    keeping_errno(|| with_signals_blocked(|| existing().or_else(claim))).unwrap_or(&UNAVAILABLE)
}

/// This also has [`on_thread_exit`] called once more.
fn set_state(state: &'static State) -> bool {
    let key = KEY.load(Relaxed);
    // SAFETY: the key exists, and the value is never freed.
    let is_set = key != NO_KEY
        && unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(state).cast()) } == 0;
    if is_set && module::is_executable() {
        STATE.set(Some(state));
    }
    is_set
}

/// Keeps the calling thread out of all logs.
pub fn ignore_this_thread() {
    leave(&IGNORED);
}

/// Whether the calling thread is one of the tracer's own.
pub fn is_ignored() -> bool {
    existing().is_some_and(|state| std::ptr::eq(state, &IGNORED))
}

/// Ends the thread's records, and gives it the `placeholder` for its state.
fn leave(placeholder: &'static State) {
    let state = existing().filter(|state| state.is_claimed());
    set_state(placeholder);
    let Some(state) = state else { return };
    // While nothing records, the producer is for whoever ends the recording to take.
    let is_idle = state.exclusively(|| {
        // SAFETY: `busy` is ours, and the gate is read after it.
        let producer = GATE.epoch().has(Epoch::RECORDING).then(|| unsafe { state.take_producer() });
        // An arena that is not the current one may be a parent process's.
        if let Some(producer) = producer.flatten()
            && GATE.with_arena(|arena| Arc::ptr_eq(producer.arena(), arena)) == Some(true)
        {
            producer.detach();
        }
    });
    if is_idle {
        state.release();
    }
}

/// In a forked child, drops the producers that are the parent's.
pub fn forget_parents_producers() {
    let own = existing();
    state::recover_from_fork(own);
    own.filter(|state| state.is_claimed()).inspect(|state| state.thread_id.set(0));
    // SAFETY: `busy` is ours, and the child has no other thread.
    let drop_producer =
        |state: &State| state.exclusively(|| drop(unsafe { state.take_producer() }));
    // A signal handler can fork in the middle of a record.
    own.filter(|state| state.is_claimed() && !drop_producer(state)).map(State::forget_producer);
}

unsafe extern "C" fn on_thread_exit(value: *mut c_void) {
    // SAFETY: the key's value is always from `set_state`.
    let state: &'static State = unsafe { &*value.cast() };
    set_state(state);
    if state.is_claimed() {
        state.destructor_rounds.update(|rounds| rounds + 1);
        if state.destructor_rounds.get() == LEAVING_ROUND {
            leave(&UNAVAILABLE);
            hooks::ON_THREAD_ENDS.get().inspect(|hook| hook());
        }
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static BEFORE_UNLOAD: extern "C" fn() = before_unload;

/// A thread that ends after this library is unloaded must not call its destructor.
extern "C" fn before_unload() {
    let key = KEY.load(Relaxed);
    if key != NO_KEY && !module::is_executable() {
        GATE.set(Epoch::SHUT);
        KEY.store(NO_KEY, Relaxed);
        // SAFETY: the key exists, and with the gate shut nothing more asks for it.
        unsafe { libc::pthread_key_delete(key) };
    }
}
