//! The settings of the snapshots that a flight recorder takes by itself.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// When a flight recorder takes a snapshot by itself; see [`crate::FlightBuilder::triggers`].
///
/// Each goes to a new file, `PROGRAM.PID.NUMBER.xray`, says why it was taken, and is named on
/// standard error.
///
/// ```
/// use std::time::Duration;
/// use xray_rt::{Recorder, Triggers, xray};
///
/// #[xray]
/// fn handle() {
///     std::thread::sleep(Duration::from_millis(20));
/// }
///
/// # let directory = tempfile::tempdir()?;
/// let limit = Duration::from_millis(5);
/// let triggers = Triggers::new(&directory).slow_call("handle", limit).panic().crash();
/// let recorder = Recorder::flight().triggers(triggers).start()?;
/// handle();
/// recorder.finish()?; // This waits for the snapshots that are due.
///
/// let snapshot = std::fs::read_dir(&directory)?.next().expect("the call was slow")?;
/// assert_eq!(snapshot.path().extension().unwrap(), "xray");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "triggers do nothing until they are given to a flight recorder"]
#[cfg_attr(not(has_sleds), expect(dead_code))]
pub struct Triggers {
    pub(crate) directory: PathBuf,
    pub(crate) slow_calls: Vec<(String, Duration)>,
    pub(crate) on_panic: bool,
    pub(crate) on_crash: bool,
    pub(crate) signals: Vec<i32>,
    pub(crate) min_interval: Duration,
    pub(crate) max_bytes: u64,
}

impl Triggers {
    /// Triggers that write to `directory`, which is created if need be. At first the only one is
    /// [`crate::Recorder::trigger`].
    pub fn new(directory: impl AsRef<Path>) -> Self {
        Self {
            directory: directory.as_ref().into(),
            slow_calls: Vec::new(),
            on_panic: false,
            on_crash: false,
            signals: Vec::new(),
            min_interval: Duration::from_secs(10),
            max_bytes: 1 << 30,
        }
    }

    /// When a call of a function that matches `patterns` takes longer than `limit`: as it ends, or
    /// if it has not ended half a second after that. An async call counts from its first poll.
    ///
    /// See [`crate::patch_matching`] for the patterns.
    pub fn slow_call(mut self, patterns: &str, limit: Duration) -> Self {
        self.slow_calls.push((patterns.into(), limit));
        self
    }

    /// When a thread panics, before the panic hook that is set when the recorder starts.
    ///
    /// ```
    /// # use xray_rt::{Recorder, Triggers};
    /// # let directory = tempfile::tempdir()?;
    /// let _recorder = Recorder::flight().triggers(Triggers::new(&directory).panic()).start()?;
    /// std::thread::spawn(|| panic!("out of range")).join().unwrap_err();
    /// assert_eq!(std::fs::read_dir(&directory)?.count(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn panic(self) -> Self {
        Self { on_panic: true, ..self }
    }

    /// When an abort, a stack overflow or any other fatal signal ends the program, which then ends as
    /// it would have.
    ///
    /// A handler that the signal has when the recorder starts gets it first, and a fault that the
    /// handler survives is no crash. In case the handler ends the process itself, the first fault of
    /// each kind waits for a snapshot, which is removed if the program goes on.
    pub fn crash(self) -> Self {
        Self { on_crash: true, ..self }
    }

    /// On the signal with this number, such as `SIGUSR1`. A handler that it had is still called,
    /// but its default action is not taken. A `SIGHUP` that is ignored, as under `nohup`, stays so.
    ///
    /// ```
    /// # use xray_rt::{Recorder, Triggers};
    /// # let directory = tempfile::tempdir()?;
    /// let triggers = Triggers::new(&directory).signal(libc::SIGUSR1);
    /// let recorder = Recorder::flight().triggers(triggers).start()?;
    /// // SAFETY: `raise` has no preconditions.
    /// unsafe { libc::raise(libc::SIGUSR1) }; // as `kill -USR1 PID` does from outside
    /// recorder.finish()?;
    /// assert_eq!(std::fs::read_dir(&directory)?.count(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn signal(mut self, number: i32) -> Self {
        self.signals.push(number);
        self
    }

    /// The least time between two snapshots of the same kind of trigger: 10 s unless set. The next
    /// snapshot says how many were passed over. A crash does not wait, nor does a call that is over
    /// three times as slow as the last one saved.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use xray_rt::{Recorder, Triggers};
    /// # let directory = tempfile::tempdir()?;
    /// let triggers = Triggers::new(&directory).min_interval(Duration::from_secs(3600));
    /// let recorder = Recorder::flight().triggers(triggers).start()?;
    /// assert!(recorder.trigger("the queue is full")?.is_some());
    /// assert!(recorder.trigger("the queue is still full")?.is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn min_interval(self, min_interval: Duration) -> Self {
        Self { min_interval, ..self }
    }

    /// No snapshot is begun while this program's snapshots in the directory, from any process or run,
    /// take this many bytes: 1 GiB unless set. None is ever removed or overwritten.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use xray_rt::{Error, Recorder, Triggers};
    /// # let directory = tempfile::tempdir()?;
    /// let triggers = Triggers::new(&directory).max_bytes(100).min_interval(Duration::ZERO);
    /// let recorder = Recorder::flight().triggers(triggers).start()?;
    /// let first = recorder.trigger("a timeout")?.unwrap(); // It is written whole, past the limit.
    /// assert!(matches!(recorder.trigger("another"), Err(Error::SnapshotsFull { .. })));
    ///
    /// std::fs::remove_file(first)?;
    /// assert!(recorder.trigger("a third")?.is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }
}
