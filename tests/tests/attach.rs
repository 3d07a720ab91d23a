//! A running program is traced from outside.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use xray_buffers::protocol::{MAX_FRAME, MAX_REQUEST, Reply, Request, receive, send};
use xray_fmt::Filter;
use xray_rt::Recorder;
use xray_tests::workload::*;
use xray_tests::{Running, Sandbox, Trace, Workshop, built, stderr, succeed, xray_command};
use xray_tests::{threads_named, time_asleep, wait_until, wait_until_asleep};

xray_tests::llvm_judges_every_log!();

/// Repeats `step` until standard input ends.
fn serve(step: impl Fn() + Sync) {
    while_busy(1, step, || {
        println!("ready");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    });
}

fn light_work() {
    outer(|| leaves(2));
    sleep_ms(1);
}

/// `xray ps` connects to every listener, so it must not run beside a test that counts connections.
fn lock_all_listeners() -> std::fs::File {
    let file = std::fs::File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("listeners.lock"))
        .unwrap();
    file.lock().unwrap();
    file
}

fn ps() -> String {
    let _lock = lock_all_listeners();
    String::from_utf8(succeed(Command::new(xray_command()).arg("ps")).stdout).unwrap()
}

fn next_reply(socket: &UnixStream) -> Result<Reply, String> {
    let mut next = || receive(socket, MAX_FRAME, &mut std::io::sink()).transpose();
    std::iter::repeat_with(&mut next).flatten().next().unwrap().map_err(|error| error.to_string())
}

struct Service {
    process: Running,
    sandbox: Sandbox,
}

impl Service {
    fn start(options: &str, program: impl FnOnce()) -> Self {
        let sandbox = Sandbox::new(program);
        Self::spawn(sandbox.command(&[]), options, sandbox)
    }

    fn spawn(mut command: Command, options: &str, sandbox: Sandbox) -> Self {
        command.env("XRAY_OPTIONS", options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Running(command.spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("ready")));
        Self { process, sandbox }
    }

    fn listening(program: impl FnOnce()) -> Self {
        Self::start("listen=true", program)
    }

    fn pid(&self) -> String {
        self.process.0.id().to_string()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(xray_command());
        command
            .args(["attach", &self.pid()])
            .args(arguments.split(' '))
            .current_dir(self.sandbox.path(""));
        command
    }

    #[track_caller]
    fn attach(&self, arguments: &str) -> Output {
        succeed(&mut self.command(arguments))
    }

    #[track_caller]
    fn refusal(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(!output.status.success());
        stderr(&output)
    }

    /// The names of the patched functions, without their modules.
    fn patched(&self) -> String {
        let list = String::from_utf8(self.attach("list").stdout).unwrap();
        let names = list.lines().filter_map(|line| {
            line.strip_prefix("on ")?.split_whitespace().next()?.rsplit(':').next()
        });
        Vec::from_iter(names).join(" ")
    }

    fn wait_until_patched(&self, names: &str) {
        wait_until(&format!("the patched functions are `{names}`"), || self.patched() == names);
    }

    fn wait_until_no_client_is_served(&self) {
        let clients = || threads_named(self.process.0.id(), "xray-client");
        wait_until("the clients' threads have ended", || clients().is_empty());
    }

    fn connect(&self) -> UnixStream {
        let sockets = std::fs::read_to_string("/proc/net/unix").unwrap();
        let prefix = format!("@xray-listen-{}-", self.pid());
        let name = sockets.split_whitespace().find(|it| it.starts_with(&prefix)).unwrap();
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name[1..]).unwrap()).unwrap()
    }

    /// Sends a request that turns tracing on, until the socket is closed.
    fn begin(&self, request: &Request) -> UnixStream {
        let socket = self.connect();
        send(&socket, request).unwrap();
        assert!(matches!(next_reply(&socket), Ok(Reply::Begun)));
        socket
    }

    fn stop(&mut self) {
        drop(self.process.0.stdin.take());
        assert!(self.process.0.wait().unwrap().success());
    }
}

#[test]
fn functions_are_listed_turned_on_and_off_and_a_snapshot_has_their_calls() {
    let service = Service::start("", || {
        xray_rt::listen().and_then(|()| xray_rt::listen()).unwrap();
        serve(light_work);
    });
    assert_eq!(
        ps().lines().filter(|line| line.split_whitespace().next() == Some(&service.pid())).count(),
        1
    );
    assert!(service.patched().is_empty() && service.refusal("snapshot").contains("not recording"));
    assert!(service.refusal("on leef").contains("no traced function matches `leef`"));

    service.attach("on *er leaf");
    service.attach("off inner");
    assert_eq!(service.patched(), "leaf outer");
    let log = service.sandbox.path(format!("attach.{}.xray", service.pid()));
    wait_until("a snapshot has a complete call", || {
        let _ = std::fs::remove_file(&log);
        service.attach("snapshot");
        service.sandbox.trace(&log).assert_each_holds("outer", 2) > 0
    });
    service.attach("off");
    assert_eq!((service.patched().as_str(), service.sandbox.traces().count()), ("", 1));
}

