//! One page of HTML that works offline, and leads from each figure to a call and its cause.
//!
//! `gather` makes the plain [`data`] of a log, `pack` turns that into JSON of a bounded size, and
//! `document` puts the JSON in a page with the scripts of the folder `page`. Those put the log's text
//! in text nodes only.

pub mod data;
mod document;
mod gather;
mod gather_calls;
mod gather_folder;
mod pack;
mod pack_calls;
mod packer;

use std::io::{self, Write};

use serde_json::json;

use self::data::Report;
pub use self::gather::{gather, title};
pub use self::gather_folder::gather_folders;
use crate::Error;
use crate::reports::Diff;
use crate::sums::Calls;
use crate::walk::View;

/// The most bytes of JSON. With its scripts, a page is under 5 MB.
const MOST_BYTES: usize = 4_700_000;

/// Writes the report of `view`.
pub fn html(out: &mut dyn Write, view: &View<'_>) -> Result<(), Error> {
    Ok(write(out, &gather(view)?)?)
}

/// Writes a page of under 5 MB. What does not fit is left out, and the page says so.
pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    document::write(out, &json!({ "runs": [pack::report(report, MOST_BYTES)] }))
}

/// Writes a page with the two runs of `diff` side by side, and the whole report of each.
pub fn comparison(
    out: &mut dyn Write,
    calls: [Calls<'_, '_>; 2],
    diff: &Diff,
) -> Result<(), Error> {
    let run = |calls| match calls {
        Calls::InView(view) => gather(view).map(|report| (report, view.clone())),
        Calls::Summed(sums) => {
            gather_folder::of_sums(sums).map(|report| (report, sums.log().view()))
        }
    };
    let [(first, before), (second, after)] = [run(calls[0])?, run(calls[1])?];
    let (runs, views) = ([first, second], [&before, &after]);
    let runs = runs.map(|report| pack::report(&report, MOST_BYTES / 8 * 3));
    let changes = pack::changes(&gather::changes(views, diff), MOST_BYTES / 4);
    Ok(document::write(out, &json!({ "runs": runs, "comparison": changes }))?)
}
