//! The first step: checks a use of `#[xray]`, and marks each function that it covers.

use proc_macro_crate::FoundCrate;
use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, FnArg, Ident, Signature};

use crate::item::{self, Item, Kind};
use crate::options::Options;
use crate::tokens::{self, is_punct, is_word};

pub fn expand(written: TokenStream, input: TokenStream) -> syn::Result<Option<TokenStream>> {
    let options = Options::parse(written.clone())?;
    let runtime = options.runtime.as_ref().map_or_else(find_runtime, ToTokens::to_token_stream);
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
        if options.skip {
            return Ok(None);
        }
        Scope { runtime: &runtime, marks: true, has_xray: true }.mark_inside(&mut item);
        return Ok(Some(item.into_token_stream()));
    }
    if !(options.skip && matches!(item.kind, Kind::Function(..))) {
        check_parameters(&options, item.traceable()?.0)?;
    }
    let path = options.runtime.is_none().then(|| quote!(crate = #runtime,));
    Ok(Some(item.with_attribute(&mark(&runtime, &quote!(#path #written)))))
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
            tokens::find(input.pat.to_token_stream(), &|it| is_word(it, &name.to_string()))
                .is_some()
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

/// The inside of an `impl`, a trait or a module that has the attribute, at any depth.
#[derive(Clone, Copy)]
struct Scope<'a> {
    runtime: &'a TokenStream,
    /// Whether to mark functions here. A nested item with its own `#[xray]` does that for itself.
    marks: bool,
    /// Whether the name `xray` may be in scope here.
    has_xray: bool,
}

impl Scope<'_> {
    fn mark_inside(mut self, container: &mut Item) {
        let Some(body) = &container.body else { return };
        let contents = tokens::open(body.stream());
        let (inner_attributes, items) = tokens::inner_attributes(&contents);
        if let Kind::Module = container.kind {
            self.has_xray = item::split(items).any(may_import_xray);
        }
        let items = item::split(items).map(|tokens| self.mark_item(tokens));
        container.body = Some(tokens::regroup(body, quote!(#(#inner_attributes)* #(#items)*)));
    }

    fn mark_item(self, tokens: &[TokenTree]) -> TokenStream {
        let Self { runtime, marks, has_xray } = self;
        let mut item = match tokens {
            [_] => Item::read_input(tokens.iter().cloned().collect()),
            _ => Item::read(tokens),
        };
        if !has_xray {
            item.written_attributes = qualify_xray(item.written_attributes, runtime);
        }
        match item.kind {
            // The function's own `#[xray]` adds a later mark, and only the last mark counts.
            Kind::Function(..) if marks && item.traceable().is_ok() => {
                return item.with_attribute(&mark(runtime, &quote!(crate = #runtime)));
            }
            Kind::Function(..) => {}
            Kind::Methods | Kind::Module => {
                Self { marks: marks && !item.has_attribute("xray"), ..self }.mark_inside(&mut item);
            }
            Kind::Other => return tokens.iter().cloned().collect(),
        }
        item.into_token_stream()
    }
}

fn may_import_xray(item: &[TokenTree]) -> bool {
    let names_it = |token: &TokenTree| is_word(token, "xray") || is_punct(token, '*');
    item.iter().any(|token| is_word(token, "use"))
        && !item.iter().any(|token| is_word(token, "fn") || is_word(token, "impl"))
        && tokens::find(item.iter().cloned().collect(), &names_it).is_some()
}

/// Lets `#[xray(skip)]` work in a traced module that does not import the attribute.
fn qualify_xray(attributes: TokenStream, runtime: &TokenStream) -> TokenStream {
    let qualify = |token: TokenTree| match tokens::delimited(&token, Delimiter::Bracket) {
        Some(brackets)
            if brackets.stream().into_iter().next().is_some_and(|it| is_word(&it, "xray")) =>
        {
            let attribute = brackets.stream();
            tokens::regroup(brackets, quote!(#runtime::#attribute)).into()
        }
        _ => token,
    };
    attributes.into_iter().map(qualify).collect()
}
