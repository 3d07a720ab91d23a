//! Traces each poll of an async function.
//!
//! The function returns its future inside the runtime's `Traced`. Awaiting that from within an
//! `async fn` would store each argument twice.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, Ident, Pat, PatIdent, PatType, ReturnType, Signature, Type, parse_quote};

use crate::body::Body;
use crate::hold;
use crate::sleds::Sleds;
use crate::tokens::{self, is_punct, is_word};

/// The signature and body of a plain function that does what the `async fn` did.
pub fn from_async_fn(sleds: &Sleds, signature: &Signature, body: &Body) -> TokenStream {
    let private = &sleds.private;
    let mut signature = Signature { asyncness: None, ..signature.clone() };
    let moves =
        TokenStream::from_iter(signature.inputs.iter_mut().enumerate().map(move_into_future));
    let mut output: Type = match &signature.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, it) => (**it).clone(),
    };
    let mut work = TokenStream::new();
    if output.to_token_stream().to_string() == "!" {
        // Stable Rust lets `!` be written only as what a function returns.
        output = parse_quote!(<fn() -> ! as #private::Returns>::Output);
    } else {
        // An async block has no declared type, but takes that of its first `return`. A message
        // about a wrong type points to the value there, so that stands where the type does.
        let (value, mut inferred) = (Ident::new("declared_output", output.span()), output.clone());
        InferOpaque.visit_type_mut(&mut inferred);
        work =
            quote!(if let #private::Some(#value) = #private::None::<#inferred> { return #value; });
    }
    work.extend(hold::labelled(&body.block));
    // This `impl` is of our edition, so it captures every lifetime as `async fn` does.
    signature.output = parse_quote!(-> impl #private::Future<Output = #output>);
    let body = body.replace(traced(sleds, &moves, &work, |inside| quote!(async move { #inside })));
    quote!(#signature #body)
}

/// The new contents of a body that is just `async move { ... }`, or that in a `Box::pin`, as
/// async-trait makes.
pub fn from_async_block(sleds: &Sleds, body: &Group) -> Option<TokenStream> {
    let contents = Vec::from_iter(body.stream());
    if let [path @ .., call] = &contents[..]
        && let [.., boxed, _, _, pin] = path
        && is_word(boxed, "Box")
        && is_word(pin, "pin")
        && path.iter().all(|it| matches!(it, TokenTree::Ident(_)) || is_punct(it, ':'))
    {
        let future = from_async_block(sleds, tokens::delimited(call, Delimiter::Parenthesis)?)?;
        return Some(quote!(#(#path)*({ #future })));
    }
    let [first, second, block] = &contents[..] else { return None };
    if !is_word(first, "async") || !is_word(second, "move") {
        return None;
    }
    // These tokens' edition decides how much of a variable the future captures.
    let block = tokens::braces(block)?;
    Some(traced(sleds, &TokenStream::new(), &hold::labelled(&block), |inside| {
        let block = tokens::regroup(&block, inside);
        quote!(#first #second #block)
    }))
}

/// The first poll's entry is logged from inside the future, where the arguments are.
fn traced(
    sleds: &Sleds,
    moves: &TokenStream,
    work: &TokenStream,
    into_future: impl FnOnce(TokenStream) -> TokenStream,
) -> TokenStream {
    let Sleds { private, description, arguments } = sleds;
    let (sled, function) =
        (Ident::new("sled", Span::mixed_site()), Ident::new("function", Span::mixed_site()));
    let arguments = arguments.clone().unwrap_or(quote!([]));
    let future = into_future(quote! {
        #moves
        if let #private::Some(#function) = #private::Sled::id(#sled) {
            #private::enter_first_poll(#function, &#arguments);
        }
        #work
    });
    quote! {
        let #sled = #private::sled!(#description, is_async: true);
        #private::Traced::new(#sled, #future)
    }
}

/// Makes a parameter a plain name, and returns the statements that bind it inside the future. As
/// in the compiler's own expansion, the future so owns all of it, and drops it in the same order.
fn move_into_future((index, input): (usize, &mut FnArg)) -> TokenStream {
    let PatType { attrs, pat, .. } = match input {
        FnArg::Receiver(receiver) => {
            let (attributes, this) = (&receiver.attrs, receiver.self_token);
            return quote!(#(#attributes)* let _ = &#this;);
        }
        FnArg::Typed(parameter) => parameter,
    };
    let attributes = attrs.clone();
    attrs.retain(|attribute| attribute.path().is_ident("cfg"));
    let name = format_ident!("argument_{index}", span = Span::mixed_site());
    let pattern = std::mem::replace(pat, parse_quote!(#name));
    // A plain name takes all of it by itself. One in upper case is a unit struct, which takes none.
    let is_name = |it: &PatIdent| {
        it.by_ref.is_none()
            && it.subpat.is_none()
            && !it.ident.to_string().starts_with(char::is_uppercase)
    };
    let owner = (!matches!(&*pattern, Pat::Ident(it) if is_name(it)))
        .then(|| quote!(#(#attrs)* let mut #name = #name;));
    quote!(#owner #(#attributes)* let #pattern = #name;)
}

struct InferOpaque;

impl VisitMut for InferOpaque {
    fn visit_type_mut(&mut self, it: &mut Type) {
        match it {
            Type::ImplTrait(_) => *it = parse_quote!(_),
            _ => visit_mut::visit_type_mut(self, it),
        }
    }
}
