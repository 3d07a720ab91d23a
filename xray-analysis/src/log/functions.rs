//! The functions of a log, numbered densely so that reports can keep them in plain vectors.

use xray_fmt::{FunctionId, Identity, Note, crate_in_name};

/// A function's index in [`crate::Log::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionIndex(pub(crate) u32);

impl FunctionIndex {
    /// The index as a number.
    #[inline(always)]
    pub const fn get(self) -> usize {
        self.0 as usize
    }
}

/// A function that a log names or calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    /// Its id in the log. Where several logs disagree, it is one that no other function has.
    pub id: FunctionId,
    /// Its path, or `#id` if nothing names it. Where several functions have one path, a qualifier
    /// such as `@main.rs:12` follows it.
    pub name: String,
    /// Its source file, or nothing.
    pub file: String,
    /// Its line there, or 0.
    pub line: u32,
    /// Its column there, or 0.
    pub column: u32,
    /// Each of its calls in the log is one poll.
    pub is_async: bool,
    /// The names of its logged arguments.
    pub argument_names: Vec<String>,
    /// The log has a call of it, or counts some that a threshold dropped.
    pub is_called: bool,
    /// Nobody chose to trace it: `cargo xray` has given it the compiler's sleds.
    pub(crate) is_compiled: bool,
    /// Its crate, where that is not the one that its name suggests.
    pub(crate) noted_crate: Option<Box<str>>,
    /// The bytes of the qualifier in `name`.
    qualifier_length: usize,
    /// How many functions of the same path come before it in the source.
    rank: usize,
}

impl Function {
    pub(crate) fn unnamed(id: FunctionId) -> Self {
        let (file, line, column, is_async, argument_names, is_called) = Default::default();
        let (name, qualifier_length, rank) = (format!("#{id}"), 0, 0);
        Self {
            id,
            name,
            file,
            line,
            column,
            is_async,
            argument_names,
            is_called,
            is_compiled: false,
            noted_crate: None,
            qualifier_length,
            rank,
        }
    }

    /// The function that `note` names, if it names one.
    pub(super) fn noted(note: Note<'_>) -> Option<Self> {
        let Note::Function { id, is_async, arguments, line, file, name } = note else {
            return None;
        };
        let (name, file) = (name.to_owned(), file.to_owned());
        let argument_names = arguments.split_terminator(',').map(str::to_owned).collect();
        Some(Self { name, file, line, is_async, argument_names, ..Self::unnamed(id) })
    }

    pub(super) fn qualify(&mut self, qualifier: &str, rank: usize) {
        self.name += qualifier;
        (self.qualifier_length, self.rank) = (qualifier.len(), rank);
    }

    /// What patterns know it by, which has its name without a qualifier.
    pub fn identity(&self) -> Identity<'_> {
        let name = &self.name[..self.name.len() - self.qualifier_length];
        Identity { id: self.id, name, file: &self.file, line: self.line }
    }

    /// The crate that defines it, if the log says so or its name has a path. For C++, that is its
    /// outermost namespace.
    pub fn crate_name(&self) -> Option<&str> {
        self.noted_crate.as_deref().or_else(|| crate_in_name(self.identity().name))
    }

    /// What it has in common with the same function of another build, whose line may differ.
    pub(crate) fn match_key(&self) -> (&str, usize) {
        (self.identity().name, self.rank)
    }

    /// Whether the log or a map gave it a name.
    pub fn is_named(&self) -> bool {
        !self.name.starts_with('#')
    }
}
