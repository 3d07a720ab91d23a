//! All that is particular to x86-64.
//!
//! ```text
//! sled, off      0F 1F 44 00 00     nop
//! sled, on       E9 xx xx xx xx     jmp stub
//!
//! stub           lea  rsp, [rsp - 128]      steps over the red zone
//!                push function id
//!                call trampoline            returns with `ret 136`
//!                jmp  sled + 5
//! ```
//!
//! A sled that called the trampoline itself would write to the stack, and the compiler would then
//! give even a leaf function a frame. A sled changes the flags and no other register.

mod code;
mod compiled;
mod preserve;
#[cfg(test)]
mod record_tests;
#[cfg(test)]
mod register_tests;
mod sled;
mod tail_call;
mod trampoline;

pub use code::{Edge, Jump, STUB_SIZE, stub};
pub use compiled::CompiledSled;
pub use preserve::prepare;
pub use sled::{
    COPY, compiled_table, copies, event_sled, hold, instrumentation_map, patch_lock, stub_room,
};
pub use trampoline::thread_pointer;
