//! Functions of the program's own that sleds call.

use crate::config::{ArgumentHandler, CallHandler, CustomEventHandler, TypedEventHandler};
use crate::control;
use crate::error::Error;

macro_rules! setters {
    ($($(#[$doc:meta])* $set:ident, $remove:ident: $field:ident, $type:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        ///
        /// Fails where tracing is not supported.
        pub fn $set(handler: $type) -> Result<(), Error> {
            control::change_handlers(|handlers| handlers.$field = Some(handler))
        }

        #[doc = concat!("Undoes [`", stringify!($set), "`].")]
        /// Other threads may still be inside the handler.
        ///
        /// # Errors
        ///
        /// Fails where tracing is not supported.
        pub fn $remove() -> Result<(), Error> {
            control::change_handlers(|handlers| handlers.$field = None)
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
    /// use std::sync::Mutex;
    /// use xray_rt::{EntryKind, xray};
    ///
    /// static SEEN: Mutex<Vec<EntryKind>> = Mutex::new(Vec::new());
    ///
    /// #[xray]
    /// fn work() {}
    ///
    /// xray_rt::set_handler(|_function, kind| SEEN.lock().unwrap().push(kind))?;
    /// xray_rt::patch()?;
    /// work();
    /// xray_rt::remove_handler()?;
    /// work();
    /// assert_eq!(*SEEN.lock().unwrap(), [EntryKind::Entry, EntryKind::Exit]);
    /// # Ok::<(), xray_rt::Error>(())
    /// ```
    set_handler, remove_handler: call, CallHandler;
    /// Has each patched entry that logs arguments call `handler`; see [`set_handler`].
    ///
    /// ```
    /// # use std::sync::Mutex;
    /// use xray_rt::{Argument, xray};
    ///
    /// static SEEN: Mutex<Vec<Argument>> = Mutex::new(Vec::new());
    ///
    /// #[xray(args(id, body))]
    /// fn store(id: u64, body: &str) {}
    ///
    /// xray_rt::set_argument_handler(|_, _, arguments| SEEN.lock().unwrap().extend(arguments))?;
    /// xray_rt::patch()?;
    /// store(7, "hello");
    /// xray_rt::remove_argument_handler()?;
    /// store(8, "unseen");
    /// assert_eq!(*SEEN.lock().unwrap(), [Argument::Unsigned(7), Argument::Length(5)]);
    /// # Ok::<(), xray_rt::Error>(())
    /// ```
    set_argument_handler, remove_argument_handler: arguments, ArgumentHandler;
    /// Has each patched custom event call `handler`; see [`set_handler`].
    ///
    /// ```
    /// # use std::sync::Mutex;
    /// # use xray_rt::xray_custom_event;
    /// static SEEN: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    ///
    /// xray_rt::set_custom_event_handler(|payload| SEEN.lock().unwrap().extend(payload))?;
    /// xray_rt::patch()?;
    /// xray_custom_event!("request {}", 7);
    /// xray_rt::remove_custom_event_handler()?;
    /// xray_custom_event!("request {}", 8);
    /// assert_eq!(*SEEN.lock().unwrap(), b"request 7");
    /// # Ok::<(), xray_rt::Error>(())
    /// ```
    set_custom_event_handler, remove_custom_event_handler: custom_event, CustomEventHandler;
    /// Has each patched typed event call `handler`; see [`set_handler`].
    ///
    /// ```
    /// # use std::sync::Mutex;
    /// # use xray_rt::xray_typed_event;
    /// static SIZES: Mutex<Vec<(&str, usize)>> = Mutex::new(Vec::new());
    ///
    /// xray_rt::set_typed_event_handler(|name, bytes| {
    ///     SIZES.lock().unwrap().push((name, bytes.len()));
    /// })?;
    /// xray_rt::patch()?;
    /// xray_typed_event!("query", "select 1");
    /// xray_rt::remove_typed_event_handler()?;
    /// xray_typed_event!("query", "select 2");
    /// assert_eq!(*SIZES.lock().unwrap(), [("query", 8)]);
    /// # Ok::<(), xray_rt::Error>(())
    /// ```
    set_typed_event_handler, remove_typed_event_handler: typed_event, TypedEventHandler;
}
