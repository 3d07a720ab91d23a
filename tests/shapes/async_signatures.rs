// edition 2021
// Async functions keep their lifetimes, receivers, parameter attributes and recursion.
#![deny(warnings)]
use std::pin::Pin;
use std::rc::Rc;
use xray_rt::xray;

mod common;
use common::run;

struct Counter(Rc<u8>, u8);

#[xray]
impl Counter {
    async fn bump(&mut self, by: &u8) -> &u8 {
        self.1 += by;
        &self.1
    }

    async fn spend(mut self) -> usize {
        self.1 = 0;
        Rc::strong_count(&self.0)
    }

    async fn pinned(self: Pin<&mut Self>) -> u8 {
        self.1
    }

    async fn ignore(self, witness: &Rc<u8>) -> usize {
        Rc::strong_count(witness)
    }
}

trait Store {
    async fn get(&self, key: &str) -> usize;
    #[xray]
    async fn twice(&self, key: &str) -> usize {
        self.get(key).await * 2
    }
}

impl Store for () {
    #[xray]
    async fn get(&self, key: &str) -> usize {
        key.len()
    }
}

#[xray]
async fn longer<'a, T: AsRef<str> + ?Sized>(a: &'a T, b: &'a str, _: &u8) -> &'a str
where
    T: Sync,
{
    if a.as_ref().len() > b.len() { a.as_ref() } else { b }
}

#[xray]
async fn patterns(ref whole: u8, (mut a, ref mut b): (u8, u8), #[cfg(any())] gone: Gone, #[expect(unused_variables)] spare: u8) -> u8 {
    a += 1;
    *b += 1;
    whole + a + *b
}

#[xray]
async fn countdown(n: u8) -> u8 {
    if n == 0 { 0 } else { Box::pin(countdown(n - 1)).await + 1 }
}

#[xray]
async unsafe fn peek(at: *const u8) -> u8 {
    *at
}

#[xray]
async fn trimmer() -> impl Fn(&str) -> &str {
    str::trim
}

#[xray]
async fn adder(by: u8) -> Option<impl Fn(u8) -> u32> {
    Some(move |n: u8| (n + by).count_ones())
}

#[xray]
async fn impossible() -> std::convert::Infallible {
    loop {
        std::future::pending::<()>().await;
    }
}

fn main() {
    let shared = Rc::new(0);
    let mut counter = Counter(shared.clone(), 1);
    assert_eq!(*run(counter.bump(&2)), 3);
    assert_eq!(run(Pin::new(&mut counter).pinned()), 3);
    assert_eq!(run(counter.spend()), 2);
    assert_eq!(run(Counter(shared.clone(), 0).ignore(&shared)), 2);
    assert_eq!(run(().twice("abc")), 6);
    assert_eq!(run(longer("ab", "c", &0)), "ab");
    assert_eq!(run(patterns(1, (2, 3), 0)), 8);
    assert_eq!(run(countdown(3)), 3);
    assert_eq!(run(unsafe { peek(&4) }), 4);
    assert_eq!(run(trimmer())(" a "), "a");
    assert_eq!(run(adder(1)).unwrap()(2), 2);
    drop(impossible());
}
