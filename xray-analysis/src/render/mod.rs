//! Writes reports as text, for people and for programs.
//!
//! Names and payloads come from traced programs, so each format has one function that they pass
//! through, after which they cannot be taken for its syntax.

pub mod account;
mod table;
mod text;

pub use self::table::Palette;
pub use self::text::{Count, Text};
