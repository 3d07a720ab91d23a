//! A log, read into plain lists for tests to look at.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use xray_analysis::{Argument, AsyncSpan, Cut, Function, Log, Loss};
use xray_fmt::{Header, Note, Record};

/// One call.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are those of `xray_analysis::Call`")]
pub struct Call {
    pub thread: String,
    pub depth: usize,
    pub duration: Duration,
    pub self_time: Duration,
    pub unknown_time: Duration,
    pub cut: Option<Cut>,
    pub arguments: Vec<Argument>,
}

/// A log that has passed the checks that every log must.
pub struct Trace {
    /// The log as the library reads it.
    pub log: Log,
    /// The log as it is on disk.
    pub bytes: Vec<u8>,
}

impl Trace {
    /// Opens the log at `path`, which `program` wrote.
    pub fn open(path: &Path, program: &Path) -> Self {
        let trace = Self::without_program(path);
        crate::judge::judge_if_asked(path, program, &trace.log);
        trace
    }

    /// Opens a log whose executable is not at hand, so `llvm-xray` does not check it.
    pub fn without_program(path: &Path) -> Self {
        let bytes =
            std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let trace = Self { log: Log::open(path).unwrap(), bytes };
        trace.assert_balanced();
        trace
    }

    /// The calls of the functions whose names end in `::name`, thread by thread, as they ended.
    pub fn calls(&self, name: &str) -> Vec<Call> {
        let named = |function| is_named(function, name);
        assert!(self.log.functions().iter().any(named), "the log has no function `{name}`");
        let time = |ticks| self.time(ticks);
        let mut calls = Vec::new();
        let each = |call: &xray_analysis::Call<'_>| {
            if named(self.log.function(call.function)) {
                calls.push(Call {
                    thread: self.log.thread(call.thread).name.clone(),
                    depth: call.depth,
                    duration: time(call.duration()),
                    self_time: time(call.times.own),
                    unknown_time: time(call.times.unknown),
                    cut: call.cut,
                    arguments: call.arguments().to_vec(),
                });
            }
        };
        self.log.view().calls(each).unwrap();
        calls
    }

    /// The only call of `name`.
    #[track_caller]
    pub fn call(&self, name: &str) -> Call {
        let mut calls = self.calls(name);
        assert_eq!(calls.len(), 1, "calls of `{name}`: {:?}", &calls[..calls.len().min(5)]);
        calls.remove(0)
    }

    /// How many calls of `name` are complete.
    pub fn complete(&self, name: &str) -> usize {
        self.calls(name).iter().filter(|call| call.cut.is_none()).count()
    }

    /// Why each cut call of `name` was cut.
    pub fn cuts(&self, name: &str) -> Vec<Cut> {
        self.calls(name).iter().filter_map(|call| call.cut).collect()
    }

    /// Asserts that each complete outermost call of `name` contains exactly `calls` calls, which
    /// fails if an entry was paired with a later call's exit. Returns the number of complete calls.
    pub fn assert_each_holds(&self, name: &str, calls: usize) -> usize {
        let (mut inside, mut whole) = (0, 0);
        let check = |call: &xray_analysis::Call<'_>| {
            if call.depth > 0 {
                inside += 1;
                return;
            }
            if is_named(self.log.function(call.function), name)
                && call.cut.is_none()
                && call.times.unknown == 0
            {
                assert!(
                    inside == calls || whole == 0 && inside < calls,
                    "{inside} calls are inside"
                );
                whole += 1;
            }
            inside = 0;
        };
        self.log.view().calls(check).unwrap();
        whole
    }

    /// The async calls of `name`, as they ended.
    pub fn async_calls(&self, name: &str) -> Vec<AsyncSpan> {
        let mut calls = Vec::new();
        self.log.view().async_calls(|call| calls.push(call.clone())).unwrap();
        calls.retain(|call| is_named(self.log.function(call.function), name));
        calls
    }

    /// The names of the functions that were called, sorted.
    pub fn called(&self) -> Vec<&str> {
        let called = self.log.functions().iter().filter(|function| function.is_called);
        let mut names = Vec::from_iter(called.map(|function| function.identity().name));
        names.sort_unstable();
        names
    }

    /// Ticks as time.
    pub fn time(&self, ticks: u64) -> Duration {
        Duration::from_nanos(self.log.clock().nanos(ticks))
    }

    /// Each event's payload and true size, thread by thread.
    pub fn events(&self) -> Vec<(Vec<u8>, u64)> {
        let mut events = Vec::new();
        self.log
            .view()
            .events(|event, _| events.push((event.payload.to_vec(), event.size)))
            .unwrap();
        events
    }

    /// The records that were lost, by cause.
    pub fn losses(&self) -> Vec<(Loss, u64)> {
        self.log.losses().into_iter().collect()
    }

    /// The raw records, in file order.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut rest = &self.bytes[Header::SIZE..];
        std::iter::from_fn(move || {
            let record = (!rest.is_empty()).then(|| Record::decode(rest).unwrap())?;
            rest = &rest[record.size()..];
            Some(record)
        })
    }

    /// The notes among those records.
    pub fn notes(&self) -> impl Iterator<Item = Note<'_>> {
        self.records().filter_map(|record| match record {
            Record::TypedEvent { event_type: Note::EVENT_TYPE, payload, .. } => {
                Note::parse(payload).ok()
            }
            _ => None,
        })
    }

    /// `xray-analysis` repairs unbalanced logs, so this checks the raw records: each exit ends the
    /// innermost call, all calls end, and no thread's time goes back.
    fn assert_balanced(&self) {
        #[derive(Default)]
        struct Thread {
            open: Vec<xray_fmt::FunctionId>,
            time: u64,
            latest: u64,
        }
        let mut threads = HashMap::<u32, Thread>::new();
        let mut thread = threads.entry(Note::LOG_THREAD).or_default();
        for record in self.records() {
            thread.time = record.advance(thread.time);
            match record {
                Record::NewBuffer { thread: id } => thread = threads.entry(id).or_default(),
                Record::Function { action, function, .. } => {
                    assert!(thread.time >= thread.latest, "time went back at {record:?}");
                    thread.latest = thread.time;
                    if action.is_entry() {
                        thread.open.push(function);
                    } else {
                        assert_eq!(thread.open.pop(), Some(function), "an exit is unmatched");
                    }
                }
                _ => {}
            }
        }
        let has_end = self.log.sources()[0].recording.as_ref().unwrap().end.is_some();
        assert!(
            !has_end || threads.values().all(|thread| thread.open.is_empty()),
            "a call is open"
        );
    }
}

fn is_named(function: &Function, name: &str) -> bool {
    function
        .identity()
        .name
        .strip_suffix(name)
        .is_some_and(|path| path.is_empty() || path.ends_with("::"))
}
