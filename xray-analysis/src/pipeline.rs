//! Has other cores put a stream of items into its output format, while this one makes the stream.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};

use crate::output::Output;
use crate::{Error, View};

/// More of them would only wait for the one thread that makes the items.
const MAX_WORKERS: usize = 4;
/// Enough items to be worth waking a thread for, and few enough for their text to stay in cache.
const TEXT_BATCH: usize = 4096;

/// Some items, and what they are turned into. Both are used again, which spares the allocator.
type Batch<T, R> = (Vec<T>, R);

/// Takes the items of a stream.
pub(crate) struct Pipe<'a, T, R> {
    filling: Batch<T, R>,
    weight: usize,
    batch_size: usize,
    idle: Vec<Worker<T, R>>,
    /// Each has one batch, and the first has the earliest.
    busy: VecDeque<Worker<T, R>>,
    convert: &'a (dyn Fn(&[T], &mut R) + Sync),
    consume: &'a mut dyn FnMut(&mut R) -> Result<(), Error>,
}

struct Worker<T, R> {
    input: Sender<Batch<T, R>>,
    output: Receiver<Batch<T, R>>,
}

impl View<'_> {
    /// Has `convert` take the items that `produce` pushes, a batch at a time and on several cores,
    /// and gives `consume` the results in order.
    pub(crate) fn pipeline<T: Send, R: Default + Send>(
        &self,
        batch_size: usize,
        produce: impl FnOnce(&mut Pipe<'_, T, R>) -> Result<(), Error>,
        convert: impl Fn(&[T], &mut R) + Sync,
        mut consume: impl FnMut(&mut R) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let workers = if self.workers() > 1 { self.workers().min(MAX_WORKERS) } else { 0 };
        thread::scope(|scope| {
            let mut pipe = Pipe {
                filling: Batch::default(),
                weight: 0,
                batch_size,
                idle: (0..workers).map(|_| Worker::spawn(scope, &convert)).collect(),
                busy: VecDeque::new(),
                convert: &convert,
                consume: &mut consume,
            };
            produce(&mut pipe)?;
            pipe.finish()
        })
    }

    /// The same for items that `format` writes one at a time.
    pub(crate) fn write_each<T: Send>(
        &self,
        out: &mut dyn Write,
        produce: impl FnOnce(&mut Pipe<'_, T, Output>) -> Result<(), Error>,
        format: impl Fn(&mut Output, &T) + Sync,
    ) -> Result<(), Error> {
        let convert = |items: &[T], text: &mut Output| items.iter().for_each(|it| format(text, it));
        self.pipeline(TEXT_BATCH, produce, convert, |text| Ok(text.drain_into(out)?))
    }
}

impl<T, R: Default> Pipe<'_, T, R> {
    /// An item with a long `payload` counts as several, so that a batch of them stays small.
    #[inline(always)]
    pub(crate) fn push(&mut self, item: T, payload: &[u8]) -> Result<(), Error> {
        self.filling.0.push(item);
        self.weight += 1 + payload.len() / 128;
        if self.weight >= self.batch_size { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<(), Error> {
        self.weight = 0;
        let mut full = std::mem::take(&mut self.filling);
        if let Some(worker) = self.idle.pop() {
            self.busy.push_back(worker.given(full));
            return Ok(());
        }
        let Some(worker) = self.busy.pop_front() else {
            (self.convert)(&full.0, &mut full.1);
            return self.take_back(full);
        };
        let done = worker.result();
        self.busy.push_back(worker.given(full));
        self.take_back(done)
    }

    fn take_back(&mut self, batch: Batch<T, R>) -> Result<(), Error> {
        self.filling = batch;
        self.filling.0.clear();
        (self.consume)(&mut self.filling.1)
    }

    fn finish(mut self) -> Result<(), Error> {
        if !self.filling.0.is_empty() {
            self.send()?;
        }
        std::mem::take(&mut self.busy).iter().try_for_each(|worker| self.take_back(worker.result()))
    }
}

impl<T, R> Worker<T, R> {
    /// Its thread ends when it is dropped.
    fn spawn<'scope>(
        scope: &'scope Scope<'scope, '_>,
        convert: &'scope (impl Fn(&[T], &mut R) + Sync),
    ) -> Self
    where
        T: Send + 'scope,
        R: Send + 'scope,
    {
        let ((input, batches), (results, output)) = (mpsc::channel(), mpsc::channel());
        scope.spawn(move || {
            batches.iter().try_for_each(|mut batch: Batch<T, R>| {
                convert(&batch.0, &mut batch.1);
                results.send(batch).ok()
            })
        });
        Self { input, output }
    }

    fn given(self, batch: Batch<T, R>) -> Self {
        self.input.send(batch).expect("a worker has panicked");
        self
    }

    fn result(&self) -> Batch<T, R> {
        self.output.recv().expect("a worker has panicked")
    }
}
