//! The attribute's options.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Error, Expr, Ident, LitStr, Path, Token, parenthesized};

/// An entry and all its arguments must fit in one of a thread's blocks, with room to spare.
const MAX_ARGUMENTS: usize = 32;

#[derive(Default)]
pub struct Options {
    pub name: Option<LitStr>,
    pub arguments: Vec<Argument>,
    /// How to log an `Err` that the function returns, and any other result.
    pub err: Option<Format>,
    pub ret: Option<Format>,
    pub skip: bool,
    /// The path of `xray_rt`.
    pub runtime: Option<Path>,
    /// The first option that makes sense only on one function.
    pub for_function: Option<Path>,
}

pub struct Argument {
    pub name: Ident,
    /// `None` logs the parameter called `name`.
    pub value: Option<Expr>,
    /// `None` logs the value itself.
    pub format: Option<Format>,
}

/// The trait that turns a value into text.
#[derive(Clone, Copy)]
pub enum Format {
    Display,
    Debug,
}

impl Format {
    /// Takes `(Display)` or `(Debug)`, if parentheses come next.
    fn in_parentheses(input: ParseStream<'_>, default: Self) -> syn::Result<Self> {
        if !input.peek(syn::token::Paren) {
            return Ok(default);
        }
        let inside;
        let parentheses = parenthesized!(inside in input);
        match &*inside.parse::<TokenStream>()?.to_string() {
            "Display" => Ok(Self::Display),
            "Debug" => Ok(Self::Debug),
            _ => Err(Error::new(parentheses.span.join(), "expected `(Display)` or `(Debug)`")),
        }
    }

    /// Takes a `%` or a `?`, if one comes next.
    fn sigil(input: ParseStream<'_>) -> syn::Result<Option<Self>> {
        if input.parse::<Option<Token![%]>>()?.is_some() {
            return Ok(Some(Self::Display));
        }
        Ok(input.parse::<Option<Token![?]>>()?.map(|_| Self::Debug))
    }
}

impl Options {
    pub fn parse(tokens: TokenStream) -> syn::Result<Self> {
        if let Ok(name) = syn::parse2::<LitStr>(tokens.clone()) {
            return Err(Error::new_spanned(
                &name,
                format_args!("expected `name = {}`", name.token()),
            ));
        }
        let (mut options, mut seen) = (Self::default(), Vec::new());
        let each = |option: ParseNestedMeta<'_>| {
            let word = option.path.to_token_stream().to_string();
            if seen.contains(&word) {
                return Err(option.error(format_args!("`{word}` is given twice")));
            }
            options.set(&word, &option)?;
            seen.push(word);
            Ok(())
        };
        syn::meta::parser(each).parse2(tokens)?;
        Ok(options)
    }

    fn set(&mut self, word: &str, option: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let usage =
            |usage: &str| Error::new_spanned(&option.path, format_args!("expected `{usage}`"));
        match word {
            "skip" if option.input.peek(syn::token::Paren) => {
                return Err(option.error("no argument is logged unless it is in `args(...)`; `skip` alone leaves out the function"));
            }
            "skip" => self.skip = true,
            "crate" => {
                self.runtime = Some(option.value().map_err(|_| usage("crate = path"))?.parse()?)
            }
            "name" => {
                self.name = Some(name(option.value().map_err(|_| usage("name = \"text\""))?)?)
            }
            "args" if option.input.peek(syn::token::Paren) => {
                let list;
                parenthesized!(list in option.input);
                self.arguments.extend(list.parse_terminated(Argument::parse, Token![,])?);
                if let Some(extra) = self.arguments.get(MAX_ARGUMENTS) {
                    let message = format!("at most {MAX_ARGUMENTS} arguments can be logged");
                    return Err(Error::new_spanned(&extra.name, message));
                }
            }
            "err" => self.err = Some(Format::in_parentheses(option.input, Format::Display)?),
            "ret" => self.ret = Some(Format::in_parentheses(option.input, Format::Debug)?),
            "args" => return Err(usage("args(parameter, name = expression)")),
            _ => {
                let known =
                    "`name = \"text\"`, `args(...)`, `err`, `ret`, `skip` and `crate = path`";
                return Err(
                    option.error(format_args!("unknown option `{word}`; `#[xray]` has {known}"))
                );
            }
        }
        if matches!(word, "name" | "args" | "err" | "ret") {
            self.for_function.get_or_insert(option.path.clone());
        }
        Ok(())
    }
}

/// The name of a function or a block.
pub fn name(input: ParseStream<'_>) -> syn::Result<LitStr> {
    let name: LitStr = input.parse()?;
    if name.value().is_empty() {
        return Err(Error::new_spanned(name, "a name cannot be empty"));
    }
    Ok(name)
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let start = input.span();
        let unnamed = || Error::new(start, "expected a parameter, or `name = expression`");
        let format = Format::sigil(input)?;
        let name = input.parse().map_err(|_| unnamed())?;
        if input.is_empty() || input.peek(Token![,]) {
            return Ok(Self { name, value: None, format });
        }
        input.parse::<Token![=]>().map_err(|_| unnamed())?;
        if format.is_some() {
            return Err(Error::new(start, "`%` and `?` go before the value: `name = %expression`"));
        }
        let format = Format::sigil(input)?;
        Ok(Self { name, value: Some(input.parse()?), format })
    }
}
