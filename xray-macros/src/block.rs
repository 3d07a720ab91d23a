//! `xray_block!`, which passes on the runtime's path, the name and the block.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, Expr, Item, Token};

use crate::trace::{self, Tracing};
use crate::{hold, options, tokens};

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let input = Vec::from_iter(input);
    let usage = || Error::new_spanned(input.get(1), "expected `xray_block!(\"name\", { ... })`");
    let [path, name, comma, block] = &input[..] else { return Err(usage()) };
    let block = tokens::braces(block).filter(|_| tokens::is_punct(comma, ',')).ok_or_else(usage)?;
    let name = options::name.parse2(name.to_token_stream())?;
    refuse_await(&block.clone().into())?;

    let (runtime, symbol) = (quote!(#path::__private), trace::symbol(&name));
    let description = quote!(#symbol, path: #runtime::name_of(&#symbol), name: #name);
    let value = hold::reachable(&runtime, &block.to_token_stream());
    let value = quote!(#runtime::hold(#value));
    let traced = Tracing { runtime, description, arguments: None }.around(&value);
    Ok(quote!({ #traced }))
}

fn refuse_await(block: &TokenTree) -> syn::Result<()> {
    struct FirstAwait(Option<Token![await]>);
    impl VisitMut for FirstAwait {
        fn visit_item_mut(&mut self, _: &mut Item) {}

        fn visit_expr_mut(&mut self, expr: &mut Expr) {
            match expr {
                Expr::Async(_) | Expr::Closure(_) => {}
                Expr::Await(it) => _ = self.0.get_or_insert(it.await_token),
                _ => visit_mut::visit_expr_mut(self, expr),
            }
        }
    }
    let mut first = FirstAwait(None);
    // A block that does not parse gets the compiler's own message.
    if let Ok(mut block) = syn::parse2(block.to_token_stream()) {
        first.visit_block_mut(&mut block);
    }
    let message = "a traced block cannot span an `.await`; move this part to an `#[xray] async fn`";
    first.0.map_or(Ok(()), |keyword| Err(Error::new_spanned(keyword, message)))
}
