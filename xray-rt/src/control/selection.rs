//! The one owner of the set of functions that should be patched.
//!
//! The set is never edited. It is derived from what each recorder has claimed, and from the
//! program's own calls of `patch` and `unpatch`. So a recorder that ends takes away only its own part.

use xray_fmt::Budget;

use crate::sleds::{Chosen, FunctionSet};

/// Who started a recorder.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// The program, its environment, or `xray record`.
    Program,
    /// A client such as `xray attach`. What the program's calls do never depends on one.
    Client,
}

#[derive(Clone, Copy, PartialEq)]
pub struct ClaimId(u64);

#[derive(Clone)]
pub struct Selection {
    claims: Vec<Claimed>,
    last_id: u64,
    /// What the program patched while it had no recorder. No recorder's end undoes that.
    kept: FunctionSet,
    /// What the program has patched by name.
    named: FunctionSet,
}

#[derive(Clone)]
struct Claimed {
    id: ClaimId,
    owner: Owner,
    /// The functions that the recorder selected.
    selected: FunctionSet,
    /// Those of them that it named.
    named: FunctionSet,
    budget: Budget,
    /// The functions that are patched for it now.
    active: FunctionSet,
}

impl Selection {
    /// Nothing is patched. Sets have `id_limit` bits.
    pub fn new(id_limit: usize) -> Self {
        let none = FunctionSet::with_capacity(id_limit);
        Self { claims: Vec::new(), last_id: 0, kept: none.clone(), named: none }
    }

    pub fn patched(&self) -> FunctionSet {
        let mut patched = self.kept.clone();
        self.claims.iter().for_each(|claim| patched.union_with(&claim.active));
        patched
    }

    /// The most generous of the recorders' budgets, and the functions that it may drop, given
    /// those whose sleds are `compiled`.
    pub fn budget(&self, compiled: &FunctionSet) -> (f32, FunctionSet) {
        let claims =
            || self.claims.iter().filter(|claim| claim.selected.contains_any_in_range(1..));
        let share =
            claims().map(|claim| claim.budget.share).reduce(f32::max).unwrap_or(Budget::OFF.share);
        let mut droppable = self.patched();
        if share >= Budget::OFF.share {
            droppable.clear();
        } else if !claims().all(|claim| claim.budget.includes_annotated) {
            droppable.intersect_with(compiled);
        }
        claims()
            .map(|claim| &claim.named)
            .chain([&self.named])
            .for_each(|named| droppable.difference_with(named));
        droppable.remove(0);
        (share, droppable)
    }

    pub fn has_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    /// Adds a recorder's claim, which patches nothing until it is activated.
    pub fn claim(&mut self, owner: Owner, chosen: Chosen, budget: Budget) -> ClaimId {
        let Chosen { functions: selected, named } = chosen;
        self.last_id += 1;
        let (id, active) = (ClaimId(self.last_id), FunctionSet::with_capacity(selected.len()));
        self.claims.push(Claimed { id, owner, selected, named, budget, active });
        id
    }

    pub fn activate(&mut self, id: ClaimId) {
        self.claims.iter_mut().filter(|claim| claim.id == id).for_each(Claimed::resume);
    }

    pub fn release(&mut self, id: ClaimId) {
        self.claims.retain(|claim| claim.id != id);
    }

    /// The program's `patch()`. While its recorders run, that restores only what they selected.
    pub fn patch_all(&mut self) {
        if !self.program_is_recording() {
            self.kept.insert_range(..);
        }
        self.claims.iter_mut().for_each(Claimed::resume);
    }

    /// The program patches `functions`. If it has recorders, that lasts until they have all ended.
    pub fn patch(&mut self, Chosen { functions, named }: &Chosen) {
        self.named.union_with(named);
        if !self.program_is_recording() {
            self.kept.union_with(functions);
        }
        for claim in &mut self.claims {
            match claim.owner {
                Owner::Program => claim.active.union_with(functions),
                Owner::Client => claim.active.union_with(&(functions & &claim.selected)),
            }
        }
    }

    /// The program unpatches `functions`, which pauses them for every recorder that runs now.
    pub fn unpatch(&mut self, functions: &FunctionSet) {
        self.kept.difference_with(functions);
        self.named.difference_with(functions);
        self.claims.iter_mut().for_each(|claim| claim.active.difference_with(functions));
    }

