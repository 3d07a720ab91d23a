//! Decides when sleds are patched, and which arena the threads record into.
//!
//! Recorders are counted: the first brings an arena, the others share it, and the last to end
//! unpatches. Traced threads never take the lock here.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use xray_buffers::{Arena, Catalog, Clock, MAX_READERS};
use xray_fmt::Note;

use super::gate::{GATE, Gate};
use super::patcher::Patcher;
use super::sled_table::{self, Description, Function, Table};
use super::stream_thread::LiveStreams;
use super::{thread, warn};
use crate::Error;

/// The runtime's state. A forked child makes its own, and leaves its parent's untouched.
#[derive(Default)]
pub struct Process {
    /// Written only while the gate is shut, so a traced thread that cannot read it has no need to.
    arena: RwLock<Option<Arc<Arena>>>,
    control: Mutex<Option<Control>>,
    pub streams: LiveStreams,
}

struct Control {
    patcher: Patcher,
    functions: Vec<Function>,
    event_types: Vec<&'static str>,
    catalog: Option<Arc<Catalog>>,
    recorders: usize,
    /// `patch` was called with no recorder running, so the last one to end does not undo it.
    stays_patched: bool,
    /// Arenas that threads still hold. Those must not free them: they may be inside the allocator.
    retired: Vec<Arc<Arena>>,
}

/// One recorder's part in keeping the sleds patched.
pub struct Claim {
    process: &'static Process,
    pub catalog: Arc<Catalog>,
}

pub fn patch() -> Result<(), Error> {
    let process = Process::get()?;
    process.with_control(|control| {
        control.toggle(true, process.arena().as_deref())?;
        control.stays_patched |= control.recorders == 0;
        Ok(())
    })
}

pub fn unpatch() -> Result<(), Error> {
    let process = Process::get()?;
    process.with_control(|control| {
        control.stays_patched = false;
        control.toggle(false, process.arena().as_deref())
    })
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Process {
    /// `None` until the runtime is first used in this process.
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or from `Box::into_raw` in `get`, and is never freed.
        unsafe { GATE.process.load(Acquire).as_ref() }
    }

    pub fn get() -> Result<&'static Self, Error> {
        loop {
            if let Some(process) = Self::existing() {
                return Ok(process);
            }
            GATE.wipe_on_fork().map_err(|source| Error::System {
                action: "keep forked children out of the buffers",
                source,
                remedy: "xray needs MADV_WIPEONFORK, which Linux has since 4.14",
            })?;
            // The loser of a race leaks an empty `Process`.
            let new = Box::into_raw(Box::default());
            let _ = GATE.process.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire);
        }
    }

    /// The arena of the running recorders. This never waits.
    pub fn arena(&self) -> Option<Arc<Arena>> {
        self.arena.try_read().ok()?.clone()
    }

    /// Starts a recorder, which `join` adds to the arena: the one in use, or else `shared` or a new
    /// private one.
    pub fn start<R>(
        &'static self,
        shared: Option<Arena>,
        join: impl FnOnce(Arc<Arena>) -> Option<R>,
    ) -> Result<(R, Claim), Error> {
        self.with_control(|control| {
            let arena = match self.arena() {
                Some(arena) => arena,
                None => Arc::new(shared.map_or_else(private_arena, Ok)?),
            };
            let most = MAX_READERS as u64;
            let too_many =
                Error::Limit { what: "the number of recorders", least: 1, most, found: most + 1 };
            let reader = join(arena.clone()).ok_or(too_many)?;
            if control.recorders == 0 {
                thread::prepare(arena.clock())?;
                self.set_arena(Some(arena.clone()));
            }
            control.recorders += 1;
            if let Err(error) = control.toggle(true, Some(&arena)) {
                // What stopped the patching is the error to report.
                let _ = self.stop(control);
                return Err(error);
            }
            Ok((reader, Claim { process: self, catalog: control.catalog() }))
        })
    }

    fn stop(&self, control: &mut Control) -> Result<(), Error> {
        control.recorders -= 1;
        if control.recorders > 0 {
            return Ok(());
        }
        GATE.shut();
        if let Some(arena) = self.set_arena(None) {
            // At worst the memory stays until the last thread lets go of the arena.
            let _ = arena.discard_records();
            control.retired.push(arena);
        }
        control.retired.retain(|arena| Arc::strong_count(arena) > 1);
        if control.stays_patched { Ok(()) } else { control.toggle(false, None) }
    }

    fn set_arena(&self, arena: Option<Arc<Arena>>) -> Option<Arc<Arena>> {
        std::mem::replace(&mut self.arena.write().unwrap_or_else(PoisonError::into_inner), arena)
    }

    fn with_control<R>(
        &self,
        then: impl FnOnce(&mut Control) -> Result<R, Error>,
    ) -> Result<R, Error> {
        match &mut *lock(&self.control) {
            Some(control) => then(control),
            empty => then(empty.insert(Control::new()?)),
        }
    }
}

