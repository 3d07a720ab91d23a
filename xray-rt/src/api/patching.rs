//! Turning sleds on and off.

use crate::{Error, FunctionId, system};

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

/// Turns every sled into a call of the runtime. A [`crate::Recorder`] does this when it starts.
///
/// Other threads can be running the very functions that it patches. While recorders run, it patches
/// the functions that they ask for. With none running, the sleds stay patched until [`unpatch`],
/// whichever recorders come and go.
///
/// # Errors
///
/// Fails, and patches nothing, if the system does not let the program change its code or if a
/// debugger has a breakpoint on a sled.
pub fn patch() -> Result<(), Error> {
    system::set_patched(Choice::All, true).map(drop)
}

/// Turns every sled back into a nop, which pauses all recorders and handlers until [`patch`].
///
/// Calls that are open now are marked as cut in the log.
///
/// # Errors
///
/// As for [`patch`].
pub fn unpatch() -> Result<(), Error> {
    system::set_patched(Choice::All, false).map(drop)
}

/// Patches one of the [`functions`].
///
/// # Errors
///
/// Fails if there is no such function, or as [`patch`] does.
pub fn patch_function(id: FunctionId) -> Result<(), Error> {
    system::set_patched(Choice::One(id), true).map(drop)
}

/// Unpatches one of the [`functions`].
///
/// # Errors
///
/// As for [`patch_function`].
pub fn unpatch_function(id: FunctionId) -> Result<(), Error> {
    system::set_patched(Choice::One(id), false).map(drop)
}

/// Patches the functions that match `patterns`, and returns how many they are.
///
/// Patterns are separated by commas and have `*` and `?`. Each matches a whole name or its end
/// from any `::` on, with or without generic arguments. One that begins with `!` excludes.
///
/// ```
/// #[xray_rt::xray]
/// mod db {
///     pub fn open() {}
///     pub fn ping() {}
/// }
/// # db::open(); db::ping();
/// assert_eq!(xray_rt::patch_matching("db::*, !ping")?, 1);
/// # Ok::<(), xray_rt::Error>(())
/// ```
///
/// # Errors
///
/// Fails if a pattern matches no function, or as [`patch`] does.
pub fn patch_matching(patterns: &str) -> Result<usize, Error> {
    system::set_patched(Choice::Matching(patterns), true)
}

/// Unpatches the functions that match `patterns`, and returns how many they are.
///
/// # Errors
///
/// As for [`patch_matching`].
pub fn unpatch_matching(patterns: &str) -> Result<usize, Error> {
    system::set_patched(Choice::Matching(patterns), false)
}

/// The functions that have sleds, in the order of their ids.
///
/// # Errors
///
/// Fails where tracing is not supported.
pub fn functions() -> Result<Vec<Function>, Error> {
    system::functions()
}

/// How the latest change of sleds went, on any thread.
pub fn patching_status() -> PatchingStatus {
    system::patching_status()
}
