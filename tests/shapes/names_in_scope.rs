// edition 2021
// Unit structs, constants and statics in lower case, as diesel makes for columns, capture no binding.
#![deny(warnings)]
#![allow(dead_code, non_camel_case_types, non_upper_case_globals)]
use std::future::Future;
use xray_rt::{xray, xray_block, xray_custom_event, xray_typed_event};

mod common;
use common::run;

macro_rules! columns {
    ($($name:ident)*) => { $(struct $name;)* };
}
columns!(description entry exit _exit function id event_type guard none value output declared_output);
const sled: u8 = 0;
static argument_0: u8 = 0;

#[xray(args(n))]
fn logged(n: u8, (_, text): (u8, String)) -> Result<u8, std::num::ParseIntError> {
    xray_custom_event!("{n}");
    xray_typed_event!("type", "{n}");
    Ok(xray_block!("id", { n }) + text.parse::<u8>()?)
}

#[xray(name = "description")]
fn by_column(id: id) {}

#[xray]
#[must_use]
async fn later((n, _): (u8, u8)) -> u8 {
    n
}

#[xray]
fn made(n: u8) -> impl Future<Output = u8> {
    later((n, 0))
}

fn main() {
    by_column(id);
    assert_eq!((logged(1, (0, "2".into())), run(made(4))), (Ok(3), 4));
}
