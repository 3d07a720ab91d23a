//! Finds where the next log begins in a file that has several, as `cat` makes.
//!
//! A header is no record, so a scan meets it as damage. Only damaged buffers are searched, which costs
//! an intact log nothing, and never takes an event's payload there for a log.

use std::ops::{Range, RangeInclusive};

use xray_fmt::{BasicRecord, Buffers, Format, Header, Record, Stretch};

/// The rates of real clocks, in ticks a second.
const FREQUENCIES: RangeInclusive<u64> = 1_000_000..=100_000_000_000;

/// The offset of the first log that begins in `damaged`, or so little before it that a record
/// which was cut short has taken in the start of the header.
pub(super) fn next_log(file: &[u8], damaged: Range<usize>) -> Option<usize> {
    let first = damaged.start.saturating_sub(Header::SIZE - 1).max(Header::SIZE);
    (first..damaged.end).find(|&offset| opens_log(&file[offset..]))
}

/// The same for a stretch of an FDR log, where its framing shows that another log may begin.
pub(super) fn next_log_in(file: &[u8], stretch: &Stretch) -> Option<usize> {
    match stretch {
        Stretch::Skipped(bytes, _) => next_log(file, bytes.clone()),
        Stretch::Buffer(buffer) => {
            // A buffer that was cut short seems whole if a header makes up for what it lacks.
            let before = buffer.offset - Header::SIZE;
            if before >= Header::SIZE && opens_log(&file[before..]) {
                return Some(before);
            }
            if buffer.missing > 0 { next_log(file, buffer.body.clone()) } else { None }
        }
    }
}

/// Records have many zeros and small numbers, so this asks for all that recorders' logs have in common.
fn opens_log(bytes: &[u8]) -> bool {
    let Some((format, header)) = real_header(bytes) else { return false };
    let body = &bytes[Header::SIZE..];
    let has_record = match format {
        Format::Fdr { version } => {
            Buffers::new(bytes, version, &header).opens_buffer(Header::SIZE)
                || Record::decode(body) == Ok(Record::BufferExtents { bytes: 0 })
        }
        Format::Basic { version, order } => matches!(
            BasicRecord::decode(body, version, order),
            Ok(BasicRecord::Call { thread: 1.., pid: 1.., .. })
        ),
    };
    has_record || body.is_empty() || real_header(body).is_some()
}

fn real_header(bytes: &[u8]) -> Option<(Format, Header)> {
    Header::decode_any(bytes).ok().filter(|(_, header)| {
        header.constant_tsc && header.nonstop_tsc && FREQUENCIES.contains(&header.frequency)
    })
}
