//! Each thread's way into its [`Producer`].
//!
//! This runs inside any traced function: in signal handlers, in the allocator, and while the
//! thread ends. So it allocates nothing, waits for no lock, and keeps `errno`.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use xray_buffers::{Producer, with_signals_blocked};
use xray_fmt::Loss;

use super::gate::{Epoch, GATE};
use crate::error::Error;
use crate::os::{keeping_errno, module};

/// The C library makes four rounds of key destructors. Leaving in the third that we see lets the
/// others be traced, and still comes to pass if the thread's first record was in the first round.
const LEAVING_ROUND: u8 = 3;
const NO_KEY: u32 = u32::MAX;

/// Its value is the thread's [`State`], and its destructor ends the thread's records.
static RESERVED_KEY: AtomicU32 = AtomicU32::new(NO_KEY);
/// The same, from when [`prepare`] has said where states are.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

/// It has no destructor of Rust's, so it can be used at any time. In an executable it is a
/// thread-local. In a library the loader would allocate for that, so it has a page of its own.
#[repr(C)]
pub struct State {
    /// Set while `producer` is in use, so that a signal handler keeps out.
    pub busy: AtomicBool,
    /// The epoch during which the trampolines may use `producer` themselves, or 0.
    pub fast_epoch: Cell<u64>,
    /// The epoch that `producer` has caught up with. It is initialised unless this is 0.
    epoch: Cell<u64>,
    pub producer: UnsafeCell<MaybeUninit<Producer>>,
    /// The thread is the tracer's own.
    ignored: Cell<bool>,
    /// A handler is running, so the traced code that it calls must not come back to it.
    in_handler: Cell<bool>,
    destructor_rounds: Cell<u8>,
}

thread_local!(static STATE: State = const { State::new() });

/// Callers hold the control lock, or run before `main`. That is best: glibc allocates when a thread
/// first sets any key but the first 32, and its first record can be inside the allocator.
pub fn reserve_key() -> Result<u32, Error> {
    let mut key = RESERVED_KEY.load(Relaxed);
    if key == NO_KEY {
        // SAFETY: `key` is valid for writes, and its values are what the destructor expects.
        let code = unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) };
        if code != 0 {
            return Err(Error::System {
                action: "create a thread-specific key",
                source: io::Error::from_raw_os_error(code),
                remedy: "the process has used up all its keys",
            });
        }
        RESERVED_KEY.store(key, Relaxed);
    }
    Ok(key)
}

/// Sets up what threads and trampolines need. Callers hold the control lock.
pub fn prepare(thread_pointer: usize) -> Result<(), Error> {
    let key = reserve_key()?;
    if module::is_executable() {
        let state = STATE.with(std::ptr::from_ref).expose_provenance();
        GATE.state_offset.store(state.wrapping_sub(thread_pointer), Relaxed);
    }
    GATE.state_key.store(key, Relaxed);
    KEY.store(key, Relaxed);
    Ok(())
}

/// Keeps the calling thread out of all logs. It writes one, so it must never wait for one.
pub fn ignore_this_thread() {
    if let Some(state) = state() {
        state.exclusively(|| state.leave());
        state.ignored.set(true);
    }
}

/// Whether the calling thread is one of the tracer's own.
pub fn is_ignored() -> bool {
    state().is_some_and(|state| state.ignored.get())
}

/// In a forked child, drops the producer that the thread has from its parent.
pub fn forget_parents_producer() {
    state().map(|state| state.exclusively(|| drop(state.take_producer())));
}

#[inline(always)]
fn state<'thread>() -> Option<&'thread State> {
    let state = if has_fixed_state() { STATE.with(std::ptr::from_ref) } else { library_state() };
    // SAFETY: a state lasts until its thread's last destructor, and stays on that thread.
    unsafe { state.as_ref() }
}

/// Null if there is none and none can be made.
fn library_state() -> *const State {
    let key = KEY.load(Relaxed);
    if key == NO_KEY {
        return std::ptr::null();
    }
    // SAFETY: the key exists.
    let existing = || NonNull::new(unsafe { libc::pthread_getspecific(key) }.cast::<State>());
    let create = || {
        let state = map_state()?;
        // SAFETY: it is new, and only `on_thread_exit` unmaps it.
        unsafe { state.as_ref() }.hear_of_exit().then_some(state)
    };
    // A signal handler may have made one just before signals were blocked.
    let first = || keeping_errno(|| with_signals_blocked(|| existing().or_else(create)));
    existing().or_else(first).map_or(std::ptr::null(), |state| state.as_ptr())
}

