//! The types of the functions that a program can have its sleds call.

use xray_fmt::{AsyncCall, FunctionId};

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

/// A logged argument, as an [`ArgumentHandler`] gets it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// A floating-point number, or the nearest one to an integer that does not fit in 64 bits.
    Float(f64),
    /// A truth value.
    Bool(bool),
    /// A character.
    Char(char),
    /// An address.
    Pointer(u64),
    /// The length of a string, slice or collection, or of the text that `%` or `?` logs.
    Length(u64),
    /// Links the polls of an async call in a log. No handler gets it.
    Poll {
        /// The call that is polled.
        call: AsyncCall,
        /// Polls of it before this one.
        number: u16,
    },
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
    /// See [`crate::set_handler`].
    pub call: Option<CallHandler>,
    /// See [`crate::set_argument_handler`].
    pub arguments: Option<ArgumentHandler>,
    /// See [`crate::set_custom_event_handler`].
    pub custom_event: Option<CustomEventHandler>,
    /// See [`crate::set_typed_event_handler`].
    pub typed_event: Option<TypedEventHandler>,
}
