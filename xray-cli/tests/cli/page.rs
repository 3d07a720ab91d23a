//! The HTML report: its data and its size, and the tests in `tests/browser` in each browser.

use serde_json::{Value, json};

use crate::builder::Builder;
use crate::viewers::marked_up;
use crate::{Folder, XRAY, page_logs, server};

fn data(page: &str) -> Value {
    let (_, rest) = page.split_once("type=\"application/json\">").unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The function and the arguments of each call among the findings.
fn incidents(log: &mut Builder) -> Vec<String> {
    let run = &data(&Folder::with_log(log.bytes()).xray("report log"))["runs"][0];
    let label = |call: &Value| {
        let name = &run["names"][call[0].as_u64().unwrap() as usize];
        [name, &call[1]].map(|text| text.as_str().unwrap()).concat()
    };
    list(&run["calls"]).iter().filter(|call| !call[8].is_null()).map(label).collect()
}

#[test]
fn histograms_have_every_complete_call_and_the_notes_are_passed_on() {
    let run = &data(&Folder::with_log(server(2_000_000).bytes()).xray("report log"))["runs"][0];
    for row in list(&run["functions"]) {
        let counts = list(&row[8]).iter().skip(1).step_by(2);
        assert_eq!(json!(counts.map(|count| count.as_u64().unwrap()).sum::<u64>()), row[6][0]);
    }
    assert_eq!(
        (list(&run["functions"]).len(), &run["notes"][0]),
        (4, &json!("only some functions"))
    );
}

#[test]
fn an_incident_is_its_outermost_slow_call_and_comes_once() {
    let slow = (0..20).rev().map(|nth| format!("shop::checkout(customer={})", nth * 100 + 99));
    assert_eq!(incidents(&mut page_logs::shop(5_000_000)), Vec::from_iter(slow));
    assert_eq!(incidents(&mut page_logs::awaiting()), ["app::handle(id=77)"]);
}

#[test]
fn a_call_that_never_returns_is_an_incident_and_hides_none_inside_it() {
    let mut log = Builder::ours(&["serve", "handle"]);
    log.thread(1, "").enter(10, "serve");
    log.call(20, 30, "handle").call(40, 50, "handle").call(60, 9000, "handle");
    assert_eq!(incidents(log.cut(9500, xray_fmt::Cut::End, "serve")), ["handle", "serve"]);
}

#[test]
fn ten_thousand_functions_fit_in_5_mb_each_with_its_slowest_call() {
    let page = Folder::with_log(page_logs::whole_program(60).bytes()).xray("report log");
    let run = &data(&page)["runs"][0];
    let key = |name: &Value, time: &Value| (name.as_u64(), time.as_u64());
    let calls = list(&run["calls"]).iter().map(|call| key(&call[0], &call[5]));
    let calls = std::collections::HashSet::<_>::from_iter(calls);
    assert!(list(&run["functions"]).iter().all(|row| calls.contains(&key(&row[0], &row[6][7]))));
    assert_eq!((list(&run["functions"]).len(), &run["notes"]), (10_000, &json!([])));
    assert!(page.len() < 5_000_000, "{}", page.len());
}

#[test]
fn a_page_that_lacks_room_keeps_names_whole_and_says_what_it_left_out() {
    let folder = Folder::with_log(page_logs::whole_program(900).bytes());
    for page in ["report log", "diff log log -f html"].map(|command| folder.xray(command)) {
        let run = &data(&page)["runs"][0];
        assert!(run["notes"][0].as_str().unwrap().contains("costliest functions"));
        assert!(list(&run["names"]).iter().all(|name| !name.as_str().unwrap().contains('…')));
        assert!(page.len() < 5_000_000, "{}", page.len());
    }
}

#[test]
fn the_title_is_of_all_the_logs() {
    let folder = Folder::with_log(server(9000).bytes());
    folder.write("again", server(9000).bytes());
    for name in ["first", "second"] {
        folder.write(name, Builder::foreign(&["f"]).buffer(1, 1).call(10, 20, "f").bytes());
    }
    let title = |logs| data(&folder.xray(&format!("report {logs}")))["runs"][0]["title"].clone();
    assert_eq!(["log again", "first second"].map(title), ["program (2 logs)", "first, second"]);
}

#[test]
#[cfg(target_os = "linux")]
fn open_gives_the_browser_a_page_with_or_without_a_named_output() {
    let folder = Folder::with_log(server(9000).bytes());
    folder.write("browser", "#!/bin/sh\ncat \"$1\" > opened\n");
    folder.output("chmod", "+x browser");
    folder.output("mkfifo", "opened");
    for arguments in ["report log", "report log -o page", "diff log log"] {
        let mut command = folder.command(XRAY, &format!("{arguments} --open"));
        command.env("BROWSER", folder.path("browser")).env("TMPDIR", folder.path(""));
        assert!(command.status().unwrap().success());
        let page = data(&std::fs::read_to_string(folder.path("opened")).unwrap());
        assert_eq!(page["comparison"].is_object(), arguments.starts_with("diff"));
    }
}

#[test]
fn a_diff_is_a_page_if_its_file_is_named_so_and_still_gives_its_verdict() {
    let folder = Folder::with_log(server(9000).bytes());
    folder.write("slower", server(90_000).bytes());
    assert_eq!(folder.run(XRAY, "diff log slower --fail-above 5% -o diff.html").status, Some(3));
    let page = data(&std::fs::read_to_string(folder.path("diff.html")).unwrap());
    assert_eq!(page["comparison"]["files"], json!(["log", "slower"]));
}

fn browse(browser: &str) {
    let folder = Folder::new();
    for (name, mut log) in [
        ("shop", page_logs::shop(5_000_000)),
        ("slower-shop", page_logs::shop(9_000_000)),
        ("awaiting", page_logs::awaiting()),
        ("equal", page_logs::equal_functions()),
        ("whole", page_logs::whole_program(60)),
        ("deep", page_logs::deep()),
        ("markup", marked_up()),
        ("empty", Builder::ours(&[])),
    ] {
        folder.write(name, log.bytes());
    }
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/index.js");
    let mut node = folder.command("node", "--test-reporter=spec");
    let output = node.arg(tests).env("XRAY", XRAY).env("XRAY_BROWSER", browser).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{stdout}{stderr}");
}

#[test]
#[ignore = "needs chromium, node and `npm ci`"]
fn the_page_works_in_chromium() {
    browse("chromium");
}

#[test]
#[ignore = "needs firefox-esr, node and `npm ci`"]
fn the_page_works_in_firefox() {
    browse("firefox-esr");
}
