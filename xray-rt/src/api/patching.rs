//! Turning sleds on and off.

use xray_fmt::FunctionId;

use crate::config::{Choice, Function, PatchingStatus};
use crate::error::Error;
use crate::{control, lifecycle};

/// Turns every sled into a call of the runtime. A [`crate::Recorder`] does this when it starts.
///
/// Other threads can be running the functions that it patches. While the program's recorders run,
/// it patches only the functions that they selected. With none running, the sleds stay patched
/// until [`unpatch`], whichever recorders come and go.
///
/// ```
/// # use xray_rt::{Recorder, xray};
/// #[xray]
/// fn work() {}
///
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// let recorder = Recorder::stream(&log).start()?;
/// xray_rt::unpatch()?;
/// (0..100).for_each(|_| work()); // The warm-up is not recorded.
/// xray_rt::patch()?;
/// work();
/// assert_eq!(recorder.finish()?.records, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Fails, and patches nothing, if the system does not let the program change its code or if a
/// debugger has a breakpoint on a sled.
pub fn patch() -> Result<(), Error> {
    lifecycle::keep_linked();
    control::set_patched(Choice::All, true).map(drop)
}

/// Turns every sled back into a nop, which pauses all recorders and handlers until [`patch`].
///
/// Calls that are open now are marked as cut in the log.
///
/// # Errors
///
/// As for [`patch`].
pub fn unpatch() -> Result<(), Error> {
    control::set_patched(Choice::All, false).map(drop)
}

/// Patches one of the [`functions`].
///
/// ```
/// #[xray_rt::xray(name = "compact")]
/// fn compact() {}
/// # compact();
///
/// let find = || xray_rt::functions().unwrap().into_iter().find(|it| it.name == "compact");
/// let id = find().unwrap().id;
/// xray_rt::patch_function(id)?;
/// assert!(find().unwrap().is_patched);
/// xray_rt::unpatch_function(id)?;
/// assert!(!find().unwrap().is_patched);
/// # Ok::<(), xray_rt::Error>(())
/// ```
///
/// # Errors
///
/// Fails if there is no such function, or as [`patch`] does.
pub fn patch_function(id: FunctionId) -> Result<(), Error> {
    control::set_patched(Choice::One(id), true).map(drop)
}

/// Unpatches one of the [`functions`].
///
/// # Errors
///
/// As for [`patch_function`].
pub fn unpatch_function(id: FunctionId) -> Result<(), Error> {
    control::set_patched(Choice::One(id), false).map(drop)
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
/// assert_eq!(xray_rt::unpatch_matching("db::open")?, 1);
/// # Ok::<(), xray_rt::Error>(())
/// ```
///
/// # Errors
///
/// Fails if a pattern matches no function, or as [`patch`] does.
pub fn patch_matching(patterns: &str) -> Result<usize, Error> {
    control::set_patched(Choice::Matching(patterns), true)
}

/// Unpatches the functions that match `patterns`, and returns how many they are.
///
/// # Errors
///
/// As for [`patch_matching`].
pub fn unpatch_matching(patterns: &str) -> Result<usize, Error> {
    control::set_patched(Choice::Matching(patterns), false)
}

/// The functions that have sleds, in the order of their ids.
///
/// ```
/// #[xray_rt::xray]
/// fn checkout() {}
/// # checkout();
///
/// let functions = xray_rt::functions()?;
/// let function = functions.iter().find(|it| it.name.ends_with("::checkout")).unwrap();
/// assert_eq!(function.file, file!());
/// assert!(!function.is_async && !function.is_patched);
/// # Ok::<(), xray_rt::Error>(())
/// ```
///
/// # Errors
///
/// Fails where tracing is not supported.
pub fn functions() -> Result<Vec<Function>, Error> {
    control::functions()
}

/// How the latest change of sleds went, on any thread.
///
/// ```
/// use xray_rt::{PatchingStatus, patching_status};
///
/// # #[xray_rt::xray] fn work() {}
/// # work();
/// assert_eq!(patching_status(), PatchingStatus::NotInitialized);
/// xray_rt::patch()?;
/// assert_eq!(patching_status(), PatchingStatus::Success);
/// # Ok::<(), xray_rt::Error>(())
/// ```
pub fn patching_status() -> PatchingStatus {
    control::patching_status()
}
