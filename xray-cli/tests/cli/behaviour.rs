//! How the command behaves, whatever it reports.

use std::fs::{self, File};
use std::process::Stdio;

use crate::builder::Builder;
use crate::{Folder, Outcome, TEXT_REPORTS, XRAY, server};

#[test]
fn every_report_passes_on_remarks_and_losses_and_takes_the_filters() {
    let folder = Folder::with_log(server(9000).bytes());
    let filters = "-F * -W handle -T server --from 1us --to -1us --min-duration 1ns -D 9 --arg id=1 --event nothing";
    for report in TEXT_REPORTS.iter().chain(&["diff log", "graph-diff log"]) {
        let Outcome { status, stdout, stderr } =
            folder.run(XRAY, &format!("{report} log {filters}"));
        let notes = if *report == "info" { &stdout } else { &stderr };
        assert!(
            status == Some(0)
                && notes.contains("only some functions")
                && notes.contains("lost 2 records"),
            "{report}: {stderr}"
        );
        // Filters do not limit what `slowest` says that other threads were in.
        assert!(
            (report.starts_with("slowest") || *report == "report" || !stdout.contains("flush"))
                && !stdout.contains("GET /2")
                && !stdout.is_empty(),
            "{report}: {stdout}"
        );
        assert!(
            folder
                .run(XRAY, &format!("{report} log --arg 99"))
                .stderr
                .contains("no call passes the filters"),
            "{report}"
        );
    }
}

#[test]
fn every_subcommand_has_examples_in_its_help_and_is_completed() {
    let folder = Folder::new();
    let (help, completions) = (folder.xray("--help"), folder.xray("completions bash"));
    let listed =
        help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let names: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(names.contains(&"slowest"));
    for name in names {
        assert!(folder.xray(&format!("{name} --help")).contains("Example"), "{name}");
        assert!(completions.contains(name));
    }
}

#[test]
fn colour_is_off_in_a_pipe_unless_it_is_forced() {
    let folder = Folder::with_log(server(9000).bytes());
    assert!(!folder.xray("account log").contains('\x1b'));
    assert!(
        folder
            .command(XRAY, "account log")
            .env("CLICOLOR_FORCE", "1")
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    );
}

#[test]
fn a_closed_pipe_is_no_error_but_does_not_hide_a_failed_limit() {
    let folder = Folder::with_log(server(9000).bytes());
    folder.write("slower", server(90_000).bytes());
    let reports =
        TEXT_REPORTS.iter().chain(&["fdr-dump"]).map(|report| (format!("{report} log"), 0));
    for (arguments, status) in reports.chain([("diff log slower --fail-above 1%".to_owned(), 3)]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(XRAY, &arguments).stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}");
        assert!(!String::from_utf8(output.stderr).unwrap().contains("error"), "{arguments}");
    }
}

#[test]
fn a_log_can_come_through_a_pipe() {
    let folder = Folder::with_log(server(9000).bytes());
    let mut cat = folder.command("cat", "log").stdout(Stdio::piped()).spawn().unwrap();
    let output =
        folder.command(XRAY, "account -").stdin(cat.stdout.take().unwrap()).output().unwrap();
    assert!(cat.wait().unwrap().success());
    assert_eq!(String::from_utf8(output.stdout).unwrap(), folder.xray("account log"));
}

#[test]
fn an_error_has_a_failing_status_and_names_its_cause() {
    let folder = Folder::with_log(server(9000).bytes());
    let cases = [
        ("account missing", "cannot read `missing`: No such file"),
        ("account .", "`.` is neither empty nor a folder of `xray watch`"),
        ("account log -m log", "`log` is not an instrumentation map"),
        (
            "account log -F handel",
            "no traced function matches `handel`; the nearest names are `app::handle`",
        ),
        ("account log -o nowhere/out", "cannot write `nowhere/out`"),
    ];
    for (arguments, cause) in cases {
        let Outcome { status, stderr, .. } = folder.run(XRAY, arguments);
        assert!(status == Some(1) && stderr.starts_with(&format!("error: {cause}")), "{stderr}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let folder = Folder::with_log(server(9000).bytes());
    let output = folder
        .command(XRAY, "account log")
        .stdout(File::create("/dev/full").unwrap())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
}

#[test]
#[cfg(unix)]
fn an_output_file_is_private_and_replaces_neither_an_input_nor_an_earlier_result_on_failure() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::with_log(server(9000).bytes());
    assert_eq!(folder.xray("convert log -o out.yaml"), "");
    assert_eq!(fs::metadata(folder.path("out.yaml")).unwrap().permissions().mode() & 0o777, 0o600);
    symlink("log", folder.path("link")).unwrap();
    for failing in ["convert log -o log", "convert log -o link", "convert log -F none -o out.yaml"]
    {
        assert_eq!(folder.run(XRAY, failing).status, Some(1), "{failing}");
    }
    assert_eq!(fs::read(folder.path("log")).unwrap(), server(9000).bytes());
    assert_eq!(
        fs::read_to_string(folder.path("out.yaml")).unwrap(),
        folder.xray("convert log -f yaml")
    );
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);
}

#[test]
fn a_damaged_log_gives_its_report_and_fails_verification() {
    let bytes = Builder::foreign(&["f"]).thread(1, "").call(10, 20, "f").call(30, 40, "f").bytes();
    let folder = Folder::with_log(&bytes[..bytes.len() - 3]);
    let Outcome { status, stdout, stderr } = folder.run(XRAY, "account log -f csv");
    assert!(status == Some(0) && stdout.contains("\n1,1,1.000000e-08"));
    assert_eq!(
        stderr,
        format!(
            "note: skipped 5 bytes at byte {}: the data ends inside a record\n",
            bytes.len() - 8
        )
    );
    assert_eq!(
        ["fdr-dump log", "fdr-dump --verify log"].map(|dump| folder.run(XRAY, dump).status),
        [Some(0), Some(1)]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_is_killed_leaves_no_file() {
    let folder = Folder::new();
    let mut command = folder.command(XRAY, "account - -o out");
    let mut xray = command.stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so it is reading by now, and has opened its output.
    std::io::Write::write_all(xray.stdin.as_mut().unwrap(), &vec![0; 4 << 20]).unwrap();
    xray.kill().and_then(|()| xray.wait()).unwrap();
    assert_eq!(folder.path("").read_dir().unwrap().count(), 0);
}
