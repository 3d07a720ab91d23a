//! Narrows each percentile from its bucket to its value, by reading the durations again.

use super::distribution::{Bracket, Distribution, Resolution};
use super::dropped::Dropped;
use super::statistics::{Statistic, Statistics};
use crate::{Error, parallel};

/// Words of 32 bits for one pass.
pub(super) const BUDGET: u64 = 8 << 20;
/// However many brackets share the budget, a pass narrows each by this factor.
const LEAST_SHARE: u64 = 16;

/// The statistics of `series`, each of which is in parts. Each call of `pass` must show every series
/// again, whole, to copies of the sieve, one for each of the `workers`. It is called only if some
/// series was too long to keep, and more than once only if the `budget` forces that. A percentile
/// that is not among those `wanted` of the series at an index is left at 0.
pub(super) fn settle(
    budget: u64,
    mut series: Vec<(Vec<Distribution>, Dropped)>,
    resolution: Resolution,
    workers: usize,
    wanted: impl Fn(usize, Statistic) -> bool,
    mut pass: impl FnMut(&Sieve) -> Result<Vec<Sieve>, Error>,
) -> Result<Vec<Statistics>, Error> {
    let locate = |(parts, dropped): &mut (Vec<Distribution>, Dropped)| {
        let mut whole = Distribution::default();
        std::mem::take(parts).into_iter().for_each(|part| whole.merge(part, resolution));
        (whole.totals().with_dropped(*dropped), whole.brackets(resolution, dropped.calls))
    };
    let located = parallel::map_chunks(&mut series, workers, |series| {
        series.iter_mut().map(locate).collect::<Vec<_>>()
    });
    let (mut summaries, brackets): (Vec<_>, Vec<_>) = located.into_iter().flatten().unzip();
    let mut brackets = brackets.into_flattened();
    for (index, bracket) in brackets.iter_mut().enumerate() {
        if !wanted(index / 3, Statistics::PERCENTILES[index % 3].0) {
            *bracket = Bracket::exactly(0);
        }
    }
    while brackets.iter().any(|bracket| bracket.span() > 0) {
        let mut sieves = pass(&Sieve::new(&brackets, budget, workers as u64))?;
        for (index, bracket) in brackets.iter_mut().enumerate().filter(|(_, at)| at.span() > 0) {
            let caught = sieves.iter_mut().map(|sieve| std::mem::take(&mut sieve.caught[index]));
            *bracket = caught.reduce(Caught::merge).unwrap_or_default().narrow(bracket);
        }
    }
    for (index, bracket) in brackets.iter().enumerate() {
        *summaries[index / 3].percentile_mut(index % 3) = *bracket.values.start();
    }
    Ok(summaries)
}

impl Bracket {
    fn span(&self) -> u64 {
        self.values.end() - self.values.start()
    }

    /// Words that it takes to keep each member, and to count each value.
    fn costs(&self, copies: u64) -> [u64; 2] {
        let keeping = if self.span() > u32::MAX.into() { u64::MAX } else { self.count };
        [keeping, self.span().saturating_mul(Caught::COUNT_WORDS * copies)]
    }
}

/// What is kept of the durations in one bracket, by their offsets from its first value.
#[derive(Clone, Debug)]
enum Caught {
    Offsets(Vec<u32>),
    /// How many there are of each `offset >> shift`.
    Counts(Box<[u64]>, u32),
}

impl Default for Caught {
    fn default() -> Self {
        Self::Offsets(Vec::new())
    }
}

impl Caught {
    const COUNT_WORDS: u64 = 2;

    fn merge(mut self, other: Self) -> Self {
        match (&mut self, other) {
            (Self::Offsets(all), Self::Offsets(more)) => all.extend(more),
            (Self::Counts(sums, _), Self::Counts(more, _)) => {
                sums.iter_mut().zip(more).for_each(|(sum, count)| *sum += count);
            }
            _ => unreachable!("they are copies of one sieve"),
        }
        self
    }

