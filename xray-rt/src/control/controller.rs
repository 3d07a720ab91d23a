//! Makes the sleds, the gate and the arena agree with the [`Selection`].

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock};

use xray_buffers::{Arena, Catalog, Clock};
use xray_fmt::Budget;

use super::budget;
use super::selection::{ClaimId, Owner, Selection};
use super::toggle::{self, PATCHER, Toggling};
use crate::config::PatchingStatus;
use crate::error::Error;
use crate::probe::{self, Epoch, GATE, PerProcess, handlers, hooks, thread};
use crate::sleds::{self, Chosen, FunctionSet, Patcher, Table};
use crate::sync::lock;
use crate::{arch, os};

/// Traced threads never take this lock.
static CONTROLLER: PerProcess<Mutex<Option<Controller>>> = PerProcess::new();
/// A claim that holds in forked children too.
pub(super) static INHERITED: OnceLock<(Chosen, Budget)> = OnceLock::new();
static STATUS: AtomicU8 = AtomicU8::new(PatchingStatus::NotInitialized as u8);
/// Outlasts a fork, as the sleds do.
static IS_ANY_PATCHED: AtomicBool = AtomicBool::new(false);

pub struct Controller {
    pub table: Table,
    pub(super) selection: Selection,
    /// The functions whose sleds are jumps now, and those that the budget has dropped.
    pub(super) patched: FunctionSet,
    /// The functions whose sleds are the compiler's.
    compiled: FunctionSet,
    /// What the budget was last given.
    budget: (f32, FunctionSet),
    /// The last rewrite failed, so some sleds may not be as `patched` says.
    has_failed: bool,
    /// Until then, the sleds may be as a parent process has left them.
    has_rewritten: bool,
    catalog: Option<Arc<Catalog>>,
    /// Arenas that a thread may still hold. A thread must not free one: it may be inside the allocator.
    retired: Vec<Arc<Arena>>,
}

pub fn patching_status() -> PatchingStatus {
    use PatchingStatus::*;
    [NotInitialized, Success, Ongoing, Failed][usize::from(STATUS.load(Relaxed))]
}

/// Whether any sled is a jump. A forked child can ask this before it has a controller.
pub fn is_any_sled_patched() -> bool {
    IS_ANY_PATCHED.load(Relaxed)
}

/// Lets the threads of a forked child that is now settled back on the fast path.
pub fn announce_settled() {
    let _ = with_controller(|controller| {
        controller.announce();
        Ok(())
    });
}

/// Locks this process's controller for `work`.
pub fn with_controller<R>(
    work: impl FnOnce(&mut Controller) -> Result<R, Error>,
) -> Result<R, Error> {
    let mut controller = lock_controller()?;
    let _toggling = Toggling::begin();
    work(controller.as_mut().expect("locking has made it"))
}

/// Not generic, so that programs have one copy of it.
fn lock_controller() -> Result<MutexGuard<'static, Option<Controller>>, Error> {
    probe::settle_after_fork();
    let mut controller = lock(CONTROLLER.get()?);
    if controller.is_none() {
        *controller = Some(Controller::new()?);
    }
    Ok(controller)
}

/// A child keeps its parent's handlers, and loses its recorders.
extern "C" fn in_forked_child() {
    thread::forget_parents_producers();
    let is_recorded =
        if hooks::ON_NEW_CHILD.get().is_some() { Epoch::NEW_CHILD } else { Epoch::SHUT };
    GATE.set(Epoch::next(handlers::flag() | is_recorded));
}

/// Once the process has gone, `xray record` cannot look the name up.
extern "C" fn before_exit() {
    probe::note_thread_name();
}

impl Controller {
    fn new() -> Result<Self, Error> {
        static HOOK: Once = Once::new();
        let table = sleds::read_table()?;
        arch::prepare();
        thread::prepare(arch::thread_pointer())?;
        HOOK.call_once(|| {
            os::after_fork_in_child(in_forked_child);
            os::at_exit(before_exit);
        });
        let mut selection = Selection::new(table.id_limit());
        // Only a forked child that has inherited a claim has an arena by now.
        if let Some((chosen, budget)) = INHERITED.get().filter(|_| GATE.arena().is_some()) {
            let inherited = selection.claim(Owner::Program, chosen.clone(), *budget);
            selection.activate(inherited);
        }
        let compiled = table.compiled_functions();
        Ok(Self {
            patched: if selection.has_claims() {
                table.all_functions()
            } else {
                table.no_functions()
            },
            has_failed: false,
            has_rewritten: false,
            budget: selection.budget(&compiled),
            compiled,
            catalog: None,
            retired: Vec::new(),
            selection,
            table,
        })
    }

    pub fn catalog(&mut self) -> Arc<Catalog> {
        self.catalog.get_or_insert_with(|| Arc::new(self.table.catalog())).clone()
    }

