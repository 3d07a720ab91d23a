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
mod survey;
mod watch;

use self::ranking::{Baselines, Ranking};
pub use self::slow_call::{
    CallSite, Concurrent, Ending, InnerCall, LongCall, Place, Rank, Share, SlowCall, Typical,
};
pub(crate) use self::survey::{KeptCall, Lane, Owner, Standing, Survey, Timeline};
use crate::Error;
use crate::reports::account::Account;
use crate::walk::View;

impl<'log> View<'log> {
    /// The same as [`View::slowest`], if the functions' medians are those in `usual`.
    pub(crate) fn slowest_beside(
        &self,
        usual: &Account,
        count: usize,
        rank: Rank,
    ) -> Result<Vec<SlowCall<'log>>, Error> {
        let none = Account::default();
        let baselines =
            Baselines::medians(self.log(), if rank == Rank::Excess { usual } else { &none });
        explain::all(self, &Ranking::of(self, &baselines, count, rank)?)
    }

    /// The `count` slowest calls in view, the slowest first. No filter limits what explains them.
    pub fn slowest(&self, count: usize, rank: Rank) -> Result<Vec<SlowCall<'log>>, Error> {
        explain::all(self, &Ranking::of(self, &Baselines::of(self, rank)?, count, rank)?)
    }
}
