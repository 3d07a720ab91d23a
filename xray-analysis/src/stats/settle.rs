//! Narrows each percentile from its bucket to its value, by reading the durations again.

use super::distribution::Bracket;
use super::{Distribution, Resolution, Summary};
use crate::{Error, parallel};

/// Words of memory for one pass.
const BUDGET: u64 = 4 << 20;
/// However many brackets share the budget, a pass narrows each by this factor.
const LEAST_SHARE: u64 = 16;

/// The summaries of `series`, each of which is in parts. Each call of `pass` must show every series
/// again, whole, to copies of the sieve, one for each of the `workers`. It is called only if some
/// series was too long to keep, and more than once only if the budget forces that.
pub(crate) fn settle(
    series: Vec<Vec<Distribution>>,
    resolution: Resolution,
    workers: usize,
    pass: impl FnMut(&Sieve) -> Result<Vec<Sieve>, Error>,
) -> Result<Vec<Summary>, Error> {
    settle_within(BUDGET, series, resolution, workers, pass)
}

fn settle_within(
    budget: u64,
    mut series: Vec<Vec<Distribution>>,
    resolution: Resolution,
    workers: usize,
    mut pass: impl FnMut(&Sieve) -> Result<Vec<Sieve>, Error>,
) -> Result<Vec<Summary>, Error> {
    let locate = |parts: &mut Vec<Distribution>| {
        let mut whole = Distribution::default();
        std::mem::take(parts).into_iter().for_each(|part| whole.merge(part, resolution));
        (whole.totals(), whole.brackets(resolution))
    };
    let located = parallel::map_chunks(&mut series, workers, |series| {
        series.iter_mut().map(locate).collect::<Vec<_>>()
    });
    let (mut summaries, brackets): (Vec<_>, Vec<_>) = located.into_iter().flatten().unzip();
    let mut brackets = brackets.into_flattened();
    while brackets.iter().any(|bracket| bracket.span() > 0) {
        let mut sieves = pass(&Sieve::new(&brackets, budget, workers as u64))?;

        for (place, bracket) in brackets.iter_mut().enumerate().filter(|(_, at)| at.span() > 0) {
            let catches = sieves.iter_mut().map(|sieve| std::mem::take(&mut sieve.catches[place]));
            *bracket = catches.reduce(Catch::merge).unwrap_or_default().narrow(bracket);
        }
    }
    for (place, bracket) in brackets.iter().enumerate() {
        *summaries[place / 3].percentile_mut(place % 3) = *bracket.values.start();
    }
    Ok(summaries)
}

impl Bracket {
    fn span(&self) -> u64 {
        self.values.end() - self.values.start()
    }

    /// Words of memory that it takes to settle this in one pass.
    fn cost(&self, copies: u64) -> u64 {
        if self.span() == 0 { 0 } else { self.count.min(self.span().saturating_mul(copies)) }
    }
}

/// What is kept of the durations in one bracket.
#[derive(Clone, Debug, Default)]
struct Catch {
    /// Offsets from the bracket's first value; or, with a `shift`, counts of `offset >> shift`.
    cells: Vec<u64>,
    shift: Option<u32>,
}

impl Catch {
    fn merge(mut self, other: Self) -> Self {
        match self.shift {
            None => self.cells.extend(other.cells),
            Some(_) => self.cells.iter_mut().zip(other.cells).for_each(|(sum, add)| *sum += add),
        }
        self
    }

    fn narrow(mut self, bracket: &Bracket) -> Bracket {
        let (first, last) = (*bracket.values.start(), *bracket.values.end());
        match self.shift {
            Some(shift) => Bracket::in_histogram(&self.cells, bracket.rank, |cell| {
                let start = first + ((cell as u64) << shift);
                start..=last.min(start.saturating_add((1 << shift) - 1))
            }),
            None => {
                Bracket::exactly(first + *self.cells.select_nth_unstable(bracket.rank as usize).1)
            }
        }
    }
}

/// Catches the durations that are near the percentiles of their series.
#[derive(Clone, Debug)]
pub(crate) struct Sieve {
    /// For each series and percentile, the first value and the number of values to catch.
    meshes: Vec<[(u64, u64); 3]>,
    catches: Vec<Catch>,
}

impl Sieve {
    fn new(brackets: &[Bracket], budget: u64, copies: u64) -> Self {
        let share = fair_share(brackets.iter().map(|bracket| bracket.cost(copies)), budget);
        let catch = |bracket: &Bracket| {
            let span = bracket.span();
            if span == 0 || bracket.count <= share.min(span.saturating_mul(copies)) {
                return Catch::default();
            }
            let cells = (share / copies).max(LEAST_SHARE);
            let shift = (0..u64::BITS).find(|shift| span >> shift <= cells).unwrap_or(0);
            Catch { cells: vec![0; (span >> shift) as usize + 1], shift: Some(shift) }
        };
        let mesh = |bracket: &Bracket| match bracket.span() {
            0 => (0, 0),
            span => (*bracket.values.start(), span + 1),
        };
        Self {
            meshes: brackets.as_chunks().0.iter().map(|three| three.each_ref().map(mesh)).collect(),
            catches: brackets.iter().map(catch).collect(),
        }
    }

    /// Shows the sieve a duration of the series at this place among the distributions.
    #[inline(always)]
    pub(crate) fn add(&mut self, series: usize, value: u64) {
        for (which, (first, width)) in self.meshes[series].into_iter().enumerate() {
            let offset = value.wrapping_sub(first);
            if offset < width {
                let catch = &mut self.catches[series * 3 + which];
                match catch.shift {
                    Some(shift) => catch.cells[(offset >> shift) as usize] += 1,
                    None => catch.cells.push(offset),
                }
            }
        }
    }
}

/// The most that any one claim can get, if the smaller ones get all they ask for.
fn fair_share(claims: impl Iterator<Item = u64>, mut budget: u64) -> u64 {
    let mut claims: Vec<_> = claims.collect();
    claims.sort_unstable();
    for (place, &claim) in claims.iter().enumerate() {
        let share = budget / (claims.len() - place) as u64;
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
            let summary = settle_within(budget, vec![parts.into()], resolution, 2, |sieve| {
                Ok(Vec::from(halves.map(|half| {
                    let mut sieve = sieve.clone();
                    half.iter().for_each(|&value| sieve.add(0, value));
                    sieve
                })))
            })?[0];

            values.sort_unstable();
            let count = values.len();
            let expected = [0, count / 2, count * 9 / 10, count * 99 / 100, count - 1];
            let Summary { min, median, p90, p99, max, .. } = summary;
            prop_assert_eq!([min, median, p90, p99, max], expected.map(|rank| values[rank]));
        }
    }
}