#[test]
fn a_recording_leaves_the_programs_own_flight_recorder_as_it_was() {
    let mut service = Service::listening(|| {
        let recorder = Recorder::flight().functions("outer, inner").start().unwrap();
        inner(|| serve(light_work));
        assert_eq!(recorder.snapshot("own.xray").unwrap().lost, 0);
    });
    wait_until("a recording has a complete call", || {
        service.attach("record 200ms -F leaf -o leaves.xray");
        service.sandbox.trace("leaves.xray").complete("leaf") > 0
    });
    service.attach("snapshot -o past.xray");
    service.attach("on");
    service.attach("off");
    assert_eq!(service.patched(), "inner outer");
    service.stop();

    let [past, own] = ["past.xray", "own.xray"].map(|log| service.sandbox.trace(log));
    assert_eq!(past.calls("inner").len(), 1);
    assert!(
        own.cuts("outer").is_empty()
            && own.complete("inner") == 1
            && own.complete("outer") >= past.complete("outer")
    );
}

#[test]
fn what_a_client_turned_on_is_undone_when_it_dies_or_hangs_and_the_service_never_waits() {
    let mut service = Service::listening(|| {
        serve(|| {
            // A thread gives up on a stalled stream after a second.
            let asleep = time_asleep(|| leaves(10_000));
            assert!(asleep < Duration::from_millis(900), "the service waited for a client");
        });
    });
    let killed =
        Running(service.command("slow leaf 1h -F leaf").stderr(Stdio::null()).spawn().unwrap());
    service.wait_until_patched("leaf");
    drop(killed);
    service.wait_until_patched("");

    let filter = |functions: &str| Filter { functions: functions.into(), ..Filter::default() };
    let requests = [
        Request::Record { filter: filter("leaf"), max_size: u64::MAX },
        Request::Record { filter: filter("outer"), max_size: u64::MAX },
    ];
    let _silent = requests.map(|request| service.begin(&request));
    assert_eq!(service.patched(), "leaf outer");
    service.wait_until_patched("");
    service.stop();
}

#[test]
fn a_client_that_leaves_restores_what_the_program_had_paused_or_patched() {
    let mut service = Service::listening(|| {
        let _recorder = Recorder::flight().functions("outer, leaf").start().unwrap();
        xray_rt::unpatch().unwrap();
        println!("ready");
        for line in std::io::stdin().lines() {
            xray_rt::patch_matching(&line.unwrap()).unwrap();
            inner(light_work);
        }
    });
    assert_eq!(service.patched(), "");
    let filter = Filter { functions: "leaf, inner".into(), ..Filter::default() };
    let top = service.begin(&Request::Record { filter, max_size: u64::MAX });
    writeln!(service.process.0.stdin.as_ref().unwrap(), "inner, outer").unwrap();
    wait_until("the program has patched", || {
        send(&top, &Request::KeepAlive).unwrap();
        service.patched() == "inner leaf outer"
    });
    drop(top);
    service.wait_until_patched("inner outer");
    service.stop();
}

#[test]
fn a_filter_that_only_excludes_leaves_the_rest_on_beside_the_watched_function() {
    let service = Service::listening(|| serve(|| inner(light_work)));
    let mut slow = service.command("slow outer 1h -F !inner,!outer,!recurse");
    let _slow = Running(slow.stderr(Stdio::null()).spawn().unwrap());
    service.wait_until_patched("leaf outer");
}

#[test]
fn requests_and_clients_have_limits() {
    let service = Service::listening(|| serve(light_work));
    let _lock = lock_all_listeners();
    let refusal = |socket: UnixStream| next_reply(&socket).err().unwrap();
    let mut too_long = Vec::new();
    send(&mut too_long, &Request::Turn { patterns: "x".repeat(MAX_REQUEST), on: true }).unwrap();
    for (request, reason) in
        [(too_long, "at most 65536 bytes"), (b"hello\n".into(), "xray of the same version")]
    {
        let mut socket = service.connect();
        // The program may refuse it before all of it is sent.
        let _ = socket.write_all(&request);
        assert!(refusal(socket).contains(reason));
    }
    service.wait_until_no_client_is_served();
    let silent = [(); 4].map(|()| service.connect());
    assert!(service.refusal("list").contains("as many clients as it can"));
    assert_eq!(silent.map(refusal), ["the request took too long"; 4]);
}

#[test]
fn an_idle_listener_never_wakes() {
    let service = Service::listening(|| serve(light_work));
    let _lock = lock_all_listeners();
    service.attach("list");
    service.wait_until_no_client_is_served();
    let listener = wait_until_asleep(service.process.0.id(), "xray-listen");
    let status = |task: &Path| std::fs::read_to_string(task.join("status")).unwrap();
    let switches = || {
        String::from_iter(status(&listener).lines().filter(|line| line.contains("ctxt_switches")))
    };
    let before = switches();
    // The time in which nothing may happen. A slow machine cannot make the test fail.
    sleep_ms(1_200);
    assert_eq!(switches(), before);
}

