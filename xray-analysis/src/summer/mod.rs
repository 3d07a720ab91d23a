//! Sums a log while it is being written, in bounded memory, and cuts out its worst calls.
//!
//! `tallies` sums each batch of buffers, and offers calls to `worst`. `recent` holds the latest
//! batches. Before a batch is let go, `excerpt` makes a log of each of the worst calls in it.

mod excerpt;
mod notes;
mod recent;
mod stream;
mod tallies;
mod tree;
mod worst;

pub use self::stream::Summer;
pub use self::worst::Keeping;