    /// The arena that threads record into, or a new one if they have none.
    pub(super) fn arena(&self) -> Result<Arc<Arena>, Error> {
        let new = || Arena::private(Clock::detect(), self.table.id_limit()).map(Arc::new);
        GATE.arena()
            .map_or_else(new, Ok)
            .map_err(Error::system("map memory for the buffers", "allow the process more memory"))
    }

    /// Has threads record into `arena`, but patches nothing yet.
    pub(super) fn claim(
        &mut self,
        owner: Owner,
        chosen: Chosen,
        budget: Budget,
        arena: &Arc<Arena>,
    ) -> ClaimId {
        if !self.selection.has_claims() {
            GATE.replace_arena(Some(arena.clone()));
        }
        let id = self.selection.claim(owner, chosen, budget);
        toggle::announce_patched(self.flags(), self.jumps().ones());
        id
    }

    /// The functions whose sleds are jumps now.
    pub(super) fn jumps(&self) -> FunctionSet {
        let mut jumps = self.patched.clone();
        budget::dropped().for_each(|id| jumps.remove(id));
        jumps
    }

    pub(super) fn release(&mut self, id: ClaimId) -> Result<(), Error> {
        self.selection.release(id);
        self.announce();
        if !self.selection.has_claims() {
            self.retired.extend(GATE.replace_arena(None));
            // SAFETY: with no claim the gate does not say that anything records, and this thread
            // holds the lock that any new claim needs.
            if unsafe { probe::take_all_producers() } {
                self.retired.clear();
            }
            // At worst their addresses stay until the next recording ends.
            self.retired.retain(|arena| Arc::strong_count(arena) > 1);
            self.retired.iter().for_each(|arena| arena.discard_records());
        }
        // A recorder that never patched must be able to end where patching is forbidden.
        if self.is_up_to_date() { Ok(()) } else { self.apply() }
    }

    fn is_up_to_date(&self) -> bool {
        let (share, droppable) = self.selection.budget(&self.compiled);
        let is_same_budget =
            droppable == self.budget.1 && (share == self.budget.0 || droppable.is_clear());
        self.patched == self.selection.patched() && is_same_budget && !self.has_failed
    }

    /// Lets `widen` add to the selection, and patches. If that fails, nothing is added.
    pub(super) fn patch(&mut self, widen: impl FnOnce(&mut Selection)) -> Result<(), Error> {
        let before = self.selection.clone();
        widen(&mut self.selection);
        self.apply().inspect_err(|_| self.selection = before)
    }

    /// Rewrites the sleds to match the selection. If that fails, no nop has become a jump.
    pub(super) fn apply(&mut self) -> Result<(), Error> {
        if self.has_rewritten && self.is_up_to_date() {
            return Ok(());
        }
        STATUS.store(PatchingStatus::Ongoing as u8, Relaxed);
        let before = self.jumps();
        self.budget = self.selection.budget(&self.compiled);
        budget::set(self.budget.0, &self.budget.1, GATE.arena().as_deref());
        self.patched = self.selection.patched();
        let wanted = self.jumps();
        let differing = &wanted ^ &before;
        let is_known = self.has_rewritten && !self.has_failed;
        let changing = if is_known { differing } else { self.table.all_functions() };
        toggle::announce_rewrite(self.flags(), before.difference(&wanted));
        let result = self.rewrite(&changing, &wanted);
        self.has_failed = result.is_err();
        if result.is_ok() {
            IS_ANY_PATCHED.store(!self.patched.is_clear(), Relaxed);
            toggle::announce_patched(self.flags(), wanted.difference(&before));
        } else {
            self.patched = &before & &wanted;
            // The first error says what is wrong.
            let _ = self.rewrite(&changing, &self.patched.clone());
            self.announce();
        }
        let status = if result.is_ok() { PatchingStatus::Success } else { PatchingStatus::Failed };
        STATUS.store(status as u8, Relaxed);
        result
    }

    fn rewrite(&mut self, changing: &FunctionSet, wanted: &FunctionSet) -> Result<(), Error> {
        let patcher = match PATCHER.get() {
            Some(patcher) => patcher,
            None => Patcher::new(&self.table.sleds).map(|new| PATCHER.get_or_init(|| new))?,
        };
        self.has_rewritten = true;
        patcher.rewrite(changing, wanted)
    }

    /// Begins a new epoch, so that every thread takes note of the present readers and handlers.
    pub(super) fn announce(&self) {
        toggle::announce_patched(self.flags(), std::iter::empty());
    }

    fn flags(&self) -> Epoch {
        let mut flags = handlers::flag();
        flags.set(Epoch::RECORDING, self.selection.has_claims());
        // Only the slow path ignores a sled that should be a nop and is not.
        flags.set(Epoch::REWRITING, self.has_failed);
        // A forked child's threads wait while its recorder starts.
        let is_settling = GATE.wiped.is_child_settling.load(Relaxed);
        flags.set(Epoch::NEW_CHILD, is_settling && !GATE.wiped.is_child_settled.load(Relaxed));
        flags
    }
}
