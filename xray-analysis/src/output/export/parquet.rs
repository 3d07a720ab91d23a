//! A Parquet table with a row for each call, so that the logs of many machines can be queried as one.

use std::hash::Hash;
use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnDescPtr, TypePtr};
use prost::bytes::Bytes;
use xray_fmt::{Argument, Cut};

use crate::Error;
use crate::log::{BudgetDrop, FunctionIndex, Log, ThreadIndex};
use crate::output::json;
use crate::output::pipeline::Pipe;
use crate::walk::{
    AsyncSpan, Call, CallResult, Outcome, ShortCalls, StateTimes, Times, View, Visitor, Work,
};

/// The wall clock has microseconds, since Spark reads no finer timestamp.
const SCHEMA: &str = "message call {
    optional binary host (STRING);
    optional int64 pid;
    optional int64 thread;
    optional binary thread_name (STRING);
    required binary function (STRING);
    required binary kind (STRING);
    optional int64 id;
    optional int64 parent;
    optional int64 depth;
    optional int64 time (TIMESTAMP(MICROS, true));
    required int64 start_ns;
    optional int64 duration_ns;
    optional int64 self_ns;
    required int64 unknown_ns;
    optional binary cut (STRING);
    optional binary arguments (STRING);
    optional int64 short_calls;
    optional int64 threshold_ns;
    optional int64 cpu_ns;
    optional int64 preempted_ns;
    optional int64 blocked_ns;
    optional int64 page_faults;
    optional int64 ready_ns;
    optional int64 queued_ns;
    optional int64 spawned_by;
    optional binary result (STRING);
    optional binary result_text (STRING);
    optional int64 dropped_ns;
}";
const ROWS_PER_GROUP: usize = 100_000;

/// Writes a row for each call, each whole async call and each poll, and rows that count the calls
/// that a threshold dropped or tell when the budget dropped a function.
pub fn parquet(out: &mut (dyn Write + Send), view: &View<'_>) -> Result<(), Error> {
    let (log, schema) = (view.log(), Arc::new(parse_message_type(SCHEMA)?));
    let properties = properties(&schema);
    let mut file = SerializedFileWriter::new(out, schema, properties.clone())?;
    let columns = file.schema_descr().columns().to_vec();
    let produce = |pipe: &mut Pipe<'_, _, _>| {
        let mut rows = Rows::new(log, pipe);
        view.visit(&mut rows)?;
        let (Rows { result, first_ids, .. }, parents) = (rows, view.parents()?);
        result?;
        for drop in view.budget_drops().iter().filter(|drop| view.chooses(drop.function)) {
            pipe.push(Row::of_drop(log, drop), &[])?;
        }
        view.try_async_calls(|span| {
            let parent = parents.get(&(span.source, Work::Task(span.id)));
            let spawned_by = parent.map(|it| first_ids[it.thread.get()] + it.number);
            pipe.push(Row::of_async(log, span, spawned_by), &[])
        })
    };
    let encode = |rows: &[Row], chunks: &mut Chunks| {
        Group { rows, columns: &columns, properties: &properties, chunks }.encode(log);
    };
    view.pipeline(ROWS_PER_GROUP, produce, encode, |chunks| {
        let mut group = file.next_row_group()?;
        for chunk in chunks.drain(..) {
            let (bytes, description) = chunk?;
            group.append_column(&bytes, description)?;
        }
        Ok(group.close().map(drop)?)
    })?;
    Ok(file.close().map(drop)?)
}

fn properties(schema: &TypePtr) -> WriterPropertiesPtr {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None);
    for column in schema.get_fields().iter().filter(|it| it.get_physical_type() == Type::INT64) {
        // Deltas are smaller and faster than a dictionary, and readers skip groups by time.
        properties = properties
            .set_column_dictionary_enabled(column.name().into(), false)
            .set_column_encoding(column.name().into(), Encoding::DELTA_BINARY_PACKED)
            .set_column_statistics_enabled(column.name().into(), EnabledStatistics::Chunk);
    }
    Arc::new(properties.build())
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::Write(match error {
            ParquetError::External(cause) => {
                cause.downcast::<io::Error>().map_or_else(io::Error::other, |cause| *cause)
            }
            other => io::Error::other(other),
        })
    }
}