    fn program_is_recording(&self) -> bool {
        self.claims.iter().any(|claim| claim.owner == Owner::Program)
    }
}

impl Claimed {
    fn resume(&mut self) {
        self.active.union_with(&self.selected);
    }
}

#[cfg(test)]
mod tests {
    use super::Owner::{Client, Program};
    use super::*;

    const ALL: [usize; 4] = [0, 1, 2, 3];

    fn set(ids: &[usize]) -> FunctionSet {
        let mut set = FunctionSet::with_capacity(ALL.len());
        set.extend(ids.iter().copied());
        set
    }

    fn start(selection: &mut Selection, owner: Owner, ids: &[usize]) -> ClaimId {
        let id = selection.claim(owner, set(ids).into(), Budget::default());
        selection.activate(id);
        id
    }

    #[test]
    fn a_function_stays_patched_while_any_recorder_wants_it() {
        let mut selection = Selection::new(ALL.len());
        let first = start(&mut selection, Program, &[1, 2]);
        let second = start(&mut selection, Program, &[2, 3]);
        selection.release(first);
        assert_eq!(selection.patched(), set(&[2, 3]));
        selection.release(second);
        assert_eq!(selection.patched(), set(&[]));
    }

    #[test]
    fn patch_resumes_recorders_without_widening_them_and_outlasts_those_that_start_later() {
        let mut selection = Selection::new(ALL.len());
        let recorder = selection.claim(Program, set(&[1]).into(), Budget::default());
        assert_eq!(selection.patched(), set(&[]));
        selection.patch_all();
        assert_eq!(selection.patched(), set(&[1]));
        selection.release(recorder);

        selection.patch_all();
        let recorder = start(&mut selection, Program, &[1]);
        selection.release(recorder);
        assert_eq!(selection.patched(), set(&ALL));
    }

    #[test]
    fn what_the_program_adds_to_its_recorder_ends_with_that_recorder() {
        let mut selection = Selection::new(ALL.len());
        let recorder = start(&mut selection, Program, &[1]);
        selection.patch(&set(&[2]).into());
        assert_eq!(selection.patched(), set(&[1, 2]));
        selection.release(recorder);
        assert_eq!(selection.patched(), set(&[]));
    }

    #[test]
    fn a_budget_drops_only_what_every_recorder_lets_it() {
        let (mut selection, compiled) = (Selection::new(ALL.len()), set(&[1, 2]));
        let mut add = |named, budget: &str| {
            let chosen = Chosen { functions: set(&ALL), named: set(named) };
            let id = selection.claim(Client, chosen, budget.parse().unwrap());
            selection.activate(id);
            selection.budget(&compiled)
        };
        assert_eq!(add(&[], "1%,annotated"), (0.01, set(&[1, 2, 3])));
        assert_eq!(add(&[2], "50%"), (0.5, set(&[1])));
        assert_eq!(add(&[], "off"), (1.0, set(&[])));
    }

    /// Tries each sequence of four steps of the program, with a client between any two of them.
    #[test]
    fn once_a_client_has_left_all_is_as_if_it_had_never_come() {
        let steps: [fn(&mut Selection); 6] = [
            |it| _ = start(it, Program, &[1, 2]),
            |it| it.claims.retain(|claim| claim.owner == Client),
            Selection::patch_all,
            |it| it.patch(&set(&[3]).into()),
            |it| it.unpatch(&set(&ALL)),
            |it| it.unpatch(&set(&[1])),
        ];
        for number in 0..steps.len().pow(4) {
            let program = [0, 1, 2, 3].map(|at| steps[number / steps.len().pow(at) % steps.len()]);
            let mut alone = Selection::new(ALL.len());
            program.iter().for_each(|step| step(&mut alone));
            for (comes, leaves) in (0..=4).flat_map(|a| (a..=4).map(move |b| (a, b))) {
                let mut visited = Selection::new(ALL.len());
                program[..comes].iter().for_each(|step| step(&mut visited));
                let client = start(&mut visited, Client, &[1, 3]);
                assert!(visited.patched().is_superset(&set(&[1, 3])));
                program[comes..leaves].iter().for_each(|step| step(&mut visited));
                visited.release(client);
                program[leaves..].iter().for_each(|step| step(&mut visited));
                assert_eq!(visited.patched(), alone.patched(), "{number} {comes} {leaves}");
            }
        }
    }
}
