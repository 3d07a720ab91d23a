//! Writes reports for people ([`render`]), and calls in the formats of other tools ([`export`]).
//!
//! The other modules have what those two share: safe text, tables, labels, JSON, and the pipeline
//! that formats on several cores.

mod budget;
mod buffer;
pub mod export;
mod json;
mod labels;
mod notice;
mod notices_of_logs;
mod pipeline;
pub mod render;
mod table;
mod text;

pub use self::notice::Notice;
