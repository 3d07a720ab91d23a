//! Names and payloads stay text in every format.

use xray_fmt::{Argument, Note};

use crate::builder::Builder;
use crate::{Folder, Outcome, TEXT_REPORTS, XRAY};

const NAME: &str = "=cmd|' \"];{x}\\ <b>&\x1b[2J\u{9b}\u{202e}\n";

fn folder() -> Folder {
    let mut log = Builder::ours(&[&format!("{NAME}/{NAME}")]);
    log.note(1, Note::Remark(NAME)).note(1, Note::EventType { id: 1, name: NAME }).thread(1, NAME);
    log.enter_with(10, NAME, &[Argument::Char('\x1b')]).event(11, NAME).typed_event(
        12,
        1,
        "</script>",
    );
    Folder::with_log(log.call(13, 14, NAME).exit(20, NAME).bytes())
}

#[test]
fn no_output_has_a_character_that_a_terminal_would_obey() {
    let folder = folder();
    let others = ["fdr-dump", "diff log", "diff -f json log", "graph-diff log", "account -F cmd"];
    for report in TEXT_REPORTS.iter().chain(&others) {
        let Outcome { stdout, stderr, .. } = folder.run(XRAY, &format!("{report} log"));
        let all = stdout + &stderr;
        assert!(
            all.contains("[2J") && !all.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{report}: {all}"
        );
    }
}

#[test]
fn json_gives_the_text_back_whole_and_cannot_close_a_script() {
    let folder = folder();
    assert_eq!(folder.json("account log -f json")["functions"][0]["name"], NAME);
    assert_eq!(folder.json("slowest log -f json")["calls"][0]["events"][0]["text"], NAME);
    assert_eq!(folder.json("convert log -f trace_event")["stackFrames"]["0"]["name"], NAME);
    assert!(!folder.xray("events log -f json").contains("</script"));
}

#[test]
fn a_csv_cell_is_one_cell_and_no_formula() {
    let text = folder().xray("account log -f csv");
    let rows: Vec<_> =
        csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[0][9]), (1, r#"'=cmd|' "];{x}\ <b>&\u{1b}[2J\u{9b}\u{202e}\n"#));
}

#[test]
fn a_folded_frame_is_one_frame() {
    let text = folder().xray("stack log --all --aggregate-threads");
    assert_eq!(text.lines().map(|line| line.split(';').count()).collect::<Vec<_>>(), [1, 2]);
}

#[test]
#[ignore = "needs Graphviz's dot"]
fn graphviz_draws_a_name_as_one_piece_of_text() {
    let folder = folder();
    for graph in ["graph log", "graph log -v sum", "graph-diff log log -v sum"] {
        folder.xray(&format!("{graph} -o graph.dot"));
        let drawn: serde_json::Value =
            serde_json::from_str(&folder.output("dot", "-Tjson graph.dot")).unwrap();
        let nodes = drawn["objects"].as_array().unwrap();
        let text =
            nodes[1]["_ldraw_"].as_array().unwrap().iter().find_map(|step| step["text"].as_str());
        assert_eq!(
            (nodes.len(), text),
            (2, Some(r#"=cmd|' "];{x}\ <b>&\u{1b}[2J\u{9b}\u{202e}\n"#)),
            "{graph}"
        );
    }
}
