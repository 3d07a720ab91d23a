//! Puts sleds in a function.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, ItemFn};

pub fn expand(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "`#[xray]` takes no options"));
    }
    let ItemFn { sig, .. } = syn::parse2(item.clone())?;
    if let Some(keyword) = sig
        .constness
        .map(ToTokens::into_token_stream)
        .or(sig.asyncness.map(ToTokens::into_token_stream))
    {
        return Err(Error::new_spanned(keyword, "`#[xray]` cannot trace this kind of function"));
    }
    // The body is not opened: printing it again would lose the grouping of macro fragments.
    let mut tokens: Vec<TokenTree> = item.into_iter().collect();
    let body = tokens.pop().expect("a function has a body");
    let mut traced = Group::new(Delimiter::Brace, quote!(::xray_rt::__trace_call!(); #body));
    traced.set_span(body.span());
    Ok(quote!(#(#tokens)* #traced))
}
