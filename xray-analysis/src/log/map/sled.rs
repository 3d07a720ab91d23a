//! The entries of a map. A sled is a place in the code where a tracer can patch in a call.

use serde::Deserialize;

/// What a sled logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names are those of the format")]
pub enum SledKind {
    FunctionEnter,
    FunctionExit,
    TailExit,
    LogArgsEnter,
    CustomEvent,
    TypedEvent,
}

impl SledKind {
    /// Each kind and its name in YAML, at the index that stands for it in an ELF file.
    pub(crate) const ALL: [(Self, &str); 6] = [
        (Self::FunctionEnter, "function-enter"),
        (Self::FunctionExit, "function-exit"),
        (Self::TailExit, "tail-exit"),
        (Self::LogArgsEnter, "log-args-enter"),
        (Self::CustomEvent, "custom-event"),
        (Self::TypedEvent, "typed-event"),
    ];
}

/// One entry of a map.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct MapSled {
    /// The id of its function.
    pub id: u32,
    /// Its address.
    pub address: u64,
    /// The address of its function.
    pub function: u64,
    /// What it logs.
    pub kind: SledKind,
    /// Its function was instrumented by an attribute, and not for its size.
    pub always_instrument: bool,
    /// The version of its entry.
    #[serde(default)]
    pub version: u8,
    #[serde(default)]
    pub(super) function_name: Option<String>,
}

/// What a map knows of a function.
#[derive(Clone, Debug, Default)]
pub struct Symbol {
    /// Its name, if the file has one for it.
    pub name: Option<String>,
    /// Its source file, or nothing without debug information.
    pub file: String,
    /// Its line there, or 0.
    pub line: u32,
    pub(crate) column: u32,
}
