//! What depends on the CPU. Each CPU's file exports the same names.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "portable.rs")]
mod cpu;

pub use cpu::*;
