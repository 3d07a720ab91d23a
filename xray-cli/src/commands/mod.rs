//! The subcommands that read logs, one to a file.

pub mod account;
pub mod completions;
pub mod convert;
pub mod diff;
pub mod events;
pub mod extract;
pub mod fdr_dump;
pub mod flamegraph;
pub mod graph;
pub mod graph_diff;
pub mod info;
pub mod replay;
pub mod report;
pub mod slowest;
pub mod stack;