    fn narrow(self, bracket: &Bracket) -> Bracket {
        let (first, last) = (*bracket.values.start(), *bracket.values.end());
        match self {
            Self::Counts(counts, shift) => Bracket::in_histogram(&counts, bracket.rank, |cell| {
                let start = first + ((cell as u64) << shift);
                start..=last.min(start.saturating_add((1 << shift) - 1))
            }),
            Self::Offsets(mut offsets) => {
                let offset = *offsets.select_nth_unstable(bracket.rank as usize).1;
                Bracket::exactly(first + u64::from(offset))
            }
        }
    }
}

/// Caughtes the durations that are near the percentiles of their series.
#[derive(Clone, Debug)]
pub(crate) struct Sieve {
    /// For each series and percentile, the first value and the number of values to catch.
    ranges: Vec<[(u64, u64); 3]>,
    caught: Vec<Caught>,
}

impl Sieve {
    fn new(brackets: &[Bracket], budget: u64, copies: u64) -> Self {
        let costs = brackets.iter().map(|bracket| bracket.costs(copies));
        let share = fair_share(costs.map(|[keeping, counting]| keeping.min(counting)), budget);
        let catch = |bracket: &Bracket| {
            let (span, [keeping, counting]) = (bracket.span(), bracket.costs(copies));
            if span == 0 || keeping < share.min(counting) {
                return Caught::default();
            }
            let cells = (share / (Caught::COUNT_WORDS * copies)).max(LEAST_SHARE);
            let shift = (0..u64::BITS).find(|shift| span >> shift <= cells).unwrap_or(0);
            Caught::Counts(vec![0; (span >> shift) as usize + 1].into(), shift)
        };
        let range = |bracket: &Bracket| match bracket.span() {
            0 => (0, 0),
            span => (*bracket.values.start(), span + 1),
        };
        Self {
            ranges: brackets
                .as_chunks()
                .0
                .iter()
                .map(|three| three.each_ref().map(range))
                .collect(),
            caught: brackets.iter().map(catch).collect(),
        }
    }

    /// Shows the sieve a duration of the series at this index among the distributions.
    #[inline(always)]
    pub(crate) fn add(&mut self, series: usize, value: u64) {
        for (which, (first, width)) in self.ranges[series].into_iter().enumerate() {
            let offset = value.wrapping_sub(first);
            if offset < width {
                match &mut self.caught[series * 3 + which] {
                    Caught::Counts(counts, shift) => counts[(offset >> *shift) as usize] += 1,
                    Caught::Offsets(offsets) => offsets.push(offset as u32),
                }
            }
        }
    }
}

/// The most that any one claim can get, if the smaller ones get all they ask for.
fn fair_share(claims: impl Iterator<Item = u64>, mut budget: u64) -> u64 {
    let mut claims: Vec<_> = claims.collect();
    claims.sort_unstable();
    for (index, &claim) in claims.iter().enumerate() {
        let share = budget / (claims.len() - index) as u64;
        if claim > share {
            return share;
        }
        budget -= claim;
    }
    u64::MAX
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn percentiles_are_those_of_the_sorted_series_under_any_budget(
            values in prop::collection::vec((any::<u64>(), 0..64_u32), 1..400),
            least_shift in 0..64_u32,
            budget in 0..300_u64,
        ) {
            let mut values: Vec<_> =
                values.into_iter().map(|(value, shift)| value >> shift.max(least_shift)).collect();
            let resolution = Resolution::COARSEST;
            let halves = <[_; 2]>::from(values.split_at(values.len() / 3));
            let parts = halves.map(|half| {
                let mut distribution = Distribution::default();
                half.iter().for_each(|&value| distribution.add(value, resolution));
                distribution
            });
            let summary = settle(budget, vec![(parts.into(), Dropped::default())], resolution, 2, |_, _| true, |sieve| {
                Ok(Vec::from(halves.map(|half| {
                    let mut sieve = sieve.clone();
                    half.iter().for_each(|&value| sieve.add(0, value));
                    sieve
                })))
            })?[0];

            values.sort_unstable();
            let count = values.len();
            let expected = [0, count / 2, count * 9 / 10, count * 99 / 100, count - 1];
            let Statistics { min, median, p90, p99, max, .. } = summary;
            prop_assert_eq!([min, median, p90, p99, max], expected.map(|rank| values[rank]));
        }
    }
}
