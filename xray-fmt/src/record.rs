//! Each kind of record, with its encoding next to its decoding.
//!
//! A function record is 8 bytes with bit 0 clear. Any other record is 16 bytes: `kind << 1 | 1`,
//! its fields packed little-endian, then padding. An event's payload follows those 16 bytes.

use std::fmt;

use crate::Fault;

pub(crate) const NEW_BUFFER: u8 = 0;
pub(crate) const NEW_CPU: u8 = 2;
const TSC_WRAP: u8 = 3;
pub(crate) const WALL_CLOCK: u8 = 4;
const CUSTOM_EVENT: u8 = 5;
const CALL_ARGUMENT: u8 = 6;
pub(crate) const BUFFER_EXTENTS: u8 = 7;
const TYPED_EVENT: u8 = 8;
pub(crate) const PID: u8 = 9;

/// The number that stands for a function in a log: 1 to [`FunctionId::MAX`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(u32);

impl FunctionId {
    /// The highest id that a record has room for.
    pub const MAX: u32 = (1 << 28) - 1;

    /// `None` for an id that is too large, or is 0, which LLVM keeps for the root of its graphs.
    #[inline]
    pub const fn new(id: u32) -> Option<Self> {
        if id == 0 || id > Self::MAX { None } else { Some(Self(id)) }
    }

    /// The id as a number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl From<FunctionId> for u64 {
    #[inline(always)]
    fn from(id: FunctionId) -> Self {
        id.0.into()
    }
}

impl fmt::Display for FunctionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a function record says happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The function was called.
    Entry = 0,
    /// It returned or unwound.
    Exit = 1,
    /// It left by a tail call. After a poll of an async function: the call is not finished yet.
    TailExit = 2,
    /// It was called, and [`Record::CallArgument`]s follow.
    EntryWithArguments = 3,
}

impl Action {
    #[inline(always)]
    pub(crate) const fn decode(code: u8) -> Result<Self, Fault> {
        match code {
            0 => Ok(Self::Entry),
            1 => Ok(Self::Exit),
            2 => Ok(Self::TailExit),
            3 => Ok(Self::EntryWithArguments),
            other => Err(Fault::UnknownAction(other)),
        }
    }

    /// Whether a call begins here.
    #[inline]
    pub const fn is_entry(self) -> bool {
        matches!(self, Self::Entry | Self::EntryWithArguments)
    }
}

