//! Which calls are kept. One rule serves an open interval and a merged one, so the worst calls of
//! any run of intervals are among those that each of them kept.

use std::cmp::Reverse;

use foldhash::HashMap;

/// How many calls an interval keeps.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Places {
    /// The slow calls of one function; and the failed calls of all.
    #[prost(uint32, tag = "1")]
    pub(crate) each: u32,
    /// The slow calls of all functions.
    #[prost(uint32, tag = "2")]
    pub(crate) slow: u32,
}

/// A call's claim to a place.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) function: u32,
    pub(crate) is_failed: bool,
    pub(crate) duration: u64,
    pub(crate) excess: u64,
}

impl Places {
    /// For each claim, whether it gets a place. A function's slowest calls compete with those of
    /// others by their excess. Functions take turns at the places for failures, so that a flood of
    /// one error does not hide another.
    pub(crate) fn award(self, claims: &[Claim]) -> Vec<bool> {
        let mut order = Vec::from_iter(0..claims.len());
        order.sort_by_key(|&index| Reverse(claims[index].duration));
        let (mut taken, mut slow, mut failed) = (HashMap::default(), Vec::new(), Vec::new());
        for index in order {
            let Claim { function, is_failed, excess, .. } = claims[index];
            let rank: &mut u32 = taken.entry((function, is_failed)).or_default();
            *rank += 1;
            match is_failed {
                true => failed.push((u64::from(*rank), index)),
                false if *rank <= self.each => slow.push((u64::MAX - excess, index)),
                false => {}
            }
        }
        let mut has_place = vec![false; claims.len()];
        for (mut rivals, places) in [(slow, self.slow), (failed, self.each)] {
            rivals.sort_by_key(|&(key, _)| key);
            rivals.iter().take(places as usize).for_each(|&(_, index)| has_place[index] = true);
        }
        has_place
    }
}
