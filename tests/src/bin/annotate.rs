//! Puts `#[xray]` on every function in the given files, for `scripts/trace-crates`, and prints
//! how many attributes that took.
//!
//! It works on tokens, so it also reaches functions that are nested or inside macros. Lines stay
//! where they are.

use proc_macro2::{Delimiter, LineColumn, TokenStream, TokenTree};

const QUALIFIERS: [&str; 6] = ["pub", "async", "unsafe", "extern", "const", "default"];

fn main() {
    let mut total = 0;
    for path in std::env::args().skip(1) {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut places = Vec::new();
        find_functions(text.parse().unwrap(), &mut places);
        places.sort();
        let mut lines = Vec::from_iter(text.split_inclusive('\n').map(String::from));
        for LineColumn { line, column } in places.iter().rev() {
            let line = &mut lines[line - 1];
            line.insert_str(line.char_indices().nth(*column).unwrap().0, "#[::xray_rt::xray] ");
        }
        std::fs::write(&path, lines.concat()).unwrap();
        total += places.len();
    }
    println!("{total}");
}

fn find_functions(stream: TokenStream, places: &mut Vec<LineColumn>) {
    let tokens = Vec::from_iter(stream);
    let is = |index: usize, text: &str| {
        tokens
            .get(index)
            .is_some_and(|it| !matches!(it, TokenTree::Group(_)) && it.to_string() == text)
    };
    let is_group = |index: usize, delimiter| matches!(&tokens[index], TokenTree::Group(it) if it.delimiter() == delimiter);
    for (index, token) in tokens.iter().enumerate() {
        // What comes before `=>` is a macro's pattern.
        let is_pattern =
            is_group(index, Delimiter::Parenthesis) && is(index + 1, "=") && is(index + 2, ">");
        if let (TokenTree::Group(group), false) = (token, is_pattern) {
            find_functions(group.stream(), places);
        }
        if !is(index, "fn")
            || index + 1 == tokens.len()
            || is_group(index + 1, Delimiter::Parenthesis)
        {
            continue;
        }
        let is_qualifier = |&at: &usize| {
            QUALIFIERS.iter().any(|word| is(at, word))
                || at > 0 && (is(at - 1, "pub") || is(at - 1, "extern") || is(at - 1, "$"))
                || is(at, "$") && at + 1 < index
        };
        let start = (0..index).rev().take_while(is_qualifier).last().unwrap_or(index);
        let end = (index..tokens.len()).find(|&at| is(at, ";") || is_group(at, Delimiter::Brace));
        if end.is_some_and(|at| !is(at, ";")) && !(start..index).any(|at| is(at, "const")) {
            places.push(tokens[start].span().start());
        }
    }
}
