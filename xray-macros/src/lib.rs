//! The `#[xray]` attribute. Use it through `xray-rt`, whose macros and functions it expands to.
//!
//! The attribute gives a function *sleds*: nops at its entry and exits, which the runtime
//! overwrites with jumps to turn tracing on. It works in two steps, so that the function's other
//! attribute macros see the code as it was written:
//!
//! 1. `mark` checks the options, and puts a hidden attribute last on each function to be traced.
//! 2. `instrument` is that hidden attribute, and adds the sleds.

#![forbid(unsafe_code)]

mod async_fn;
mod block;
mod body;
mod hold;
mod instrument;
mod item;
mod macro_calls;
mod mark;
mod options;
mod parameters;
mod payload;
mod receiver;
mod result;
mod returned_future;
mod sleds;
mod tokens;

use proc_macro::TokenStream;

#[doc = include_str!("attribute.md")]
#[proc_macro_attribute]
pub fn xray(options: TokenStream, item: TokenStream) -> TokenStream {
    or_unchanged(mark::expand(options.into(), item.clone().into()), item)
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn xray_trace(options: TokenStream, item: TokenStream) -> TokenStream {
    or_unchanged(instrument::expand(options.into(), item.clone().into()), item)
}

/// Takes the place of `xray_trace` where `xray-rt` is built without sleds.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn leave_unchanged(_: TokenStream, item: TokenStream) -> TokenStream {
    item
}

#[doc(hidden)]
#[proc_macro]
pub fn block(input: TokenStream) -> TokenStream {
    block::expand(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn payload(input: TokenStream) -> TokenStream {
    payload::expand(input.into()).into()
}

/// Keeps the item after an error, so that its callers do not get errors of their own.
fn or_unchanged(
    result: syn::Result<Option<proc_macro2::TokenStream>>,
    item: TokenStream,
) -> TokenStream {
    match result {
        Ok(expanded) => expanded.map_or(item, Into::into),
        Err(error) => TokenStream::from_iter([error.into_compile_error().into(), item]),
    }
}
