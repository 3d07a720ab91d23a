//! Logging modes with LLVM XRay's lifecycle: select, [`init`], [`crate::patch`], run,
//! [`finalize`], [`flush`], and then perhaps [`init`] again.
//!
//! `xray-fdr` (the flight recorder) and `xray-basic` (the stream) are always registered. A
//! [`crate::Recorder`] is the shorter way to use them; this is for modes of your own, and for
//! programs that are laid out for LLVM XRay.
//!
//! ```
//! use xray_rt::logging;
//!
//! # let directory = tempfile::tempdir()?;
//! # let log = directory.path().join("run.xray");
//! logging::select("xray-fdr")?;
//! logging::init(&format!("func_duration_threshold_us=5 path='{}'", log.display()))?;
//! xray_rt::patch()?;
//! // ... run ...
//! logging::finalize()?;
//! assert!(!log.exists());
//! logging::flush()?;
//! assert!(log.exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod built_in;
mod mode;
mod options;
mod registry;
mod startup;

#[cfg(has_sleds)]
pub(crate) use self::{
    built_in::STREAM_MODE,
    registry::{is_environments_mode_running, restart_in_child, start_for_environment},
};
pub use mode::Mode;
pub use registry::{
    current, finalize, flush, init, install, register, remove, select, state, visit_buffers,
};
#[cfg(has_sleds)]
pub(crate) use startup::Startup;

pub use crate::config::State;
