//! Puts the events of `tracing` into the log.

use std::fmt;

use tracing_core::field::Field;
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

/// A `tracing-subscriber` layer that logs each event, as a typed event of type `log`, inside the
/// traced call where it happens. A slow call then shows its request's log lines.
///
/// It formats nothing unless something is recording. Like any layer it turns on events of every
/// level unless it is given a filter.
///
/// ```
/// use tracing_subscriber::filter::LevelFilter;
/// use tracing_subscriber::prelude::*;
/// use xray_rt::{Recorder, TracingLayer};
///
/// tracing_subscriber::registry().with(TracingLayer.with_filter(LevelFilter::INFO)).init();
///
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// let recorder = Recorder::stream(&log).start()?;
/// tracing::info!(user = 7, "signed in");
/// tracing::debug!("below the filter's level");
/// assert_eq!(recorder.finish()?.records, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct TracingLayer;

impl<S: Subscriber> Layer<S> for TracingLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let metadata = event.metadata();
        crate::xray_typed_event!(
            "log",
            "{} {}:{}",
            metadata.level(),
            metadata.target(),
            fields(event)
        );
    }
}

fn fields(event: &Event<'_>) -> impl fmt::Display {
    fmt::from_fn(|f| {
        let mut result = Ok(());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            result = result.and(match field.name() {
                "message" => write!(f, " {value:?}"),
                name => write!(f, " {name}={value:?}"),
            });
        });
        result
    })
}
