//! Traces each poll of an `async fn`, or of a function whose whole body is an async block.
//!
//! An `async fn` becomes a plain function that returns its future inside the runtime's `Traced`.
//! To stay async it has to await that wrapper, which stores each argument a second time.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, ReturnType, Signature, Type, parse_quote};

use crate::item::Item;
use crate::sleds::Sleds;
use crate::tokens::{self, is_punct, is_word};
use crate::{hold, parameters, receiver};

/// The contents of the function's new body. Changes `signature` to suit.
pub fn from_async_fn(
    sleds: &Sleds,
    function: &Item,
    signature: &mut Signature,
    body: &Group,
) -> TokenStream {
    let private = &sleds.private;
    let output: Type = match &signature.output {
        ReturnType::Default => syn::parse_quote_spanned!(signature.ident.span()=> ()),
        ReturnType::Type(_, it) => (**it).clone(),
    };
    let rewritten = signature.receiver().and_then(|it| receiver::read_assignments(it, body));
    let work = hold::labelled(rewritten.as_ref().unwrap_or(body));
    let moves = parameters::move_into_future(signature);
    // The outer block is the user's, so that lints about their edition apply to it. The inner
    // braces are of edition 2024, which drops the temporaries of a tail before the parameters.
    let keywords = quote_spanned!(signature.asyncness.span()=> async move);
    let future = |work| {
        traced(sleds, &moves, &work, |inside| {
            let block = tokens::regroup(body, quote!({ #inside }));
            quote!(#keywords #block)
        })
    };

    // An async block has no declared type, but takes that of its first `return`. A message about a
    // wrong type points to the value there, so the value has the span of the declared type.
    let value = Ident::new("__xray_output", output.span());
    let declare = |none, result| quote!(if let #private::Some(#value) = #none { return #result; });
    if must_stay_async(function, &output) {
        let none = tokens::hidden_name("none");
        // The type is not written again, but inferred through this closure.
        let outside = declare(quote!(#none()), quote!(#value));
        let inside = declare(quote!(#none()), hold::reachable(private, &quote!(#value)));
        let future = future(quote!(#inside #work));
        return quote!(let #none = || #private::None; #outside #future.await);
    }
    signature.asyncness = None;
    if output.to_token_stream().to_string() == "!" {
        // Stable Rust lets `!` be written only as what a function returns.
        let never = parse_quote!(<fn() -> ! as #private::Returns>::Output);
        signature.output = returns_future(private, &never);
        return future(work);
    }
    signature.output = returns_future(private, &output);
    let mut inferred = output;
    InferOpaque.visit_type_mut(&mut inferred);
    let declare = declare(quote!(#private::None::<#inferred>), quote!(#value));
    future(quote!(#declare #work))
}

/// Whether a plain function that returns a future would compile differently.
fn must_stay_async(function: &Item, output: &Type) -> bool {
    let is_macro_call = output.to_token_stream().to_string() != "!"
        && tokens::contains(output.to_token_stream(), |it| is_punct(it, '!'));
    // The compiler has lints about these for an `async fn` only.
    function.has_attribute("must_use")
        || function.has_attribute("track_caller")
        || function.attributes.iter().any(|attribute| {
            attribute.path().is_ident("expect")
                && tokens::contains(attribute.to_token_stream(), |it| is_word(it, "async_fn_in_trait"))
        })
        // A macro may stand for `!` or an `impl Trait`, neither of which can be written in a body.
        || is_macro_call
}

/// `-> impl Future<Output = output>`.
///
/// The `impl` is of this crate's edition, so it captures every lifetime as `async fn` does. The
/// alias around it has the user's span, without which lints about the result would be left out.
fn returns_future(private: &TokenStream, output: &Type) -> ReturnType {
    let last =
        output.to_token_stream().into_iter().last().map_or(Span::call_site(), |it| it.span());
    let path = private.clone().into_iter().map(|mut token| {
        if is_punct(&token, ':') {
            token.set_span(output.span());
        }
        token
    });
    let end = quote_spanned!(last=> >);
    let alias = quote!(#(#path)*::Same<impl #private::Future<Output = #output> #end);
    ReturnType::Type(Default::default(), Box::new(Type::Verbatim(alias)))
}

/// The new contents of a body that is just `async move { ... }`, or that in a `Box::pin`, as
/// async-trait makes.
pub fn from_async_block(sleds: &Sleds, contents: TokenStream) -> Option<TokenStream> {
    match &Vec::from_iter(contents)[..] {
        [only] => from_async_block(sleds, tokens::fragment(only)?),
        [first, second, block] if is_word(first, "async") && is_word(second, "move") => {
            // These tokens' edition decides how much of a variable the future captures.
            let block = tokens::braces(block)?;
            Some(traced(sleds, &TokenStream::new(), &hold::labelled(&block), |inside| {
                let block = tokens::regroup(&block, inside);
                quote!(#first #second #block)
            }))
        }
        [path @ .., call] if is_box_pin(path) => {
            let argument = tokens::delimited(call, Delimiter::Parenthesis)?;
            let future = from_async_block(sleds, argument.stream())?;
            Some(quote!(#(#path)*({ #future })))
        }
        _ => None,
    }
}

fn is_box_pin(path: &[TokenTree]) -> bool {
    matches!(path, [.., boxed, _, _, pin] if is_word(boxed, "Box") && is_word(pin, "pin"))
        && path.iter().all(|it| matches!(it, TokenTree::Ident(_)) || is_punct(it, ':'))
}

/// The first poll's entry is logged from inside the future, where the arguments are.
fn traced(
    sleds: &Sleds,
    moves: &TokenStream,
    work: &TokenStream,
    into_future: impl FnOnce(TokenStream) -> TokenStream,
) -> TokenStream {
    let (private, sled) = (&sleds.private, tokens::hidden_name("sled"));
    let (declaration, first_poll) = (sleds.declare_async(), sleds.enter_first_poll());
    let mut future = into_future(quote!(#moves #first_poll #work));
    if let Some(report) = &sleds.report {
        let result = tokens::hidden_name("result");
        future = quote!(#private::Reporting::new(#future, move |#result| { #report }));
    }
    quote!(#declaration #private::Traced::new(#sled, #future))
}

/// Puts `_` for each `impl Trait`.
pub struct InferOpaque;

impl VisitMut for InferOpaque {
    fn visit_type_mut(&mut self, it: &mut Type) {
        match it {
            Type::ImplTrait(_) => *it = parse_quote!(_),
            Type::Paren(inner) if matches!(*inner.elem, Type::ImplTrait(_)) => {
                *it = parse_quote!(_)
            }
            _ => visit_mut::visit_type_mut(self, it),
        }
    }
}