struct Row {
    source: u32,
    thread: Option<ThreadIndex>,
    function: FunctionIndex,
    kind: RowKind,
    start: u64,
    times: Times,
    cut: Option<Cut>,
    arguments: Box<[Argument]>,
    result: Option<Box<CallResult>>,
    /// Without this, a call ran throughout if its thread was sampled.
    scheduling: Option<Box<Scheduling>>,
}

/// What few rows have.
#[derive(Default)]
struct Scheduling {
    /// The time for which the call held a thread and the parts of that, if the log has them whole.
    on_thread: Option<(u64, StateTimes)>,
    ready: Option<u64>,
    queued: Option<u64>,
    /// The id of the call that made its future.
    spawned_by: Option<u64>,
}

#[derive(Clone, Copy)]
enum RowKind {
    /// A call or a poll, which has its place in a thread's call tree.
    OnStack {
        id: u64,
        parent: u64,
        depth: u32,
    },
    Async {
        is_cancelled: bool,
    },
    Short {
        calls: u64,
        threshold: u64,
    },
    /// A stretch for which the budget dropped the function.
    Dropped {
        ticks: u64,
    },
}

impl Row {
    /// A row that is about calls that the log lacks.
    fn of_missing(source: usize, function: FunctionIndex, kind: RowKind, start: u64) -> Self {
        let (source, (thread, times, cut, arguments, result, scheduling)) =
            (source as u32, Default::default());
        Self { source, thread, function, kind, start, times, cut, arguments, result, scheduling }
    }

    fn of_drop(log: &Log, drop: &BudgetDrop) -> Self {
        let start = drop.from.max(log.clock().start);
        let ticks = drop.until.unwrap_or(log.clock().end).saturating_sub(start);
        Self::of_missing(drop.source, drop.function, RowKind::Dropped { ticks }, start)
    }

    fn is_call(&self) -> bool {
        matches!(self.kind, RowKind::OnStack { .. } | RowKind::Async { .. })
    }

    fn of_async(log: &Log, span: &AsyncSpan, spawned_by: Option<u64>) -> Self {
        let &AsyncSpan { source, thread, function, start, times, .. } = span;
        let kind = RowKind::Async { is_cancelled: span.outcome == Outcome::Cancelled };
        let (source, cut, arguments) = (source as u32, span.cut(), span.arguments[..].into());
        let is_sampled = log.sources()[span.source].is_sampled();
        let scheduling = (is_sampled || span.made.is_some()).then(|| {
            let is_whole = is_sampled && !span.lacks_polls;
            Box::new(Scheduling {
                on_thread: is_whole.then_some((span.busy, span.states)),
                ready: is_whole.then(|| span.ready()),
                queued: span.made.map(|_| span.queued()),
                spawned_by,
            })
        });
        let result = span.result.clone();
        Self { source, thread, function, kind, start, times, cut, arguments, result, scheduling }
    }

    /// The time for which it held a thread and the parts of that, unless any of them is unknown.
    fn on_thread(&self, log: &Log) -> Option<(u64, StateTimes)> {
        let known = match (&self.scheduling, self.kind) {
            (Some(scheduling), _) => scheduling.on_thread,
            (None, RowKind::OnStack { .. }) => Some((self.times.total, StateTimes::default())),
            (None, _) => None,
        };
        known.filter(|it| it.1.unknown == 0 && log.sources()[self.source as usize].is_sampled())
    }

    /// Its id, its parent's and its depth.
    fn in_tree(&self) -> Option<[u64; 3]> {
        let RowKind::OnStack { id, parent, depth } = self.kind else { return None };
        Some([id, parent, depth.into()])
    }

    /// The number of calls that it counts, and their threshold.
    fn short(&self) -> Option<(u64, u64)> {
        if let RowKind::Short { calls, threshold } = self.kind {
            Some((calls, threshold))
        } else {
            None
        }
    }
}

