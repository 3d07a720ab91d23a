// edition 2021
// Types that are macro calls or fragments keep their meaning in any place of a signature.
#![deny(warnings)]
use std::fmt::Display;
use xray_rt::xray;

mod common;
use common::run;

macro_rules! opaque { () => { impl Display }; }
macro_rules! never { () => { ! }; }
macro_rules! boxed { () => { Box<dyn Display> }; }
macro_rules! same { ($it:ty) => { $it }; }

struct Offset<const BY: i8>;

#[xray]
impl same! { Offset<0> } {
    async fn shown(text: opaque!()) -> opaque!() {
        text
    }

    async fn nested() -> Option<opaque! {}> {
        Some(1)
    }

    async fn endless() -> never!() {
        loop {
            std::future::pending::<()>().await;
        }
    }

    async fn coerced(early: bool) -> boxed!() {
        if early {
            return Box::new(1);
        }
        Box::new("late")
    }

    fn plain(self: same!(Self), text: same! { String }) -> same! { Option<u8> } {
        Some(text.parse().ok()?)
    }
}

macro_rules! define {
    ($object:ty, $length:expr, $by:literal) => {
        #[xray]
        async fn later(it: &$object, _: [String; $length * 2]) -> String {
            it.to_string()
        }

        #[xray]
        fn now(it: &$object, _: String, _: Offset<$by>) -> ([u8; $length * 2], Offset<$by>) {
            ([it.to_string().len() as u8; 4], Offset)
        }
    };
}
define!(dyn Display + Send, 1 + 1, -1);

fn main() {
    let shown = format!("{}{}", run(Offset::shown('a')), run(Offset::nested()).unwrap());
    assert_eq!(format!("{shown}{}", run(Offset::coerced(false))), "a1late");
    drop(Offset::endless());
    assert_eq!(Offset.plain("7".into()), Some(7));
    assert_eq!(run(later(&1, Default::default())), "1");
    assert_eq!(now(&10, String::new(), Offset).0, [2; 4]);
}
