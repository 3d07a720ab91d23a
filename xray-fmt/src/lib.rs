//! The records of an FDR (flight data recorder) log, version 5, with a writer and a reader.
//!
//! A log is a [`Header`] and then [`Record`]s, grouped in buffers that each belong to one thread.
//! What FDR has no record for travels in [`Note`]s and [`Argument`] tags, which LLVM passes over.
//! [`Buffers`], [`AnyRecord`] and [`BasicRecord`] also read what older versions and LLVM's basic
//! mode wrote. [`choose_functions`] and [`parse_duration`] read the filters that recorders and
//! readers share.
//!
//! ```
//! use xray_fmt::{Action, FunctionId, Header, Reader, Record, Writer};
//!
//! let function = FunctionId::new(7).unwrap();
//! let mut writer = Writer::new(Vec::new(), &Header::new(1_000_000_000))?;
//! writer.buffer(&[
//!     Record::NewBuffer { thread: 42 },
//!     Record::WallClock { seconds: 1, microseconds: 1 },
//!     Record::NewCpu { cpu: 0, ticks: 5_000 },
//!     Record::Function { action: Action::Entry, function, delta: 0 },
//!     Record::Function { action: Action::Exit, function, delta: 250 },
//! ])?;
//! let log = writer.into_inner();
//!
//! let (header, records) = Reader::open(&log)?;
//! assert_eq!(header.frequency, 1_000_000_000);
//! let exit = Record::Function { action: Action::Exit, function, delta: 250 };
//! assert_eq!(records.last(), Some(Ok(exit)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod argument;
mod basic;
mod buffers;
mod filter;
mod header;
mod legacy;
mod note;
mod pattern;
mod reader;
mod record;
mod writer;

pub use argument::{Argument, AsyncCall};
pub use basic::{BasicRecord, ByteOrder};
pub use buffers::{Buffer, Buffers, Stretch};
pub use filter::{DurationError, Filter, NoMatch, choose_functions, parse_duration};
pub use header::{Format, Header};
pub use legacy::AnyRecord;
pub use note::{Cut, Loss, Moment, Note, NoteError};
pub use reader::{Fault, ReadError, Reader};
pub use record::{Action, FunctionId, Record};
pub use writer::{WriteError, Writer};
