//! Walks a log's threads, and shows each call and event to a [`Visitor`].
//!
//! `cursor` reads a thread's records, `pairing` makes calls of them, and a [`View`] runs such walks:
//! one after another, on several cores (`parts`), or side by side in the order of time (`merge`).

mod async_calls;
mod awaited;
mod cursor;
mod encoding;
mod filter;
mod hash;
mod live;
mod merge;
mod notes;
mod pairing;
mod parts;
mod result;
mod roles;
mod seek;
mod spawns;
mod stack;
mod state_times;
mod states;
mod timeline;
mod times;
mod view;
mod visitor;
mod work;

pub use self::async_calls::{AsyncSpan, Outcome};
pub(crate) use self::async_calls::{LiveLinker, LivePolls};
pub(crate) use self::filter::{Roots, chosen_functions};
pub use self::filter::{ViewFilter, When, WhenError};
pub(crate) use self::hash::call_hash;
pub(crate) use self::live::{Batch, LiveLog, LiveThread, LiveVisitor};
pub(crate) use self::parts::PartVisitor;
pub(crate) use self::roles::{Role, Roles};
pub(crate) use self::seek::Seeker;
pub(crate) use self::spawns::{Parent, Parents};
pub use self::state_times::StateTimes;
pub use self::states::{StateSpan, SystemCall, ThreadState};
pub(crate) use self::timeline::{ItemKind, TimelineItem};
pub use self::times::Times;
pub use self::view::View;
pub use self::visitor::{Call, Callers, Cancellation, Entry, Event, ShortCalls, Visitor};
pub(crate) use self::work::Work;
pub use result::{CallResult, Failures};
