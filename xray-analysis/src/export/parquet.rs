//! A Parquet table with a row for each call, so that the logs of many machines can be queried as one.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, Type};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use xray_fmt::{Argument, Cut};

use crate::render::json;
use crate::{AsyncSpan, Call, Error, FunctionIndex, Log, Outcome, ThreadIndex, View, Visitor};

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
const ROWS_PER_GROUP: usize = 1 << 17;

/// Writes a row for each call, each poll and each whole async call.
///
/// ```
/// # use xray_analysis::{Log, export};
/// use parquet::file::reader::{FileReader, SerializedFileReader};
///
/// let log = Log::open("fixtures/version-1.xray")?;
/// # let mut file = tempfile::tempfile()?;
/// export::parquet(&mut file, &log.view())?;
/// let rows = SerializedFileReader::new(file)?.metadata().file_metadata().num_rows();
/// assert_eq!(rows, 7 + 3 + 2); // Calls, polls and whole async calls.
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn parquet(out: &mut (dyn Write + Send), view: &View<'_>) -> Result<(), Error> {
    let mut table = Table::new(out, view.log())?;
    view.visit(&mut table)?;
    view.async_calls(|span| table.add_async(span))?;
    table.flush();
    table.result.and_then(|()| table.writer.close())?;
    Ok(())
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

#[derive(Clone, Copy)]
enum Kind {
    Call,
    Poll,
    Async,
}

struct Row {
    thread: ThreadIndex,
    function: FunctionIndex,
    kind: Kind,
    /// Its id, its parent's, and its depth. A whole async call is on no stack.
    place: Option<(u64, Option<u64>, usize)>,
    start: u64,
    /// Its duration, self time and unknown time.
    times: [u64; 3],
    cut: Option<ByteArray>,
    arguments: Option<ByteArray>,
}

struct Table<'a> {
    log: &'a Log,
    writer: SerializedFileWriter<&'a mut (dyn Write + Send)>,
    result: Result<(), ParquetError>,
    rows: Vec<Row>,
    /// For each thread, the id of its first call.
    first_ids: Vec<u64>,
    names: Vec<ByteArray>,
}

