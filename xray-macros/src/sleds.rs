//! The calls of the runtime's macros that give one function or block its sleds.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, LitStr};

use crate::options::{Argument, Format, Options};

pub struct Sleds {
    /// The path of `xray_rt::__private`.
    pub private: TokenStream,
    /// The function's name and place in the source, as the runtime's macros take them.
    pub description: TokenStream,
    /// The records of the values to log at the entry.
    pub arguments: Option<TokenStream>,
}

impl Sleds {
    pub fn of_function(options: &Options, at: Span) -> Self {
        let runtime = &options.runtime;
        let private = quote!(#runtime::__private);
        let mut description = match &options.name {
            Some(name) => describe(&symbol(name), quote!(name: #name), at),
            None => describe(&quote!(xray), quote!(path: #private::name_of(&xray)), at),
        };
        let arguments = (!options.arguments.is_empty()).then(|| {
            let names = options.arguments.iter().map(|it| it.name.unraw().to_string());
            let names = Vec::from_iter(names).join(",");
            description.extend(quote!(, arguments: #names));
            encode_arguments(&private, &options.arguments)
        });
        Self { private, description, arguments }
    }

    pub fn of_block(runtime: &impl ToTokens, name: &LitStr) -> Self {
        let (private, symbol) = (quote!(#runtime::__private), symbol(name));
        let names = quote!(path: #private::name_of(&#symbol), name: #name);
        Self { description: describe(&symbol, names, name.span()), private, arguments: None }
    }

    /// Statements that evaluate `value` between the entry sled and the exit sled.
    pub fn around(&self, value: &TokenStream) -> TokenStream {
        let Self { private, description, arguments } = self;
        let guard = Ident::new("_exit", Span::mixed_site());
        let entry = match arguments {
            None => quote!(call!(#description)),
            Some(arguments) => quote!(call_with_arguments!(#arguments, #description)),
        };
        quote!(let #guard = #private::#entry; #value)
    }
}

/// The line comes from `at`, since `line!()` would give that of an attribute on a whole module.
fn describe(symbol: &impl ToTokens, names: TokenStream, at: Span) -> TokenStream {
    let (file, line) = (at.unwrap().file(), at.unwrap().line() as u32);
    quote!(#symbol, #names, file: #file, line: #line)
}

fn encode_arguments(private: &TokenStream, arguments: &[Argument]) -> TokenStream {
    let texts = arguments.iter().filter(|it| it.format.is_some()).count();
    let others = arguments.len() - texts;
    let values = arguments.iter().map(|argument| {
        let value = borrow_argument(argument);
        match argument.format {
            None => quote!(#private::Loggable::argument(#value)),
            Some(Format::Display) => quote!(#private::display(#value)),
            Some(Format::Debug) => quote!(#private::debug(#value)),
        }
    });
    let list = quote!(#private::Arguments::<{ #private::records_for(#texts, #others) }>::empty());
    quote!(*#list #(.with(#values))*.records())
}

/// The reference has the argument's span, so an error about its type points to the argument.
fn borrow_argument(Argument { name, value, .. }: &Argument) -> TokenStream {
    match value {
        Some(value) => {
            let parenthesised = quote!((#value));
            quote_spanned!(value.span()=> &#parenthesised)
        }
        None => quote_spanned!(name.span()=> &#name),
    }
}

/// An identifier that resembles `name`. `llvm-xray -m` shows it, as it reads names from symbols.
fn symbol(name: &LitStr) -> Ident {
    let word = name.value().replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_lowercase();
    let is_identifier = syn::parse_str::<Ident>(&word).is_ok() && word != "gen";
    Ident::new(&if is_identifier { word } else { format!("x{word}") }, Span::call_site())
}
