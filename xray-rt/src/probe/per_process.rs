//! State that a forked child must not inherit: the threads that locked or served it are not there.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::gate::GATE;
use crate::error::Error;

/// Tells a process from its ancestors. A pid would not: it can repeat in a new namespace.
#[derive(Clone, Copy, PartialEq)]
pub struct Generation(u64);

impl Generation {
    /// This does not allocate.
    pub fn current() -> Result<Self, Error> {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let current = &GATE.wiped.generation;
        if current.load(Acquire) == 0 {
            GATE.wipe_on_fork()?;
            let _ = current.compare_exchange(0, LAST.fetch_add(1, Relaxed) + 1, AcqRel, Acquire);
        }
        Ok(Self(current.load(Acquire)))
    }

    /// Fails in a child of the process that had this generation.
    pub fn check(self) -> Result<(), Error> {
        (self.0 == GATE.wiped.generation.load(Acquire)).then_some(()).ok_or(Error::Forked)
    }

    /// Gives `value` back, except in a child, which must not even drop it.
    pub fn unless_forked<T>(self, value: T) -> Result<T, Error> {
        let value = ManuallyDrop::new(value);
        self.check().map(|()| ManuallyDrop::into_inner(value))
    }
}

/// A static of which each process has its own value, made on first use and never freed.
pub struct PerProcess<T>(AtomicPtr<Owned<T>>);

struct Owned<T> {
    value: T,
    owner: Generation,
    /// Keeps the ancestors' values reachable, or a leak sanitizer would report them.
    _inherited: AtomicPtr<Self>,
}

impl<T: Default + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// The value, if this process has made one. This neither allocates nor waits.
    pub fn existing(&self) -> Option<&T> {
        // SAFETY: the pointer is null or from `Box::into_raw`, and is never freed once it is here.
        let owned = unsafe { self.0.load(Acquire).as_ref() }?;
        owned.owner.check().is_ok().then_some(&owned.value)
    }

    pub fn get(&self) -> Result<&T, Error> {
        loop {
            let old = self.0.load(Acquire);
            if let Some(value) = self.existing() {
                return Ok(value);
            }
            let (owner, _inherited) = (Generation::current()?, AtomicPtr::new(old));
            let new = Box::into_raw(Box::new(Owned { value: T::default(), owner, _inherited }));
            if self.0.compare_exchange(old, new, AcqRel, Acquire).is_err() {
                // SAFETY: another thread was first, so nothing else has seen this box.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}
