//! Parses an item as far as its body. The body stays one token; [`tokens`] explains why.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Signature, Token, Visibility};

use crate::tokens::{self, braces, is_punct, is_word};

pub struct Item {
    pub attributes: Vec<Attribute>,
    /// The attributes as they were written.
    pub written_attributes: TokenStream,
    /// The tokens between the attributes and the body.
    pub head: TokenStream,
    pub body: Option<Group>,
    pub kind: Kind,
}

pub enum Kind {
    Function(Visibility, Box<Signature>),
    /// An `impl` or a trait.
    Methods,
    Module,
    Other,
}

impl Item {
    pub fn read(mut tokens: &[TokenTree]) -> Self {
        let mut written_attributes = TokenStream::new();
        while let [hash, brackets, rest @ ..] = tokens
            && is_punct(hash, '#')
        {
            written_attributes.extend([hash.clone(), brackets.clone()]);
            tokens = rest;
        }
        let body = tokens.last().and_then(braces);
        let head =
            TokenStream::from_iter(tokens[..tokens.len() - usize::from(body.is_some())].to_vec());
        Self {
            attributes: Attribute::parse_outer
                .parse2(written_attributes.clone())
                .unwrap_or_default(),
            written_attributes,
            kind: kind.parse2(tokens::open_all(head.clone())).unwrap_or(Kind::Other),
            head,
            body,
        }
    }

    /// Reads the input of an attribute, which may be one `$item:item`.
    pub fn read_input(input: TokenStream) -> Self {
        match &tokens::open(input)[..] {
            [only] if let Some(inside) = tokens::fragment(only) => Self::read_input(inside),
            tokens => Self::read(tokens),
        }
    }

    /// Whether it has an attribute whose path ends in `name`.
    pub fn has_attribute(&self, name: &str) -> bool {
        let paths = self.attributes.iter().filter_map(|it| it.path().segments.last());
        paths.into_iter().any(|last| last.ident == name)
    }

    /// The signature and body of a function that can have sleds.
    pub fn traceable(&self) -> syn::Result<(&Signature, &Group)> {
        let Kind::Function(_, signature) = &self.kind else {
            let first_word = self
                .head
                .clone()
                .into_iter()
                .find(|it| matches!(it, TokenTree::Ident(it) if it != "pub"));
            let message = "`#[xray]` goes on a function, an `impl`, a trait or an inline module";
            return Err(Error::new_spanned(first_word, message));
        };
        let is_naked = |it: &&Attribute| {
            it.path().is_ident("unsafe")
                && it.parse_args::<syn::Ident>().is_ok_and(|it| it == "naked")
        };
        if let Some(keyword) = signature.constness {
            let message =
                "`#[xray]` cannot trace a `const fn`; remove `const`, or trace its caller";
            Err(Error::new_spanned(keyword, message))
        } else if let Some(naked) = self.attributes.iter().find(is_naked) {
            Err(Error::new_spanned(
                naked,
                "`#[xray]` cannot trace a naked function; trace its caller",
            ))
        } else if let Some(body) = &self.body {
            Ok((signature, body))
        } else {
            let message = "`#[xray]` needs a function with a body; put it on the implementations";
            Err(Error::new_spanned(&signature.ident, message))
        }
    }

    /// The item with `mark` after its other attributes, and without any earlier mark.
    pub fn with_mark(&self, mark: &TokenStream) -> TokenStream {
        let Self { written_attributes, head, body, .. } = self;
        let attributes = Vec::from_iter(written_attributes.clone());
        let is_mark =
            |it: &[TokenTree]| tokens::contains(quote!(#(#it)*), |it| is_word(it, "xray_trace"));
        // Each attribute is a `#` and its brackets.
        let others = attributes.chunks(2).filter(|it| !is_mark(it)).flatten();
        quote!(#(#others)* #mark #head #body)
    }
}

impl ToTokens for Item {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.with_mark(&TokenStream::new()));
    }
}

fn kind(input: ParseStream<'_>) -> syn::Result<Kind> {
    let visibility = input.parse()?;
    let is_unsafe = input.peek(Token![unsafe]);
    let kind = if input.peek(Token![mod]) {
        Kind::Module
    } else if input.peek(Token![impl])
        || input.peek(Token![trait])
        || is_unsafe && (input.peek2(Token![impl]) || input.peek2(Token![trait]))
    {
        Kind::Methods
    } else {
        Kind::Function(visibility, input.parse()?)
    };
    input.parse::<TokenStream>()?;
    Ok(kind)
}

/// Splits the contents of an `impl`, a trait or a module after each `;` or body. That also splits
/// some constants, which does no harm.
pub fn split(tokens: &[TokenTree]) -> impl Iterator<Item = &[TokenTree]> {
    tokens.chunk_by(|last, next| {
        let goes_on = || {
            is_punct(next, '>')
                || is_punct(next, ',')
                || is_word(next, "where")
                || braces(next).is_some()
        };
        let ends_item = |last: &TokenTree| is_punct(last, ';') || braces(last).is_some();
        let last = tokens::fragment(last).map_or(Some(last.clone()), |it| it.into_iter().last());
        !last.is_some_and(|last| ends_item(&last)) || goes_on()
    })
}
