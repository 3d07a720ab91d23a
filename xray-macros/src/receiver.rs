//! Rewrites the uses of `self` in a body. Unlike other parameters, `self` cannot be bound again.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprAssign, ExprBinary, Ident, Item, Macro, Receiver};

use crate::tokens::{self, is_punct, is_word};
use crate::{body, macro_calls};

/// The local that `self` is moved to. A leading `_` would hide the warning about an unused `mut`.
const NEW_NAME: &str = "xray_self";

/// Moves a `self` that is taken by value into a local, which `body` then uses. Gives the local's
/// declaration and the move, or `None` if the new name could change what `body` does.
pub fn move_to_local(
    receiver: &mut Receiver,
    body: &mut Group,
) -> Option<(TokenStream, TokenStream)> {
    if mentions_self(body.stream()) {
        let mut rename = Rename { is_exact: true };
        let rewritten = read_assignments(receiver, body);
        let renamed = body::rewrite(rewritten.as_ref().unwrap_or(body), &mut rename)?;
        *body = rename.is_exact.then_some(renamed)?;
    }
    let (mutability, keyword) = (receiver.mutability.take(), receiver.self_token);
    let name = new_name(keyword.span);
    let read = read(&name);
    Some((quote!(let #mutability #name;), quote!(#name = #keyword; #read)))
}

fn new_name(at: Span) -> Ident {
    Ident::new(NEW_NAME, at)
}

/// Whether the word is in `stream` or in a format string there, or may be in a file that it
/// includes.
fn mentions_self(stream: TokenStream) -> bool {
    tokens::contains(stream, |it| {
        is_word(it, "self") || is_word(it, "include") || captures_self(it)
    })
}

fn captures_self(token: &TokenTree) -> bool {
    let captures = |text: String| text.contains("{self") || text.contains("self$");
    matches!(token, TokenTree::Literal(it) if captures(it.to_string()))
}

struct Rename {
    is_exact: bool,
}

impl VisitMut for Rename {
    fn visit_item_mut(&mut self, item: &mut Item) {
        // Only a macro that is defined here can see this function's `self`.
        if let Item::Macro(definition) = item {
            self.is_exact &= !mentions_self(definition.mac.tokens.clone());
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(it) if it.path.is_ident("self") => {
                let name = &mut it.path.segments[0].ident;
                *name = new_name(name.span());
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let (path, mut input) = (&call.path, Vec::from_iter(call.tokens.clone()));
        let values = input.split_off(macro_calls::start_of_values(call));
        self.is_exact &= !mentions_self(quote!(#path #(#input)*));
        let values = self.in_values(&values);
        call.tokens = quote!(#(#input)* #values);
    }
}

impl Rename {
    fn in_values(&mut self, values: &[TokenTree]) -> TokenStream {
        let each = |(index, token): (usize, &TokenTree)| match token {
            TokenTree::Group(group) if mentions_self(group.stream()) => {
                // It may be the input of another macro.
                self.is_exact &= index == 0 || !is_punct(&values[index - 1], '!');
                tokens::regroup(group, self.in_values(&Vec::from_iter(group.stream()))).into()
            }
            _ if is_word(token, "self")
                && !values.get(index + 1).is_some_and(|next| is_punct(next, ':')) =>
            {
                new_name(token.span()).into()
            }
            _ => {
                self.is_exact &= !captures_self(token);
                token.clone()
            }
        };
        values.iter().enumerate().map(each).collect()
    }
}

/// `body`, in which each assignment to a `mut self` or to a field of it counts as read.
///
/// The compiler never says that an assignment to `self` is unused, but does once `self` is renamed
/// or captured by an async block. The lint cannot be allowed here: the user's crate may forbid it.
pub fn read_assignments(receiver: &Receiver, body: &Group) -> Option<Group> {
    receiver.mutability.and_then(|_| body::rewrite(body, &mut ReadAssignments))
}

fn read(place: &impl ToTokens) -> TokenStream {
    quote!(if false { let _ = &raw const #place; })
}

struct ReadAssignments;

impl VisitMut for ReadAssignments {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if matches!(expr, Expr::Async(_) | Expr::Closure(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expr);
        let place = match &*expr {
            Expr::Assign(ExprAssign { left, .. }) => left,
            Expr::Binary(ExprBinary { left, op, .. }) if assigns(&quote!(#op).to_string()) => left,
            _ => return,
        };
        if is_part_of_self(place) {
            let read = read(place);
            *expr = Expr::Verbatim(quote!(({ #expr; #read })));
        }
    }
}

fn assigns(operator: &str) -> bool {
    operator.ends_with('=') && !matches!(operator, "==" | "!=" | "<=" | ">=")
}

fn is_part_of_self(place: &Expr) -> bool {
    match place {
        Expr::Field(field) => is_part_of_self(&field.base),
        _ => matches!(place, Expr::Path(it) if it.path.is_ident("self")),
    }
}
