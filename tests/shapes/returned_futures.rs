// edition 2021
// A function that returns a future keeps its type, its bounds, and what it does before the future.
#![deny(warnings)]
use std::future::{Future, Ready, ready};
use std::pin::Pin;
use xray_rt::xray;

mod common;
use common::{Tag, note, pause, run, seen};

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[xray]
fn eager(kept: Tag, _dropped: Tag) -> impl Future<Output = usize> + Send {
    let _local = Tag("local");
    note("making");
    async move {
        pause().await;
        note("polled");
        let whole = kept;
        whole.0.len()
    }
}

#[xray]
fn borrows(text: &str) -> impl Future<Output = Result<u8, std::num::ParseIntError>> + '_ {
    async { Ok(text.parse::<u8>()? + 1) }
}

#[xray]
fn branches(n: u8) -> BoxFuture<'static, u8> {
    macro_rules! give { ($n:expr) => { return Box::pin(ready($n)) }; }
    match n {
        0 => return Box::pin(ready(10)),
        1 => give!(11),
        2 => branches(0),
        _ => Box::pin(async move { n }),
    }
}

// Nothing says that `T` outlives the box.
#[xray]
fn passed_on<'a, T>(future: BoxFuture<'a, T>) -> BoxFuture<'a, T> {
    future
}

#[xray]
fn movable(early: bool) -> impl Future<Output = u8> + Unpin {
    if early {
        return ready(1);
    }
    ready(2)
}

#[xray]
fn returns_in_macro(early: bool) -> impl Future<Output = u8> {
    macro_rules! leave_if { ($it:expr) => { if $it { return ready(1); } }; }
    leave_if!(early);
    ready(2)
}

#[xray]
fn cloneable() -> impl Future<Output = u8> + Clone {
    ready(3)
}

#[xray]
fn unfinished() -> BoxFuture<'static, u8> {
    std::panic::resume_unwind(Box::new(()))
}

trait Job {
    fn finish(self) -> u8;
}

impl Job for BoxFuture<'static, u8> {
    fn finish(self) -> u8 {
        run(self)
    }
}

#[xray]
fn job(early: bool) -> impl Job {
    if early { branches(0) } else { Box::pin(async { 6 }) }
}

trait Service {
    type Future: Future<Output = u8>;
    fn call(&self) -> Self::Future;
}

impl Service for u8 {
    type Future = Ready<u8>;
    #[xray]
    fn call(&self) -> Self::Future {
        ready(*self)
    }
}

impl<S: Service> Service for &S {
    type Future = S::Future;
    #[xray]
    fn call(&self) -> Self::Future {
        S::call(self)
    }
}

mod own_trait {
    pub trait Future {
        type Output;
        fn get(self) -> Self::Output;
    }

    impl Future for u8 {
        type Output = u8;
        fn get(self) -> u8 {
            self
        }
    }

    use xray_rt::xray;
    #[xray]
    pub fn five() -> impl Future<Output = u8> {
        5_u8
    }
}

fn main() {
    let future = eager(Tag("kept"), Tag("dropped"));
    assert_eq!(seen(), "making local dropped");
    assert_eq!((run(future), seen()), (4, "polled kept".into()));
    assert_eq!(run(borrows("1")), Ok(2));
    assert_eq!([0, 1, 2, 3].map(|n| run(passed_on(branches(n)))), [10, 11, 10, 3]);
    assert_eq!([true, false].map(|it| run(&mut movable(it)) + run(returns_in_macro(it))), [2, 4]);
    assert_eq!((run(cloneable().clone()), run((&&4).call())), (3, 4));
    assert_eq!(own_trait::Future::get(own_trait::five()), 5);
    assert!(std::panic::catch_unwind(unfinished).is_err());
    assert_eq!(job(false).finish(), 6);
    drop(branches(3));
}
