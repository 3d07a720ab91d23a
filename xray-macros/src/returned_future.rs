//! Traces a plain function that returns a future as one async call. Running the function counts as
//! the call's first poll, and the polls of the future that it returns follow.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Item, Macro, PathSegment, ReturnType, Stmt, Type, TypeParamBound};

use crate::parameters::Moves;
use crate::sleds::Sleds;
use crate::tokens::{self, is_word};
use crate::{hold, macro_calls};

pub struct ReturnedFuture<'a> {
    /// The function's result type, or `None` for an `impl Trait`.
    named_type: Option<&'a Type>,
    /// The body as an expression, with its `return`s made `break`s.
    value: TokenStream,
}

impl<'a> ReturnedFuture<'a> {
    /// `None` unless the signature or the tail shows a future, and it may be possible to wrap it.
    pub fn of(output: &'a ReturnType, body: &Group) -> Option<Self> {
        let ReturnType::Type(_, output) = output else { return None };
        let has_async_tail = |may_be_boxed| {
            tokens::contains(body.stream(), |it| is_word(it, "async"))
                && parse(body).is_some_and(|block| ends_in_async(&block, may_be_boxed))
        };
        let (named_type, is_future) = match ungroup(output) {
            // A future that a macro returned would lack the wrapper, and so be of another type. No
            // macro can return a value of an async block's type.
            Type::ImplTrait(opaque) => {
                let is_future = is_only_a_future(opaque.bounds.iter());
                (None, has_async_tail(false) || is_future && !may_return_in_macro(body))
            }
            named => {
                let is_named = !tokens::contains(named.to_token_stream(), |it| is_word(it, "impl"));
                (Some(&**output), is_named && (names_a_future(named) || has_async_tail(true)))
            }
        };
        if !is_future {
            return None;
        }
        let value = hold::with_returns_as_breaks(body).or_else(|| {
            let has_return = tokens::contains(body.stream(), |it| is_word(it, "return"));
            (named_type.is_some() || !has_return).then(|| hold::labelled(body))
        })?;
        Some(Self { named_type, value })
    }

    /// The contents of the function's new body.
    pub fn trace(&self, sleds: &Sleds, moves: &Moves) -> TokenStream {
        let (private, guard) = (&sleds.private, tokens::hidden_name("guard"));
        let (sled, first_poll) = (sleds.declare_async(), sleds.enter_first_poll());
        let name = tokens::hidden_name("sled");
        let enter = quote!({ #sled #first_poll #private::Making::new(#name) });
        let call = moves.around(&enter, &hold::reachable(private, &self.value));
        let traced = match self.named_type {
            Some(named) => quote!(#private::Made::<#named, _>({ #call }, #guard).box_again()),
            None => quote!(#private::Made({ #call }, #guard).wrap()),
        };
        quote!(use #private::Unwrappable as _; let #guard; #traced)
    }
}

fn parse(body: &Group) -> Option<Block> {
    syn::parse2(body.to_token_stream()).ok()
}

fn ungroup(it: &Type) -> &Type {
    match it {
        Type::Group(group) => ungroup(&group.elem),
        Type::Paren(parenthesised) => ungroup(&parenthesised.elem),
        _ => it,
    }
}

/// Whether `bounds` are `Future` and nothing that the runtime's wrapper would lack.
fn is_only_a_future<'a>(bounds: impl Iterator<Item = &'a TypeParamBound>) -> bool {
    let traits = bounds.filter_map(|bound| match bound {
        TypeParamBound::Trait(it) => it.path.segments.last(),
        _ => None,
    });
    let is_auto = |it: &&PathSegment| ["Send", "Sync", "Unpin"].iter().any(|name| it.ident == name);
    let others = Vec::from_iter(traits.filter(|it| !is_auto(it)));
    matches!(others[..], [only] if only.ident == "Future")
}

/// `Self::Future`, `BoxFuture<'a, T>`, `Pin<Box<dyn Future>>` and the like.
fn names_a_future(it: &Type) -> bool {
    let Type::Path(path) = it else { return false };
    let Some(PathSegment { ident, arguments }) = path.path.segments.last() else { return false };
    let name = ident.to_string();
    if name != "Pin" && name != "Box" {
        return name.ends_with("Future") || name.ends_with("Fut");
    }
    // The first trait after `dyn` ends where its arguments begin.
    let arguments = arguments
        .to_token_stream()
        .into_iter()
        .flat_map(|token| tokens::fragment(&token).unwrap_or_else(|| token.into()));
    let object = arguments.skip_while(|it| !is_word(it, "dyn"));
    let ends_trait =
        |it: &TokenTree| matches!(it, TokenTree::Group(_)) || tokens::is_punct(it, '<');
    object.take_while(|it| !ends_trait(it)).any(|it| is_word(&it, "Future"))
}

/// Whether the value of `block`, on some branch, is an async block.
fn ends_in_async(block: &Block, may_be_boxed: bool) -> bool {
    matches!(block.stmts.last(), Some(Stmt::Expr(tail, None)) if is_async(tail, may_be_boxed))
}

fn is_async(expr: &Expr, may_be_boxed: bool) -> bool {
    let inner = |it: &Expr| is_async(it, may_be_boxed);
    match expr {
        Expr::Async(_) => true,
        Expr::Block(it) => ends_in_async(&it.block, may_be_boxed),
        Expr::Group(it) => inner(&it.expr),
        Expr::Match(it) => it.arms.iter().any(|arm| inner(&arm.body)),
        Expr::If(it) => {
            ends_in_async(&it.then_branch, may_be_boxed)
                || it.else_branch.iter().any(|it| inner(&it.1))
        }
        Expr::Call(call) if may_be_boxed => {
            let Expr::Path(function) = &*call.func else { return false };
            let names = function.path.segments.iter().rev().map(|it| it.ident.to_string());
            names.take(2).eq(["pin", "Box"]) && call.args.first().is_some_and(inner)
        }
        Expr::MethodCall(call) => {
            let boxes = call.method == "boxed" || call.method == "boxed_local";
            (call.method == "instrument" || boxes && may_be_boxed) && inner(&call.receiver)
        }
        _ => false,
    }
}

fn may_return_in_macro(body: &Group) -> bool {
    struct Search(bool);
    impl VisitMut for Search {
        fn visit_item_mut(&mut self, _: &mut Item) {}

        fn visit_expr_mut(&mut self, expr: &mut Expr) {
            if !matches!(expr, Expr::Async(_) | Expr::Closure(_)) {
                visit_mut::visit_expr_mut(self, expr);
            }
        }

        fn visit_macro_mut(&mut self, call: &mut Macro) {
            self.0 |= macro_calls::may_return(call);
        }
    }
    let mut search = Search(false);
    parse(body).is_none_or(|mut block| {
        search.visit_block_mut(&mut block);
        search.0
    })
}