impl<'a> Table<'a> {
    fn new(out: &'a mut (dyn Write + Send), log: &'a Log) -> Result<Self, ParquetError> {
        let schema = Arc::new(parse_message_type(SCHEMA)?);
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::None);
        for column in
            schema.get_fields().iter().filter(|column| column.get_physical_type() == Type::INT64)
        {
            // Deltas are smaller and faster than a dictionary, and readers skip groups by time.
            properties = properties
                .set_column_dictionary_enabled(column.name().into(), false)
                .set_column_encoding(column.name().into(), Encoding::DELTA_BINARY_PACKED)
                .set_column_statistics_enabled(column.name().into(), EnabledStatistics::Chunk);
        }
        let writer = SerializedFileWriter::new(out, schema, Arc::new(properties.build()))?;
        let first_ids = log
            .threads()
            .iter()
            .scan(0, |next, thread| Some(std::mem::replace(next, *next + thread.function_records)));
        let names = log.functions().iter().map(|function| function.name.as_str().into()).collect();
        Ok(Self {
            log,
            writer,
            result: Ok(()),
            rows: Vec::new(),
            first_ids: first_ids.collect(),
            names,
        })
    }

    fn arguments(&self, function: FunctionIndex, arguments: &[Argument]) -> Option<ByteArray> {
        (!arguments.is_empty())
            .then(|| json::to_bytes(&json::arguments(self.log, function, arguments)).into())
    }

    #[inline]
    fn add(&mut self, row: Row) {
        self.rows.push(row);
        if self.rows.len() == ROWS_PER_GROUP {
            self.flush();
        }
    }

    fn add_async(&mut self, span: &AsyncSpan) {
        let cut = match span.outcome {
            Outcome::Cancelled => Some("cancelled".into()),
            _ => span.cut().map(cause),
        };
        self.add(Row {
            thread: span.thread,
            function: span.function,
            kind: Kind::Async,
            place: None,
            start: span.start,
            times: [span.elapsed(), span.busy, 0],
            cut,
            arguments: self.arguments(span.function, &span.arguments),
        });
    }

    fn flush(&mut self) {
        if self.result.is_ok() && !self.rows.is_empty() {
            self.result = self.write_group();
        }
        self.rows.clear();
    }

    /// The columns are in the order of [`SCHEMA`].
    fn write_group(&mut self) -> Result<(), ParquetError> {
        let (log, clock, rows) = (self.log, self.log.clock(), &self.rows[..]);
        let mut writer = self.writer.next_row_group()?;
        let group = &mut writer;
        let numbers = |group: &mut _, number: &dyn Fn(&Row) -> Option<u64>| {
            column::<Int64Type>(
                group,
                rows.iter().map(|row| Some(number(row)?.try_into().unwrap_or(i64::MAX))),
            )
        };
        let hosts: Vec<_> = log
            .sources()
            .iter()
            .map(|source| {
                source.recording.as_ref().map(|recording| ByteArray::from(recording.host.as_str()))
            })
            .collect();
        column::<ByteArrayType>(
            group,
            rows.iter().map(|row| hosts[log.thread(row.thread).source].clone()),
        )?;
        numbers(group, &|row| Some(log.thread(row.thread).pid.into()))?;
        numbers(group, &|row| Some(log.thread(row.thread).id.into()))?;
        let thread_names = rows.chunk_by(|a, b| a.thread == b.thread).flat_map(|run| {
            let name = log.thread(run[0].thread).name.as_str();
            std::iter::repeat_n((!name.is_empty()).then(|| name.into()), run.len())
        });
        column::<ByteArrayType>(group, thread_names)?;
        column::<ByteArrayType>(
            group,
            rows.iter().map(|row| Some(self.names[row.function.get()].clone())),
        )?;
        let kinds = ["call", "poll", "async"].map(ByteArray::from);
        column::<ByteArrayType>(
            group,
            rows.iter().map(|row| Some(kinds[row.kind as usize].clone())),
        )?;
        numbers(group, &|row| Some(row.place?.0))?;
        numbers(group, &|row| row.place?.1)?;
        numbers(group, &|row| Some(row.place?.2 as u64))?;
        numbers(group, &|row| Some(clock.unix_nanos(row.start)? / 1000))?;
        numbers(group, &|row| Some(json::time(log, row.start)))?;
        (0..3).try_for_each(|which| numbers(group, &|row| Some(clock.nanos(row.times[which]))))?;
        column::<ByteArrayType>(group, rows.iter().map(|row| row.cut.clone()))?;
        column::<ByteArrayType>(group, rows.iter().map(|row| row.arguments.clone()))?;
        writer.close().map(drop)
    }
}

/// Writes the next column of `group`.
fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, impl Write + Send>,
    cells: impl Iterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    /// The cells that are gathered at a time, which fit the cache.
    const BATCH: usize = 1024;
    let mut writer = group.next_column()?.expect("the schema has the column");
    let (mut cells, mut values, mut levels) = (cells.peekable(), Vec::new(), Vec::new());
    while cells.peek().is_some() {
        values.clear();
        levels.clear();
        for cell in cells.by_ref().take(BATCH) {
            levels.push(i16::from(cell.is_some()));
            values.extend(cell);
        }
        writer.typed::<T>().write_batch(&values, Some(&levels), None)?;
    }
    writer.close()
}

fn cause(cut: Cut) -> ByteArray {
    cut.to_string().into_bytes().into()
}

impl Visitor<'_> for Table<'_> {
    #[inline]
    fn exit(&mut self, call: &Call<'_>) {
        let first_id = self.first_ids[call.thread.get()];
        let parent = call.callers().innermost().map(|caller| first_id + caller.number);
        self.add(Row {
            thread: call.thread,
            function: call.function,
            kind: if self.log.function(call.function).is_async { Kind::Poll } else { Kind::Call },
            place: Some((first_id + call.number, parent, call.depth)),
            start: call.start,
            times: [call.duration(), call.self_time, call.unknown_time],
            cut: call.cut.map(cause),
            arguments: self.arguments(call.function, call.arguments()),
        });
    }

    fn has_enough(&self) -> bool {
        self.result.is_err()
    }
}
