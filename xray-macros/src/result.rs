//! Traces a plain function that has `err` or `ret`.
//!
//! A `return` can hide in a macro, so the result can be seen only if the body becomes a closure.

use proc_macro2::{Group, TokenStream};
use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{Error, ReturnType, Signature};

use crate::async_fn::InferOpaque;
use crate::item::Item;
use crate::parameters::Moves;
use crate::returned_future::ReturnedFuture;
use crate::sleds::Sleds;
use crate::tokens::hidden_name;

/// The contents of the new body of a plain function.
pub fn from_plain_fn(
    sleds: &Sleds,
    function: &Item,
    signature: &mut Signature,
    mut body: Group,
) -> syn::Result<TokenStream> {
    let refuse = |reason| {
        let message = format!("`err` and `ret` cannot see this function's result: {reason}");
        Err(Error::new_spanned(&signature.ident, message))
    };
    if function.has_attribute("track_caller") {
        return refuse("its body would become a closure, which `#[track_caller]` does not reach");
    }
    if ReturnedFuture::of(&signature.output, &body).is_some() {
        return refuse(
            "it returns a future; make it an `async fn`, or its body one `async move` block",
        );
    }
    let (moves, mut output) = (Moves::into_call(signature, &mut body), signature.output.clone());
    if let ReturnType::Type(_, it) = &mut output {
        InferOpaque.visit_type_mut(it);
    }
    let (private, report) = (&sleds.private, &sleds.report);
    let [guard, sled, result, value] = ["guard", "sled", "result", "output"].map(hidden_name);
    let call = moves.around(
        &sleds.enter_keeping_sled(),
        &quote! {
            let #value = #private::run_body(|| #output #body);
            let (#sled, #result) = (#guard.0, &#value);
            #report
            #value
        },
    );
    Ok(quote!({ let #guard; #call }))
}