#[test]
fn a_process_that_does_not_listen_is_left_alone_and_the_message_says_how_to_opt_in() {
    let mut service = Service::start("", || serve(light_work));
    assert!(
        service
            .refusal("record 1s")
            .contains("call `xray_rt::listen()`, or start it with XRAY_OPTIONS=listen=true")
    );
    assert_eq!(service.sandbox.traces().count(), 0);
    service.stop();
}

#[test]
#[ignore = "needs root, to be a second user"]
fn another_user_is_refused() {
    use std::os::unix::fs::PermissionsExt;
    let (service, workshop) = (Service::listening(|| serve(light_work)), Workshop::default());
    succeed(workshop.command("cp").args([xray_command(), "."]));
    std::fs::set_permissions(workshop.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let mut nobody = workshop.command(workshop.path("xray"));
    let output = nobody.args(["attach", &service.pid(), "on"]).uid(65_534).output().unwrap();
    assert!(stderr(&output).contains("only its own user and root"), "{}", stderr(&output));
    assert_eq!(service.patched(), "");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_program_with_the_uid_of_all_unmapped_users_lets_none_of_them_in() {
    let sandbox = Sandbox::new(|| serve(light_work));
    let service = Service::spawn(sandbox.command(&["unshare", "--user"]), "listen=true", sandbox);
    assert!(service.refusal("on").contains("cannot tell who you are"));
}

#[test]
fn a_client_gives_up_on_a_listener_that_answers_a_byte_at_a_time() {
    let (_lock, pid) = (lock_all_listeners(), std::process::id().to_string());
    let address = SocketAddr::from_abstract_name(format!("xray-listen-{pid}-0")).unwrap();
    let listener = std::os::unix::net::UnixListener::bind_addr(&address).unwrap();
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        drop(listener);
        // Empty frames of data, without end.
        while b"d\0\0\0\0".iter().all(|&byte| client.write_all(&[byte]).is_ok()) {
            sleep_ms(100);
        }
    });
    let output = Command::new(xray_command()).args(["attach", &pid]).output().unwrap();
    assert!(stderr(&output).contains("does not answer"), "{}", stderr(&output));
}

#[test]
#[ignore = "needs tmux"]
fn top_shows_a_live_table_that_sorts_and_takes_snapshots() {
    let service = Service::listening(|| serve(light_work));
    let tmux = |arguments: &[&str]| {
        let mut tmux = Command::new("tmux");
        tmux.current_dir(service.sandbox.path("")).args(["-S", "tmux"]).args(arguments);
        String::from_utf8(succeed(&mut tmux).stdout).unwrap()
    };
    let wait_for = |is_right: &dyn Fn(&str) -> bool| {
        wait_until("the screen is right", || {
            let screen = tmux(&["capture-pane", "-p"]);
            println!("{screen}");
            is_right(&screen)
        });
    };
    let in_order = |screen: &str, names: [&str; 2]| {
        names.map(|it| screen.find(it)).is_sorted() && screen.contains(names[0])
    };
    tmux(&[
        "new",
        "-d",
        "-x",
        "120",
        &format!("{} top {} -d 200ms", xray_command(), service.pid()),
    ]);
    tmux(&["send-keys", "1"]);
    wait_for(&|screen| in_order(screen, ["::leaf", "::outer"]));
    tmux(&["send-keys", "r", "s"]);
    wait_for(&|screen| in_order(screen, ["::outer", "::leaf"]) && screen.contains("wrote attach."));
    tmux(&["send-keys", "q"]);
    service.wait_until_patched("");
    assert!(service.sandbox.traces().next().unwrap().complete("leaf") > 0);
}

/// The walk-through of `docs/live.md`.
#[test]
fn three_commands_find_why_the_shop_is_sometimes_slow() {
    let (workshop, shop, load) = (Workshop::default(), built("shop"), built("shop_load"));
    let xray = |arguments: &str| {
        String::from_utf8(
            succeed(workshop.command(xray_command()).args(arguments.split(' '))).stdout,
        )
        .unwrap()
    };
    let mut server = Running(Command::new(&shop).arg("0").stdout(Stdio::piped()).spawn().unwrap());
    let address =
        BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let load =
        Running(Command::new(load).arg(address.rsplit(':').next().unwrap()).spawn().unwrap());
    let pid = server.0.id();

    assert!(
        ps().lines()
            .any(|line| line.contains(&pid.to_string()) && line.ends_with(&format!(" 0  {shop}")))
    );
    // A busy test machine can delay any request past the limit, so the wrong one may be caught.
    let limit = if cfg!(debug_assertions) { "300ms" } else { "15ms" };
    wait_until("a snapshot shows the cause", || {
        xray(&format!("attach {pid} slow checkout {limit} --timeout 60s -o slow.xray"));
        let report = xray("slowest slow.xray -F checkout -n 1");
        [
            "shop::checkout(customer=",
            "rank_bestsellers",
            "INFO shop: the ledger is full orders=8000",
        ]
        .iter()
        .all(|it| report.contains(it))
    });
    drop(load);
    assert!(
        Trace::open(&workshop.path("slow.xray"), shop.as_ref())
            .called()
            .contains(&"shop::Ledger::rank_bestsellers")
    );
}
