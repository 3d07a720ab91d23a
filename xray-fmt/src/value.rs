//! Logged values as the program gave them. Text and 128-bit integers are too long for one argument
//! record, so each is a run of [`Argument::Part`]s.

use std::fmt::{self, Write};

use crate::Argument;
use crate::part::{CONTINUATION, Part, TEXT, WIDE_SIGNED, WIDE_UNSIGNED};

/// Added to the length of a text that was truncated.
const TRUNCATED: u8 = 0x80;
/// A text's length, its bytes, and the hash of its rest.
const LONGEST_RUN: usize = Value::MAX_TEXT_PARTS * Part::SIZE;

const FNV_OFFSET: u32 = 0x811C_9DC5;
const FNV_PRIME: u32 = 0x0100_0193;

/// The start of some text, in whole characters. It is written through [`fmt::Write`], which never
/// fails and never allocates. Its `Display` ends in `…` if it was truncated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortText {
    bytes: [u8; Self::SIZE],
    len: u8,
    /// A hash of what did not fit, which tells long ids with the same start apart.
    rest: Option<u32>,
}

impl ShortText {
    /// The most bytes that are kept.
    pub const SIZE: usize = 64;
    /// No text.
    pub const EMPTY: Self = Self { bytes: [0; Self::SIZE], len: 0, rest: None };
    /// Text of which nothing is known.
    pub const UNKNOWN: Self = Self { rest: Some(0), ..Self::EMPTY };

    /// As much of `text` as fits.
    pub fn new(text: impl fmt::Display) -> Self {
        let mut this = Self::EMPTY;
        if write!(this, "{text}").is_err() {
            this.rest = Self::UNKNOWN.rest;
        }
        this
    }

    /// The part that was kept.
    pub fn kept(&self) -> &str {
        valid_start(&self.bytes[..self.len.into()])
    }

    /// Whether there was more.
    pub fn is_truncated(&self) -> bool {
        self.rest.is_some()
    }

    /// `bytes` can be the start of a run whose other records are missing.
    fn decode(bytes: &[u8]) -> Self {
        let [header, bytes @ ..] = bytes else { return Self::UNKNOWN };
        let len = usize::from(header & !TRUNCATED);
        let mut text = Self::new(valid_start(&bytes[..len.min(bytes.len())]));
        if header & TRUNCATED != 0 || usize::from(text.len) != len {
            let hash = bytes.get(len..).and_then(<[u8]>::first_chunk);
            text.rest = hash.map(|&hash| u32::from_le_bytes(hash)).or(Self::UNKNOWN.rest);
        }
        text
    }
}

fn valid_start(bytes: &[u8]) -> &str {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

impl Write for ShortText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = if self.is_truncated() { &mut [] } else { &mut self.bytes[self.len.into()..] };
        let (fits, rest) = text.as_bytes().split_at(text.floor_char_boundary(room.len()));
        room[..fits.len()].copy_from_slice(fits);
        self.len += fits.len() as u8;
        if !rest.is_empty() {
            let step = |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(FNV_PRIME);
            self.rest = Some(rest.iter().fold(self.rest.unwrap_or(FNV_OFFSET), step));
        }
        Ok(())
    }
}

impl fmt::Display for ShortText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kept(), if self.is_truncated() { "…" } else { "" })
    }
}

/// One logged argument, whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// Anything that fits in one record.
    Plain(Argument),
    /// A `u128` that does not fit in 64 bits.
    WideUnsigned(u128),
    /// An `i128` that does not.
    WideSigned(i128),
    /// What `Display` or `Debug` wrote.
    Text(ShortText),
}

impl Value {
    /// The most records that a text takes.
    pub const MAX_TEXT_PARTS: usize = (1 + ShortText::SIZE + 4).div_ceil(Part::SIZE);
    /// The most that any other value takes.
    pub const MAX_NUMBER_PARTS: usize = size_of::<u128>().div_ceil(Part::SIZE);

    /// Writes its records to the start of `out`, which must have room. Returns their number.
    #[inline(always)]
    pub fn encode(&self, out: &mut [Argument]) -> usize {
        match self {
            Self::Plain(argument) => {
                out[0] = *argument;
                1
            }
            Self::WideUnsigned(number) => encode_run(WIDE_UNSIGNED, &number.to_le_bytes(), out),
            Self::WideSigned(number) => encode_run(WIDE_SIGNED, &number.to_le_bytes(), out),
            Self::Text(text) => encode_text(text, out),
        }
    }

    /// The values that `arguments` hold. One whose last records are missing is truncated text.
    pub fn all_in(arguments: &[Argument]) -> impl Iterator<Item = Self> {
        let runs = arguments.chunk_by(|first, next| match (first, next) {
            (Argument::Part(_), Argument::Part(next)) => next.tag[0] == CONTINUATION,
            _ => false,
        });
        runs.map(|run| match run[0] {
            Argument::Part(first) => decode_run(first.tag[0], run),
            plain => Self::Plain(plain),
        })
    }
}

fn encode_text(text: &ShortText, out: &mut [Argument]) -> usize {
    let (mut bytes, len) = ([0; LONGEST_RUN], usize::from(text.len));
    bytes[0] = text.len | if text.is_truncated() { TRUNCATED } else { 0 };
    bytes[1..=ShortText::SIZE].copy_from_slice(&text.bytes);
    bytes[1 + len..][..4].copy_from_slice(&text.rest.unwrap_or(0).to_le_bytes());
    encode_run(TEXT, &bytes[..1 + len + if text.is_truncated() { 4 } else { 0 }], out)
}

fn encode_run(kind: u8, bytes: &[u8], out: &mut [Argument]) -> usize {
    for (index, bytes) in bytes.chunks(Part::SIZE).enumerate() {
        out[index] = Argument::Part(Part::new(if index == 0 { kind } else { CONTINUATION }, bytes));
    }
    bytes.len().div_ceil(Part::SIZE)
}

fn decode_run(kind: u8, run: &[Argument]) -> Value {
    let parts = run.iter().filter_map(|it| match it {
        Argument::Part(part) => Some(part.bytes()),
        _ => None,
    });
    let mut buffer = [0; LONGEST_RUN];
    let len = buffer.iter_mut().zip(parts.flatten()).map(|(to, byte)| *to = byte).count();
    match (kind, buffer[..len].first_chunk()) {
        (TEXT, _) => Value::Text(ShortText::decode(&buffer[..len])),
        (WIDE_UNSIGNED, Some(&bytes)) => Value::WideUnsigned(u128::from_le_bytes(bytes)),
        (WIDE_SIGNED, Some(&bytes)) => Value::WideSigned(i128::from_le_bytes(bytes)),
        _ => Value::Text(ShortText::UNKNOWN),
    }
}

impl From<u128> for Value {
    #[inline]
    fn from(number: u128) -> Self {
        let narrow = number.try_into().map(Argument::Unsigned);
        narrow.map_or(Self::WideUnsigned(number), Self::Plain)
    }
}

impl From<i128> for Value {
    #[inline]
    fn from(number: i128) -> Self {
        number.try_into().map(Argument::Signed).map_or(Self::WideSigned(number), Self::Plain)
    }
}
