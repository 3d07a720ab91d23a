//! Text and 128-bit integers are logged as arguments, and reports show and find them whole.

use std::fmt;
use std::future::pending;
use std::pin::pin;
use std::process::Command;
use std::sync::Mutex;
use std::task::{Context, Waker};

use xray_analysis::{Argument, ShortText, Value};
use xray_rt::{Recorder, xray, xray_typed_event};
use xray_tests::workload::*;
use xray_tests::{Sandbox, succeed, xray_command};

xray_tests::llvm_judges_every_log!();

const UUID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

#[xray(args(%id, ?key, size = id.len(), trace))]
fn request(id: &str, key: &str, trace: u128, work: impl FnOnce()) {
    _ = (id, key, trace);
    work();
}

fn text(text: &str) -> Value {
    Value::Text(ShortText::new(text))
}

fn values(arguments: &[Argument]) -> Vec<Value> {
    Value::all_in(arguments).collect()
}

fn xray(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let output =
        succeed(Command::new(xray_command()).args(arguments).arg(sandbox.path("run.xray")));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn arg_matches_an_id_whole() {
    let long = |end: &str| "x".repeat(ShortText::SIZE) + end;
    let sandbox = Sandbox::run(|| {
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        request("req-1", "a", 1, || ());
        request("req-12", "YQ==", u128::MAX, || ());
        request("\x1b[2J</script>", "c", u128::MAX - 1, || ());
        request(&long("1"), "d", 4, || ());
        request(&long("12"), "e", 5, || ());
        outer(|| xray_typed_event!("span", "get{{user=\"ann\" order=o-1}}"));
        inner(|| xray_typed_event!("log", "INFO get{{order=o-12}}: app: paid"));
    });
    sandbox.trace("run.xray");
    let assert_finds = |wanted: &str, calls: &[&str]| {
        let replay = xray(&sandbox, &["replay", "--arg", wanted]);
        let found = Vec::from_iter(replay.lines().filter(|line| line.contains("::")));
        let is_right = found.iter().zip(calls).all(|(line, call)| line.contains(call));
        assert!(is_right && found.len() == calls.len(), "{wanted}: {replay}");
    };
    assert_finds("req-1", &[r#"request(id=req-1, key="a", size=5, trace=1)"#]);
    assert_finds("key=a", &["id=req-1,"]);
    assert_finds("YQ==", &["id=req-12,"]);
    assert_finds("key=req-1", &[]);
    assert_finds(&format!("trace={}", u128::MAX), &[&format!("trace={})", u128::MAX)]);
    assert_finds(&format!("{:#x}", u128::MAX - 1), &[r"id=\u{1b}[2J</script>,"]);
    assert_finds(&long("1"), &[r#"x…, key="d""#]);
    assert_finds(&long(""), &[]);
    assert_finds(&long("…"), &[r#"key="d""#, r#"key="e""#]);
    assert_finds("order=o-1", &["outer"]);
    assert_finds("ann", &["outer"]);
    assert_finds("o-12", &["inner"]);

    let json = xray(&sandbox, &["slowest", "-f", "json", "-F", "request"]);
    assert!(json.contains(r#""id":"\u001b[2J\u003c/script>""#), "{json}");
    assert!(json.contains(&format!(r#""trace":"{}""#, u128::MAX)), "{json}");
}

#[test]
fn an_id_outlives_the_buffers_and_one_that_a_waiting_call_has_no_room_for_is_marked() {
    #[xray(args(%id, offset, path = %UUID.repeat(2)))]
    async fn hangs(id: &str, offset: i128) {
        _ = (id, offset);
        pending().await
    }
    let sandbox = Sandbox::run(|| {
        let flight = Recorder::flight().memory(512 << 10).start().unwrap();
        let mut future = pin!(hangs(UUID, i128::MIN));
        _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        request(UUID, "", u128::MAX, || leaves(100_000));
        flight.snapshot("run.xray").unwrap();
    });
    let trace = sandbox.trace("run.xray");
    let size = Value::Plain(Argument::Unsigned(36));
    let expected = [text(UUID), text("\"\""), size, Value::WideUnsigned(u128::MAX)];
    assert_eq!(values(&trace.call("request").arguments), expected);
    let waiting = values(&trace.async_calls("hangs")[0].arguments);
    assert_eq!(waiting[..2], [text(UUID), Value::WideSigned(i128::MIN)]);
    let Value::Text(path) = waiting[2] else { panic!("{waiting:?}") };
    assert_eq!(path.to_string(), UUID.repeat(2)[..55].to_owned() + "…");
}

#[test]
fn a_display_that_calls_the_function_which_logs_it_comes_to_an_end() {
    struct User;
    #[xray(args(%user))]
    fn name(user: &User) -> &'static str {
        _ = user;
        "ann"
    }
    impl fmt::Display for User {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(name(self))
        }
    }
    let calls = Sandbox::streamed(|| _ = name(&User)).calls("name");
    let logged = Vec::from_iter(calls.iter().flat_map(|call| values(&call.arguments)));
    assert_eq!(logged, [Value::Text(ShortText::UNKNOWN), text("ann")]);
}

#[test]
fn a_handler_gets_one_element_for_each_argument() {
    use xray_rt::Argument::*;
    static SEEN: Mutex<Vec<xray_rt::Argument>> = Mutex::new(Vec::new());
    Sandbox::run(|| {
        xray_rt::set_argument_handler(|_, _, it| SEEN.lock().unwrap().extend(it)).unwrap();
        xray_rt::patch().unwrap();
        request(UUID, "k", 1 << 100, || ());
        let expected = [Length(36), Length(3), Unsigned(36), Float(2_f64.powi(100))];
        assert_eq!(*SEEN.lock().unwrap(), expected);
    });
}
