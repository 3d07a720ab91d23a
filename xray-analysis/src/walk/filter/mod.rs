//! Chooses the calls and events that a report is about.
//!
//! A filter only hides. The duration, self time and callers of a call that is shown stay true.

mod apply;
mod argument;
mod marker;
mod marks;
mod options;
mod pattern;
mod roots;
mod selection;
mod when;

pub use self::options::ViewFilter;
pub(crate) use self::pattern::functions as chosen_functions;
pub(crate) use self::roots::Roots;
pub(crate) use self::selection::Selection;
pub use self::when::{When, WhenError};
