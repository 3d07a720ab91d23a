//! The handlers that are set. They are plain functions, so one that is replaced stays valid for
//! the threads that are still inside it.

use std::marker::PhantomData;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::gate::Epoch;
use super::process::Process;
use crate::{ArgumentHandler, CallHandler, CustomEventHandler, Error, Handlers, TypedEventHandler};

pub static CALL: Slot<CallHandler> = Slot::new();
pub static ARGUMENTS: Slot<ArgumentHandler> = Slot::new();
pub static CUSTOM_EVENT: Slot<CustomEventHandler> = Slot::new();
pub static TYPED_EVENT: Slot<TypedEventHandler> = Slot::new();

/// An atomic `Option<F>`. It is made only here, where `F` is always a function pointer.
pub struct Slot<F>(AtomicPtr<()>, PhantomData<F>);

impl<F: Copy> Slot<F> {
    const fn new() -> Self {
        assert!(size_of::<Option<F>>() == size_of::<*mut ()>());
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Option<F> {
        // SAFETY: the pointer is null, which is `None`, or came from an `Option<F>` in `set`.
        unsafe { std::mem::transmute_copy(&self.0.load(Acquire)) }
    }

    fn set(&self, handler: Option<F>) {
        // SAFETY: an optional function pointer is a pointer or null.
        self.0.store(unsafe { std::mem::transmute_copy(&handler) }, Release);
    }
}

fn current() -> Handlers {
    Handlers {
        call: CALL.get(),
        arguments: ARGUMENTS.get(),
        custom_event: CUSTOM_EVENT.get(),
        typed_event: TYPED_EVENT.get(),
    }
}

/// What the gate must say of them.
pub fn flag() -> u64 {
    let Handlers { call, arguments, custom_event, typed_event } = current();
    let any =
        call.is_some() || arguments.is_some() || custom_event.is_some() || typed_event.is_some();
    if any { Epoch::HANDLERS } else { 0 }
}

pub fn change_handlers(change: impl FnOnce(&mut Handlers)) -> Result<(), Error> {
    Process::get()?.control(|control| {
        let (before, mut handlers) = (flag(), current());
        change(&mut handlers);
        CALL.set(handlers.call);
        ARGUMENTS.set(handlers.arguments);
        CUSTOM_EVENT.set(handlers.custom_event);
        TYPED_EVENT.set(handlers.typed_event);
        if flag() != before {
            control.announce();
        }
        Ok(())
    })
}
