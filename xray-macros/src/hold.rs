//! Keeps a function's work between its sleds.
//!
//! The optimiser may move work that has no side effects past the exit sled, to where its result is
//! used, and the call is then timed at zero. To *hold* a result is to pass it through the runtime's
//! `hold`, an optimisation barrier, just before the exit sled.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprReturn, ExprTry, Item, Lifetime, ReturnType, Type};

use crate::tokens::{self, is_punct, is_word};

/// The value of `body`, held if the function's result is of a type that allows it.
pub fn function_result(private: &TokenStream, output: &ReturnType, body: &Group) -> TokenStream {
    let ReturnType::Type(_, output) = output else { return labelled(body) };
    // `impl Trait` guides the inference of a closure only from the function's own tail. A borrow
    // comes from memory, which the sled holds anyway, and an error about it reads best from there.
    // `!` is the never type, or a macro that may stand for any of these.
    let stays_in_place =
        |it: &TokenTree| is_word(it, "impl") || "&'!".chars().any(|c| is_punct(it, c));
    if tokens::find(output.to_token_stream(), &stays_in_place).is_some() {
        return labelled(body);
    }
    let body =
        with_early_exits_held(private, output, body).unwrap_or_else(|| body.to_token_stream());
    let value = reachable(private, &body);
    quote!(#private::hold::<#output>(#value))
}

/// The value of `body`, in a form after which the compiler finds no code unreachable even if `body`
/// diverges. A lint could not be allowed here: the user's crate may forbid it.
pub fn reachable(private: &TokenStream, body: &TokenStream) -> TokenStream {
    quote!(match () { () => #body, _ => #private::never() })
}

/// The value of `body`, with a label that keeps its braces from being reported as unused.
pub fn labelled(body: &Group) -> TokenStream {
    let label = label(body);
    quote!(#label: #body)
}

/// A labelled block has the edition of its label.
fn label(body: &Group) -> Lifetime {
    Lifetime::new("'_xray_body", body.span())
}

/// `None` if there is nothing to rewrite, or the body cannot be printed again with the same meaning.
fn with_early_exits_held(
    private: &TokenStream,
    output: &Type,
    body: &Group,
) -> Option<TokenStream> {
    tokens::find(body.stream(), &|it| is_word(it, "return") || is_punct(it, '?'))?;
    if tokens::find(body.stream(), &|it| tokens::fragment(it).is_some()).is_some() {
        return None;
    }
    let is_option = matches!(output, Type::Path(it) if it.path.segments.last()?.ident == "Option");
    let mut exits = EarlyExits { private, label: label(body), errors_have_values: !is_option };
    let Block { mut stmts, .. } = syn::parse2(body.to_token_stream()).ok()?;
    stmts.iter_mut().for_each(|statement| exits.visit_stmt_mut(statement));
    Some(labelled(&tokens::regroup(body, quote!(#(#stmts)*))))
}

/// Makes each `return` a `break` out of the body. They then share one exit sled too, so the
/// optimiser can still merge their branches.
struct EarlyExits<'a> {
    private: &'a TokenStream,
    label: Lifetime,
    errors_have_values: bool,
}

impl VisitMut for EarlyExits<'_> {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_type_mut(&mut self, _: &mut Type) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if matches!(expr, Expr::Async(_) | Expr::Closure(_) | Expr::Const(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expr);
        match expr {
            Expr::Return(ExprReturn { attrs, return_token, expr: Some(value) }) => {
                // After a label, the compiler warns of a value that looks labelled itself.
                let value = match **value {
                    Expr::Block(_)
                    | Expr::ForLoop(_)
                    | Expr::Loop(_)
                    | Expr::Unsafe(_)
                    | Expr::While(_) => quote!((#value)),
                    _ => value.to_token_stream(),
                };
                let (keyword, label) = (syn::token::Break(return_token.span), &self.label);
                *expr = Expr::Verbatim(quote!(#(#attrs)* #keyword #label #value));
            }
            Expr::Try(ExprTry { expr: attempt, .. }) if self.errors_have_values => {
                **attempt = Expr::Verbatim(hold_attempt(self.private, attempt));
            }
            _ => {}
        }
    }
}

/// The call has the span of `attempt`, and so its place in messages.
fn hold_attempt(private: &TokenStream, attempt: &Expr) -> TokenStream {
    let path = quote!(#private::hold_plain).into_iter().map(|mut token| {
        token.set_span(attempt.span());
        token
    });
    let mut argument = match attempt {
        Expr::Paren(parenthesised) => {
            Group::new(Delimiter::Parenthesis, parenthesised.expr.to_token_stream())
        }
        _ => Group::new(Delimiter::Parenthesis, attempt.to_token_stream()),
    };
    argument.set_span(attempt.to_token_stream().into_iter().last().span());
    quote!(#(#path)* #argument)
}
