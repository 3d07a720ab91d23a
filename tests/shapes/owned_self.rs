// edition 2021
// A `self` taken by value is dropped last, and reads as `self` wherever a macro makes text of it.
#![deny(warnings)]
use std::panic::{Location, catch_unwind};
use xray_rt::xray;

mod common;
use common::{Tag, note, seen};

struct Pair(Tag, Tag);

#[derive(Debug)]
struct Count(u8);

fn width(tag: &Tag) -> usize {
    tag.0.len()
}

#[xray]
impl Pair {
    fn split(self, _other: Tag, keep: bool) -> Option<Tag> {
        let _local = Tag("local");
        if keep {
            return Some(self.0);
        }
        None
    }

    fn widths(mut self: Box<Self>) -> String {
        struct Inner;
        impl Inner {
            fn get(&self) -> &Self {
                self
            }
        }
        Inner.get();
        self.1 = Tag("new");
        let first = || self::width(&self.0);
        format!("{} {}", first(), self::width(&self.1))
    }

    fn unwinds(self, _other: Tag) {
        note(self.0 .0);
        std::panic::resume_unwind(Box::new(()))
    }
}

#[xray]
impl Count {
    fn captured(self) -> String {
        format!("{self:?}")
    }

    fn quoted(self) -> String {
        format!("{} {}", self.0, stringify!(self.0))
    }

    fn through_macro(self) -> u8 {
        macro_rules! twice { () => { self.0 * 2 }; }
        twice!()
    }
}

trait Blame {
    #[track_caller]
    fn blame(self) -> u32;
}

impl Blame for Tag {
    #[xray]
    fn blame(self) -> u32 {
        Location::caller().line()
    }
}

fn main() {
    let pair = || Pair(Tag("a"), Tag("b"));
    let kept = pair().split(Tag("other"), true);
    assert_eq!(seen(), "local other b");
    assert!(pair().split(Tag("other"), false).is_none() && kept.is_some());
    assert_eq!(seen(), "local other a b");
    assert_eq!((Box::new(pair()).widths(), seen()), ("1 3".into(), "b a new".into()));
    assert!(catch_unwind(|| pair().unwinds(Tag("other"))).is_err());
    assert_eq!(seen(), "a other a b");
    assert_eq!((Count(1).captured(), Count(2).quoted()), ("Count(1)".into(), "2 self.0".into()));
    assert_eq!((Count(3).through_macro(), Tag("").blame()), (6, line!()));
}
