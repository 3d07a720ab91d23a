//! The types of logged arguments, kept in the padding of their records.

use crate::Record;
use crate::part::{CONTINUATION, Part, WIDE_SIGNED};
use crate::record::field;

const UNSIGNED: u8 = 0;
const SIGNED: u8 = 1;
const FLOAT: u8 = 2;
const BOOL: u8 = 3;
const CHAR: u8 = 4;
const POINTER: u8 = 5;
const LENGTH: u8 = 6;
const POLL: u8 = 7;
const JOINED_POLL: u8 = 8;

/// Tells one call of an async function from all its other calls, on whichever thread it is polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AsyncCall {
    /// When its first recorded poll began, in ticks.
    pub started: u64,
    /// A number that tells it from other calls that began at the same tick.
    pub origin: u32,
    /// The call was polled before that, unrecorded, so its true start is unknown.
    pub joined: bool,
}

/// The meaning of a [`Record::CallArgument`] in a log that opens with [`crate::Note::Log`].
/// Other writers leave junk where the tag is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// A floating-point number.
    Float(f64),
    /// A truth value.
    Bool(bool),
    /// A character.
    Char(char),
    /// An address.
    Pointer(u64),
    /// The length of a string, slice or collection.
    Length(u64),
    /// A piece of a text or of a 128-bit integer. [`crate::Value::all_in`] joins the pieces.
    Part(Part),
    /// Comes first after each entry of an async function, to link the polls of one call.
    Poll {
        /// The call that is polled.
        call: AsyncCall,
        /// Polls of it before this one, recorded or not; see [`Argument::next_poll`].
        number: u16,
    },
}

impl Argument {
    /// The number of the poll after poll `number`. It wraps to 1, so that 0 is always the first.
    #[inline]
    pub const fn next_poll(number: u16) -> u16 {
        if number == u16::MAX { 1 } else { number + 1 }
    }

    /// The record that holds this argument.
    #[inline(always)]
    pub fn to_record(self) -> Record<'static> {
        let (value, tag) = match self {
            Self::Unsigned(value) => (value, UNSIGNED.into()),
            Self::Signed(value) => (value as u64, SIGNED.into()),
            Self::Float(value) => (value.to_bits(), FLOAT.into()),
            Self::Bool(value) => (value.into(), BOOL.into()),
            Self::Char(value) => (value.into(), CHAR.into()),
            Self::Pointer(value) => (value, POINTER.into()),
            Self::Length(value) => (value, LENGTH.into()),
            Self::Part(Part { value, tag }) => return Record::CallArgument { value, tag },
            Self::Poll { call, number } => {
                let kind = if call.joined { JOINED_POLL } else { POLL };
                let tag = u64::from(kind) | u64::from(call.origin) << 8 | u64::from(number) << 40;
                (call.started, tag)
            }
        };
        Record::CallArgument { value, tag: field(&u64::to_le_bytes(tag), 0) }
    }

    /// Reads the fields of a [`Record::CallArgument`]. An unknown tag gives the bare value.
    #[inline(always)]
    pub fn from_fields(value: u64, tag: [u8; 7]) -> Self {
        match tag[0] {
            SIGNED => Self::Signed(value as i64),
            FLOAT => Self::Float(f64::from_bits(value)),
            BOOL => Self::Bool(value != 0),
            CHAR => char::from_u32(value as u32).map_or(Self::Unsigned(value), Self::Char),
            POINTER => Self::Pointer(value),
            LENGTH => Self::Length(value),
            kind @ (POLL | JOINED_POLL) => {
                let origin = u32::from_le_bytes(field(&tag, 1));
                let call = AsyncCall { started: value, origin, joined: kind == JOINED_POLL };
                Self::Poll { call, number: u16::from_le_bytes(field(&tag, 5)) }
            }
            CONTINUATION..=WIDE_SIGNED => Self::Part(Part { value, tag }),
            _ => Self::Unsigned(value),
        }
    }
}
