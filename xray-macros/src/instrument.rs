//! The second step: rewrites a marked function so that it has sleds.

use proc_macro2::TokenStream;
use quote::quote;

use crate::body::Body;
use crate::item::{Item, Kind};
use crate::options::Options;
use crate::sleds::Sleds;
use crate::{future, hold};

/// `None` leaves the function as it is.
pub fn expand(options: TokenStream, input: TokenStream) -> syn::Result<Option<TokenStream>> {
    let (options, item) = (Options::parse(options)?, Item::read_input(input));
    // Another macro may have turned the function into something else since it was checked.
    let (Ok((signature, body)), Kind::Function(visibility, _)) = (item.traceable(), &item.kind)
    else {
        return Ok(None);
    };
    if options.skip || item.has_attribute("xray_trace") {
        return Ok(None);
    }
    let (sleds, body) = (Sleds::of_function(&options, signature.fn_token.span), Body::new(body));
    let Item { written_attributes, head, .. } = &item;
    let function = if signature.asyncness.is_some() {
        let function = future::from_async_fn(&sleds, signature, &body);
        quote!(#visibility #function)
    } else {
        let traced = future::from_async_block(&sleds, &body.block).unwrap_or_else(|| {
            sleds.around(&hold::function_result(&sleds.private, &signature.output, &body.block))
        });
        let body = body.replace(traced);
        quote!(#head #body)
    };
    Ok(Some(quote!(#written_attributes #function)))
}
