//! The handlers that the program has set.

use super::gate::Epoch;
use super::hooks::Hook;
use crate::config::{
    Argument, ArgumentHandler, CallHandler, CustomEventHandler, Handlers, TypedEventHandler,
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

/// Lends `handler` one element for each logged argument, however many records that takes.
#[inline(never)]
pub(super) fn with_arguments(records: &[xray_fmt::Argument], handler: impl FnOnce(&[Argument])) {
    use xray_fmt::{Argument as Logged, Value};

    let values = Value::all_in(records).filter_map(|value| {
        Some(match value {
            Value::Plain(Logged::Unsigned(it)) => Argument::Unsigned(it),
            Value::Plain(Logged::Signed(it)) => Argument::Signed(it),
            Value::Plain(Logged::Float(it)) => Argument::Float(it),
            Value::Plain(Logged::Bool(it)) => Argument::Bool(it),
            Value::Plain(Logged::Char(it)) => Argument::Char(it),
            Value::Plain(Logged::Pointer(it)) => Argument::Pointer(it),
            Value::Plain(Logged::Length(it)) => Argument::Length(it),
            Value::Plain(Logged::Part(_) | Logged::Poll { .. }) => return None,
            Value::WideUnsigned(it) => Argument::Float(it as f64),
            Value::WideSigned(it) => Argument::Float(it as f64),
            Value::Text(text) => Argument::Length(text.kept().len() as u64),
        })
    });
    // The attribute takes no more than this many.
    let mut arguments = [Argument::Bool(false); 32];
    let count = arguments.iter_mut().zip(values).map(|(to, value)| *to = value).count();
    handler(&arguments[..count]);
}
