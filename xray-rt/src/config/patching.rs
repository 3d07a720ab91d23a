//! The types of the interface that turns sleds on and off.

use xray_fmt::FunctionId;

/// The functions that the program asks to patch or unpatch.
#[derive(Clone, Copy)]
#[cfg_attr(not(has_sleds), expect(dead_code))]
pub enum Choice<'a> {
    All,
    One(FunctionId),
    Matching(&'a str),
}

/// A function or block that has sleds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    /// Its number in logs and for handlers. It holds for one build.
    pub id: FunctionId,
    /// Its path, or the name that it was given.
    pub name: String,
    /// Its source file.
    pub file: &'static str,
    /// Its line there.
    pub line: u32,
    /// Each of its polls is an entry and an exit.
    pub is_async: bool,
    /// Its sleds are on.
    pub is_patched: bool,
}

/// How the latest change of sleds went, with the values of LLVM XRay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchingStatus {
    /// None has been tried, or this build has no sleds.
    NotInitialized = 0,
    /// It succeeded.
    Success = 1,
    /// Another thread is making it now. A second change waits for the first.
    Ongoing = 2,
    /// It failed.
    Failed = 3,
}
