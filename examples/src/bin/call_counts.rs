//! Adds a logging mode of its own, which counts calls and writes no log.
//!
//! ```sh
//! cargo run --bin call_counts
//! ```

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use xray_rt::logging::{self, Mode};
use xray_rt::{EntryKind, Error, FunctionId, Handlers, xray};

/// By function id. It is a static because threads can still be in the handler after `finalize`.
static COUNTS: OnceLock<Vec<AtomicU64>> = OnceLock::new();

struct CallCounts;

impl Mode for CallCounts {
    fn init(&mut self, _options: &str) -> Result<(), Error> {
        let highest_id = xray_rt::functions()?.last().map_or(0, |function| function.id.get());
        COUNTS.get_or_init(|| (0..=highest_id).map(|_| AtomicU64::new(0)).collect());
        Ok(())
    }

    fn handlers(&self) -> Handlers {
        Handlers { call: Some(count_call), ..Handlers::default() }
    }

    fn finalize(&mut self) -> Result<(), Error> {
        xray_rt::unpatch()
    }

    fn flush(&mut self) -> Result<(), Error> {
        for function in xray_rt::functions()? {
            println!("{:>6}  {}", count_of(function.id).swap(0, Relaxed), function.name);
        }
        Ok(())
    }
}

fn count_of(function: FunctionId) -> &'static AtomicU64 {
    &COUNTS.get().expect("handlers run only after `init`")[function.get() as usize]
}

fn count_call(function: FunctionId, kind: EntryKind) {
    if matches!(kind, EntryKind::Entry | EntryKind::EntryWithArguments) {
        count_of(function).fetch_add(1, Relaxed);
    }
}

#[xray]
fn fibonacci(n: u32) -> u64 {
    if n < 2 { n.into() } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

fn main() -> Result<(), Error> {
    logging::register("call-counts", CallCounts)?;
    logging::select("call-counts")?;
    logging::init("")?;
    xray_rt::patch()?;
    println!("fibonacci(20) is {}", fibonacci(20));
    logging::finalize()?;
    logging::flush()
}
