//! One pattern of calls, as an xray log and as a C program for uftrace to record.
//!
//! The functions stand in five levels. Each has three callees in the next level, and calls each of
//! them two times in three, at random: so a reader cannot predict the next record, which it often
//! can in a real log. Each thread calls functions of the first level at random.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::path::Path;

use anyhow::Result;
use xray_fmt::{Action, Framer, FunctionId, Header, Moment, Note, Record};

const LEVELS: u32 = 5;
const CALLEES: u32 = 3;
const FREQUENCY: u64 = 3_000_000_000;
const START: u64 = 1 << 40;
const RECORDS_PER_BUFFER: usize = 8192;
const MULTIPLIER: u64 = 6_364_136_223_846_793_005;

#[derive(Clone, Copy)]
pub struct Workload {
    pub records: u64,
    pub threads: u32,
    pub functions: u32,
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u32) -> u32 {
        self.0 = self.0.wrapping_mul(MULTIPLIER).wrapping_add(1);
        (self.0 >> 33) as u32 % limit
    }

    /// Ticks between two records: mostly tens to hundreds, and now and then up to a millisecond.
    fn delta(&mut self) -> u32 {
        let octaves = if self.below(1000) == 0 { 17 } else { 4 };
        let least = 25 << self.below(octaves);
        least + self.below(least)
    }
}

struct Thread {
    id: u32,
    choices: Random,
    deltas: Random,
    time: u64,
    records_left: u64,
}

impl Workload {
    fn level_size(&self) -> u32 {
        self.functions / LEVELS
    }

    /// Functions count from 0 here, and from 1 in the log.
    fn callees(&self, function: u32) -> impl Iterator<Item = u32> + use<> {
        let size = self.level_size();
        let next_level = function / size + 1;
        let mut random = Random(function.into());
        let count = if next_level < LEVELS { CALLEES } else { 0 };
        (0..count).map(move |_| next_level * size + random.below(size))
    }

    fn call(&self, function: u32, thread: &mut Thread, out: &mut Vec<Record<'_>>) {
        let id = FunctionId::new(function + 1).expect("a small number is an id");
        out.push(Record::Function {
            action: Action::Entry,
            function: id,
            delta: thread.deltas.delta(),
        });
        for callee in self.callees(function) {
            if thread.choices.below(3) != 0 {
                self.call(callee, thread, out);
            }
        }
        out.push(Record::Function {
            action: Action::Exit,
            function: id,
            delta: thread.deltas.delta(),
        });
    }

    /// Writes a log such as a stream is, and returns the number of its entries and exits.
    pub fn write_log(&self, path: &Path) -> Result<u64> {
        let (mut file, mut log) = (File::create(path)?, Framer::default());
        log.begin_log(&Header::new(FREQUENCY), 1);
        self.opening_notes().iter().for_each(|note| log.log_note(note));
        let mut threads: Vec<_> = (1..=self.threads)
            .map(|id| Thread {
                id,
                choices: Random(id.into()),
                deltas: Random(u64::from(id) << 32),
                time: START,
                records_left: self.records / u64::from(self.threads),
            })
            .collect();
        for thread in &threads {
            log.begin_thread(thread.id, "worker", 0, START);
        }
        let (mut written, mut end, mut records) = (0, START, Vec::new());
        while !threads.is_empty() {
            for thread in &mut threads {
                records.clear();
                while records.len() < RECORDS_PER_BUFFER.min(thread.records_left as usize) {
                    self.call(thread.choices.below(self.level_size()), thread, &mut records);
                }
                // A stream's buffers end in the middle of calls.
                let (first, second) = records.split_at(records.len() / 2);
                for half in [first, second] {
                    log.begin_buffer(thread.id, 0, thread.time);
                    half.iter().for_each(|&record| log.record(record));
                    thread.time =
                        half.iter().fold(thread.time, |time, record| record.advance(time));
                }
                thread.records_left = thread.records_left.saturating_sub(records.len() as u64);
                written += records.len() as u64;
                end = end.max(thread.time);
            }
            file.write_all(log.finish())?;
            log.clear();
            threads.retain(|thread| thread.records_left > 0);
        }
        log.log_note(Note::End(moment(end)));
        file.write_all(log.finish())?;
        file.sync_all()?;
        Ok(written)
    }

    fn opening_notes(&self) -> Vec<String> {
        let mut notes =
            vec![Note::Log { start: moment(START), host: "bench", program: "bench" }.to_string()];
        notes.extend((1..=self.functions).filter_map(FunctionId::new).map(|id| {
            let name = &format!("bench::function_{id}");
            let file = "src/main.rs";
            Note::Function { id, is_async: false, arguments: "", line: id.get(), file, name }
                .to_string()
        }));
        notes
    }

    /// A C program that makes the same calls, and prints the number of their entries and exits.
    pub fn c_program(&self) -> String {
        let Self { records, threads, functions } = *self;
        let mut bodies = String::new();
        for function in (0..functions).rev() {
            let calls: String = self
                .callees(function)
                .map(|callee| format!("if (BELOW(3)) f{callee}(); "))
                .collect();
            _ = writeln!(bodies, "void f{function}(void) {{ {calls}records += 2; }}");
        }
        let size = self.level_size();
        let roots: String = (0..size).map(|function| format!("f{function}, ")).collect();
        format!(
            r#"#include <pthread.h>
#include <stdio.h>
#define UNTRACED __attribute__((no_instrument_function))
#define BELOW(limit) ((state = state * {MULTIPLIER}ul + 1, state >> 33) % (limit))
static __thread unsigned long state, records;
static _Atomic unsigned long total;
{bodies}
static void (*const roots[])(void) = {{ {roots} }};
UNTRACED static void *work(void *seed) {{
    state = (unsigned long)seed;
    while (records < {records}ul / {threads}) roots[BELOW({size})]();
    total += records;
    return 0;
}}
UNTRACED int main(void) {{
    pthread_t threads[{threads}];
    for (long i = 0; i < {threads}; i++) pthread_create(&threads[i], 0, work, (void *)(i + 1));
    for (long i = 0; i < {threads}; i++) pthread_join(threads[i], 0);
    printf("%lu\n", total);
}}
"#
        )
    }
}

fn moment(ticks: u64) -> Moment {
    Moment {
        ticks,
        unix_nanos: 1_800_000_000_000_000_000 + (ticks - START) / (FREQUENCY / 1_000_000_000),
    }
}
