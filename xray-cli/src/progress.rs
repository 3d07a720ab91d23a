//! A bar on standard error while long work goes on.

use std::io::{self, IsTerminal};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use xray_analysis::ReadProgress;

/// Work that is over by then gets no bar.
const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// A process has one terminal, and so one bar.
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);
static PROGRESS: LazyLock<Arc<ReadProgress>> = LazyLock::new(|| {
    let progress = Arc::<ReadProgress>::default();
    if io::stderr().is_terminal() {
        let followed = Arc::clone(&progress);
        thread::spawn(move || show(&followed));
    }
    progress
});

/// What to give the library, for the bar to follow.
pub fn follower() -> Arc<ReadProgress> {
    Arc::clone(&PROGRESS)
}

/// Clears the bar for as long as `write` takes.
pub fn suspend(write: impl FnOnce()) {
    BAR.suspend(write);
}

/// Clears the bar for good.
pub fn finish() {
    BAR.finish_and_clear();
}

fn show(progress: &ReadProgress) {
    thread::sleep(DELAY);
    let template = "pass {msg} {bar:30} {bytes} of {total_bytes}";
    BAR.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
    BAR.set_draw_target(ProgressDrawTarget::stderr());
    while !BAR.is_finished() {
        let (done, total) = progress.bytes();
        BAR.set_message(progress.pass().to_string());
        BAR.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        thread::sleep(TICK);
    }
}
