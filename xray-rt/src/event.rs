//! Events: bytes or text that the program puts among its calls.

use core::fmt;

use crate::expansion;

/// Logs bytes or text, inside whichever traced call is open on this thread.
///
/// It takes a format string with its arguments, or anything that is `AsRef<[u8]>`. It is a sled:
/// unless something is recording, it is one nop and evaluates nothing. The first 8 KiB of a
/// payload are kept, with its true size.
///
/// ```
/// # use xray_rt::{Recorder, xray_custom_event};
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// let recorder = Recorder::stream(&log).start()?;
/// let (id, path) = (7u64, "/index.html");
/// xray_custom_event!("request {id} for {}", path);
/// xray_custom_event!(&id.to_le_bytes());
/// xray_custom_event!(b"cache miss");
/// assert_eq!(recorder.finish()?.records, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[macro_export]
macro_rules! xray_custom_event {
    ($($payload:tt)+) => {
        if $crate::__private::event_sled() {
            $crate::__private::Payload::log($crate::__private::payload!($($payload)+), ::core::option::Option::None);
        }
    };
}

/// Logs an event as [`xray_custom_event!`] does, under a named type by which reports tell it from
/// other kinds. Uses with the same name, in any crate, are of the same type.
///
/// ```
/// # use xray_rt::{Recorder, xray_typed_event};
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// let recorder = Recorder::stream(&log).start()?;
/// let table = "users";
/// xray_typed_event!("query", "select * from {table}");
/// xray_typed_event!("packet", &[0x45, 0x00]);
/// assert_eq!(recorder.finish()?.records, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[macro_export]
macro_rules! xray_typed_event {
    ($name:literal, $($payload:tt)+) => {
        if let __xray_type @ ::core::option::Option::Some(_) = $crate::__private::event_type!($name) {
            $crate::__private::Payload::log($crate::__private::payload!($($payload)+), __xray_type);
        }
    };
}

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "an event's payload must be a format string, or something that is `AsRef<[u8]>`",
    note = "to log a value as text, write `\"{{}}\", value`"
)]
pub trait Payload {
    fn log(self, event_type: Option<(u16, &'static str)>);
}

#[diagnostic::do_not_recommend]
impl<T: AsRef<[u8]> + ?Sized> Payload for &T {
    #[inline(always)]
    fn log(self, event_type: Option<(u16, &'static str)>) {
        expansion::log_bytes(event_type, self.as_ref());
    }
}

impl Payload for fmt::Arguments<'_> {
    #[inline(always)]
    fn log(self, event_type: Option<(u16, &'static str)>) {
        match self.as_str() {
            Some(text) => expansion::log_bytes(event_type, text.as_bytes()),
            None => expansion::log_text(event_type, self),
        }
    }
}
