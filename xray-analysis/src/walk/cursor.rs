//! Reads one thread's records in order, hiding the differences between formats.

use xray_fmt::{Action, AnyRecord, BasicRecord, Format, FunctionId, Note, Record};

use super::encoding::{Basic, Encoding};
use crate::log::{Piece, ReadProgress, Source, Thread};

/// What a thread did next.
pub(super) enum Step<'log> {
    Function(Action, FunctionId),
    /// An event of this type, at this time of the file's clock.
    Event(Option<u16>, &'log [u8], u64),
    Note(Note<'log>),
    /// Up to this many records are missing here.
    Gap(u32),
}

#[derive(Clone, Debug)]
pub(super) struct Cursor<'log> {
    source: &'log Source,
    progress: &'log ReadProgress,
    pub(super) pieces: &'log [Piece],
    /// What is left of the current piece.
    pub(super) rest: &'log [u8],
    missing_after: u32,
    /// The thread's running time, on the file's clock.
    pub(super) time: u64,
    pub(super) cpu: u16,
}

impl<'log> Cursor<'log> {
    pub(super) fn new(
        source: &'log Source,
        thread: &'log Thread,
        progress: &'log ReadProgress,
    ) -> Self {
        let pieces = &thread.pieces;
        Self { source, progress, pieces, rest: &[], missing_after: 0, time: 0, cpu: 0 }
    }

    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<Step<'log>> {
        loop {
            let step = match self.source.format {
                Format::Fdr { version } if !self.rest.is_empty() => self.fdr_step(version),
                Format::Basic { version, order } if !self.rest.is_empty() => {
                    self.basic_step(Basic(version, order))
                }
                _ if self.missing_after > 0 => {
                    Some(Step::Gap(std::mem::take(&mut self.missing_after)))
                }
                _ => {
                    self.next_piece()?;
                    None
                }
            };
            if step.is_some() {
                return step;
            }
        }
    }

    fn next_piece(&mut self) -> Option<()> {
        let piece = self.pieces.split_off_first()?;
        self.progress.advance(piece.range.len());
        self.rest = &self.source.input[piece.range.clone()];
        (self.time, self.missing_after) = (piece.time, piece.missing_after);
        Some(())
    }

    #[inline(always)]
    fn fdr_step(&mut self, version: u16) -> Option<Step<'log>> {
        let bytes = std::mem::take(&mut self.rest);
        let record = AnyRecord::decode(bytes, version).ok()?;
        self.rest = &bytes[record.size()..];
        let record = match record {
            AnyRecord::Current(record) => record,
            AnyRecord::TimedEvent { ticks, payload, .. } => {
                return Some(Step::Event(None, payload, ticks));
            }
            AnyRecord::EndOfBuffer => return None,
        };
        self.time = record.advance(self.time);
        match record {
            Record::Function { action, function, .. } => Some(Step::Function(action, function)),
            Record::CustomEvent { payload, .. } => Some(Step::Event(None, payload, self.time)),
            Record::TypedEvent { event_type, payload, .. }
                if Some(event_type) == self.source.note_type =>
            {
                Note::parse(payload).ok().map(Step::Note)
            }
            Record::TypedEvent { event_type, payload, .. } => {
                Some(Step::Event(Some(event_type), payload, self.time))
            }
            Record::NewCpu { cpu, .. } => {
                self.cpu = cpu;
                None
            }
            _ => None,
        }
    }

    fn basic_step(&mut self, encoding: Basic) -> Option<Step<'log>> {
        let record = encoding.function(self.rest, self.time);
        self.rest = self.rest.get(BasicRecord::SIZE..).unwrap_or_default();
        let (record, _) = record?;
        (self.time, self.cpu) = (record.time, record.cpu?);
        Some(Step::Function(record.action, record.id))
    }
}
