//! The second step: puts sleds in a function that is marked.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, LitStr};

use crate::body::Body;
use crate::item::{Item, Kind};
use crate::options::Options;
use crate::{future, hold};

/// How one function or block is traced.
pub struct Tracing {
    /// The path of `xray_rt::__private`.
    pub runtime: TokenStream,
    /// What the runtime's macros are told of the function.
    pub description: TokenStream,
    /// An array of the values to log at its entry.
    pub arguments: Option<TokenStream>,
}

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
    let (tracing, body) =
        (Tracing::of_function(&options, signature.fn_token.span), Body::new(body));
    let Item { written_attributes, head, .. } = &item;
    let function = if signature.asyncness.is_some() {
        let function = future::from_async_fn(&tracing, signature, &body);
        quote!(#visibility #function)
    } else {
        let traced = future::from_async_block(&tracing, &body.block).unwrap_or_else(|| {
            tracing.around(&hold::function_result(&tracing.runtime, &signature.output, &body.block))
        });
        let body = body.replace(traced);
        quote!(#head #body)
    };
    Ok(Some(quote!(#written_attributes #function)))
}

impl Tracing {
    fn of_function(options: &Options, at: Span) -> Self {
        let path = &options.runtime;
        let runtime = quote!(#path::__private);
        let mut description = match &options.name {
            Some(name) => {
                let symbol = symbol(name);
                quote!(#symbol, name: #name)
            }
            None => quote!(xray, path: #runtime::name_of(&xray)),
        };
        let location = location(at);
        description.extend(quote!(, #location));
        let arguments = (!options.arguments.is_empty()).then(|| {
            let names =
                Vec::from_iter(options.arguments.iter().map(|it| it.name.unraw().to_string()));
            let names = names.join(",");
            description.extend(quote!(, arguments: #names));
            let values = options.arguments.iter().map(|argument| {
                let value = argument
                    .value
                    .as_ref()
                    .map_or(argument.name.to_token_stream(), |it| quote!((#it)));
                let span = argument.value.as_ref().map_or(argument.name.span(), Spanned::span);
                let value = quote_spanned!(span=> &#value);
                quote!(#runtime::Loggable::argument(#value))
            });
            quote!([#(#values),*])
        });
        Self { runtime, description, arguments }
    }

    /// Statements that evaluate `value` between the sleds.
    pub fn around(&self, value: &TokenStream) -> TokenStream {
        let Self { runtime, description, arguments } = self;
        let guard = Ident::new("_exit", Span::mixed_site());
        match arguments {
            None => quote!(let #guard = #runtime::call!(#description); #value),
            Some(arguments) => {
                quote!(let #guard = #runtime::call_with_arguments!(#arguments, #description); #value)
            }
        }
    }
}

/// `line!()` would give the attribute's, which can be on a whole module.
pub fn location(at: Span) -> TokenStream {
    let (file, line) = (at.unwrap().file(), at.unwrap().line() as u32);
    quote!(file: #file, line: #line)
}

/// An identifier that is like `name`, for `llvm-xray -m` to show.
pub fn symbol(name: &LitStr) -> Ident {
    let word = name.value().replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_lowercase();
    let word = if syn::parse_str::<Ident>(&word).is_ok() && word != "gen" {
        word
    } else {
        format!("x{word}")
    };
    Ident::new(&word, Span::call_site())
}
