//! Writes logs for tests, call by call. A tick is a nanosecond.

#![allow(dead_code, reason = "the tests of two crates share this, and each uses a part")]

use xray_fmt::{
    Action, Argument, AsyncCall, Cut, Framer, FunctionId, Header, Moment, Note, Readiness, Record,
    Usage,
};

/// 2027-01-15T08:00:00Z, which is tick 0.
pub const UNIX_NANOS: u64 = 1_800_000_000_000_000_000;

pub struct Builder {
    /// The names of the functions, whose ids count from 1.
    names: Vec<String>,
    has_notes: bool,
    start: Moment,
    pid: u32,
    pub header: Header,
    /// The records of each buffer, without its extents, so that a test can damage them.
    pub buffers: Vec<Vec<u8>>,
    framer: Framer,
    time: u64,
    end: u64,
}

impl Builder {
    /// A log such as clang writes, in which `names` only stand for ids.
    pub fn foreign(names: &[&str]) -> Self {
        let names = names.iter().map(|&name| name.to_owned()).collect();
        let header = Header::new(1_000_000_000);
        Self {
            names,
            has_notes: false,
            start: Moment { ticks: 0, unix_nanos: UNIX_NANOS },
            pid: 77,
            header,
            buffers: Vec::new(),
            framer: Framer::default(),
            time: 0,
            end: 0,
        }
    }

    /// One of our logs. A function is declared as `name`, `name/argument,...` or `async name`.
    pub fn ours(functions: &[&str]) -> Self {
        Self::ours_from(Moment { ticks: 0, unix_nanos: UNIX_NANOS }, functions)
    }

    pub fn ours_from(start: Moment, functions: &[&str]) -> Self {
        Self { start, ..Self::foreign(&[]) }.with_notes(None, functions)
    }

    /// The log of one process under `xray record`.
    pub fn of_run(run: &str, pid: u32, functions: &[&str]) -> Self {
        Self { pid, ..Self::foreign(&[]) }.with_notes(Some(run), functions)
    }

    fn with_notes(self, run: Option<&str>, functions: &[&str]) -> Self {
        let (start, mut log) = (self.start, Self { has_notes: true, ..self });
        log.buffer(Note::LOG_THREAD, 1)
            .note(1, Note::Log { start, host: "host", program: "program" });
        if let Some(run) = run {
            log.note(1, Note::Run(run));
        }
        for (line, function) in (1..).zip(functions) {
            let plain = function.strip_prefix("async ");
            let (name, arguments) = plain
                .unwrap_or(function)
                .split_once('/')
                .unwrap_or((plain.unwrap_or(function), ""));
            log.names.push(name.to_owned());
            let (id, is_async) = (FunctionId::new(line).unwrap(), plain.is_some());
            log.note(
                1,
                Note::Function { id, is_async, arguments, line, file: "src/main.rs", name },
            );
        }
        log
    }

    pub fn id(&self, name: &str) -> FunctionId {
        FunctionId::new(self.names.iter().position(|known| known == name).unwrap() as u32 + 1)
            .unwrap()
    }

    pub fn record(&mut self, record: Record<'_>) -> &mut Self {
        record.encode(self.buffers.last_mut().unwrap());
        self.time = record.advance(self.time);
        self.end = self.end.max(self.time);
        self
    }

    /// Opens a buffer of `thread`, whose time is then `ticks`.
    pub fn buffer(&mut self, thread: u32, ticks: u64) -> &mut Self {
        self.framer.clear();
        self.framer.set_pid(self.pid);
        self.framer.begin_buffer(thread, 0, ticks);
        self.buffers.push(self.framer.finish()[Record::METADATA_SIZE..].to_vec());
        (self.time, self.end) = (ticks, self.end.max(ticks));
        self
    }

    /// Opens the first buffer of a thread.
    pub fn thread(&mut self, thread: u32, name: &str) -> &mut Self {
        self.buffer(thread, 1);
        if self.has_notes { self.note(1, Note::Thread(name)) } else { self }
    }

    fn delta(&mut self, time: u64) -> u32 {
        if time.wrapping_sub(self.time) > Record::MAX_DELTA {
            self.record(Record::TscWrap { ticks: time });
        }
        (time - self.time) as u32
    }

    pub fn function(&mut self, time: u64, action: Action, name: &str) -> &mut Self {
        let (function, delta) = (self.id(name), self.delta(time));
        self.record(Record::Function { action, function, delta })
    }

    pub fn enter(&mut self, time: u64, name: &str) -> &mut Self {
        self.function(time, Action::Entry, name)
    }

    pub fn enter_with(&mut self, time: u64, name: &str, arguments: &[Argument]) -> &mut Self {
        self.function(time, Action::EntryWithArguments, name);
        arguments.iter().fold(self, |log, argument| log.record(argument.to_record()))
    }

    /// Begins poll `number` of the async call that began at `started`.
    pub fn poll(&mut self, time: u64, name: &str, started: u64, number: u16) -> &mut Self {
        self.enter_with(time, name, &[link(started, number)])
    }

    /// Says that the future of the poll just begun was made on `thread` at `ticks`.
    pub fn made(&mut self, ticks: u64, thread: u32) -> &mut Self {
        self.record(Readiness { is_new: true, ticks, thread }.to_record())
    }

