//! A [`StackTree`] while calls are being added to it.
//!
//! A large tree does not fit the cache, so all that a call needs of its node is in one line.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::{ROOT, StackNode, StackTree};
use crate::FunctionIndex;

/// The place of no node.
const NOWHERE: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct GrowingTree {
    /// Callers come before their callees.
    lines: Vec<Line>,
    /// The places of the nodes that are not among their callers' first callees.
    places: HashMap<(u32, FunctionIndex), u32>,
    /// The cut calls and the unknown time of the few nodes that have any.
    lacks: HashMap<u32, (u64, u64)>,
}

#[repr(align(64))]
struct Line {
    function: FunctionIndex,
    caller: u32,
    calls: u64,
    total_time: u64,
    self_time: u64,
    /// The functions and places of its first few callees, which are usually all.
    first_callees: [(u32, u32); 4],
}

impl GrowingTree {
    /// The place of the node for a call of `function` from the node at `caller`, which is added if
    /// it is new.
    #[inline(always)]
    pub(crate) fn place(&mut self, caller: Option<u32>, function: FunctionIndex) -> u32 {
        let caller = caller.unwrap_or(ROOT);
        let first = self.lines.get(caller as usize).map_or(NOWHERE, |line| {
            let place =
                |&(callee, place)| select_unpredictable(callee == function.0, place, NOWHERE);
            line.first_callees.iter().map(place).fold(NOWHERE, u32::min)
        });
        if first != NOWHERE {
            return first;
        }
        match self.places.get(&(caller, function)) {
            Some(&place) => place,
            None => self.grow(caller, function),
        }
    }

    #[inline(never)]
    fn grow(&mut self, caller: u32, function: FunctionIndex) -> u32 {
        let place = self.lines.len() as u32;
        let callees = self.lines.get_mut(caller as usize).map(|line| &mut line.first_callees);
        match callees.into_iter().flatten().find(|callee| callee.1 == NOWHERE) {
            Some(vacant) => *vacant = (function.0, place),
            None => drop(self.places.insert((caller, function), place)),
        }
        let first_callees = [(0, NOWHERE); 4];
        self.lines.push(Line {
            function,
            caller,
            calls: 0,
            total_time: 0,
            self_time: 0,
            first_callees,
        });
        place
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        place: u32,
        [calls, cut]: [u64; 2],
        [total, own, unknown]: [u64; 3],
    ) {
        let line = &mut self.lines[place as usize];
        line.calls += calls;
        line.total_time = line.total_time.saturating_add(total);
        line.self_time = line.self_time.saturating_add(own);
        if cut > 0 || unknown > 0 {
            self.add_lacks(place, cut, unknown);
        }
    }

    #[cold]
    fn add_lacks(&mut self, place: u32, cut: u64, unknown: u64) {
        let lacks = self.lacks.entry(place).or_default();
        *lacks = (lacks.0 + cut, lacks.1.saturating_add(unknown));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        let mut places = Vec::with_capacity(other.lines.len());
        for node in other.nodes() {
            let place = self.place(node.caller().map(|caller| places[caller]), node.function);
            let times = [node.total_time, node.self_time, node.unknown_time];
            self.add(place, [node.calls, node.cut], times);
            places.push(place);
        }
    }

    pub(crate) fn finish(self) -> StackTree {
        StackTree { nodes: self.nodes().collect() }
    }

    fn nodes(&self) -> impl Iterator<Item = StackNode> {
        self.lines.iter().enumerate().map(|(place, line)| {
            let &Line { function, caller, calls, total_time, self_time, .. } = line;
            let (cut, unknown_time) = self.lacks.get(&(place as u32)).copied().unwrap_or_default();
            StackNode { function, caller, calls, cut, total_time, self_time, unknown_time }
        })
    }
}
