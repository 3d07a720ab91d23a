//! What the macros expand to where there are no sleds. The attribute expands to nothing there.

pub use crate::{__call as call, __event_type as event_type};

#[doc(hidden)]
#[macro_export]
macro_rules! __call {
    ($($description:tt)*) => {
        ()
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __event_type {
    ($name:literal) => {
        ::core::option::Option::None
    };
}

#[doc(hidden)]
#[inline(always)]
pub fn hold<T>(value: T) -> T {
    value
}

#[doc(hidden)]
#[inline(always)]
pub fn event_sled() -> bool {
    false
}

pub(crate) fn log_bytes(_: Option<(u16, &'static str)>, _: &[u8]) {}

pub(crate) fn log_text(_: Option<(u16, &'static str)>, _: core::fmt::Arguments<'_>) {}
