//! Events: bytes or text that the program puts among its calls.

use std::fmt;

use crate::system;

/// Logs bytes or text, inside whichever traced call is open on this thread.
///
/// It takes a format string with its arguments, or anything that is `AsRef<[u8]>`. It is a sled:
/// unless something is recording, it is one nop and evaluates nothing. The first 8 KiB of a
/// payload are kept, with its true size.
///
/// ```
/// # use xray_rt::xray_custom_event;
/// let (id, path) = (7u64, "/index.html");
/// xray_custom_event!("request {id} for {}", path);
/// xray_custom_event!(&id.to_le_bytes());
/// xray_custom_event!(b"cache miss");
/// ```
#[macro_export]
macro_rules! xray_custom_event {
    ($($payload:tt)+) => {
        if $crate::__private::event_sled() {
            $crate::__private::Payload::log($crate::__private::payload!($($payload)+));
        }
    };
}

#[doc(hidden)]
pub trait Payload {
    fn log(self);
}

impl<T: AsRef<[u8]> + ?Sized> Payload for &T {
    #[inline(always)]
    fn log(self) {
        system::log_bytes(self.as_ref());
    }
}

impl Payload for fmt::Arguments<'_> {
    #[inline(always)]
    fn log(self) {
        match self.as_str() {
            Some(text) => system::log_bytes(text.as_bytes()),
            None => system::log_text(self),
        }
    }
}