    /// Says that the poll just begun follows a wake by `thread` at `ticks`.
    pub fn woken(&mut self, ticks: u64, thread: u32) -> &mut Self {
        self.record(Readiness { is_new: false, ticks, thread }.to_record())
    }

    /// Says that threads measured their use of the CPU. It goes before the first thread.
    pub fn sampled(&mut self) -> &mut Self {
        self.note(1, Note::Sampled(250_000))
    }

    /// The thread slept from `since` to `time`, but for `cpu_nanos`.
    pub fn slept(&mut self, since: u64, time: u64, cpu_nanos: u64) -> &mut Self {
        let usage = Usage { since, cpu_nanos, sleeps: 1, preemptions: 0, page_faults: 0 };
        self.note(time, Note::Usage(usage))
    }

    /// The thread was preempted from `since` to `time`, but for `cpu_nanos`.
    pub fn preempted(&mut self, since: u64, time: u64, cpu_nanos: u64) -> &mut Self {
        let usage = Usage { since, cpu_nanos, sleeps: 0, preemptions: 1, page_faults: 0 };
        self.note(time, Note::Usage(usage))
    }

    /// A watcher saw the thread in the system call `call` at `ticks`.
    pub fn seen(&mut self, ticks: u64, call: &str, detail: &str) -> &mut Self {
        self.note(self.time.max(ticks), Note::Seen { ticks, call, detail })
    }

    pub fn exit(&mut self, time: u64, name: &str) -> &mut Self {
        self.function(time, Action::Exit, name)
    }

    pub fn tail_exit(&mut self, time: u64, name: &str) -> &mut Self {
        self.function(time, Action::TailExit, name)
    }

    pub fn cut(&mut self, time: u64, cause: Cut, name: &str) -> &mut Self {
        self.note(time, Note::Cut { cause, calls: 1 }).exit(time, name)
    }

    pub fn call(&mut self, start: u64, end: u64, name: &str) -> &mut Self {
        self.enter(start, name).exit(end, name)
    }

    pub fn event(&mut self, time: u64, payload: impl AsRef<[u8]>) -> &mut Self {
        let delta = self.delta(time) as i32;
        self.record(Record::CustomEvent { delta, payload: payload.as_ref() })
    }

    pub fn typed_event(&mut self, time: u64, event_type: u16, payload: &str) -> &mut Self {
        let delta = self.delta(time) as i32;
        self.record(Record::TypedEvent { delta, event_type, payload: payload.as_bytes() })
    }

    pub fn note(&mut self, time: u64, note: Note<'_>) -> &mut Self {
        self.typed_event(time, Note::EVENT_TYPE, &note.to_string())
    }

    /// Drops the future of the async call that began at `started`.
    pub fn cancel(&mut self, time: u64, name: &str, started: u64, next_poll: u16) -> &mut Self {
        self.note(
            time,
            Note::Cancelled { function: self.id(name), call: async_call(started), next_poll },
        )
    }

    /// Counts calls that a threshold dropped.
    pub fn short(&mut self, time: u64, threshold: u64, counts: &[(&str, u64)]) -> &mut Self {
        let counts = Vec::from_iter(
            counts.iter().map(|&(name, calls)| format!("{}:{calls}", self.id(name))),
        );
        self.note(time, Note::Short { threshold, counts: &counts.join(" ") })
    }

    /// Says that the budget dropped a function. It ends the thread's buffer.
    pub fn dropped(&mut self, name: &str, from: u64, until: Option<u64>) -> &mut Self {
        let note = Note::Dropped { function: self.id(name), from, until };
        self.buffer(Note::LOG_THREAD, 1).note(1, note)
    }

    /// Notes a call that waits for poll 1 at the end, inside the one that began at `parent`.
    pub fn pending(
        &mut self,
        name: &str,
        started: u64,
        parent: Option<u64>,
        arguments: &[Argument],
    ) -> &mut Self {
        let arguments =
            Vec::from_iter(arguments.iter().map(|it| format!("{:032x}", it.to_record().head())));
        let (function, call, parent) =
            (self.id(name), async_call(started), parent.map(|started| (started, 1)));
        let note =
            Note::Pending { function, call, next_poll: 1, parent, arguments: &arguments.join(" ") };
        self.buffer(Note::LOG_THREAD, 1).note(1, note)
    }

    /// The log so far, as that of a killed program is.
    pub fn unfinished(&self) -> Vec<u8> {
        let mut bytes = self.header.encode().to_vec();
        for buffer in &self.buffers {
            Record::BufferExtents { bytes: buffer.len() as u64 }.encode(&mut bytes);
            bytes.extend(buffer);
        }
        bytes
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        if !self.has_notes {
            return self.unfinished();
        }
        let elapsed = u128::from(self.end.saturating_sub(self.start.ticks)) * 1_000_000_000;
        let elapsed = (elapsed / u128::from(self.header.frequency.max(1))) as u64;
        self.ending_at(Moment { ticks: self.end, unix_nanos: self.start.unix_nanos + elapsed })
    }

    pub fn ending_at(&mut self, end: Moment) -> Vec<u8> {
        self.buffer(Note::LOG_THREAD, 1).note(1, Note::End(end)).unfinished()
    }
}

pub fn link(started: u64, number: u16) -> Argument {
    Argument::Poll { call: async_call(started), number }
}

fn async_call(started: u64) -> AsyncCall {
    AsyncCall { started, origin: 1, joined: false }
}