/// One record. A thread has a running time in ticks: `ticks` fields set it, `delta`s add to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Record<'a> {
    /// A call of `function` begins or ends.
    Function { action: Action, function: FunctionId, delta: u32 },
    /// Opens a buffer, whose other records take `bytes`.
    BufferExtents { bytes: u64 },
    /// The buffer belongs to `thread`.
    NewBuffer { thread: u32 },
    /// Orders the buffer among the others of its thread.
    WallClock { seconds: u64, microseconds: u32 },
    /// The buffer belongs to process `pid`.
    Pid { pid: u32 },
    /// The thread runs on `cpu` from now on.
    NewCpu { cpu: u16, ticks: u64 },
    /// Bridges a pause that is too long for a delta.
    TscWrap { ticks: u64 },
    /// An argument of the entry before it. `tag` is padding to LLVM; see [`crate::Argument`].
    CallArgument { value: u64, tag: [u8; 7] },
    /// Bytes that the program logged.
    CustomEvent { delta: i32, payload: &'a [u8] },
    /// Bytes that the program logged, with a number that says what they are.
    TypedEvent { delta: i32, event_type: u16, payload: &'a [u8] },
}

impl<'a> Record<'a> {
    /// Bytes in a function record.
    pub const FUNCTION_SIZE: usize = 8;
    /// Bytes in any other record, without its payload.
    pub const METADATA_SIZE: usize = 16;
    /// The longest step in time that function records and events can both hold.
    pub const MAX_DELTA: u64 = i32::MAX as u64;

    /// The record without its payload, as a little-endian number of [`Record::head_size`] bytes.
    #[inline(always)]
    pub const fn head(&self) -> u128 {
        let (kind, fields) = match *self {
            Self::Function { action, function, delta } => {
                return (delta as u128) << 32 | (function.0 << 4 | (action as u32) << 1) as u128;
            }
            Self::BufferExtents { bytes } => (BUFFER_EXTENTS, bytes as u128),
            Self::NewBuffer { thread } => (NEW_BUFFER, thread as u128),
            Self::WallClock { seconds, microseconds } => {
                (WALL_CLOCK, seconds as u128 | (microseconds as u128) << 64)
            }
            Self::Pid { pid } => (PID, pid as u128),
            Self::NewCpu { cpu, ticks } => (NEW_CPU, cpu as u128 | (ticks as u128) << 16),
            Self::TscWrap { ticks } => (TSC_WRAP, ticks as u128),
            Self::CallArgument { value, tag: [a, b, c, d, e, f, g] } => {
                let tag = u64::from_le_bytes([a, b, c, d, e, f, g, 0]);
                (CALL_ARGUMENT, value as u128 | (tag as u128) << 64)
            }
            Self::CustomEvent { delta, payload } => (CUSTOM_EVENT, event_fields(delta, payload)),
            Self::TypedEvent { delta, event_type, payload } => {
                (TYPED_EVENT, event_fields(delta, payload) | (event_type as u128) << 64)
            }
        };
        fields << 8 | marker(kind) as u128
    }

    /// Bytes that the record takes without its payload.
    #[inline(always)]
    pub const fn head_size(&self) -> usize {
        match self {
            Self::Function { .. } => Self::FUNCTION_SIZE,
            _ => Self::METADATA_SIZE,
        }
    }

    /// The bytes of an event, or `None` for any other record.
    #[inline(always)]
    pub const fn payload(&self) -> Option<&'a [u8]> {
        match self {
            Self::CustomEvent { payload, .. } | Self::TypedEvent { payload, .. } => Some(payload),
            _ => None,
        }
    }

    /// Bytes that the record takes in a log.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.head_size() + self.payload().map_or(0, <[u8]>::len)
    }

    /// The thread's running time after this record, given the time before it.
    #[inline(always)]
    pub const fn advance(&self, time: u64) -> u64 {
        match *self {
            Self::Function { delta, .. } => time.wrapping_add(delta as u64),
            Self::CustomEvent { delta, .. } | Self::TypedEvent { delta, .. } => {
                time.wrapping_add_signed(delta as i64)
            }
            Self::NewCpu { ticks, .. } | Self::TscWrap { ticks } => ticks,
            _ => time,
        }
    }

    /// Appends the record to `out`.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.head().to_le_bytes()[..self.head_size()]);
        out.extend_from_slice(self.payload().unwrap_or_default());
    }

    /// Reads the record at the start of `bytes`; it takes [`Record::size`] of them.
    #[inline(always)]
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Fault> {
        let word = u64::from_le_bytes(*bytes.first_chunk().ok_or(Fault::CutRecord)?);
        if word & 1 != 0 {
            return Self::decode_metadata(bytes);
        }
        let action = Action::decode(word as u8 >> 1 & 7)?;
        let function = FunctionId::new(word as u32 >> 4).ok_or(Fault::FunctionZero)?;
        Ok(Self::Function { action, function, delta: (word >> 32) as u32 })
    }

    /// The fields of the [`Record::Function`] at the start of `bytes`, if a valid one is there.
    /// Nearly all records are, and a loop over this is faster than one over [`Record::decode`].
    #[inline(always)]
    pub fn decode_function(bytes: &[u8]) -> Option<(Action, FunctionId, u32)> {
        let head: &[u8; Record::FUNCTION_SIZE] = bytes.first_chunk()?;
        match Record::decode(head) {
            Ok(Record::Function { action, function, delta }) => Some((action, function, delta)),
            _ => None,
        }
    }

    /// The same for the fields of a [`Record::CallArgument`].
    #[inline(always)]
    pub fn decode_argument(bytes: &[u8]) -> Option<(u64, [u8; 7])> {
        let head: &[u8; Record::METADATA_SIZE] = bytes.first_chunk()?;
        (head[0] == marker(CALL_ARGUMENT))
            .then(|| (u64::from_le_bytes(field(head, 1)), field(head, 9)))
    }

    #[inline]
    fn decode_metadata(bytes: &'a [u8]) -> Result<Self, Fault> {
        let (head, rest) = bytes.split_first_chunk::<16>().ok_or(Fault::CutRecord)?;
        let u16_at = |at| u16::from_le_bytes(field(head, at));
        let u32_at = |at| u32::from_le_bytes(field(head, at));
        let u64_at = |at| u64::from_le_bytes(field(head, at));
        let delta = u32_at(5) as i32;
        let payload = || rest.get(..u32_at(1) as usize).ok_or(Fault::CutPayload(u32_at(1)));
        Ok(match head[0] >> 1 {
            NEW_BUFFER => Self::NewBuffer { thread: u32_at(1) },
            NEW_CPU => Self::NewCpu { cpu: u16_at(1), ticks: u64_at(3) },
            TSC_WRAP => Self::TscWrap { ticks: u64_at(1) },
            WALL_CLOCK => Self::WallClock { seconds: u64_at(1), microseconds: u32_at(9) },
            CUSTOM_EVENT => Self::CustomEvent { delta, payload: payload()? },
            CALL_ARGUMENT => Self::CallArgument { value: u64_at(1), tag: field(head, 9) },
            BUFFER_EXTENTS => Self::BufferExtents { bytes: u64_at(1) },
            TYPED_EVENT => Self::TypedEvent { delta, event_type: u16_at(9), payload: payload()? },
            PID => Self::Pid { pid: u32_at(1) },
            other => return Err(Fault::UnknownKind(other)),
        })
    }
}

/// The first byte of a metadata record of this kind.
pub(crate) const fn marker(kind: u8) -> u8 {
    kind << 1 | 1
}

#[inline(always)]
const fn event_fields(delta: i32, payload: &[u8]) -> u128 {
    payload.len() as u32 as u128 | (delta as u32 as u128) << 32
}

/// The `N` bytes at offset `at` of a structure of fixed size.
#[inline(always)]
pub(crate) fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("a field lies inside its structure")
}
