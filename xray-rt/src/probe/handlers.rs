//! The handlers that the program has set.

use super::gate::Epoch;
use super::hooks::Hook;
use crate::config::{
    ArgumentHandler, CallHandler, CustomEventHandler, Handlers, TypedEventHandler,
};

pub(super) static CALL: Hook<CallHandler> = Hook::new();
pub(super) static ARGUMENTS: Hook<ArgumentHandler> = Hook::new();
pub(super) static CUSTOM_EVENT: Hook<CustomEventHandler> = Hook::new();
pub(super) static TYPED_EVENT: Hook<TypedEventHandler> = Hook::new();

pub fn get() -> Handlers {
    Handlers {
        call: CALL.get(),
        arguments: ARGUMENTS.get(),
        custom_event: CUSTOM_EVENT.get(),
        typed_event: TYPED_EVENT.get(),
    }
}

/// Threads call a first handler only once the gate has [`flag`].
pub fn set(handlers: Handlers) {
    CALL.set(handlers.call);
    ARGUMENTS.set(handlers.arguments);
    CUSTOM_EVENT.set(handlers.custom_event);
    TYPED_EVENT.set(handlers.typed_event);
}

/// [`Epoch::HANDLERS`] if any handler is set.
pub fn flag() -> Epoch {
    let Handlers { call, arguments, custom_event, typed_event } = get();
    let any =
        call.is_some() || arguments.is_some() || custom_event.is_some() || typed_event.is_some();
    if any { Epoch::HANDLERS } else { Epoch::SHUT }
}
