//! The records of values that are too long for one.

use crate::record::field;

/// These go on from the types of [`crate::Readiness`].
pub(crate) const CONTINUATION: u8 = 11;
pub(crate) const TEXT: u8 = 12;
pub(crate) const WIDE_UNSIGNED: u8 = 13;
pub(crate) const WIDE_SIGNED: u8 = 14;

/// One record of a long value. [`crate::Value::all_in`] joins them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub(crate) value: u64,
    pub(crate) tag: [u8; 7],
}

impl Part {
    pub(crate) const SIZE: usize = 14;

    pub(crate) fn new(kind: u8, bytes: &[u8]) -> Self {
        let mut padded = [0; Self::SIZE];
        padded[..bytes.len()].copy_from_slice(bytes);
        let mut tag = [kind; 7];
        tag[1..].copy_from_slice(&padded[8..]);
        Self { value: u64::from_le_bytes(field(&padded, 0)), tag }
    }

    pub(crate) fn bytes(self) -> impl Iterator<Item = u8> {
        self.value.to_le_bytes().into_iter().chain(self.tag.into_iter().skip(1))
    }
}
