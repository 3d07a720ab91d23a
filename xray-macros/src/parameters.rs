//! Moves a function's parameters inside the traced call, so that dropping them is the call's time.
//!
//! Rust drops parameters after every local, and so after the guard that is the exit sled. Each
//! parameter is therefore bound again, as a local that is declared after the guard. The order of
//! the drops stays the same.

use proc_macro2::{Group, TokenStream};
use quote::quote;
use syn::spanned::Spanned;
use syn::{
    FnArg, GenericArgument, Pat, PatType, PathArguments, Receiver, ReceiverKind, Signature, Type,
    parse_quote,
};

use crate::{receiver, tokens};

const PRIMITIVES: [&str; 16] = [
    "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32",
    "u64", "u128", "usize",
];

/// The statements that bind the parameters of a plain function again.
#[derive(Default)]
pub struct Moves {
    before_entry: TokenStream,
    /// Moves `self`, which the logged arguments know only by that name.
    after_entry: TokenStream,
}

impl Moves {
    /// Changes `signature` and `body` to suit. Parameters that have no destructor are left alone.
    pub fn into_call(signature: &mut Signature, body: &mut Group) -> Self {
        let mut moves = Self::default();
        for (index, input) in signature.inputs.iter_mut().enumerate() {
            match input {
                FnArg::Typed(parameter) if may_have_destructor(&parameter.ty) => {
                    moves.before_entry.extend(bind_again(index, parameter));
                }
                FnArg::Receiver(this) if is_owned(this) && this.attrs.is_empty() => {
                    if let Some(statements) = receiver::move_to_local(this, body) {
                        (moves.before_entry, moves.after_entry) = statements;
                    }
                }
                _ => {}
            }
        }
        moves
    }

    /// The moves, then `value`. `enter` is evaluated on the way, into a guard that the caller has
    /// declared.
    pub fn around(&self, enter: &TokenStream, value: &TokenStream) -> TokenStream {
        let (Self { before_entry, after_entry }, guard) = (self, tokens::hidden_name("guard"));
        quote!(#before_entry #guard = #enter; #after_entry #value)
    }
}

/// The statements that give an async block all the parameters, as an `async fn` gives its future.
pub fn move_into_future(signature: &mut Signature) -> TokenStream {
    let each = |(index, input): (usize, &mut FnArg)| match input {
        FnArg::Receiver(Receiver { attrs, self_token, .. }) => {
            quote!(#(#attrs)* let _ = &#self_token;)
        }
        FnArg::Typed(parameter) => bind_again(index, parameter),
    };
    signature.inputs.iter_mut().enumerate().map(each).collect()
}

/// Makes `parameter` a plain name, and returns the statements that bind its pattern to that name.
fn bind_again(index: usize, PatType { attrs, pat, .. }: &mut PatType) -> TokenStream {
    let attributes = attrs.clone();
    attrs.retain(|attribute| attribute.path().is_ident("cfg"));
    // A variable takes the whole value. A name in upper case is a unit struct, which takes nothing.
    let variable = match &**pat {
        Pat::Ident(it) if it.by_ref.is_none() && it.subpat.is_none() => Some(it.ident.clone()),
        _ => None,
    };
    let variable = variable.filter(|it| !it.to_string().starts_with(char::is_uppercase));
    // The compiler's messages are about the user's code only if the name is the user's.
    let name = variable.clone().filter(|_| attributes.len() == attrs.len());
    let name = name.unwrap_or_else(|| tokens::hidden_name(&format!("argument_{index}")));
    let pattern = std::mem::replace(pat, parse_quote!(#name));
    // A warning about this assignment points to the value, so that stands where the pattern begins.
    let mut value = name.clone();
    value.set_span(name.span().located_at(pattern.span()));
    let owner = variable.is_none().then(|| quote!(#(#attrs)* let mut #name = #name;));
    quote!(#owner #(#attributes)* let #pattern = #value;)
}

fn is_owned(receiver: &Receiver) -> bool {
    match &receiver.kind {
        ReceiverKind::Typed(_, it) => may_have_destructor(it),
        kind => matches!(kind, ReceiverKind::Value),
    }
}

fn may_have_destructor(it: &Type) -> bool {
    match it {
        Type::FnPtr(_) | Type::Ptr(_) | Type::Reference(_) => false,
        Type::Array(array) => may_have_destructor(&array.elem),
        Type::Group(group) => may_have_destructor(&group.elem),
        Type::Tuple(tuple) => tuple.elems.iter().any(may_have_destructor),
        Type::Path(path) => path.path.segments.last().is_none_or(|last| match &last.arguments {
            PathArguments::AngleBracketed(list) if last.ident == "Pin" => {
                !matches!(list.args.first(), Some(GenericArgument::Type(Type::Reference(_))))
            }
            _ => !PRIMITIVES.iter().any(|name| path.path.is_ident(name)),
        }),
        _ => true,
    }
}
