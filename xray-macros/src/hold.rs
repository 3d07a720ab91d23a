//! Keeps a function's work between its sleds.
//!
//! The optimiser may move work that has no side effects past the exit sled, to where its result is
//! used, and the call is then timed at zero. To *hold* a result is to pass it through the runtime's
//! `hold`, an optimisation barrier, just before the exit sled.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprReturn, ExprTry, Ident, Item, Lifetime, ReturnType, Type};

use crate::body;
use crate::tokens::{self, is_punct, is_word};

/// The name under which a body sees the runtime's `hold_plain`.
const HOLD_ATTEMPT: &str = "__xray_hold";

/// Statements that give the value of `body`, held if the function's result type allows it.
pub fn function_result(private: &TokenStream, output: &ReturnType, body: &Group) -> TokenStream {
    let ReturnType::Type(_, output) = output else { return labelled(body) };
    if !can_hold(output, body) {
        return labelled(body);
    }
    let is_option = matches!(&**output, Type::Path(it)
        if it.path.segments.last().is_some_and(|last| last.ident == "Option"));
    let mut exits = EarlyExits::new(body, !is_option);
    let value = reachable(private, &exits.rewrite(body).unwrap_or_else(|| body.to_token_stream()));
    let name = Ident::new(HOLD_ATTEMPT, Span::call_site());
    let import = exits.has_held_attempt.then(|| quote!(use #private::hold_plain as #name;));
    quote!(#import #private::hold::<#output>(#value))
}

fn can_hold(output: &Type, body: &Group) -> bool {
    // `impl Trait` guides the inference of a closure only from the function's own tail. A borrow
    // comes from memory, which the sled holds anyway, and an error about it reads best from there.
    // `!` is the never type, or a macro that may stand for any of these.
    let stays_in_place =
        |it: &TokenTree| is_word(it, "impl") || "&'!".chars().any(|c| is_punct(it, c));
    // The compiler warns of a pointer to a local only in the function's own tail or `return`.
    let may_dangle =
        matches!(output, Type::Ptr(_)) && tokens::contains(body.stream(), |it| is_punct(it, '&'));
    !may_dangle && !tokens::contains(output.to_token_stream(), stays_in_place)
}

/// The value of `body`, also where it says `return`. `None` if it has no `return` to rewrite.
pub fn with_returns_as_breaks(body: &Group) -> Option<TokenStream> {
    EarlyExits { keeps_linted_returns: false, ..EarlyExits::new(body, false) }.rewrite(body)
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

/// Makes each `return` a `break` out of the body. They then share one exit sled too, so the
/// optimiser can still merge their branches.
struct EarlyExits {
    label: Lifetime,
    /// Whether to hold the operand of each `?`, whose error may be the result of work.
    holds_attempts: bool,
    has_held_attempt: bool,
    /// Whether to leave `return (x)` and `return { x }`, so that the warning speaks of `return`.
    keeps_linted_returns: bool,
}

impl EarlyExits {
    fn new(body: &Group, holds_attempts: bool) -> Self {
        let label = label(body);
        Self { label, holds_attempts, has_held_attempt: false, keeps_linted_returns: true }
    }

    /// `None` if there is nothing to rewrite, or the body cannot be rewritten.
    fn rewrite(&mut self, body: &Group) -> Option<TokenStream> {
        let exits = |it: &TokenTree| is_word(it, "return") || is_punct(it, '?');
        tokens::contains(body.stream(), exits)
            .then(|| Some(labelled(&body::rewrite(body, self)?)))?
    }
}

impl VisitMut for EarlyExits {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_type_mut(&mut self, _: &mut Type) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if matches!(expr, Expr::Async(_) | Expr::Closure(_) | Expr::Const(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expr);
        match expr {
            Expr::Return(ExprReturn { attrs, return_token, expr: Some(value) }) => {
                let value = match &**value {
                    Expr::Block(it) if it.block.stmts.len() == 1 && self.keeps_linted_returns => {
                        return;
                    }
                    Expr::Paren(_) if self.keeps_linted_returns => return,
                    // After a label, the compiler warns of a value that looks labelled itself.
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
            Expr::Try(ExprTry { expr: attempt, .. }) if self.holds_attempts => {
                **attempt = Expr::Verbatim(hold_attempt(attempt));
                self.has_held_attempt = true;
            }
            _ => {}
        }
    }
}

/// The call has the span of `attempt`, and so its place in messages. A path could not be given that
/// span, which would change what a `$crate` in it means.
fn hold_attempt(attempt: &Expr) -> TokenStream {
    let argument = match attempt {
        Expr::Paren(parenthesised) => &*parenthesised.expr,
        _ => attempt,
    };
    // Braces around an argument get a warning, unless they are in parentheses that a macro made.
    let argument = match argument {
        Expr::Block(_) | Expr::Paren(_) => quote!((#argument)),
        _ => argument.to_token_stream(),
    };
    let mut argument = Group::new(Delimiter::Parenthesis, argument);
    argument.set_span(attempt.to_token_stream().into_iter().last().span());
    let function = Ident::new(HOLD_ATTEMPT, attempt.span());
    quote!(#function #argument)
}
