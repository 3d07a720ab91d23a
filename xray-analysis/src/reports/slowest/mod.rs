//! The slowest calls, each with what explains it.
//!
//! One pass ranks the calls. A second looks inside the winners, inside a sample of the other calls
//! of their functions, and at what the other threads did meanwhile. It also gathers what
//! `causes` needs to say why each winner was slow.

mod explain;
mod meanwhile;
mod profile;
mod ranking;
mod sightings;
mod slow_call;
mod watch;

pub(crate) use self::ranking::Baselines;
use self::ranking::Ranking;
pub use self::slow_call::{
    CallSite, Concurrent, Ending, InnerCall, LongCall, Place, Rank, Share, SlowCall, Typical,
};
use crate::Error;
use crate::reports::causes;
use crate::walk::View;

impl<'log> View<'log> {
    /// The `count` slowest calls in view, the slowest first. No filter limits what explains them.
    pub fn slowest(&self, count: usize, rank: Rank) -> Result<Vec<SlowCall<'log>>, Error> {
        self.slowest_beyond(&Baselines::of(self, rank)?, count, rank)
    }

    pub(crate) fn slowest_beyond(
        &self,
        baselines: &Baselines,
        count: usize,
        rank: Rank,
    ) -> Result<Vec<SlowCall<'log>>, Error> {
        let ranking = Ranking::of(self, baselines, count, rank)?;
        let (watched, mut details, landmarks) = watch::watch(self, &ranking)?;
        let subjects = explain::subjects(self.log(), &ranking, &watched, &mut details);
        let causes = causes::find(self, &landmarks, subjects)?;
        let calls = explain::explain(self.log(), &ranking, watched, details);
        Ok(calls
            .into_iter()
            .zip(causes)
            .map(|(call, causes)| SlowCall { causes, ..call })
            .collect())
    }
}
