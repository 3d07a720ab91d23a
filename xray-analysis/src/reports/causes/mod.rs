//! Why a call was slow: what it was doing, and who held it up.
//!
//! The pass that watches the slow calls also feeds `own`, with each call's states and longest waits,
//! and `landmarks`, with the long calls and sleeps of all threads. `chain` then follows each wait to
//! whatever ended it: `release` finds who let a blocked thread go, and a wake names its thread.
//! `activity` reads just the stretch of a thread or task that one step of a chain asks about.

mod activity;
mod cause;
mod chain;
mod landmarks;
mod own;
mod release;
mod wait;

pub use self::cause::{Cause, CauseKind, Holdup};
use self::chain::Tracer;
pub(super) use self::landmarks::{Landmarks, Surveyor};
pub(super) use self::own::{Evidence, Subject};
pub(super) use self::wait::{PendingCallee, Poll};
use crate::Error;
use crate::walk::View;

/// The causes of each of `subjects`, the largest first.
pub(super) fn find<'log>(
    view: &View<'log>,
    landmarks: &Landmarks<'log>,
    subjects: Vec<Subject<'_, 'log>>,
) -> Result<Vec<Vec<Cause<'log>>>, Error> {
    let mut tracer = Tracer::new(view, landmarks);
    let mut tallies = Vec::from_iter(subjects.into_iter().map(|it| it.tally(view.log())));
    // The tracer's work is limited, so the longest wait of every call goes before any other.
    let mut has_more = true;
    while std::mem::take(&mut has_more) {
        for tally in &mut tallies {
            if let Some(wait) = tally.next_wait() {
                tally.assign(&wait, tracer.follow(&wait)?);
                has_more = true;
            }
        }
    }
    Ok(tallies.into_iter().map(own::Tally::into_causes).collect())
}
