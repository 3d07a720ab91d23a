//! What the tests of the whole system share.
//!
//! Tracing is global to a process, so a test gives its traced part to [`Sandbox::run`], which runs
//! it in a new process. Every log that a test opens as a [`Trace`] is checked for balance and, when
//! the test runs under [`rerun_with_llvm_as_judge`], by `llvm-xray` too.

mod confine;
mod judge;
mod running;
mod rustc;
mod sandbox;
pub mod signals;
pub mod snapshots;
mod trace;
mod waiting;
pub mod workload;

pub use confine::without_system_calls;
pub use judge::rerun_with_llvm_as_judge;
pub use running::Running;
pub use rustc::{Workshop, build_cache, runtime_flags, source};
pub use sandbox::{Sandbox, built, cargo, faster_than, stderr, succeed, xray_command};
pub use trace::{Call, Trace};
pub use waiting::{threads_named, time_asleep, wait_until, wait_until_asleep};

/// Adds the test that reruns the other tests of its file, with `llvm-xray` checking their logs.
#[macro_export]
macro_rules! llvm_judges_every_log {
    () => {
        #[test]
        #[ignore = "needs llvm-xray-22"]
        fn llvm_xray_accepts_every_log_and_counts_the_same() {
            $crate::rerun_with_llvm_as_judge();
        }
    };
}
