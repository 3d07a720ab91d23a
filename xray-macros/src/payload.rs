//! Tells an event's format string from its bytes. To `macro_rules`, `"a"` and `b"a"` look alike.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, LitStr, Token};

pub fn expand(input: TokenStream) -> TokenStream {
    if is_format.parse2(input.clone()).unwrap_or(true) {
        return quote!(::core::format_args!(#input));
    }
    let bytes = |input: ParseStream<'_>| {
        let bytes: Expr = input.parse()?;
        input.parse::<Option<Token![,]>>()?;
        Ok(quote!(&(#bytes)))
    };
    bytes.parse2(input).unwrap_or_else(syn::Error::into_compile_error)
}

fn is_format(input: ParseStream<'_>) -> syn::Result<bool> {
    let literal = input.parse::<Option<LitStr>>()?.is_some();
    let is_format = literal && (input.is_empty() || input.peek(Token![,]));
    input.parse::<TokenStream>()?;
    Ok(is_format)
}