struct Rows<'a, 'pipe> {
    log: &'a Log,
    pipe: &'a mut Pipe<'pipe, Row, Chunks>,
    result: Result<(), Error>,
    /// For each thread, the id of its first call.
    first_ids: Vec<u64>,
}

impl<'a, 'pipe> Rows<'a, 'pipe> {
    fn new(log: &'a Log, pipe: &'a mut Pipe<'pipe, Row, Chunks>) -> Self {
        let records = log.threads().iter().map(|thread| thread.function_records);
        let first_ids = records.scan(0, |next, own| Some(std::mem::replace(next, *next + own)));
        Self { log, pipe, result: Ok(()), first_ids: first_ids.collect() }
    }

    #[inline]
    fn push(&mut self, row: Row) {
        if let Err(error) = self.pipe.push(row, &[]) {
            self.result = Err(error);
        }
    }
}

impl Visitor<'_> for Rows<'_, '_> {
    #[inline]
    fn exit(&mut self, call: &Call<'_>) {
        let first_id = self.first_ids[call.thread.get()];
        let parent = call.callers().innermost().map_or(0, |caller| first_id + caller.number);
        self.push(Row {
            source: self.log.thread(call.thread).source as u32,
            thread: Some(call.thread),
            function: call.function,
            kind: RowKind::OnStack { id: first_id + call.number, parent, depth: call.depth as u32 },
            start: call.start,
            times: call.times,
            cut: call.cut,
            arguments: call.arguments().into(),
            result: call.boxed_result(),
            scheduling: call.states().map(|states| {
                let on_thread = Some((call.duration(), states));
                Box::new(Scheduling { on_thread, ..Scheduling::default() })
            }),
        });
    }

    fn short_calls(&mut self, short: &ShortCalls) {
        let &ShortCalls { function, thread, calls, threshold, since: start, are_shown } = short;
        let (source, kind) = (self.log.thread(thread).source, RowKind::Short { calls, threshold });
        if are_shown == Some(true) {
            self.push(Row {
                thread: Some(thread),
                ..Row::of_missing(source, function, kind, start)
            });
        }
    }

    fn has_enough(&self) -> bool {
        self.result.is_err()
    }
}

/// The columns of a row group, each encoded.
type Chunks = Vec<Result<(Bytes, ColumnCloseResult), ParquetError>>;

/// A row group that is being encoded.
struct Group<'a> {
    rows: &'a [Row],
    columns: &'a [ColumnDescPtr],
    properties: &'a WriterPropertiesPtr,
    chunks: &'a mut Chunks,
}

