//! Machine code. Each CPU has a folder that exports the same names; `build.rs` lists the CPUs.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