fn private_arena() -> Result<Arena, Error> {
    Arena::private(Clock::detect()).map_err(|source| Error::System {
        action: "reserve addresses for the buffers",
        source,
        remedy: "allow the process 2.5 GiB more of virtual memory, little of which is ever used",
    })
}

impl Control {
    fn new() -> Result<Self, Error> {
        let Table { sleds, functions, event_types } = sled_table::read()?;
        Ok(Self {
            patcher: Patcher::new(&sleds)?,
            functions,
            event_types,
            catalog: None,
            recorders: 0,
            stays_patched: false,
            retired: Vec::new(),
        })
    }

    /// Patches or unpatches all sleds. A function counts as patched only while every copy of its
    /// sleds is, and threads hear of that through the gate before they can miss one.
    fn toggle(&self, on: bool, arena: Option<&Arena>) -> Result<(), Error> {
        let (rewriting, steady) = Gate::next_epochs();
        let ids = self.functions.iter().map(|function| function.id);
        if let Some(arena) = arena {
            if !on {
                ids.clone().for_each(|id| arena.mark_unpatched(id));
            }
            GATE.open(rewriting);
        }
        let result = self.patcher.rewrite(|_| on);
        if on && result.is_err() {
            // The first error says what is wrong.
            let _ = self.toggle(false, arena);
        } else if let Some(arena) = arena {
            if on {
                ids.for_each(|id| arena.mark_patched(id, steady));
            }
            // After a failure some sleds may still jump, and only the slow path ignores those.
            GATE.open(if result.is_ok() { steady } else { rewriting });
        }
        result
    }

    fn catalog(&mut self) -> Arc<Catalog> {
        let catalog = self.catalog.get_or_insert_with(|| {
            let mut catalog = new_catalog();
            for function in &self.functions {
                let Description { is_async, arguments, line, file, .. } = function.description;
                let (id, name) = (function.id, &function.name());
                catalog.add(Note::Function { id, is_async, arguments, line, file, name });
            }
            for (&name, id) in self.event_types.iter().zip(1..=u16::MAX) {
                catalog.add(Note::EventType { id, name });
            }
            Arc::new(catalog)
        });
        catalog.clone()
    }
}

/// A catalog of this process with no notes.
pub fn new_catalog() -> Catalog {
    let program = std::env::current_exe().unwrap_or_default();
    Catalog::new(std::process::id(), program.to_string_lossy().into_owned())
}

impl Claim {
    /// Fails in a child of the process that made the claim.
    pub fn process(&self) -> Result<&'static Process, Error> {
        Process::existing().filter(|&it| std::ptr::eq(it, self.process)).ok_or(Error::Forked)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Ok(process) = self.process()
            && let Err(error) = process.with_control(|control| process.stop(control))
        {
            warn(error);
        }
    }
}
