//! What a logging mode implements.

use crate::config::Handlers;
use crate::error::Error;

/// A way of logging.
///
/// Its methods are called one at a time, and in the order `init`, `handlers`, `finalize`, any
/// `visit_buffers`, `flush`, and then perhaps from the start again. They may use all of this crate
/// except the functions of this module, but for [`state`](super::state).
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
/// use xray_rt::logging::{self, Mode};
/// use xray_rt::{Error, Handlers, xray};
///
/// static SLEDS: AtomicU64 = AtomicU64::new(0);
///
/// /// Counts entries and exits.
/// #[derive(Default)]
/// struct Counter {
///     report: String,
/// }
///
/// impl Mode for Counter {
///     fn init(&mut self, _options: &str) -> Result<(), Error> {
///         SLEDS.store(0, Relaxed);
///         Ok(())
///     }
///
///     fn handlers(&self) -> Handlers {
///         Handlers { call: Some(|_, _| _ = SLEDS.fetch_add(1, Relaxed)), ..Handlers::default() }
///     }
///
///     fn finalize(&mut self) -> Result<(), Error> {
///         self.report = format!("{} calls", SLEDS.load(Relaxed) / 2);
///         Ok(())
///     }
///
///     fn visit_buffers(&self, visit: &mut dyn FnMut(&[u8])) {
///         visit(self.report.as_bytes());
///     }
///
///     fn flush(&mut self) -> Result<(), Error> {
///         println!("{}", std::mem::take(&mut self.report));
///         Ok(())
///     }
/// }
///
/// #[xray]
/// fn work() {}
///
/// logging::install(Counter::default())?;
/// logging::init("")?;
/// xray_rt::patch()?;
/// (0..3).for_each(|_| work());
/// logging::finalize()?;
/// let mut report = Vec::new();
/// logging::visit_buffers(|buffer| report.extend_from_slice(buffer))?;
/// assert_eq!(report, b"3 calls");
/// logging::flush()?;
/// # Ok::<(), Error>(())
/// ```
pub trait Mode: Send {
    /// Gets ready for its handlers to be called. If this fails, nothing else is called.
    ///
    /// # Errors
    ///
    /// Any error of its own goes in [`Error::Mode`].
    fn init(&mut self, options: &str) -> Result<(), Error>;

    /// The handlers to set until it is finalized; see [`crate::set_handler`] for what they may do.
    fn handlers(&self) -> Handlers {
        Handlers::default()
    }

    /// Stops logging. Its handlers have been removed, but other threads may still be inside them,
    /// so what they use must stay valid.
    ///
    /// # Errors
    ///
    /// It counts as finalized even so.
    fn finalize(&mut self) -> Result<(), Error>;

    /// Passes on each buffer that it holds in memory.
    fn visit_buffers(&self, visit: &mut dyn FnMut(&[u8])) {
        let _ = visit;
    }

    /// Writes out what it holds, and lets go of it.
    ///
    /// # Errors
    ///
    /// It stays finalized, so this can be tried again.
    fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
