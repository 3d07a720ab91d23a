//! Has other cores put a stream of items into its output format, while this one makes the stream.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::mpsc::{self, Receiver, Sender};

use super::buffer::OutBuffer;
use crate::Error;
use crate::walk::View;

/// More of them would only wait for the one thread that makes the items.
const MAX_WORKERS: usize = 4;
/// Enough items to be worth waking a thread for, and few enough for their text to stay in cache.
const TEXT_BATCH: usize = 4096;

/// Some items, and what they are turned into. Both are used again, which spares the allocator.
type Batch<T, R> = (Vec<T>, R);

/// Converts a batch, now or on another core, and sends it back.
type Converter<'a, B> = dyn Fn(B, Sender<B>) + 'a;

/// Takes the items of a stream.
pub(crate) struct Pipe<'a, T, R> {
    filling: Batch<T, R>,
    weight: usize,
    batch_size: usize,
    /// The batches that are being converted, the earliest first.
    busy: VecDeque<Receiver<Batch<T, R>>>,
    most_busy: usize,
    start_converting: &'a Converter<'a, Batch<T, R>>,
    consume: &'a mut dyn FnMut(&mut R) -> Result<(), Error>,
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
        let convert = |mut batch: Batch<T, R>, done: Sender<_>| {
            convert(&batch.0, &mut batch.1);
            // Nobody waits for it once the output has failed.
            _ = done.send(batch);
        };
        let run = |most_busy, start_converting: &dyn Fn(_, _)| {
            let ((filling, weight, busy), consume) = (Default::default(), &mut consume);
            let mut pipe =
                Pipe { filling, weight, batch_size, busy, most_busy, start_converting, consume };
            produce(&mut pipe)?;
            pipe.send_leaving(0)
        };
        match self.workers().min(MAX_WORKERS) {
            1 => run(0, &convert),
            workers => rayon::in_place_scope(|scope| {
                let convert = &convert;
                run(workers, &|batch, done| scope.spawn(move |_| convert(batch, done)))
            }),
        }
    }

    /// The same for items that `format` writes one at a time.
    pub(crate) fn write_each<T: Send>(
        &self,
        out: &mut dyn Write,
        produce: impl FnOnce(&mut Pipe<'_, T, OutBuffer>) -> Result<(), Error>,
        format: impl Fn(&mut OutBuffer, &T) + Sync,
    ) -> Result<(), Error> {
        let convert =
            |items: &[T], text: &mut OutBuffer| items.iter().for_each(|it| format(text, it));
        self.pipeline(TEXT_BATCH, produce, convert, |text| Ok(text.drain_into(out)?))
    }
}

impl<T, R: Default> Pipe<'_, T, R> {
    /// An item with a long `payload` counts as several, so that a batch of them stays small.
    #[inline(always)]
    pub(crate) fn push(&mut self, item: T, payload: &[u8]) -> Result<(), Error> {
        self.filling.0.push(item);
        self.weight += 1 + payload.len() / 128;
        if self.weight >= self.batch_size { self.send_leaving(self.most_busy) } else { Ok(()) }
    }

    /// Sends off the batch, and consumes earlier ones until only `most_busy` are left.
    fn send_leaving(&mut self, most_busy: usize) -> Result<(), Error> {
        if std::mem::take(&mut self.weight) > 0 {
            let (done, result) = mpsc::channel();
            (self.start_converting)(std::mem::take(&mut self.filling), done);
            self.busy.push_back(result);
        }
        for result in self.busy.drain(..self.busy.len().saturating_sub(most_busy)) {
            self.filling = result.recv().expect("a worker has panicked");
            self.filling.0.clear();
            (self.consume)(&mut self.filling.1)?;
        }
        Ok(())
    }
}