impl Group<'_> {
    /// The columns are in the order of [`SCHEMA`].
    fn encode(&mut self, log: &Log) {
        let (clock, thread) = (log.clock(), |row: &Row| Some(log.thread(row.thread?)));
        let host =
            |source: u32| log.sources()[source as usize].recording.as_ref().map(|it| &*it.host);
        let is_poll = |row: &Row| row.in_tree().is_some() && log.function(row.function).is_async;
        self.texts(|row| row.source, host);
        self.numbers(|row| Some(thread(row)?.pid.into()));
        self.numbers(|row| Some(thread(row)?.id.into()));
        self.texts(|row| row.thread, |it| Some(&*log.thread(it?).name).filter(|it| !it.is_empty()));
        self.texts(
            |row| (row.function, is_poll(row)),
            |(function, is_poll)| Some(log.row_name(function, is_poll)),
        );
        let kind = |row: &Row| match row.kind {
            RowKind::OnStack { .. } => usize::from(is_poll(row)),
            RowKind::Async { .. } => 2,
            RowKind::Short { .. } => 3,
            RowKind::Dropped { .. } => 4,
        };
        self.texts(kind, |kind| Some(["call", "poll", "async", "short", "dropped"][kind]));
        self.numbers(|row| row.in_tree().map(|[id, ..]| id));
        self.numbers(|row| {
            row.in_tree().and_then(|[_, parent, depth]| (depth > 0).then_some(parent))
        });
        self.numbers(|row| row.in_tree().map(|[.., depth]| depth));
        self.numbers(|row| Some(clock.unix_nanos(row.start)? / 1000));
        self.numbers(|row| Some(json::time(log, row.start)));
        self.numbers(|row| row.is_call().then(|| clock.nanos(row.times.total)));
        self.numbers(|row| row.is_call().then(|| clock.nanos(row.times.own)));
        self.numbers(|row| Some(clock.nanos(row.times.unknown)));
        self.column::<ByteArrayType>(|row| match (row.cut, row.kind) {
            (Some(cut), _) => Some(cut.to_string().into_bytes().into()),
            (None, RowKind::Async { is_cancelled: true }) => Some("cancelled".into()),
            (None, _) => None,
        });
        self.column::<ByteArrayType>(|row| {
            let arguments = json::arguments(log, row.function, &row.arguments);
            (!row.arguments.is_empty()).then(|| json::to_bytes(&arguments).into())
        });
        self.numbers(|row| Some(row.short()?.0));
        self.numbers(|row| Some(clock.nanos(row.short()?.1)));
        self.numbers(|row| {
            row.on_thread(log).map(|(time, states)| clock.nanos(states.on_cpu(time)))
        });
        self.numbers(|row| Some(clock.nanos(row.on_thread(log)?.1.preempted)));
        self.numbers(|row| Some(clock.nanos(row.on_thread(log)?.1.blocked)));
        self.numbers(|row| Some(row.on_thread(log)?.1.page_faults));
        self.numbers(|row| Some(clock.nanos(row.scheduling.as_ref()?.ready?)));
        self.numbers(|row| Some(clock.nanos(row.scheduling.as_ref()?.queued?)));
        self.numbers(|row| row.scheduling.as_ref()?.spawned_by);
        self.texts(|row| row.result.as_ref().map(|it| it.kind), |kind| Some(kind?.to_string()));
        self.column::<ByteArrayType>(|row| Some(row.result.as_ref()?.text.as_str().into()));
        self.numbers(|row| match row.kind {
            RowKind::Dropped { ticks } => Some(clock.nanos(ticks)),
            _ => None,
        });
    }

    fn numbers(&mut self, number: impl Fn(&Row) -> Option<u64>) {
        self.column::<Int64Type>(|row| Some(number(row)?.try_into().unwrap_or(i64::MAX)));
    }

    /// A column with few values, one for each `key`. Each group makes its own copies of them, since
    /// cores would contend for the reference counts of shared ones.
    fn texts<K: Copy + Eq + Hash, T: AsRef<str>>(
        &mut self,
        key: impl Fn(&Row) -> K,
        text: impl Fn(K) -> Option<T>,
    ) {
        let mut known = HashMap::default();
        self.column::<ByteArrayType>(|row| {
            known
                .entry(key(row))
                .or_insert_with_key(|&key| text(key).map(|text| ByteArray::from(text.as_ref())))
                .clone()
        });
    }

    fn column<T: DataType>(&mut self, cell: impl FnMut(&Row) -> Option<T::T>) {
        let chunk = self.chunk::<T>(cell);
        self.chunks.push(chunk);
    }

    fn chunk<T: DataType>(
        &self,
        mut cell: impl FnMut(&Row) -> Option<T::T>,
    ) -> Result<(Bytes, ColumnCloseResult), ParquetError> {
        /// The cells that are gathered at a time, which fit the cache.
        const BATCH: usize = 1024;
        let (column, mut bytes) =
            (self.columns[self.chunks.len()].clone(), TrackedWrite::new(Vec::new()));
        let pages = Box::new(SerializedPageWriter::new(&mut bytes));
        let mut writer =
            get_typed_column_writer::<T>(get_column_writer(column, self.properties.clone(), pages));
        let (mut values, mut levels) = (Vec::new(), Vec::new());
        for rows in self.rows.chunks(BATCH) {
            values.clear();
            levels.clear();
            for cell in rows.iter().map(&mut cell) {
                levels.push(i16::from(cell.is_some()));
                values.extend(cell);
            }
            writer.write_batch(&values, Some(&levels), None)?;
        }
        let description = writer.close()?;
        Ok((bytes.into_inner()?.into(), description))
    }
}