/// A state in a page of its own. The allocator may be what is being traced, with its lock held.
fn map_state() -> Option<NonNull<State>> {
    let (size, access) = (size_of::<State>(), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: a new mapping is writable, and aligned to a page.
    unsafe {
        let page = mmap_anonymous(std::ptr::null_mut(), size, access, MapFlags::PRIVATE).ok()?;
        NonNull::new(page.cast::<State>()).inspect(|state| state.write(State::new()))
    }
}

#[inline(always)]
fn has_fixed_state() -> bool {
    GATE.state_offset.load(Relaxed) != 0
}

/// Runs a user's `handler`, unless this is inside one, and keeps its panic from the traced code.
#[inline(always)]
pub fn run_handler(handler: impl FnOnce()) {
    if let Some(state) = state()
        && !state.ignored.get()
        && !state.in_handler.replace(true)
    {
        keeping_errno(|| drop(catch_unwind(AssertUnwindSafe(handler))));
        state.in_handler.set(false);
    }
}

/// Lends the calling thread's producer to `write`, if something is recording in `epoch`.
#[inline(always)]
pub fn record(epoch: Epoch, write: impl FnOnce(&mut Producer)) {
    if !epoch.has(Epoch::RECORDING) {
        return;
    }
    let Some(state) = state() else { return count_loss(Loss::NoBuffer) };
    let done = state.exclusively(|| {
        if state.epoch.get() == epoch.0 || state.catch_up(epoch) {
            // SAFETY: the epoch is not 0, so the producer is initialised, and `busy` is ours.
            write(unsafe { (*state.producer.get()).assume_init_mut() });
        }
    });
    if !done {
        count_loss(Loss::Reentered);
    }
}

#[cold]
fn count_loss(cause: Loss) {
    if let Some(arena) = GATE.arena() {
        arena.count_loss(cause);
    }
}

impl State {
    const fn new() -> Self {
        Self {
            busy: AtomicBool::new(false),
            fast_epoch: Cell::new(0),
            epoch: Cell::new(0),
            producer: UnsafeCell::new(MaybeUninit::uninit()),
            ignored: Cell::new(false),
            in_handler: Cell::new(false),
            destructor_rounds: Cell::new(0),
        }
    }

    /// Runs `work` and returns true, unless this has interrupted such work.
    #[inline(always)]
    fn exclusively(&self, work: impl FnOnce()) -> bool {
        if self.busy.load(Relaxed) {
            return false;
        }
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        keeping_errno(work);
        compiler_fence(SeqCst);
        self.busy.store(false, Relaxed);
        true
    }

    /// Gets a producer for the current arena and tells it of `epoch`. `busy` must be ours.
    #[cold]
    fn catch_up(&self, epoch: Epoch) -> bool {
        let arena = GATE.arena();
        let Some(arena) = arena.filter(|_| !self.ignored.get()) else { return false };
        let current = self.take_producer().filter(|it| Arc::ptr_eq(it.arena(), &arena));
        let attach = || self.hear_of_exit().then(|| Producer::attach(arena.clone())).flatten();
        let Some(mut producer) = current.or_else(attach) else {
            arena.count_loss(Loss::NoBuffer);
            return false;
        };
        producer.catch_up(epoch.0);
        // SAFETY: `busy` is ours, so nothing else refers to the producer.
        unsafe { (*self.producer.get()).write(producer) };
        self.epoch.set(epoch.0);
        if epoch.is_plain_recording() && arena.clock().is_counter() {
            self.fast_epoch.set(epoch.0);
        }
        true
    }

    /// `busy` must be ours.
    fn take_producer(&self) -> Option<Producer> {
        self.fast_epoch.set(0);
        // SAFETY: an epoch means that it is initialised, and clearing that makes this the only copy.
        (self.epoch.replace(0) != 0).then(|| unsafe { (*self.producer.get()).assume_init_read() })
    }

    /// Ends the thread's records. An arena that is not the current one may be a parent process's.
    fn leave(&self) {
        if let Some(producer) = self.take_producer()
            && let Some(arena) = GATE.arena()
            && Arc::ptr_eq(producer.arena(), &arena)
        {
            producer.detach();
        }
    }

    /// Has [`on_thread_exit`] called once more, unless it is too late for that.
    fn hear_of_exit(&self) -> bool {
        let value = std::ptr::from_ref(self).cast();
        // SAFETY: the key exists since the gate was first opened, and the value outlives its use.
        self.destructor_rounds.get() < LEAVING_ROUND
            && unsafe { libc::pthread_setspecific(KEY.load(Relaxed), value) } == 0
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static BEFORE_UNLOAD: extern "C" fn() = before_unload;

/// A thread that ends after this library is unloaded must not call its destructor.
extern "C" fn before_unload() {
    let key = RESERVED_KEY.load(Relaxed);
    if key != NO_KEY && !module::is_executable() {
        GATE.set(Epoch::SHUT);
        RESERVED_KEY.store(NO_KEY, Relaxed);
        KEY.store(NO_KEY, Relaxed);
        // SAFETY: the key exists, and with the gate shut nothing more asks for it.
        unsafe { libc::pthread_key_delete(key) };
    }
}

unsafe extern "C" fn on_thread_exit(value: *mut c_void) {
    // SAFETY: the key's value is always the calling thread's state.
    let state = unsafe { &*value.cast::<State>() };
    state.destructor_rounds.update(|rounds| rounds + 1);
    if !state.hear_of_exit() {
        state.exclusively(|| state.leave());
        if !has_fixed_state() {
            // SAFETY: it came from `map_state`, and with the key's value cleared nothing leads to it.
            let _ = unsafe { munmap(value, size_of::<State>()) };
        }
    }
}
