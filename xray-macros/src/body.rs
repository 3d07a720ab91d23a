//! A function's body, kept in one piece so that a new body can be built around it.

use proc_macro2::{Group, TokenStream};
use quote::{ToTokens, quote};
use syn::Block;
use syn::visit_mut::VisitMut;

use crate::tokens;

pub struct Body {
    /// These stay at the start of the function, where they also cover its signature.
    inner_attributes: TokenStream,
    /// The rest, in the user's own braces.
    pub block: Group,
}

impl Body {
    pub fn new(body: &Group) -> Self {
        let start = Vec::from_iter(body.stream().into_iter().take(3));
        if tokens::inner_attributes(&start).0.is_empty() {
            return Self { inner_attributes: TokenStream::new(), block: body.clone() };
        }
        let contents = tokens::open(body.stream());
        let (attributes, rest) = tokens::inner_attributes(&contents);
        Self {
            inner_attributes: quote!(#(#attributes)*),
            block: tokens::regroup(body, quote!(#(#rest)*)),
        }
    }

    /// A new body for the function, with the old one's inner attributes and then `contents`.
    pub fn replace(&self, contents: TokenStream) -> Group {
        let inner_attributes = &self.inner_attributes;
        tokens::regroup(&self.block, quote!(#inner_attributes #contents))
    }
}

/// `block` after `visitor` has changed it. `None` if it does not parse, or if it has fragments,
/// since those would not keep their meaning.
pub fn rewrite(block: &Group, visitor: &mut impl VisitMut) -> Option<Group> {
    if tokens::has_fragment(block) {
        return None;
    }
    let Block { mut stmts, .. } = syn::parse2(block.to_token_stream()).ok()?;
    stmts.iter_mut().for_each(|statement| visitor.visit_stmt_mut(statement));
    Some(tokens::regroup(block, quote!(#(#stmts)*)))
}
