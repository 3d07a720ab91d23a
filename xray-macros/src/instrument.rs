//! The second step: rewrites a marked function so that it has sleds.

use proc_macro2::{Group, TokenStream};
use quote::quote;
use syn::Signature;

use crate::body::Body;
use crate::item::{Item, Kind};
use crate::options::Options;
use crate::parameters::Moves;
use crate::returned_future::ReturnedFuture;
use crate::sleds::Sleds;
use crate::{async_fn, hold, result, tokens};

/// `None` leaves the function as it is.
pub fn expand(options: TokenStream, input: TokenStream) -> syn::Result<Option<TokenStream>> {
    let (options, item) = (Options::parse(options)?, Item::read_input(input));
    // Another macro may have turned the function into something else since it was checked.
    let (Ok((signature, body)), Kind::Function(visibility, _)) = (item.traceable(), &item.kind)
    else {
        return Ok(None);
    };
    let (sleds, body) = (Sleds::of_function(&options, signature.fn_token.span), Body::new(body));
    let mut signature = signature.clone();
    let contents = if signature.asyncness.is_some() {
        async_fn::from_async_fn(&sleds, &item, &mut signature, &body.block)
    } else if let Some(contents) = async_fn::from_async_block(&sleds, body.block.stream()) {
        contents
    } else if sleds.report.is_some() {
        result::from_plain_fn(&sleds, &item, &mut signature, body.block.clone())?
    } else {
        from_plain_fn(&sleds, &mut signature, body.block.clone())
    };
    let (attributes, body) = (&item.written_attributes, body.replace(contents));
    Ok(Some(quote!(#attributes #visibility #signature #body)))
}

fn from_plain_fn(sleds: &Sleds, signature: &mut Signature, mut body: Group) -> TokenStream {
    let moves = Moves::into_call(signature, &mut body);
    let (private, output) = (&sleds.private, &signature.output);
    if let Some(future) = ReturnedFuture::of(output, &body) {
        return future.trace(sleds, &moves);
    }
    let call = moves.around(&sleds.enter(), &hold::function_result(private, output, &body));
    let guard = tokens::hidden_name("guard");
    // These braces are of edition 2024, which drops the temporaries of a tail before the guard.
    quote!({ let #guard; #call })
}
