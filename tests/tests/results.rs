//! The log says which calls panicked, and on request which returned `Err` and what they returned.

use std::num::ParseIntError;
use std::panic::{catch_unwind, resume_unwind};
use std::pin::pin;
use std::process::Command;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use xray_rt::{Recorder, xray};
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, succeed, xray_command};

xray_tests::llvm_judges_every_log!();

macro_rules! bail {
    ($text:expr) => {
        return Err($text.into())
    };
}

#[xray(err, ret)]
fn parse(text: &str) -> Result<u32, Box<dyn std::error::Error>> {
    if text.len() > 9 {
        bail!(text);
    }
    Ok(text.parse()?)
}

#[xray(err(Debug), ret(Display))]
async fn fetch(text: &str) -> Result<u32, ParseIntError> {
    yield_once().await;
    assert!(!text.is_empty());
    text.parse()
}

async fn yield_once() {
    let mut waits = 0..1;
    std::future::poll_fn(|_| waits.next().map_or(Poll::Ready(()), |_| Poll::Pending)).await
}

fn block_on(future: impl Future) {
    let mut future = pin!(future);
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}

/// Each call and poll that has a result, as it ended.
fn results(trace: &Trace) -> Vec<String> {
    let mut results = Vec::new();
    let each = |call: &xray_analysis::Call<'_>| {
        let name = trace.log.function(call.function).identity().name.rsplit("::").next().unwrap();
        results.extend(call.result().map(|result| format!("{name} {result}")));
    };
    trace.log.view().calls(each).unwrap();
    results
}

#[test]
fn a_panic_marks_the_calls_that_it_unwinds_and_no_others() {
    struct Cleanup;
    impl Drop for Cleanup {
        fn drop(&mut self) {
            inner(|| leaves(1));
            on_thread("bystander", || leaves(1));
        }
    }
    #[xray]
    fn catches(work: fn()) {
        catch_unwind(work).unwrap_err();
    }
    let trace = Sandbox::streamed(|| {
        std::panic::set_hook(Box::new(|_| leaves(1)));
        catches(|| {
            outer(|| {
                let _cleanup = Cleanup;
                inner(|| panic!())
            })
        });
        catches(|| outer(|| resume_unwind(Box::new(()))));
        catches(|| block_on(fetch("")));
        outer(|| ());
    });
    assert_eq!(
        results(&trace),
        ["inner panicked", "outer panicked", "outer panicked", "fetch panicked"]
    );
    assert_eq!(trace.complete("leaf"), 4);
}

#[test]
fn err_and_ret_see_every_way_to_return() {
    struct Stack(Vec<u8>);
    impl Stack {
        #[xray(ret)]
        fn top(&mut self) -> Option<&mut u8> {
            self.0.last_mut()
        }

        #[xray(err, args(size = self.0.len()))]
        fn into_text(self) -> Result<impl AsRef<str>, std::string::FromUtf8Error> {
            String::from_utf8(self.0)
        }
    }
    #[async_trait::async_trait]
    trait Store {
        #[xray(err)]
        async fn get(&self) -> Result<u8, String> {
            bail!("missing")
        }
    }
    impl Store for Stack {}
    let trace = Sandbox::streamed(|| {
        _ = [parse("7"), parse("x"), parse(&"é".repeat(300))];
        let mut stack = Stack(vec![1]);
        *stack.top().unwrap() = b'a';
        block_on(stack.get());
        assert_eq!(stack.into_text().unwrap().as_ref(), "a");
        block_on(fetch("8"));
        block_on(fetch("y"));
    });
    let expected = [
        "parse returned 7",
        "parse failed: invalid digit found in string",
        &format!("parse failed: {}…", "é".repeat(100)),
        "top returned Some(1)",
        "get failed: missing",
        "fetch returned 8",
        "fetch failed: ParseIntError { kind: InvalidDigit }",
    ];
    assert_eq!(results(&trace), expected);
}

#[test]
fn to_log_a_result_takes_no_room_in_a_future() {
    #[xray]
    async fn plain(text: &str) -> Result<u32, ParseIntError> {
        yield_once().await;
        assert!(!text.is_empty());
        text.parse()
    }
    assert_eq!(size_of_val(&fetch("")), size_of_val(&plain("")));
}

#[test]
fn a_threshold_keeps_failures_and_reports_show_them() {
    let sandbox = Sandbox::run(|| {
        let stream = Recorder::stream("run.xray").threshold(Duration::from_secs(3600));
        let _recorder = stream.start().unwrap();
        _ = [parse("1"), parse("\x1b[2J is too long"), parse("2"), parse("x")];
        block_on(fetch("3"));
        block_on(fetch("y"));
        catch_unwind(|| block_on(fetch(""))).unwrap_err();
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!((trace.calls("parse").len(), trace.async_calls("fetch").len()), (2, 2));
    let assert_has = |command: &str, wanted: &[&str]| {
        let mut xray = Command::new(xray_command());
        let output = succeed(xray.args(command.split(' ')).arg(sandbox.path("run.xray"))).stdout;
        let output = String::from_utf8(output).unwrap();
        assert!(wanted.iter().all(|it| output.contains(it)), "{command}: {output}");
    };
    let endings = [r"failed: \u{1b}[2J is too long]", "failed: ParseIntError", "panicked]"];
    assert_has("replay", &endings);
    assert_has("slowest", &endings);
    assert_has("slowest -f json", &[r#""kind":"error","text":"invalid digit"#]);
    assert_has("account", &["errors", "panics"]);
    assert_has("account -f csv", &[",errors,panics\n", ",2,0\n", ",1,1\n"]);
    assert_has("account -f json", &[r#""errors":2,"panics":0"#, r#""errors":1,"panics":1"#]);
}
