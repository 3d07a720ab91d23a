//! Reads a log a batch of buffers at a time, while it is being written.

use xray_fmt::{Format, FunctionId};

use super::functions::Function;
use super::input::Input;
use super::threads::{Piece, Thread, ThreadIndex};
use super::{Log, scan_fdr};
use crate::Error;
use crate::limits::MAX_FUNCTIONS;

/// What one batch adds to a log.
pub(crate) struct Growth {
    /// The payloads of its notes about the whole log.
    pub(crate) notes: Vec<Vec<u8>>,
    pub(crate) runs: Vec<NewRun>,
}

/// Some of one thread's records in a batch.
pub(crate) struct NewRun {
    pub(crate) thread: u32,
    /// The system may have given the id to another thread before.
    pub(crate) opens_thread: bool,
    /// The thread's name, if it is new.
    pub(crate) name: Option<String>,
    pub(crate) piece: Piece,
    /// The times of its first and last records.
    pub(crate) span: Option<(u64, u64)>,
}

impl Log {
    /// Scans `batch`, which is this log's header and some more of its buffers.
    pub(crate) fn scan_batch(&mut self, batch: &Input) -> Result<Growth, Error> {
        let source = &mut self.sources[0];
        let Format::Fdr { version } = source.format else {
            return Err(Error::NotFdr { file: source.name().to_owned() });
        };
        let scan = scan_fdr::scan(batch, version, &source.header, source.note_type, &self.progress);
        let is_new = |id: &FunctionId| {
            let known = self.functions.get(source.function_indexes.get(*id) as usize);
            known.is_none_or(|function| function.id != *id)
        };
        for id in Vec::from_iter(scan.called().filter(is_new)) {
            source.function_indexes.set(id, self.functions.len() as u32);
            self.functions.push(Function::unnamed(id));
        }
        if self.functions.len() > MAX_FUNCTIONS {
            return Err(Error::TooManyFunctions { file: source.name().to_owned() });
        }
        let runs = scan.runs.into_iter().filter(|run| run.span.is_some() || run.opens.is_some());
        let runs = runs.map(|run| NewRun {
            thread: run.thread,
            opens_thread: run.opens.is_some(),
            name: run.renamed.or(run.opens).map(str::to_owned),
            span: run.span,
            piece: run.piece,
        });
        Ok(Growth { runs: runs.collect(), notes: scan.notes.into_iter().map(Vec::from).collect() })
    }

    /// Makes `batch` the bytes that walks read, and gives the thread at `index` these `pieces` of it.
    pub(crate) fn load_batch(&mut self, batch: &Input, index: ThreadIndex, pieces: &[Piece]) {
        self.sources[0].input = batch.clone();
        self.threads.resize_with(self.threads.len().max(index.get() + 1), Thread::default);
        self.threads[index.get()] = Thread { pieces: pieces.to_vec(), ..Thread::default() };
    }
}
