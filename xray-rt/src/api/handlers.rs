//! Functions of the program's own that sleds call.

use crate::{Argument, Error, FunctionId, system};

/// What a sled reports, with the values of LLVM XRay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A call or a poll begins.
    Entry = 0,
    /// It returns or unwinds.
    Exit = 1,
    /// A poll ends, and its call is still pending.
    TailExit = 2,
    /// A call that logs arguments begins.
    EntryWithArguments = 3,
}

/// Takes each entry and exit.
pub type CallHandler = fn(FunctionId, EntryKind);
/// Takes each entry that logs arguments, in place of the [`CallHandler`].
pub type ArgumentHandler = fn(FunctionId, EntryKind, &[Argument]);
/// Takes the payload of each [`crate::xray_custom_event!`].
pub type CustomEventHandler = fn(&[u8]);
/// Takes the type's name and the payload of each [`crate::xray_typed_event!`].
pub type TypedEventHandler = fn(&'static str, &[u8]);

/// A handler of each kind, for [`crate::logging::Mode::handlers`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Handlers {
    /// See [`set_handler`].
    pub call: Option<CallHandler>,
    /// See [`set_argument_handler`].
    pub arguments: Option<ArgumentHandler>,
    /// See [`set_custom_event_handler`].
    pub custom_event: Option<CustomEventHandler>,
    /// See [`set_typed_event_handler`].
    pub typed_event: Option<TypedEventHandler>,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $set:ident, $remove:ident: $field:ident, $type:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        ///
        /// Fails where tracing is not supported.
        pub fn $set(handler: $type) -> Result<(), Error> {
            system::change_handlers(|handlers| handlers.$field = Some(handler))
        }

        #[doc = concat!("Undoes [`", stringify!($set), "`]. Other threads may still be inside the handler.")]
        ///
        /// # Errors
        ///
        /// Fails where tracing is not supported.
        pub fn $remove() -> Result<(), Error> {
            system::change_handlers(|handlers| handlers.$field = None)
        }
    )*};
}

setters! {
    /// Has each patched entry and exit call `handler`, on the thread that runs it. Recorders go on
    /// as before.
    ///
    /// A handler of any kind can be replaced at any time, and may take a backtrace or call traced
    /// code, which then calls no handler. Its panic is caught, and the traced function runs on. It
    /// runs wherever traced code does, so if that is in a signal handler or the allocator, it must
    /// be safe there.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    ///
    /// static SEEN: AtomicU64 = AtomicU64::new(0);
    ///
    /// #[xray_rt::xray]
    /// fn work() {}
    ///
    /// xray_rt::set_handler(|_function, _kind| _ = SEEN.fetch_add(1, Relaxed))?;
    /// xray_rt::patch()?;
    /// work();
    /// assert_eq!(SEEN.load(Relaxed), 2);
    /// # Ok::<(), xray_rt::Error>(())
    /// ```
    set_handler, remove_handler: call, CallHandler;
    /// Has each patched entry that logs arguments call `handler`; see [`set_handler`].
    set_argument_handler, remove_argument_handler: arguments, ArgumentHandler;
    /// Has each patched custom event call `handler`; see [`set_handler`].
    set_custom_event_handler, remove_custom_event_handler: custom_event, CustomEventHandler;
    /// Has each patched typed event call `handler`; see [`set_handler`].
    set_typed_event_handler, remove_typed_event_handler: typed_event, TypedEventHandler;
}
