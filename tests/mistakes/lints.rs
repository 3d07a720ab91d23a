// edition 2021
// Each item gets the warning that it is named for, or is `quiet`.
#![warn(tail_expr_drop_order)]
use std::fmt::Debug;
use std::future::Future;
use std::num::ParseIntError;
use xray_rt::xray;

#[must_use]
#[xray]
pub async fn precious() -> bool {
    true
}

pub async fn unused_must_use() {
    precious().await;
}

#[xray]
pub fn dangling_pointers_from_locals(early: bool) -> *const u8 {
    let local = 1;
    if early {
        return &local;
    }
    &local
}

#[track_caller]
#[xray]
pub async fn ungated_async_fn_track_caller() {}

#[xray]
pub async fn unused_assignments(mut n: u8) -> u8 {
    n = 3;
    n
}

#[xray]
pub fn unused_mut_and_variables(mut text: String, (left, _): (String, String)) {}

#[xray]
pub fn unused_parens_and_braces(n: u8) -> u8 {
    if n == 0 {
        return (1);
    }
    return { 2 };
}

pub trait Source {
    fn refining_impl_trait(&self) -> impl Future<Output = impl Sized> + Send;

    #[expect(async_fn_in_trait)]
    #[xray]
    async fn quiet(&self) {}
}

impl Source for () {
    #[xray]
    async fn refining_impl_trait(&self) -> Option<u8> {
        None
    }
}

pub struct Counter(pub u8, pub String);

#[xray]
impl Counter {
    pub fn unused_mut(mut self) {}

    pub fn quiet(mut self) {
        self.0 += 1;
    }

    pub async fn quiet_later(mut self) {
        self.0 += 1;
        self = Counter(0, String::new());
    }
}

#[xray]
pub async fn quiet_opaque(text: &str) -> &(impl Debug + ?Sized) {
    text
}

#[xray]
pub fn quiet_braces(text: &str) -> Result<u8, ParseIntError> {
    let n = { text.parse::<u8>() }?;
    Ok(n + ({ text.parse::<u8>() })?)
}

pub struct Session(bool);

impl Drop for Session {
    fn drop(&mut self) {}
}

#[xray]
pub fn quiet_tail(_other: Session) {
    std::convert::identity(assert!(Session(true).0))
}

#[xray]
pub async fn tail_expr_drop_order() -> bool {
    let _local = Session(true);
    Session(true).0
}

fn main() {}
