//! The calls of the runtime's macros that give one function or block its sleds.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, LitStr};

use crate::options::{Argument, Format, Options};
use crate::tokens::hidden_name;

pub struct Sleds {
    /// The path of `xray_rt::__private`.
    pub private: TokenStream,
    /// The function's name and place in the source, as the runtime's macros take them.
    description: TokenStream,
    /// The records of the values to log at the entry.
    arguments: Option<TokenStream>,
    /// What logs the result; see [`report`].
    pub report: Option<TokenStream>,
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
        Self { report: report(&private, options), private, description, arguments }
    }

    pub fn of_block(runtime: &impl ToTokens, name: &LitStr) -> Self {
        // By the suffix, `cargo xray` knows that the enclosing function is not traced already.
        let (private, symbol) =
            (quote!(#runtime::__private), format_ident!("{}_block", symbol(name)));
        let names = quote!(path: #private::name_of(&#symbol), name: #name);
        Self {
            description: describe(&symbol, names, name.span()),
            private,
            arguments: None,
            report: None,
        }
    }

    /// An entry sled. Its value is a guard, whose destructor is the exit sled.
    pub fn enter(&self) -> TokenStream {
        let Self { private, description, arguments, .. } = self;
        match arguments {
            None => quote!(#private::call!(#description)),
            Some(arguments) => quote!(#private::call_with_arguments!(#arguments, #description)),
        }
    }

    /// The same, but its value is the function's `Sled` and then the guard.
    pub fn enter_keeping_sled(&self) -> TokenStream {
        let Self { private, description, arguments, .. } = self;
        // Even an empty list must be a variable, whose address stands for the function's frame.
        let arguments = arguments.clone().unwrap_or_else(|| encode_arguments(private, &[]));
        quote!(#private::call_with_sled!(#arguments, #description))
    }

    /// Declares the runtime's `Sled` for an async call, under the hidden name `sled`.
    pub fn declare_async(&self) -> TokenStream {
        let (Self { private, description, .. }, sled) = (self, hidden_name("sled"));
        quote!(let #sled = #private::sled!(#description, is_async: true);)
    }

    /// The entry sled of an async call's first poll, which logs the arguments.
    pub fn enter_first_poll(&self) -> TokenStream {
        let (private, sled, id) = (&self.private, hidden_name("sled"), hidden_name("id"));
        let arguments = self.arguments.clone().unwrap_or(quote!([]));
        quote! {
            if let #private::Some(#id) = #private::Sled::id(#sled) {
                #private::enter_first_poll(#id, &#arguments);
            }
        }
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

/// A statement that logs `*result`, with the hidden names `sled` and `result`. `None` if the options
/// ask for nothing.
fn report(private: &TokenStream, options: &Options) -> Option<TokenStream> {
    let [sled, result, id, value] = ["sled", "result", "id", "value"].map(hidden_name);
    let log = |kind: TokenStream, format: Option<Format>| {
        let text = match format? {
            Format::Display => "{}",
            Format::Debug => "{:?}",
        };
        let text = quote!(#private::format_args!(#text, #value));
        Some(quote!(#private::log_result(#id, #private::ResultKind::#kind, #text)))
    };
    let arms = match (log(quote!(Error), options.err), log(quote!(Value), options.ret)) {
        (None, None) => return None,
        (None, Some(ret)) => quote!(ref #value => #ret),
        (Some(err), None) => quote!(#private::Err(ref #value) => #err, #private::Ok(_) => {}),
        (Some(err), Some(ret)) => {
            quote!(#private::Err(ref #value) => #err, #private::Ok(ref #value) => #ret)
        }
    };
    Some(quote! {
        if let #private::Some(#id) = #private::Sled::id(#sled) {
            match *#result { #arms }
        }
    })
}
