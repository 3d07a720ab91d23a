//! What the program asks for directly: patching, unpatching and handlers.

use super::controller::with_controller;
use super::selection::Selection;
use crate::config::{Choice, Function, Handlers};
use crate::error::Error;
use crate::probe::{GATE, handlers};

/// Returns how many functions were chosen.
pub fn set_patched(choice: Choice<'_>, on: bool) -> Result<usize, Error> {
    with_controller(|controller| {
        let chosen = match choice {
            Choice::All => controller.table.all_functions().into(),
            Choice::One(id) => controller.table.only(id)?,
            Choice::Matching(patterns) => controller.table.matching(patterns)?,
        };
        match (on, choice) {
            (true, Choice::All) => controller.patch(Selection::patch_all)?,
            (true, _) => controller.patch(|selection| selection.patch(&chosen))?,
            (false, _) => {
                let paused =
                    GATE.arena().filter(|_| !controller.patched.is_disjoint(&chosen.functions));
                paused.inspect(|arena| arena.count_pause());
                controller.selection.unpatch(&chosen.functions);
                controller.apply()?;
            }
        }
        Ok(chosen.functions.count_ones(1..))
    })
}

pub fn functions() -> Result<Vec<Function>, Error> {
    with_controller(|controller| Ok(controller.table.list(&controller.jumps())))
}

pub fn change_handlers(change: impl FnOnce(&mut Handlers)) -> Result<(), Error> {
    with_controller(|controller| {
        let (before, mut set) = (handlers::flag(), handlers::get());
        change(&mut set);
        handlers::set(set);
        if handlers::flag() != before {
            controller.announce();
        }
        Ok(())
    })
}
