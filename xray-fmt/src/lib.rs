//! The records of an FDR (flight data recorder) log, version 5. A [`Framer`] writes them.
//!
//! A log is a [`Header`] and then [`Record`]s, grouped in buffers that each belong to one thread.
//! What FDR has no record for travels in [`Note`]s and [`Argument`] tags, which LLVM passes over.
//! [`Buffers`], [`AnyRecord`] and [`BasicRecord`] also read what older versions and LLVM's basic
//! mode wrote. [`choose_functions`], [`parse_duration`] and [`parse_size`] read what users type
//! for both recorders and readers.

#![forbid(unsafe_code)]

mod argument;
mod basic;
mod budget;
mod buffers;
mod compiled;
mod crates;
mod fault;
mod filter;
mod framer;
mod header;
mod instr_map;
mod legacy;
mod note;
mod part;
mod pattern;
mod qualifier;
mod readiness;
mod record;
mod units;
mod value;

pub use argument::{Argument, AsyncCall};
pub use basic::{BasicRecord, ByteOrder};
pub use budget::{Budget, BudgetError};
pub use buffers::{Buffer, Buffers, Stretch};
pub use compiled::{CompiledTable, SledRole};
pub use crates::crate_in_name;
pub use fault::Fault;
pub use filter::{Filter, Match, NoMatch, choose_functions, match_functions};
pub use framer::Framer;
pub use header::{Format, Header};
pub use instr_map::instr_map_ids;
pub use legacy::AnyRecord;
pub use note::{Cut, Loss, Moment, Note, NoteError, ResultKind, Usage};
pub use part::Part;
pub use qualifier::{Identity, PARTIAL_SUFFIX, POLLS_SUFFIX, qualifiers};
pub use readiness::Readiness;
pub use record::{Action, FunctionId, Record};
pub use units::{DurationError, SizeError, parse_duration, parse_size};
pub use value::{ShortText, Value};
