//! Chooses the intervals to merge, so that an interval's length grows with its age.

use std::ops::Range;

const SECOND: u64 = 1_000_000_000;
/// The lengths that intervals are merged up to. Each begins at a multiple of its length, in UTC.
const LENGTHS: [u64; 6] = [10, 60, 600, 3600, 6 * 3600, 24 * 3600];
/// The most intervals in one merge, which bounds its time.
const MOST_PARTS: usize = 256;

/// The indexes of the next intervals to merge, given their starts in the order of their numbers.
/// `None` if each day has only one.
pub(super) fn next_merge(starts: &[u64]) -> Option<Range<usize>> {
    let now = *starts.last()?;
    let oldest_group = |length: u64| {
        let window = |start: u64| start / (length * SECOND);
        let first = starts.windows(2).position(|pair| window(pair[0]) == window(pair[1]))?;
        let group = starts[first..].iter().take_while(|&&it| window(it) == window(starts[first]));
        let parts = first..first + group.take(MOST_PARTS).count();
        let age = now.saturating_sub(starts[parts.end - 1]) / SECOND;
        Some((age as f64 / length as f64, parts))
    };
    let groups = LENGTHS.into_iter().rev().filter_map(oldest_group);
    groups.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, parts)| parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_of_minutes_shrinks_from_its_old_end_and_at_last_to_days() {
        let mut starts = Vec::from_iter((0..7 * 1440).map(|minute| minute * 60 * SECOND));
        let mut shrink_to = |most: usize| {
            while let Some(parts) = next_merge(&starts).filter(|_| starts.len() > most) {
                starts.drain(parts.start + 1..parts.end);
            }
            Vec::from_iter(starts.windows(2).map(|pair| (pair[1] - pair[0]) / SECOND))
        };
        let lengths = shrink_to(300);
        assert!(lengths.is_sorted_by(|older, newer| older >= newer), "{lengths:?}");
        assert!(lengths[0] >= 3600 && lengths.ends_with(&[60; 60]), "{lengths:?}");
        assert_eq!(shrink_to(0), [24 * 3600; 6]);
    }
}
