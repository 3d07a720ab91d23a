//! The waker that the outermost traced future hands down. It notes when and from which thread it is
//! woken, and passes each wake on to the executor's own waker.
//!
//! A poll begins with a waker on the stack, which allocates only if it is cloned or woken. While a
//! clone lives, later polls use that same one, so `will_wake` holds as it would have.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, Weak};
use std::task::{RawWaker, RawWakerVTable, Waker};

use xray_fmt::Readiness;

use super::thread;
use crate::sync::lock;

/// What a future and its wakers share.
#[derive(Default)]
struct Wakes {
    /// The time of the first wake since the latest poll began, or 0.
    first: AtomicU64,
    thread: AtomicU32,
    /// It is weak because the future must not keep its own task alive: some executors drop a task
    /// when its last waker has gone.
    latest: Mutex<Weak<Link>>,
    /// Spares most polls that lock. If it is wrongly false, a waker is cloned once more.
    is_linked: AtomicBool,
}

/// What an owned waker points to.
struct Link {
    executors: Waker,
    wakes: Linked,
}

struct Linked(Arc<Wakes>);

impl Drop for Linked {
    fn drop(&mut self) {
        self.0.is_linked.store(false, Relaxed);
    }
}

/// A future's [`Wakes`], which are made on first use: null, or from `Arc::into_raw`.
#[derive(Default)]
pub struct WakeState(AtomicPtr<Wakes>);

/// What the waker on the stack points to.
pub struct Relay<'a> {
    executors: &'a Waker,
    state: &'a WakeState,
}

/// Whether `waker` has been handed down by a traced future further out.
#[inline]
pub fn is_ours(waker: &Waker) -> bool {
    [&ON_STACK, &OWNED].iter().any(|&table| std::ptr::eq(table, waker.vtable()))
}

impl WakeState {
    /// The first wake since this was last called.
    #[inline]
    pub fn take(&self) -> Option<Readiness> {
        let wakes = self.existing()?;
        let ticks = Some(wakes.first.load(Acquire)).filter(|&ticks| ticks != 0)?;
        let thread = wakes.thread.load(Relaxed);
        // Wakers write nothing until they see this, so it need not be a swap.
        wakes.first.store(0, Release);
        Some(Readiness { is_new: false, ticks, thread })
    }

    /// Notes that the calling thread has made the future ready.
    #[inline(never)]
    pub fn note_wake(&self) {
        self.get().note_wake();
    }

    #[inline]
    fn existing(&self) -> Option<&Wakes> {
        // SAFETY: the pointer is null, or holds a count of its `Arc` until `self` is dropped.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    fn get(&self) -> ManuallyDrop<Arc<Wakes>> {
        let mut wakes = self.0.load(Acquire);
        if wakes.is_null() {
            let new = Arc::into_raw(Arc::<Wakes>::default()).cast_mut();
            // The future may have lent its waker to other threads.
            wakes = self.0.compare_exchange(wakes, new, AcqRel, Acquire).map_or_else(
                |first| {
                    // SAFETY: nothing else has seen `new`.
                    drop(unsafe { Arc::from_raw(new) });
                    first
                },
                |_| new,
            );
        }
        // SAFETY: it is from `Arc::into_raw`, and this borrows the count that `self` holds.
        ManuallyDrop::new(unsafe { Arc::from_raw(wakes) })
    }
}

impl Drop for WakeState {
    #[inline(always)]
    fn drop(&mut self) {
        /// It cannot unwind, which spares each async function a landing pad.
        #[cold]
        unsafe extern "C" fn release(wakes: *mut Wakes) {
            // SAFETY: passed on to the caller.
            drop(unsafe { Arc::from_raw(wakes) });
        }
        if !self.0.get_mut().is_null() {
            // SAFETY: it is from `Arc::into_raw`, and this is the count that `self` holds.
            unsafe { release(*self.0.get_mut()) };
        }
    }
}

impl Wakes {
    fn note_wake(&self) {
        // If two threads are both first, either will do.
        if self.first.load(Relaxed) == 0
            && let Some((ticks, thread)) = thread::time_and_id()
        {
            self.thread.store(thread, Relaxed);
            self.first.store(ticks, Release);
        }
    }

    /// The link that wakers still have, if it leads to the same task as `executors`.
    #[inline]
    fn link_to(&self, executors: &Waker) -> Option<Arc<Link>> {
        let link = self.is_linked.load(Relaxed).then(|| lock(&self.latest).upgrade())?;
        link.filter(|link| link.executors.will_wake(executors))
    }
}

impl<'a> Relay<'a> {
    pub fn new(executors: &'a Waker, state: &'a WakeState) -> Self {
        Self { executors, state }
    }

    /// The waker for one poll.
    ///
    /// # Safety
    ///
    /// The result must be dropped before `self` is, and be used only by reference until then.
    #[inline]
    pub unsafe fn waker(&self) -> Waker {
        let raw = match self.state.existing().and_then(|wakes| wakes.link_to(self.executors)) {
            Some(link) => owned(link),
            None => RawWaker::new(std::ptr::from_ref(self).cast(), &ON_STACK),
        };
        // SAFETY: the tables' functions keep the contract of `RawWaker`, given the caller's promise.
        unsafe { Waker::from_raw(raw) }
    }

    fn new_link(&self) -> Arc<Link> {
        let wakes = self.state.get();
        wakes.link_to(self.executors).unwrap_or_else(|| {
            let (executors, linked) = (self.executors.clone(), Linked(Arc::clone(&wakes)));
            let link = Arc::new(Link { executors, wakes: linked });
            *lock(&wakes.latest) = Arc::downgrade(&link);
            wakes.is_linked.store(true, Relaxed);
            link
        })
    }

    fn wake(&self) {
        self.state.note_wake();
        self.executors.wake_by_ref();
    }
}

fn owned(link: Arc<Link>) -> RawWaker {
    RawWaker::new(Arc::into_raw(link).cast(), &OWNED)
}

static ON_STACK: RawWakerVTable = {
    unsafe fn clone(relay: *const ()) -> RawWaker {
        // SAFETY: the data of such a waker is a `Relay` that outlives it.
        owned(unsafe { &*relay.cast::<Relay<'_>>() }.new_link())
    }
    unsafe fn wake(relay: *const ()) {
        // SAFETY: as above.
        unsafe { &*relay.cast::<Relay<'_>>() }.wake();
    }
    RawWakerVTable::new(clone, wake, wake, |_| ())
};

static OWNED: RawWakerVTable = {
    unsafe fn clone(link: *const ()) -> RawWaker {
        // SAFETY: the data of such a waker is from `Arc::into_raw`, and holds one count.
        unsafe { Arc::increment_strong_count(link.cast::<Link>()) };
        RawWaker::new(link, &OWNED)
    }
    unsafe fn wake(link: *const ()) {
        // SAFETY: as above.
        let link = unsafe { Arc::from_raw(link.cast::<Link>()) };
        link.wakes.0.note_wake();
        match Arc::try_unwrap(link) {
            Ok(link) => link.executors.wake(),
            Err(link) => link.executors.wake_by_ref(),
        }
    }
    unsafe fn wake_by_ref(link: *const ()) {
        // SAFETY: as above.
        let link = unsafe { &*link.cast::<Link>() };
        link.wakes.0.note_wake();
        link.executors.wake_by_ref();
    }
    unsafe fn release(link: *const ()) {
        // SAFETY: as above.
        unsafe { Arc::decrement_strong_count(link.cast::<Link>()) };
    }
    RawWakerVTable::new(clone, wake, wake_by_ref, release)
};
