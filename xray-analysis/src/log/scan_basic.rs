//! Scans a basic-mode log, in which threads take turns to write runs of records.

use foldhash::HashMap;
use xray_fmt::{BasicRecord, ByteOrder, Header};

use super::joined;
use super::progress::ReadProgress;
use super::scan::{Run, Scan};
use super::threads::Piece;

pub(super) fn scan<'a>(
    log: &'a [u8],
    version: u16,
    order: ByteOrder,
    progress: &ReadProgress,
) -> Scan<'a> {
    let mut scan = Scan::default();
    let mut latest_times = HashMap::default();
    let mut run = Run::default();
    let mut time = 0;
    for start in (Header::SIZE..log.len()).step_by(BasicRecord::SIZE) {
        let end = log.len().min(start + BasicRecord::SIZE);
        let record = match BasicRecord::decode(&log[start..end], version, order) {
            Ok(record) => record,
            Err(fault) => {
                if let next_log @ Some(length) = joined::next_log(log, start..end) {
                    let first =
                        self::scan(&log[..length], version, order, &ReadProgress::default());
                    return Scan { next_log, ..first };
                }
                scan.skip(start..end, fault);
                continue;
            }
        };
        let (BasicRecord::Call { pid, thread, .. } | BasicRecord::Argument { pid, thread, .. }) =
            record;
        let is_long =
            run.piece.range.len() >= Piece::LONG && matches!(record, BasicRecord::Call { .. });
        if is_long || (run.pid, run.thread, run.piece.range.end) != (pid, thread, start) {
            progress.advance(run.piece.range.len());
            latest_times.insert((run.pid, run.thread), time);
            time = latest_times.get(&(pid, thread)).copied().unwrap_or(0);
            let piece = Piece { range: start..end, time, missing_after: 0 };
            let ended = std::mem::replace(&mut run, Run { pid, thread, piece, ..Run::default() });
            scan.runs.push(ended);
        }
        run.piece.range.end = end;
        if let BasicRecord::Call { action, function, ticks, .. } = record {
            scan.note_action(function, action);
            scan.steps_back += u64::from(ticks < time);
            time = ticks;
            run.cover(ticks);
            run.function_records += 1;
        }
    }
    scan.runs.push(run);
    scan.runs.retain(|run| !run.piece.range.is_empty());
    scan
}
