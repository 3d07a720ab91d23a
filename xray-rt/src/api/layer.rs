//! Puts the events of `tracing` into the log.

use std::fmt;

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::{LookupSpan, Scope};

use crate::expansion::event_sled;

/// A `tracing-subscriber` layer that logs each event, as a typed event of type `log`, inside the
/// traced call where it happens. A slow call then shows its request's log lines.
///
/// A span's fields are logged where they are set, as an event of type `span`, and again with each
/// event inside the span. `--arg request_id=req-1` finds the calls that have either.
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
/// let _span = tracing::info_span!("request", id = %"req-1").entered();
/// tracing::info!(user = 7, "signed in");
/// tracing::debug!("below the filter's level");
/// assert_eq!(recorder.finish()?.records, 2);
/// let line = b"request{id=req-1}: ";
/// assert!(std::fs::read(&log)?.windows(line.len()).any(|bytes| bytes == line));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct TracingLayer;

/// A span's fields as text, kept with the span.
struct SpanFields(String);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        self.on_record(id, &Record::new(attributes.values()), context);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if !event_sled() {
            return;
        }
        // The program's `Debug` can use spans too, so it runs before the span is locked.
        let text = fields(|visitor| values.record(visitor)).to_string();
        let Some(span) = context.span(id).filter(|_| !text.is_empty()) else { return };
        crate::xray_typed_event!("span", "{}{{{}}}", span.name(), &text[1..]);
        let mut extensions = span.extensions_mut();
        match extensions.get_mut() {
            Some(SpanFields(earlier)) => earlier.push_str(&text),
            None => extensions.insert(SpanFields(text)),
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let spans = fmt::from_fn(|f| {
            for span in context.event_scope(event).into_iter().flat_map(Scope::from_root) {
                if let Some(SpanFields(text)) = span.extensions().get() {
                    write!(f, "{}{{{}}}: ", span.name(), &text[1..])?;
                }
            }
            Ok(())
        });
        crate::xray_typed_event!(
            "log",
            "{} {spans}{}:{}",
            event.metadata().level(),
            event.metadata().target(),
            fields(|visitor| event.record(visitor))
        );
    }
}

/// The fields that `record` visits, each after a space.
fn fields(record: impl Fn(&mut dyn Visit)) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        record(&mut |field: &Field, value: &dyn fmt::Debug| {
            // Only the program's `Debug` can fail, and the other fields are still worth having.
            _ = match field.name() {
                "message" => write!(f, " {value:?}"),
                name => write!(f, " {name}={value:?}"),
            };
        });
        Ok(())
    })
}
