//! Finds where intact records start again after damage inside a buffer.
//!
//! Records have no checksum, and a quarter of all bytes decode as function records. What garbage
//! does not do is pair up: so a place counts as intact if the records from it decode, and one of
//! them is the exit of an entry among them, while none contradicts an entry. Nor does garbage
//! spell a note.

use xray_fmt::{AnyRecord, Note, Record};

/// Records that are examined at each place.
const WINDOW: usize = 32;
/// Keeps the work at each place small, whatever size garbage claims.
const LONGEST_NOTE: usize = 4096;

/// The first intact place in `log` from `start` on, or its end.
pub(crate) fn next_intact(log: &[u8], start: usize, version: u16) -> usize {
    let mut open = Vec::with_capacity(WINDOW);
    let is_intact = |&offset: &usize| {
        open.clear();
        let (mut rest, mut pairs) = (&log[offset..], 0);
        for index in 0..WINDOW {
            let record = match AnyRecord::decode(rest, version) {
                _ if rest.is_empty() => break,
                Ok(AnyRecord::EndOfBuffer) => break,
                Ok(record) => record,
                Err(_) => return false,
            };
            match record {
                AnyRecord::Current(Record::Function { action, function, .. }) => {
                    if action.is_entry() {
                        open.push(function);
                    } else if let Some(entered) = open.pop() {
                        if entered != function {
                            return false;
                        }
                        pairs += 1;
                    }
                }
                AnyRecord::Current(Record::TypedEvent {
                    event_type: Note::EVENT_TYPE,
                    payload,
                    ..
                }) if index == 0 => {
                    return payload.len() <= LONGEST_NOTE && Note::parse(payload).is_ok();
                }
                // Garbage that reads as an event or a time would hide or misplace what follows.
                _ if index == 0 => return false,
                _ => {}
            }
            rest = &rest[record.size()..];
        }
        pairs > 0
    };
    (start..log.len()).find(is_intact).unwrap_or(log.len())
}
