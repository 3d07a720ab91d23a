//! Notes: what a log says about itself.
//!
//! A note is a typed event of type 0, the one type that does not leak into the records after it
//! in `llvm-xray convert`. Its payload is UTF-8, so that `llvm-xray fdr-dump` shows it: a keyword
//! and fields, separated by tabs. Only the last field can hold a tab.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::{Argument, AsyncCall, FunctionId, Record};

/// Declares an enum whose variants are written as keywords.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            /// Every variant, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $word,)* })
            }
        }

        impl FromStr for $name {
            type Err = NoteError;

            fn from_str(word: &str) -> Result<Self, NoteError> {
                match word { $($word => Ok(Self::$variant),)* _ => Err(NoteError::Malformed) }
            }
        }
    };
}

keywords! {
    /// Why only a part of a call was seen.
    Cut {
        /// Its entry was not recorded. It stands in the log at its exit, with no length.
        Start = "start",
        /// It was still running when the log, or its thread, ended.
        End = "end",
        /// Its function was unpatched meanwhile. It ends at its thread's last record before that.
        Toggle = "toggle",
        /// Its exit was lost or never ran. It ends at its thread's last record before that.
        Lost = "lost",
    }
}

keywords! {
    /// Why entries, exits or events are missing from a log.
    Loss {
        /// The flight recorder had written newer ones over them.
        Overwritten = "overwritten",
        /// A stream's disk stalled for longer than threads wait.
        Stalled = "stalled",
        /// They came after the log reached its size limit.
        SizeLimit = "size-limit",
        /// They came from a signal handler that had interrupted the recording of another.
        Reentered = "reentered",
        /// They were nested deeper than the limit.
        TooDeep = "too-deep",
        /// Their thread had no buffer: there were too many threads, or it had all but ended.
        NoBuffer = "no-buffer",
    }
}

keywords! {
    /// How a call ended, if the log says.
    ResultKind {
        /// It returned a value that it was asked to log.
        Value = "value",
        /// It returned `Err`.
        Error = "error",
        /// A panic unwound it.
        Panic = "panic",
    }
}

/// One moment on both the log's clock and the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// The log's clock.
    pub ticks: u64,
    /// Nanoseconds since 1970, UTC.
    pub unix_nanos: u64,
}

/// What a thread used in one stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// When the stretch began, in ticks.
    pub since: u64,
    /// Its time on a CPU.
    pub cpu_nanos: u64,
    /// The times that it went to sleep in the kernel.
    pub sleeps: u64,
    /// The times that it was taken off its CPU while it could run.
    pub preemptions: u64,
    /// Its page faults, without those in the tracer's buffers.
    pub page_faults: u64,
}

/// Why a payload was not read as a note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoteError {
    /// The keyword is unknown, or a field is missing or wrong.
    #[error("a note is malformed")]
    Malformed,
    /// The log's notes have this version, which is too new.
    #[error(
        "the log's notes have version {0}, and this xray reads up to version {known}: upgrade xray",
        known = Note::VERSION
    )]
    Version(u32),
}

