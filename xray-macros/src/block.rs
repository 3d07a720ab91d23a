//! `xray_block!`. Its input here is the path of `xray_rt`, the name, a comma and the block.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Error;
use syn::parse::Parser;

use crate::sleds::Sleds;
use crate::{hold, macro_calls, options, tokens};

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let input = Vec::from_iter(input);
    let usage = || Error::new_spanned(input.get(1), "expected `xray_block!(\"name\", { ... })`");
    let [runtime, name, comma, block] = &input[..] else { return Err(usage()) };
    let block = tokens::braces(block).filter(|_| tokens::is_punct(comma, ',')).ok_or_else(usage)?;
    let name = options::name.parse2(name.to_token_stream())?;
    if let Some(span) = macro_calls::first_suspension(block.stream()) {
        let message =
            "a traced block cannot span an `.await`; move this part to an `#[xray] async fn`";
        return Err(Error::new(span, message));
    }

    let (sleds, guard) = (Sleds::of_block(runtime, &name), tokens::hidden_name("guard"));
    let (private, enter) = (&sleds.private, sleds.enter());
    let value = hold::reachable(private, &block.to_token_stream());
    Ok(quote!({ let #guard = #enter; #private::hold(#value) }))
}
