//! What the macros expand to where there are sleds.
//!
//! The sleds of a plain call lead to the trampolines. Any other sled leads to a branch of Rust,
//! which computes its values only then, and calls [`crate::probe`].

#![expect(missing_docs, reason = "this is public only for the macros")]

mod argument;
mod future;
mod macros;
mod result;
mod returned_future;
mod sled;

pub use core::any::type_name_of_val as name_of;
pub use core::format_args;
pub use core::future::Future;
pub use core::option::Option::{None, Some};
pub use core::result::Result::{Err, Ok};
pub use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub use xray_fmt::ResultKind;

pub use self::argument::{Arguments, Loggable, debug, display, records_for};
pub use self::future::{Returns, Same, Traced};
pub use self::result::{Reporting, run_body};
pub use self::returned_future::{Made, Making, Unwrappable};
pub use self::sled::{Sled, hold_plain};
pub use crate::arch::{COPY, event_sled, hold};
pub use crate::probe::{enter_first_poll, enter_with, log_result};
pub(crate) use crate::probe::{log_bytes, log_text};
pub use crate::sleds::{Description, ENTRY_SLED, EXIT_SLED};
pub use crate::{
    __call as call, __call_with_arguments as call_with_arguments,
    __call_with_sled as call_with_sled, __event_type as event_type, __traced_sled as sled,
};
