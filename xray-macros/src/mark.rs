//! The first step: checks a use of `#[xray]`, and marks each function that it covers.
//!
//! The compiler expands an outer attribute before an inner one, and each replaces or removes the
//! marks that it finds. So the nearest `#[xray]` decides, and none has to recognise another, which
//! may be renamed or under a `cfg_attr`.

use proc_macro_crate::FoundCrate;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, FnArg, Ident, Signature};

use crate::item::{self, Item, Kind};
use crate::options::Options;
use crate::tokens::{self, is_word};

pub fn expand(written: TokenStream, input: TokenStream) -> syn::Result<Option<TokenStream>> {
    let options = Options::parse(written.clone())?;
    let runtime = options.runtime.as_ref().map_or_else(find_runtime, ToTokens::to_token_stream);
    let path = options.runtime.is_none().then(|| quote!(crate = #runtime,));
    let mark = if options.skip { quote!() } else { mark(&runtime, &quote!(#path #written)) };
    let mut item = Item::read_input(input);
    if let Kind::Methods | Kind::Module = item.kind {
        if let Some(option) = &options.for_function {
            return Err(Error::new_spanned(
                option,
                "this option is for one function; put it there",
            ));
        }
        if item.body.is_none() {
            let message = "`#[xray]` cannot see into another file; put it on the items there";
            return Err(Error::new_spanned(&item.head, message));
        }
        mark_inside(&mut item, &runtime, &mark);
        return Ok(Some(item.into_token_stream()));
    }
    if options.skip && matches!(item.kind, Kind::Other) {
        return Ok(None);
    }
    if !options.skip {
        check_parameters(&options, item.traceable()?.0)?;
    }
    Ok(Some(item.with_mark(&mark)))
}

/// The path of `xray-rt`, under whichever name the user's `Cargo.toml` gives it.
fn find_runtime() -> TokenStream {
    let name = match proc_macro_crate::crate_name("xray-rt") {
        Ok(FoundCrate::Name(name)) => Ident::new(&name, Span::call_site()),
        _ => Ident::new("xray_rt", Span::call_site()),
    };
    quote!(::#name)
}

/// The attribute that runs the second step. Clippy and rustdoc get the function as it was written.
fn mark(runtime: &TokenStream, options: &TokenStream) -> TokenStream {
    quote!(#[cfg_attr(not(any(clippy, doc)), #runtime::__private::xray_trace(#options))])
}

/// Checks that each bare name in `args(...)` is a parameter.
fn check_parameters(options: &Options, signature: &Signature) -> syn::Result<()> {
    let binds = |name: &Ident| {
        signature.inputs.iter().any(|input| {
            let FnArg::Typed(input) = input else { return false };
            tokens::contains(input.pat.to_token_stream(), |it| is_word(it, &name.to_string()))
        })
    };
    match options.arguments.iter().find(|it| it.value.is_none() && !binds(&it.name)) {
        Some(argument) => {
            let (name, function) = (&argument.name, &signature.ident);
            let message = format!(
                "`{function}` has no parameter `{name}`; to log something else, write `{name} = expression`"
            );
            Err(Error::new_spanned(name, message))
        }
        None => Ok(()),
    }
}

/// Puts `mark` on each function in an `impl`, a trait or a module, at any depth.
fn mark_inside(container: &mut Item, runtime: &TokenStream, mark: &TokenStream) {
    let Some(body) = &container.body else { return };
    let contents = tokens::open(body.stream());
    let (inner_attributes, items) = tokens::inner_attributes(&contents);
    let items = item::split(items).map(|tokens| mark_item(tokens, runtime, mark));
    // This lets `#[xray(skip)]` work in a module that does not import the attribute. As a glob that
    // comes last, it gives way to any import that the module has.
    let import = (matches!(container.kind, Kind::Module)
        && tokens::contains(body.stream(), |it| is_word(it, "xray")))
    .then(|| quote!(use #runtime::__private::attribute::*;));
    container.body = Some(tokens::regroup(body, quote!(#(#inner_attributes)* #(#items)* #import)));
}

fn mark_item(tokens: &[TokenTree], runtime: &TokenStream, mark: &TokenStream) -> TokenStream {
    let mut item = match tokens {
        [_] => Item::read_input(tokens.iter().cloned().collect()),
        _ => Item::read(tokens),
    };
    match item.kind {
        Kind::Function(..) if item.traceable().is_ok() => item.with_mark(mark),
        Kind::Methods | Kind::Module => {
            mark_inside(&mut item, runtime, mark);
            item.into_token_stream()
        }
        _ => tokens.iter().cloned().collect(),
    }
}
