//! How a call ended.

use std::fmt;

use serde::ser::{Serialize, SerializeStruct, Serializer};
use xray_fmt::ResultKind;

/// A panic, or what `#[xray(err, ret)]` logged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallResult {
    /// Which of those it is.
    pub kind: ResultKind,
    /// The error or the value, ending in `…` if it was truncated. It is empty for a panic.
    pub text: String,
}

impl fmt::Display for CallResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ResultKind::Value => write!(f, "returned {}", self.text),
            ResultKind::Error => write!(f, "failed: {}", self.text),
            ResultKind::Panic => f.write_str("panicked"),
        }
    }
}

impl Serialize for CallResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("CallResult", 2)?;
        object.serialize_field("kind", &self.kind.to_string())?;
        object.serialize_field("text", &self.text)?;
        object.end()
    }
}

/// How many calls failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failures {
    /// They returned `Err`, and have `#[xray(err)]`.
    pub errors: u64,
    /// A panic unwound them.
    pub panics: u64,
}

impl Failures {
    #[inline(always)]
    pub(crate) fn count(&mut self, result: Option<&CallResult>) {
        match result.map(|result| result.kind) {
            Some(ResultKind::Error) => self.errors += 1,
            Some(ResultKind::Panic) => self.panics += 1,
            Some(ResultKind::Value) | None => {}
        }
    }
}

impl std::ops::AddAssign for Failures {
    fn add_assign(&mut self, other: Self) {
        self.errors += other.errors;
        self.panics += other.panics;
    }
}
