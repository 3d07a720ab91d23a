//! How LLVM numbers the functions in the `xray_instr_map` section of a program.

/// The function id of each entry in the section, given the address of each entry's function.
///
/// Ids count from 1, and rise whenever an entry is of another function than the entry before it.
pub fn instr_map_ids(functions: impl IntoIterator<Item = u64>) -> impl Iterator<Item = u32> {
    let (mut id, mut previous) = (0, None);
    functions.into_iter().map(move |function| {
        id += u32::from(previous.replace(function) != Some(function));
        id
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_of_one_functions_entries_gets_the_next_id() {
        assert_eq!(Vec::from_iter(instr_map_ids([0, 0, 70, 50, 50, 70])), [1, 1, 2, 3, 3, 4]);
    }
}
