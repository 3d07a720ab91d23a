//! The `#[xray]` attribute. Use it through `xray-rt`, whose macros and functions it expands to.
//!
//! It works in two steps. [`xray`] checks its use, and leaves a hidden attribute on each function,
//! after all the others. That one adds the sleds. So other macros see the function as it was
//! written, and where there are no sleds a `cfg_attr` leaves it exactly so.

#![forbid(unsafe_code)]

mod block;
mod body;
mod future;
mod hold;
mod item;
mod mark;
mod options;
mod payload;
mod tokens;
mod trace;

use proc_macro::TokenStream;

#[doc = include_str!("attribute.md")]
#[proc_macro_attribute]
pub fn xray(options: TokenStream, item: TokenStream) -> TokenStream {
    or_unchanged(mark::expand(options.into(), item.clone().into()), item)
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn xray_trace(options: TokenStream, item: TokenStream) -> TokenStream {
    or_unchanged(trace::expand(options.into(), item.clone().into()), item)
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

/// After an error the item is still there, so that no errors follow from its absence.
fn or_unchanged(
    result: syn::Result<Option<proc_macro2::TokenStream>>,
    item: TokenStream,
) -> TokenStream {
    match result {
        Ok(expanded) => expanded.map_or(item, Into::into),
        Err(error) => TokenStream::from_iter([error.into_compile_error().into(), item]),
    }
}
