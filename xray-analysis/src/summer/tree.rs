//! The sums by stack of a log that goes on for weeks.

use foldhash::HashMap;

use crate::log::FunctionIndex;
use crate::sums::StackSums;

/// Once there are this many stacks, a call with a new one is summed as if it had no caller.
pub(super) const MOST_STACKS: usize = 1 << 15;

/// A stack's number is 1 + its index, and 0 is the empty stack.
#[derive(Default)]
pub(super) struct LiveTree {
    stacks: Vec<StackSums>,
    /// By caller and function.
    numbers: HashMap<(u32, u32), u32>,
    pub(super) has_overflowed: bool,
}

impl LiveTree {
    #[inline(always)]
    pub(super) fn number(&mut self, caller: u32, function: FunctionIndex) -> u32 {
        match self.numbers.get(&(caller, function.0)) {
            Some(&number) => number,
            None => self.grow(caller, function),
        }
    }

    #[cold]
    fn grow(&mut self, caller: u32, function: FunctionIndex) -> u32 {
        if self.stacks.len() >= MOST_STACKS && caller != 0 {
            self.has_overflowed = true;
            return self.number(0, function);
        }
        self.stacks.push(StackSums { caller, function: function.0, ..StackSums::default() });
        self.numbers.insert((caller, function.0), self.stacks.len() as u32);
        self.stacks.len() as u32
    }

    #[inline(always)]
    pub(super) fn get(&mut self, number: u32) -> &mut StackSums {
        &mut self.stacks[number as usize - 1]
    }

    /// The number in this tree of the stack that has `number` in `other`.
    pub(super) fn adopt(&mut self, other: &Self, number: u32) -> u32 {
        let stack = |number: u32| other.stacks.get((number as usize).checked_sub(1)?);
        let path = Vec::from_iter(std::iter::successors(stack(number), |it| stack(it.caller)));
        path.iter().rev().fold(0, |caller, it| self.number(caller, FunctionIndex(it.function)))
    }

    pub(super) fn into_stacks(self) -> Vec<StackSums> {
        self.stacks
    }
}
