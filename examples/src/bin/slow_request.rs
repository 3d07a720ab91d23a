//! Keeps a flight recorder on, and takes a snapshot when a request turns out to be slow.
//!
//! ```sh
//! cargo run --release --bin slow_request
//! xray account slow.xray
//! ```

use std::collections::HashMap;
use std::time::{Duration, Instant};

use xray_rt::{Recorder, xray, xray_custom_event};

const TOO_SLOW: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Sessions(HashMap<u64, [u8; 256]>);

impl Sessions {
    /// Quick, except when the table has to grow.
    #[xray]
    fn open(&mut self, user: u64) {
        self.0.insert(user, [0; 256]);
    }
}

#[xray]
fn render(user: u64) -> String {
    format!("<h1>Welcome, user {user}</h1>")
}

#[xray]
fn handle(sessions: &mut Sessions, user: u64) -> String {
    xray_custom_event!("user {user}");
    sessions.open(user);
    render(user)
}

fn main() -> Result<(), xray_rt::Error> {
    let recorder = Recorder::flight().start()?;
    let mut sessions = Sessions::default();
    for user in 0..1_000_000 {
        let start = Instant::now();
        std::hint::black_box(handle(&mut sessions, user));
        let took = start.elapsed();
        if took > TOO_SLOW {
            recorder.snapshot("slow.xray")?;
            println!("the request of user {user} took {took:.1?}; see slow.xray");
            break;
        }
    }
    Ok(())
}
