//! What the runtime keeps for each thread, and the pool that it comes from.
//!
//! A state is never freed, only given to another thread. So whoever ends a recording can go through
//! all of them, and take the buffers from threads that are idle.

use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, compiler_fence};

use xray_buffers::{Backing, Producer, Region, Shape, Zeroed};

use crate::os::Errno;
use crate::os::panics::panic_count;
use crate::os::stack::SignalStack;

/// No gate has this value.
const NO_EPOCH: u64 = u64::MAX;

static POOL: Region<State> =
    Region::new(Shape { row_len: 1, first_rows: 8, max_rows: 1 << 21 }, Backing::Inherited);
static POOL_USED: AtomicUsize = AtomicUsize::new(0);

/// For the tracer's own threads, which write logs and so must never wait for one.
pub static IGNORED: State = State::always_busy();
/// For a thread that has all but ended, or for which there is no memory.
pub static UNAVAILABLE: State = State::always_busy();

/// Whoever uses `producer` sets `busy`, and only then reads the gate. So once the gate has been
/// shut and a barrier has run on every core, the producer of a state that is not busy is unused.
#[repr(C, align(64))]
pub struct State {
    /// The epoch during which the trampolines may use `producer` themselves.
    pub fast_epoch: AtomicU64,
    /// [`panic_count`], for the trampolines. It is set along with `fast_epoch`.
    pub panic_count: Cell<Option<&'static AtomicUsize>>,
    /// The epoch that `producer` has caught up with. It is initialised unless this is 0.
    epoch: AtomicU64,
    pub(super) signal_stack: Cell<SignalStack>,
    /// It also keeps a signal handler out of a record that the handler has interrupted.
    pub busy: AtomicBool,
    pub producer: UnsafeCell<MaybeUninit<Producer>>,
    /// A handler is running, so the traced code that it calls must not come back to it.
    pub(super) in_handler: AtomicBool,
    /// The program's `Display` or `Debug` is writing an argument or a result.
    pub(super) is_formatting: AtomicBool,
    /// Where the thread has its `errno`. Asking the C library each time takes a call.
    pub(super) errno: Cell<Errno>,
    /// The thread's id, or 0 if that has yet to be asked for.
    pub(super) thread_id: Cell<u32>,
    /// For the entry of the first poll that has just begun: when its future was made, and its
    /// function's id above the id of the thread that made it. Zeroes otherwise.
    pub(super) first_poll: Cell<(u64, u64)>,
    pub(super) destructor_rounds: Cell<u8>,
    has_owner: AtomicBool,
}

// SAFETY: only the owning thread uses the cells, but for the hand-over of `producer` that is
// described above. Nobody writes to the two states that are always busy.
unsafe impl Sync for State {}
// SAFETY: zeroes are a state with no owner and no producer.
unsafe impl Zeroed for State {}

/// Every state that has ever had a thread.
pub fn all() -> impl Iterator<Item = &'static State> {
    POOL.iter(POOL_USED.load(Acquire))
}

/// In a forked child, frees the states of the threads that it does not have.
pub fn recover_from_fork(own: Option<&State>) {
    POOL.recover_from_fork();
    for state in all().filter(|&it| own.is_none_or(|own| !std::ptr::eq(it, own))) {
        state.forget_producer();
        state.busy.store(false, Relaxed);
        state.release();
    }
}

impl State {
    const fn always_busy() -> Self {
        Self {
            busy: AtomicBool::new(true),
            fast_epoch: AtomicU64::new(NO_EPOCH),
            panic_count: Cell::new(None),
            epoch: AtomicU64::new(0),
            signal_stack: Cell::new(SignalStack::NONE),
            producer: UnsafeCell::new(MaybeUninit::uninit()),
            in_handler: AtomicBool::new(true),
            is_formatting: AtomicBool::new(true),
            errno: Cell::new(Errno::NONE),
            thread_id: Cell::new(0),
            first_poll: Cell::new((0, 0)),
            destructor_rounds: Cell::new(0),
            has_owner: AtomicBool::new(false),
        }
    }

    /// A state for the calling thread, unless there is no memory for one.
    pub(super) fn claim() -> Option<&'static Self> {
        let claim = |it: &&Self| !it.has_owner.load(Relaxed) && !it.has_owner.swap(true, Acquire);
        loop {
            if let Some(state) = all().find(claim) {
                state.fast_epoch.store(NO_EPOCH, Relaxed);
                state.in_handler.store(false, Relaxed);
                state.is_formatting.store(false, Relaxed);
                state.errno.set(Errno::of_this_thread());
                state.thread_id.set(0);
                state.first_poll.set((0, 0));
                state.destructor_rounds.set(0);
                state.signal_stack.set(SignalStack::NONE.refreshed());
                return Some(state);
            }
            POOL_USED
                .fetch_update(AcqRel, Acquire, |used| POOL.get(used).map(|_| used + 1))
                .ok()?;
        }
    }

    /// Whether it came from [`State::claim`].
    pub(super) fn is_claimed(&self) -> bool {
        self.has_owner.load(Relaxed)
    }

    pub(super) fn release(&self) {
        self.has_owner.store(false, Release);
    }

    /// Runs `work` with `busy` set and returns true, unless this has interrupted such work.
    #[inline(always)]
    pub(super) fn exclusively(&self, work: impl FnOnce()) -> bool {
        if self.busy.load(Relaxed) {
            return false;
        }
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        work();
        self.busy.store(false, Release);
        true
    }

    /// The producer, if it has caught up with `epoch`, which is not 0.
    ///
    /// # Safety
    ///
    /// The caller must have the use of the producer, as is described for the type.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the caller has it to itself")]
    pub(super) unsafe fn producer_in(&self, epoch: u64) -> Option<&mut Producer> {
        if self.epoch.load(Relaxed) != epoch {
            return None;
        }
        // SAFETY: with an epoch it is initialised, and the caller vouches for the rest.
        Some(unsafe { (*self.producer.get()).assume_init_mut() })
    }

    /// # Safety
    ///
    /// As for [`State::producer_in`].
    pub(super) unsafe fn take_producer(&self) -> Option<Producer> {
        self.fast_epoch.store(NO_EPOCH, Relaxed);
        let is_initialised = self.epoch.swap(0, Relaxed) != 0;
        // SAFETY: clearing the epoch has made this the only copy.
        is_initialised.then(|| unsafe { (*self.producer.get()).assume_init_read() })
    }

    /// Stores a producer that has caught up with `epoch`, and lets the trampolines use it if `is_fast`.
    ///
    /// # Safety
    ///
    /// As for [`State::producer_in`].
    pub(super) unsafe fn put_producer(&self, producer: Producer, epoch: u64, is_fast: bool) {
        // SAFETY: passed on to the caller.
        unsafe { (*self.producer.get()).write(producer) };
        self.epoch.store(epoch, Relaxed);
        self.panic_count.set(Some(panic_count()));
        self.fast_epoch.store(if is_fast { epoch } else { NO_EPOCH }, Relaxed);
    }

    /// Makes the thread get a new producer for its next record. The old one is not dropped, since a
    /// record may be under way with it.
    pub(super) fn forget_producer(&self) {
        self.fast_epoch.store(NO_EPOCH, Relaxed);
        self.epoch.store(0, Relaxed);
    }

    pub(super) fn has_producer(&self) -> bool {
        self.epoch.load(Relaxed) != 0
    }
}
