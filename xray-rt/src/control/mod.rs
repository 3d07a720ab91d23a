//! Decides which sleds are patched, and which arena the threads record into.

mod budget;
mod claim;
mod controller;
mod program;
mod selection;
mod toggle;

pub use budget::inherit as inherit_budget;
pub use claim::Claim;
pub use controller::{announce_settled, is_any_sled_patched, patching_status, with_controller};
pub use program::{change_handlers, functions, set_patched};
pub use selection::Owner;
