//! Joins the sums of intervals, processes, builds and machines.

use foldhash::HashMap;

use super::interval::{FunctionSums, Interval, KeptLog, StackSums};
use super::places::{Claim, Places};

/// More programs than this are not listed.
const MOST_PROGRAMS: usize = 100;

/// Makes one [`Interval`] of many.
#[derive(Default)]
pub struct Merger {
    whole: Interval,
    /// The indexes by name and rank.
    functions: HashMap<(String, u32), u32>,
    /// 1 + the indexes, by caller and function.
    stacks: HashMap<(u32, u32), u32>,
}

impl Merger {
    /// Adds `part`, and returns the index that each of its functions has in the whole.
    pub fn add(&mut self, part: Interval) -> Vec<u32> {
        let functions = Vec::from_iter(part.functions.into_iter().map(|it| self.add_function(it)));
        let mut stacks = vec![0];
        for stack in part.stacks {
            let key = (stacks[stack.caller as usize], functions[stack.function as usize]);
            stacks.push(self.add_stack(key, &stack));
        }
        let whole = &mut self.whole;
        let renumbered =
            |call: KeptLog| KeptLog { function: functions[call.function as usize], ..call };
        whole.kept.extend(part.kept.into_iter().map(renumbered));
        if part.end > 0 {
            whole.start = if whole.end == 0 { part.start } else { whole.start.min(part.start) };
            whole.end = whole.end.max(part.end);
        }
        whole.watched = whole.watched.saturating_add(part.watched);
        whole.has_cpu_times |= part.has_cpu_times;
        let Places { each, slow } = whole.places;
        whole.places =
            Places { each: each.max(part.places.each), slow: slow.max(part.places.slow) };
        for program in part.programs {
            if whole.programs.len() < MOST_PROGRAMS && !whole.programs.contains(&program) {
                whole.programs.push(program);
            }
        }
        for (cause, records) in part.losses {
            add_to([whole.losses.entry(cause).or_default()], [records]);
        }
        part.remarks.iter().for_each(|remark| whole.remark(remark));
        functions
    }

    /// The sums so far.
    pub fn whole(&self) -> &Interval {
        &self.whole
    }

    /// The sums, with every call that a part had kept.
    pub fn finish(self) -> Interval {
        self.whole
    }

    /// Lets go of the kept calls that one interval has no place for.
    pub fn keep_the_worst(&mut self) {
        let claim = |&KeptLog { function, is_failed, duration, excess, .. }: &KeptLog| Claim {
            function,
            is_failed,
            duration,
            excess,
        };
        let claims = Vec::from_iter(self.whole.kept.iter().map(claim));
        let mut has_place = self.whole.places.award(&claims).into_iter();
        self.whole.kept.retain(|_| has_place.next() == Some(true));
    }

    fn add_function(&mut self, part: FunctionSums) -> u32 {
        let functions = &mut self.whole.functions;
        let index =
            *self.functions.entry((part.name.clone(), part.rank)).or_insert(functions.len() as u32);
        match functions.get_mut(index as usize) {
            Some(sums) => sums.merge(part),
            None => functions.push(part),
        }
        index
    }

    fn add_stack(&mut self, (caller, function): (u32, u32), part: &StackSums) -> u32 {
        let stacks = &mut self.whole.stacks;
        let number = *self.stacks.entry((caller, function)).or_insert_with(|| {
            stacks.push(StackSums { caller, function, ..StackSums::default() });
            stacks.len() as u32
        });
        let StackSums { calls, cut, awaited, times, between_polls, on_thread, .. } =
            &mut stacks[number as usize - 1];
        add_to([calls, cut, awaited], [part.calls, part.cut, part.awaited]);
        times.add(part.times.get());
        between_polls.add(part.between_polls.get());
        on_thread.add(part.on_thread.total, Some(part.on_thread.states()));
        number
    }
}

impl FunctionSums {
    /// Its place in the source becomes that of `part`, which is taken to be of a later build.
    fn merge(&mut self, part: Self) {
        self.durations.merge(&part.durations);
        self.busy.merge(&part.busy);
        self.times.add(part.times.get());
        self.on_thread.add(part.on_thread.total, Some(part.on_thread.states()));
        self.add_short(part.short_calls, part.threshold);
        let Self { perhaps_off_cpu, cut, errors, panics, polls, lacking_polls, cancelled, .. } =
            self;
        add_to([perhaps_off_cpu, cut], [part.perhaps_off_cpu, part.cut]);
        add_to([errors, panics, cancelled], [part.errors, part.panics, part.cancelled]);
        add_to([polls, lacking_polls], [part.polls, part.lacking_polls]);
        self.is_partial |= part.is_partial;
        self.is_named |= part.is_named;
        (self.file, self.line, self.is_async) = (part.file, part.line, part.is_async);
    }
}

/// It saturates, since the figures in a damaged file can be anything.
fn add_to<const N: usize>(sums: [&mut u64; N], parts: [u64; N]) {
    sums.into_iter().zip(parts).for_each(|(sum, part)| *sum = sum.saturating_add(part));
}
