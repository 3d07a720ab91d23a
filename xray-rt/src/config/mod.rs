//! Plain types that all the layers share. They are the same on every system.

mod handlers;
mod patching;
mod recording;
mod triggers;

pub use handlers::{
    Argument, ArgumentHandler, CallHandler, CustomEventHandler, EntryKind, Handlers,
    TypedEventHandler,
};
pub use patching::{Choice, Function, PatchingStatus};
pub use recording::{FlightSettings, State, StreamSettings, Summary};
pub use triggers::Triggers;
