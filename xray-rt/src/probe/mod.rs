//! What a patched sled reaches: the gate, the thread's state, and the handlers.
//!
//! All of it runs inside traced functions, so it neither allocates nor waits for a lock. It knows
//! the layers above it only through [`hooks`].

pub mod compiled;
mod dispatch;
mod embassy;
mod formatting;
mod gate;
pub mod handlers;
pub mod hooks;
mod per_process;
mod poll;
mod recording;
mod state;
pub mod thread;
mod waker;

pub use dispatch::{
    enter_first_poll, enter_with, entry, exit, log_bytes, log_result, log_text, settle_after_fork,
};
pub use formatting::unless_nested;
pub use gate::{Epoch, GATE, Gate};
pub use per_process::{Generation, PerProcess};
pub use poll::{PollState, WakerRoom};
pub use recording::{note_thread_name, take_all_producers};
pub use state::State;
pub use waker::WakeState;
