//! `xray_block!`. Its input here is the path of `xray_rt`, the name, a comma and the block.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, Expr, Ident, Item, Macro};

use crate::sleds::Sleds;
use crate::{hold, options, tokens};

const AWAITING_MACROS: [&str; 4] = ["select", "select_biased", "join", "try_join"];

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let input = Vec::from_iter(input);
    let usage = || Error::new_spanned(input.get(1), "expected `xray_block!(\"name\", { ... })`");
    let [runtime, name, comma, block] = &input[..] else { return Err(usage()) };
    let block = tokens::braces(block).filter(|_| tokens::is_punct(comma, ',')).ok_or_else(usage)?;
    let name = options::name.parse2(name.to_token_stream())?;
    refuse_await(&block.clone().into())?;

    let sleds = Sleds::of_block(runtime, &name);
    let (private, value) = (&sleds.private, block.to_token_stream());
    let value = hold::reachable(private, &value);
    let traced = sleds.around(&quote!(#private::hold(#value)));
    Ok(quote!({ #traced }))
}

fn refuse_await(block: &TokenTree) -> syn::Result<()> {
    let mut first = FirstAwait(None);
    // A block that does not parse gets the compiler's own message.
    if let Ok(mut block) = syn::parse2(block.to_token_stream()) {
        first.visit_block_mut(&mut block);
    }
    let message = "a traced block cannot span an `.await`; move this part to an `#[xray] async fn`";
    first.0.map_or(Ok(()), |span| Err(Error::new(span, message)))
}

struct FirstAwait(Option<Span>);

impl VisitMut for FirstAwait {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Async(_) | Expr::Closure(_) => {}
            Expr::Await(it) => _ = self.0.get_or_insert(it.await_token.span),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let find = |word| tokens::find(call.tokens.clone(), &|it| tokens::is_word(it, word));
        let written = find("await").filter(|_| find("async").is_none()).map(|it| it.span());
        // `crossbeam` has a `select!` that only blocks, so these count only under an async crate.
        let mut names = call.path.segments.iter().map(|it| &it.ident);
        let is_async_crate = names.next().is_some_and(|it| it == "tokio" || it == "futures");
        let hidden =
            names.find(|it| is_async_crate && AWAITING_MACROS.iter().any(|name| it == name));
        self.0 = self.0.or(written).or(hidden.map(Ident::span));
    }
}
