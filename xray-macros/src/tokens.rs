//! Opens groups of tokens without changing what they mean.
//!
//! A `macro_rules` fragment, such as `$e:expr`, reaches a procedural macro in a group with
//! invisible delimiters. Once the macro has taken the enclosing group apart, the compiler ignores
//! them, so `$e * 10` with `1 + 2` would become 21. This crate therefore opens as few groups as it
//! can, and puts such fragments in parentheses when it does.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use syn::{Expr, Lit, Type};

/// The top level of `stream`, with parentheses around the fragments that need them.
pub fn open(stream: TokenStream) -> Vec<TokenTree> {
    let mut tokens = Vec::from_iter(stream);
    for index in 0..tokens.len() {
        let Some(inside) = fragment(&tokens[index]) else { continue };
        // A generic argument such as `-1` must not be in parentheses.
        let is_constant_argument = syn::parse2::<Lit>(inside.clone()).is_ok()
            && tokens.get(index + 1).is_some_and(|it| is_punct(it, '>') || is_punct(it, ','));
        if !is_constant_argument && binds_loosely(inside.clone()) {
            tokens[index] = Group::new(Delimiter::Parenthesis, inside).into();
        }
    }
    tokens
}

/// Does what [`open`] does at every depth, so that `stream` can be parsed and printed again.
pub fn open_all(stream: TokenStream) -> TokenStream {
    let each = |token| match token {
        TokenTree::Group(it) if has_fragment(&it) => regroup(&it, open_all(it.stream())).into(),
        _ => token,
    };
    open(stream).into_iter().map(each).collect()
}

pub fn has_fragment(group: &Group) -> bool {
    contains(group.stream(), |it| fragment(it).is_some())
}

/// What is in `token`, if it is a fragment.
pub fn fragment(token: &TokenTree) -> Option<TokenStream> {
    delimited(token, Delimiter::None).map(Group::stream)
}

pub fn delimited(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

/// The braces that `token` is, or that it holds as a `$body:block`.
pub fn braces(token: &TokenTree) -> Option<Group> {
    match fragment(token).map(Vec::from_iter).as_deref() {
        Some([only]) => braces(only),
        _ => delimited(token, Delimiter::Brace).cloned(),
    }
}

/// `inside`, in the delimiters of `like`. Their span decides the edition, and with it drop order.
pub fn regroup(like: &Group, inside: TokenStream) -> Group {
    let mut group = Group::new(like.delimiter(), inside);
    group.set_span(like.span());
    group
}

pub fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

pub fn is_word(token: &TokenTree, wanted: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == wanted)
}

/// Whether a token at any depth is `wanted`.
pub fn contains(stream: TokenStream, wanted: impl Fn(&TokenTree) -> bool + Copy) -> bool {
    stream.into_iter().any(|token| {
        wanted(&token) || matches!(&token, TokenTree::Group(it) if contains(it.stream(), wanted))
    })
}

/// A name for a variable that the user's code cannot see. Hygiene alone is not enough: a unit
/// struct or constant of the same name would turn the binding into a pattern.
pub fn hidden_name(name: &str) -> Ident {
    Ident::new(&format!("__xray_{name}"), Span::mixed_site())
}

/// Splits the inner attributes off the start of `tokens`.
pub fn inner_attributes(tokens: &[TokenTree]) -> (&[TokenTree], &[TokenTree]) {
    let is_inner = |it: &&[TokenTree]| is_punct(&it[0], '#') && is_punct(&it[1], '!');
    tokens.split_at(3 * tokens.chunks_exact(3).take_while(is_inner).count())
}

/// Whether an operator next to `fragment` could take only a part of it.
fn binds_loosely(fragment: TokenStream) -> bool {
    if let Ok(parsed) = syn::parse2(fragment.clone()) {
        return matches!(&parsed, Type::TraitObject(it) if it.bounds.len() > 1 && it.dyn_token.is_some())
            || matches!(&parsed, Type::ImplTrait(it) if it.bounds.len() > 1)
            || matches!(syn::parse2(fragment), Ok(Expr::Binary(_)));
    }
    matches!(
        syn::parse2(fragment),
        Ok(Expr::Assign(_)
            | Expr::Binary(_)
            | Expr::Cast(_)
            | Expr::Closure(_)
            | Expr::Range(_)
            | Expr::Reference(_)
            | Expr::Unary(_))
    )
}
