//! Reads one thread's records in order, hiding the differences between formats.

use std::slice;

use xray_fmt::{Action, AnyRecord, Argument, BasicRecord, Format, FunctionId, Note, Record};

use crate::log::Piece;
use crate::{Source, Thread};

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
    pieces: slice::Iter<'log, Piece>,
    /// What is left of the current piece. Only one of the two is in use, so that the path for FDR
    /// function records need not ask for the format.
    fdr: &'log [u8],
    basic: &'log [u8],
    missing_after: u32,
    /// The thread's running time, on the file's clock.
    pub(super) time: u64,
    pub(super) cpu: u16,
}

impl<'log> Cursor<'log> {
    pub(super) fn new(source: &'log Source, thread: &'log Thread) -> Self {
        let pieces = thread.pieces.iter();
        Self { source, pieces, fdr: &[], basic: &[], missing_after: 0, time: 0, cpu: 0 }
    }

    /// The next record if it is an FDR function record, as nearly all are.
    #[inline(always)]
    pub(super) fn next_function(&mut self) -> Option<(Action, FunctionId)> {
        let (action, function, delta) = Record::decode_function(self.fdr)?;
        self.fdr = &self.fdr[Record::FUNCTION_SIZE..];
        self.time = self.time.wrapping_add(delta.into());
        Some((action, function))
    }

    pub(super) fn next(&mut self) -> Option<Step<'log>> {
        loop {
            let step = match self.source.format {
                Format::Fdr { version } if !self.fdr.is_empty() => self.fdr_step(version),
                Format::Basic { .. } if !self.basic.is_empty() => self.basic_step(),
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
        let piece = self.pieces.next()?;
        let bytes = &self.source.input[piece.range.clone()];
        match self.source.format {
            Format::Fdr { .. } => self.fdr = bytes,
            Format::Basic { .. } => self.basic = bytes,
        }
        (self.time, self.missing_after) = (piece.time, piece.missing_after);
        Some(())
    }

    fn fdr_step(&mut self, version: u16) -> Option<Step<'log>> {
        let bytes = std::mem::take(&mut self.fdr);
        let record = AnyRecord::decode(bytes, version).ok()?;
        self.fdr = &bytes[record.size()..];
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
            Record::TypedEvent { event_type: Note::EVENT_TYPE, payload, .. }
                if self.source.recording.is_some() =>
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

    fn peek_basic(&self) -> Option<BasicRecord> {
        let Format::Basic { version, order } = self.source.format else { return None };
        BasicRecord::decode(self.basic, version, order).ok()
    }

    fn skip_basic(&mut self) {
        self.basic = self.basic.get(BasicRecord::SIZE..).unwrap_or_default();
    }

    fn basic_step(&mut self) -> Option<Step<'log>> {
        let record = self.peek_basic();
        self.skip_basic();
        let BasicRecord::Call { action, function, ticks, cpu, .. } = record? else { return None };
        (self.time, self.cpu) = (ticks, cpu.into());
        Some(Step::Function(action, function))
    }

    /// False if no argument follows. Old logs have them after plain entries too.
    #[inline(always)]
    pub(super) fn may_have_argument(&self) -> bool {
        Record::decode_function(self.fdr).is_none()
    }

    /// Takes the next record if it is an argument.
    #[inline]
    pub(super) fn next_argument(&mut self) -> Option<Argument> {
        if let Some(BasicRecord::Argument { value, .. }) = self.peek_basic() {
            self.skip_basic();
            return Some(Argument::Unsigned(value));
        }
        let Ok(Record::CallArgument { value, tag }) = Record::decode(self.fdr) else { return None };
        self.fdr = &self.fdr[Record::METADATA_SIZE..];
        Some(match self.source.recording {
            Some(_) => Argument::from_fields(value, tag),
            None => Argument::Unsigned(value),
        })
    }
}
