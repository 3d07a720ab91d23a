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
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::output::json;
use crate::output::pipeline::Pipe;
use crate::walk::{AsyncSpan, Call, Outcome, Times, View, Visitor};

/// The wall clock has microseconds, since Spark reads no finer timestamp.
const SCHEMA: &str = "message call {
    optional binary host (STRING);
    required int64 pid;
    required int64 thread;
    optional binary thread_name (STRING);
    required binary function (STRING);
    required binary kind (STRING);
    optional int64 id;
    optional int64 parent;
    optional int64 depth;
    optional int64 time (TIMESTAMP(MICROS, true));
    required int64 start_ns;
    required int64 duration_ns;
    required int64 self_ns;
    required int64 unknown_ns;
    optional binary cut (STRING);
    optional binary arguments (STRING);
}";
const ROWS_PER_GROUP: usize = 100_000;

/// Writes a row for each call, each poll and each whole async call.
pub fn parquet(out: &mut (dyn Write + Send), view: &View<'_>) -> Result<(), Error> {
    let (log, schema) = (view.log(), Arc::new(parse_message_type(SCHEMA)?));
    let properties = properties(&schema);
    let mut file = SerializedFileWriter::new(out, schema, properties.clone())?;
    let columns = file.schema_descr().columns().to_vec();
    let produce = |pipe: &mut Pipe<'_, _, _>| {
        let mut rows = Rows::new(log, pipe);
        view.visit(&mut rows)?;
        rows.result?;
        view.try_async_calls(|span| pipe.push(Row::of_async(span), &[]))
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
    thread: ThreadIndex,
    function: FunctionIndex,
    /// It is a whole async call, which is on no stack and so has none of the next three.
    is_whole: bool,
    id: u64,
    parent: u64,
    depth: u32,
    start: u64,
    times: Times,
    cut: Option<Cut>,
    is_cancelled: bool,
    arguments: Box<[Argument]>,
}

impl Row {
    fn of_async(span: &AsyncSpan) -> Self {
        Self {
            thread: span.thread,
            function: span.function,
            is_whole: true,
            id: 0,
            parent: 0,
            depth: 0,
            start: span.start,
            times: Times { total: span.elapsed(), own: span.busy, ..Times::default() },
            cut: span.cut(),
            is_cancelled: span.outcome == Outcome::Cancelled,
            arguments: span.arguments[..].into(),
        }
    }
}

struct Rows<'a, 'pipe> {
    pipe: &'a mut Pipe<'pipe, Row, Chunks>,
    result: Result<(), Error>,
    /// For each thread, the id of its first call.
    first_ids: Vec<u64>,
}

impl<'a, 'pipe> Rows<'a, 'pipe> {
    fn new(log: &Log, pipe: &'a mut Pipe<'pipe, Row, Chunks>) -> Self {
        let records = log.threads().iter().map(|thread| thread.function_records);
        let first_ids = records.scan(0, |next, own| Some(std::mem::replace(next, *next + own)));
        Self { pipe, result: Ok(()), first_ids: first_ids.collect() }
    }
}

impl Visitor<'_> for Rows<'_, '_> {
    #[inline]
    fn exit(&mut self, call: &Call<'_>) {
        let first_id = self.first_ids[call.thread.get()];
        let row = Row {
            thread: call.thread,
            function: call.function,
            is_whole: false,
            id: first_id + call.number,
            parent: call.callers().innermost().map_or(0, |caller| first_id + caller.number),
            depth: call.depth as u32,
            start: call.start,
            times: call.times,
            cut: call.cut,
            is_cancelled: false,
            arguments: call.arguments().into(),
        };
        if let Err(error) = self.pipe.push(row, &[]) {
            self.result = Err(error);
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
        let (clock, thread) = (log.clock(), |row: &Row| log.thread(row.thread));
        let host = |source: usize| log.sources()[source].recording.as_ref().map(|it| &*it.host);
        self.texts(|row| thread(row).source, host);
        self.numbers(|row| Some(thread(row).pid.into()));
        self.numbers(|row| Some(thread(row).id.into()));
        self.texts(|row| row.thread, |it| Some(&*log.thread(it).name).filter(|it| !it.is_empty()));
        self.texts(|row| row.function, |function| Some(&*log.function(function).name));
        let kind = |row: &Row| match (row.is_whole, log.function(row.function).is_async) {
            (true, _) => "async",
            (false, true) => "poll",
            (false, false) => "call",
        };
        self.texts(kind, Some);
        self.numbers(|row| (!row.is_whole).then_some(row.id));
        self.numbers(|row| (row.depth > 0).then_some(row.parent));
        self.numbers(|row| (!row.is_whole).then_some(row.depth.into()));
        self.numbers(|row| Some(clock.unix_nanos(row.start)? / 1000));
        self.numbers(|row| Some(json::time(log, row.start)));
        self.numbers(|row| Some(clock.nanos(row.times.total)));
        self.numbers(|row| Some(clock.nanos(row.times.own)));
        self.numbers(|row| Some(clock.nanos(row.times.unknown)));
        self.column::<ByteArrayType>(|row| match row.is_cancelled {
            true => Some("cancelled".into()),
            false => Some(row.cut?.to_string().into_bytes().into()),
        });
        self.column::<ByteArrayType>(|row| {
            let arguments = json::arguments(log, row.function, &row.arguments);
            (!row.arguments.is_empty()).then(|| json::to_bytes(&arguments).into())
        });
    }

    fn numbers(&mut self, number: impl Fn(&Row) -> Option<u64>) {
        self.column::<Int64Type>(|row| Some(number(row)?.try_into().unwrap_or(i64::MAX)));
    }

    /// A column with few values, one for each `key`. Each group makes its own copies of them, since
    /// cores would contend for the reference counts of shared ones.
    fn texts<'a, K: Copy + Eq + Hash>(
        &mut self,
        key: impl Fn(&Row) -> K,
        text: impl Fn(K) -> Option<&'a str>,
    ) {
        let mut known = HashMap::default();
        self.column::<ByteArrayType>(|row| {
            known.entry(key(row)).or_insert_with_key(|&key| text(key).map(ByteArray::from)).clone()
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
