//! What can be told of a macro call in a body, which is not yet expanded when the attribute runs.

use proc_macro2::{Delimiter, Spacing, Span, TokenStream, TokenTree};
use syn::Macro;

use crate::tokens::{self, is_punct, is_word};

/// The standard macros that use their input only as values, and never as text.
const TAKE_VALUES: [&str; 16] = [
    "assert_eq",
    "assert_ne",
    "debug_assert_eq",
    "debug_assert_ne",
    "eprint",
    "eprintln",
    "format",
    "matches",
    "panic",
    "print",
    "println",
    "todo",
    "unreachable",
    "vec",
    "write",
    "writeln",
];
/// Other macros of the standard library, `log` and `tracing`, none of which adds a `return`.
const NEVER_RETURN: [&str; 13] = [
    "assert",
    "cfg",
    "dbg",
    "debug",
    "debug_assert",
    "debug_span",
    "error",
    "info",
    "info_span",
    "span",
    "trace",
    "trace_span",
    "warn",
];

fn is_one_of(call: &Macro, names: &[&str]) -> bool {
    call.path.segments.last().is_some_and(|last| names.iter().any(|name| last.ident == name))
}

/// The index of the token from which the input is only values, as it is after a format string.
pub fn start_of_values(call: &Macro) -> usize {
    let input = Vec::from_iter(call.tokens.clone());
    let is_format = |pair: &[TokenTree]| {
        matches!(&pair[0], TokenTree::Literal(it) if it.to_string().contains('{'))
            && is_punct(&pair[1], ',')
    };
    if is_one_of(call, &TAKE_VALUES) {
        return 0;
    }
    input.windows(2).rposition(is_format).unwrap_or(input.len())
}

/// Whether the call could hold a `return` from the function around it.
pub fn may_return(call: &Macro) -> bool {
    !is_one_of(call, &TAKE_VALUES) && !is_one_of(call, &NEVER_RETURN)
        || tokens::contains(call.tokens.clone(), |it| is_word(it, "return"))
}

/// The first place in `code` that suspends the future around it, also in the input of a macro.
pub fn first_suspension(code: TokenStream) -> Option<Span> {
    let code = Vec::from_iter(code);
    let mut is_in_async = false;
    code.iter().enumerate().find_map(|(index, token)| {
        // An async block, closure or function is a future of its own.
        if is_in_async || is_word(token, "async") {
            is_in_async = tokens::braces(token).is_none() && !is_punct(token, ';');
            return None;
        }
        match token {
            TokenTree::Group(group) => first_suspension(group.stream()),
            _ if is_word(token, "await") || is_word(token, "yield") => Some(token.span()),
            _ => calls_awaiting_macro(&code[..index], &code[index..]).then(|| token.span()),
        }
    })
}

/// Whether `code` begins with `select!` or its kin from an async crate. `before` ends with its
/// path.
fn calls_awaiting_macro(before: &[TokenTree], code: &[TokenTree]) -> bool {
    let [TokenTree::Ident(name), bang, TokenTree::Group(input), ..] = code else { return false };
    if !is_punct(bang, '!') || input.delimiter() == Delimiter::None {
        return false;
    }
    match (name.to_string().as_str(), before) {
        // An async branch is `pattern = future => ...`. One of crossbeam's, which blocks, has no
        // `=`.
        ("select" | "select_biased", _) => {
            let input = Vec::from_iter(input.stream());
            let mut first_branch = input.iter().take_while(|it| !is_punct(it, '>'));
            first_branch.any(|it| {
                matches!(it, TokenTree::Punct(it) if it.as_char() == '=' && it.spacing() == Spacing::Alone)
            })
        }
        ("join" | "try_join", [.., module, first, second])
            if is_punct(first, ':') && is_punct(second, ':') =>
        {
            ["tokio", "futures"].iter().any(|it| module.to_string().starts_with(it))
        }
        (name, _) => matches!(name, "join" | "try_join"),
    }
}
