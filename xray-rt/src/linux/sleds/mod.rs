//! What the macros expand to where there are sleds.
//!
//! The sleds of a plain call lead to the trampolines. Any other sled leads to a branch of Rust,
//! which computes its values only then, and calls [`super::dispatch`].

#![expect(missing_docs, reason = "this is public only for the macros")]

mod argument;
mod future;
mod macros;

pub use core::any::type_name_of_val as name_of;
pub use core::future::Future;
pub use core::option::Option::{None, Some};
pub use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub use self::argument::Loggable;
pub use self::future::{Returns, Traced};
pub use super::arch::{event_sled, hold};
pub use super::dispatch::{enter_first_poll, enter_with};
pub(crate) use super::dispatch::{log_bytes, log_text};
use super::gate::GATE;
pub use super::sled_table::{COPY, Description, ENTRY_SLED, EXIT_SLED};
pub use crate::{
    __call as call, __call_with_arguments as call_with_arguments, __event_type as event_type,
    __traced_sled as sled,
};

/// Stands for one function or type of event. Each use of it is a sled.
pub trait Sled: Copy {
    /// The id, if the sled is patched.
    fn patched(self) -> Option<u32>;

    /// The id, if there is something to log to.
    #[inline(always)]
    fn id(self) -> Option<u32> {
        self.patched().filter(|_| GATE.epoch().is_open())
    }
}

/// Holds the operand of a `?`. One with a destructor is not the result of pure work.
#[inline(always)]
pub fn hold_plain<T>(value: T) -> T {
    if std::mem::needs_drop::<T>() { value } else { hold(value) }
}
