//! The `#[xray]` attribute. Use it through `xray-rt`, whose macros and functions it expands to.

#![forbid(unsafe_code)]

mod function;
mod payload;

use proc_macro::TokenStream;

/// Traces the calls of a function.
#[proc_macro_attribute]
pub fn xray(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(options.into(), item.clone().into()).map_or_else(
        |error| TokenStream::from_iter([error.into_compile_error().into(), item]),
        Into::into,
    )
}

#[doc(hidden)]
#[proc_macro]
pub fn payload(input: TokenStream) -> TokenStream {
    payload::expand(input.into()).into()
}