/// A note. Its `Display` is its payload, and does not allocate. A last field of text can be left
/// empty, and written after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Note<'a> {
    /// The first note, which tells our logs from others: recording began at `start`.
    Log { start: Moment, host: &'a str, program: &'a str },
    /// Names a function. `arguments` has the names of its logged arguments, separated by commas.
    Function {
        id: FunctionId,
        is_async: bool,
        arguments: &'a str,
        line: u32,
        file: &'a str,
        name: &'a str,
    },
    /// The functions have the compiler's sleds, but for those with these ids, separated by spaces.
    Compiled { except: &'a str },
    /// The function is defined in this crate, which is not the one that its name suggests.
    Crate { function: FunctionId, name: &'a str },
    /// The budget unpatched the function at the time `from`, so its calls are missing until `until`,
    /// or from then on. A later note with the same function and `from` replaces this one.
    Dropped { function: FunctionId, from: u64, until: Option<u64> },
    /// The id that all logs of one `xray record` share.
    Run(&'a str),
    /// Names a type of typed event.
    EventType { id: u16, name: &'a str },
    /// Something that each report should pass on, such as why nothing was recorded.
    Remark(&'a str),
    /// This many entries, exits and events are missing.
    Loss { cause: Loss, records: u64 },
    /// The last note. A log without it was cut short.
    End(Moment),
    /// Opens the records of a thread with this name. Its time is not that of any event.
    Thread(&'a str),
    /// The thread's next exits, this many, each end a cut call.
    Cut { cause: Cut, calls: u32 },
    /// The thread's records from here to [`Note::Known`] are missing. The entries in between are
    /// true, and are those of the calls that were open at the end of the gap.
    Unknown,
    /// Ends what [`Note::Unknown`] began.
    Known,
    /// The thread's next event had this many bytes, and not the number that it has in the log:
    /// a long payload is cut to a limit, and an empty one, which LLVM refuses, gets one filler byte.
    PayloadSize(u64),
    /// The future of an async call was dropped unfinished; `next_poll` numbers the poll not made.
    Cancelled { function: FunctionId, call: AsyncCall, next_poll: u16 },
    /// Since the thread's previous such note, a threshold of this many ticks dropped calls.
    /// `counts` has `id:count` pairs, separated by spaces; [`Note::short_counts`] reads them.
    Short { threshold: u64, counts: &'a str },
    /// The tracer itself held the thread for this many ticks, which end at the note's time.
    Stall(u64),
    /// How the thread's innermost open call is about to end. A later such note replaces it.
    Result { kind: ResultKind, text: &'a str },
    /// The thread has this name from now on.
    Renamed(&'a str),
    /// Another reading of both clocks.
    Clock(Moment),
    /// Threads measured their use of the CPU at their first record after each period of this many
    /// nanoseconds. A thread ran throughout any period that has no [`Note::Usage`].
    Sampled(u64),
    /// What the thread used, up to the note's time.
    Usage(Usage),
    /// At the time `ticks`, a watcher saw the thread asleep in the system call `call`. `detail` is
    /// the call's file, the address of its futex, or empty. `call` is `running` if the thread was on
    /// a CPU or waiting for one, and `fault` if it was asleep outside a system call.
    Seen { ticks: u64, call: &'a str, detail: &'a str },
    /// Between two times, the cgroup's CPU quota held its threads back for this many nanoseconds.
    Throttled { from: u64, to: u64, nanos: u64 },
    /// An async call was waiting between polls when the log ended. `parent` is the start and the
    /// origin of the async call that first polled it. `arguments` has the [`Record::head`] of each
    /// logged argument in 32 hex digits, separated by spaces; [`Note::pending_arguments`] reads them.
    Pending {
        function: FunctionId,
        call: AsyncCall,
        next_poll: u16,
        parent: Option<(u64, u32)>,
        arguments: &'a str,
    },
}

impl<'a> Note<'a> {
    /// The type of the typed events that hold notes.
    pub const EVENT_TYPE: u16 = 0;
    /// The thread of the buffers whose notes are about the whole log. No real thread has this id.
    pub const LOG_THREAD: u32 = 0;
    /// The version of the notes, which [`Note::Log`] carries. Earlier ones are read too.
    pub const VERSION: u32 = 2;

    /// Reads the payload of a typed event of type [`Note::EVENT_TYPE`].
    pub fn parse(payload: &'a [u8]) -> Result<Self, NoteError> {
        let mut fields = Fields(str::from_utf8(payload).map_err(|_| NoteError::Malformed)?);
        Ok(match fields.text() {
            "xray" => match fields.parse()? {
                1..=Self::VERSION => {
                    Self::Log { start: fields.moment()?, host: fields.text(), program: fields.0 }
                }
                other => return Err(NoteError::Version(other)),
            },
            "function" => Self::Function {
                id: fields.function()?,
                is_async: fields.parse()?,
                arguments: fields.text(),
                line: fields.parse()?,
                file: fields.text(),
                name: fields.0,
            },
            "compiled" => Self::Compiled { except: fields.0 },
            "crate" => Self::Crate { function: fields.function()?, name: fields.0 },
            "dropped" => Self::Dropped {
                function: fields.function()?,
                from: fields.parse()?,
                until: if fields.0.is_empty() { None } else { Some(fields.parse()?) },
            },
            "run" => Self::Run(fields.0),
            "event-type" => Self::EventType { id: fields.parse()?, name: fields.0 },
            "remark" => Self::Remark(fields.0),
            "loss" => Self::Loss { cause: fields.parse()?, records: fields.parse()? },
            "end" => Self::End(fields.moment()?),
            "thread" => Self::Thread(fields.0),
            "cut" => Self::Cut { cause: fields.parse()?, calls: fields.parse()? },
            "unknown" => Self::Unknown,
            "known" => Self::Known,
            "payload-size" => Self::PayloadSize(fields.parse()?),
            "cancelled" => Self::Cancelled {
                function: fields.function()?,
                call: fields.call()?,
                next_poll: fields.parse()?,
            },
            "short" => Self::Short { threshold: fields.parse()?, counts: fields.text() },
            "stall" => Self::Stall(fields.parse()?),
            "result" => Self::Result { kind: fields.parse()?, text: fields.0 },
            "renamed" => Self::Renamed(fields.0),
            "sampled" => Self::Sampled(fields.parse()?),
            "usage" => Self::Usage(Usage {
                since: fields.parse()?,
                cpu_nanos: fields.parse()?,
                sleeps: fields.parse()?,
                preemptions: fields.parse()?,
                page_faults: fields.parse()?,
            }),
            "seen" => Self::Seen { ticks: fields.parse()?, call: fields.text(), detail: fields.0 },
            "throttled" => Self::Throttled {
                from: fields.parse()?,
                to: fields.parse()?,
                nanos: fields.parse()?,
            },
            "clock" => Self::Clock(fields.moment()?),
            "pending" => Self::Pending {
                function: fields.function()?,
                call: fields.call()?,
                next_poll: fields.parse()?,
                parent: match fields.text() {
                    "" => None,
                    parent => Some(pair(parent).ok_or(NoteError::Malformed)?),
                },
                arguments: fields.text(),
            },
            _ => return Err(NoteError::Malformed),
        })
    }

    /// Whether `payload` has the keyword of a [`Note::Function`]. This is much quicker than parsing.
    pub fn names_function(payload: &[u8]) -> bool {
        payload.starts_with(b"function\t")
    }

    /// The functions and their numbers of calls in the `counts` of a [`Note::Short`], passing over
    /// any that is malformed.
    pub fn short_counts(counts: &str) -> impl Iterator<Item = (FunctionId, u64)> {
        let pairs = counts.split(' ').filter_map(pair);
        pairs.filter_map(|(id, count)| Some((FunctionId::new(id)?, count)))
    }

    /// The values in the `arguments` of a [`Note::Pending`], up to the first that is malformed.
    pub fn pending_arguments(arguments: &str) -> impl Iterator<Item = Argument> {
        arguments.split_whitespace().map_while(|digits| {
            let head = u128::from_str_radix(digits, 16).ok()?.to_le_bytes();
            Record::decode_argument(&head).map(|(value, tag)| Argument::from_fields(value, tag))
        })
    }
}

impl Display for Note<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Log { start: Moment { ticks, unix_nanos }, host, program } => {
                let (version, host) = (Self::VERSION, NoTabs(host));
                write!(f, "xray\t{version}\t{ticks}\t{unix_nanos}\t{host}\t{program}")
            }
            Self::Function { id, is_async, arguments, line, file, name } => {
                let (arguments, file) = (NoTabs(arguments), NoTabs(file));
                write!(f, "function\t{id}\t{is_async}\t{arguments}\t{line}\t{file}\t{name}")
            }
            Self::Compiled { except } => write!(f, "compiled\t{except}"),
            Self::Crate { function, name } => write!(f, "crate\t{function}\t{name}"),
            Self::Dropped { function, from, until } => {
                write!(f, "dropped\t{function}\t{from}\t")?;
                until.map_or(Ok(()), |until| until.fmt(f))
            }
            Self::Run(id) => write!(f, "run\t{id}"),
            Self::EventType { id, name } => write!(f, "event-type\t{id}\t{name}"),
            Self::Remark(text) => write!(f, "remark\t{text}"),
            Self::Loss { cause, records } => write!(f, "loss\t{cause}\t{records}"),
            Self::End(Moment { ticks, unix_nanos }) => write!(f, "end\t{ticks}\t{unix_nanos}"),
            Self::Thread(name) => write!(f, "thread\t{name}"),
            Self::Cut { cause, calls } => write!(f, "cut\t{cause}\t{calls}"),
            Self::Unknown => f.write_str("unknown"),
            Self::Known => f.write_str("known"),
            Self::PayloadSize(bytes) => write!(f, "payload-size\t{bytes}"),
            Self::Cancelled { function, call, next_poll } => {
                let AsyncCall { started, origin, joined } = call;
                write!(f, "cancelled\t{function}\t{started}\t{origin}\t{joined}\t{next_poll}")
            }
            Self::Short { threshold, counts } => write!(f, "short\t{threshold}\t{counts}"),
            Self::Stall(ticks) => write!(f, "stall\t{ticks}"),
            Self::Result { kind, text } => write!(f, "result\t{kind}\t{text}"),
            Self::Renamed(name) => write!(f, "renamed\t{name}"),
            Self::Sampled(period) => write!(f, "sampled\t{period}"),
            Self::Usage(Usage { since, cpu_nanos, sleeps, preemptions, page_faults }) => {
                write!(f, "usage\t{since}\t{cpu_nanos}\t{sleeps}\t{preemptions}\t{page_faults}")
            }
            Self::Seen { ticks, call, detail } => write!(f, "seen\t{ticks}\t{call}\t{detail}"),
            Self::Throttled { from, to, nanos } => write!(f, "throttled\t{from}\t{to}\t{nanos}"),
            Self::Clock(Moment { ticks, unix_nanos }) => write!(f, "clock\t{ticks}\t{unix_nanos}"),
            Self::Pending { function, call, next_poll, parent, arguments } => {
                let AsyncCall { started, origin, joined } = call;
                write!(f, "pending\t{function}\t{started}\t{origin}\t{joined}\t{next_poll}\t")?;
                parent.map_or(Ok(()), |(started, origin)| write!(f, "{started}:{origin}"))?;
                write!(f, "\t{arguments}")
            }
        }
    }
}

/// Reads `first:second`.
fn pair<A: FromStr, B: FromStr>(text: &str) -> Option<(A, B)> {
    let (first, second) = text.split_once(':')?;
    Some((first.parse().ok()?, second.parse().ok()?))
}

/// Text that is not a note's last field.
struct NoTabs<'a>(&'a str);

impl Display for NoTabs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = self.0.split('\t');
        f.write_str(parts.next().unwrap_or_default())?;
        parts.try_for_each(|part| write!(f, " {part}"))
    }
}

/// The fields of a note that are still to be read.
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    fn text(&mut self) -> &'a str {
        let (field, rest) = self.0.split_once('\t').unwrap_or((self.0, ""));
        self.0 = rest;
        field
    }

    fn parse<T: FromStr>(&mut self) -> Result<T, NoteError> {
        self.text().parse().map_err(|_| NoteError::Malformed)
    }

    fn function(&mut self) -> Result<FunctionId, NoteError> {
        FunctionId::new(self.parse()?).ok_or(NoteError::Malformed)
    }

    fn call(&mut self) -> Result<AsyncCall, NoteError> {
        Ok(AsyncCall { started: self.parse()?, origin: self.parse()?, joined: self.parse()? })
    }

    fn moment(&mut self) -> Result<Moment, NoteError> {
        Ok(Moment { ticks: self.parse()?, unix_nanos: self.parse()? })
    }
}
