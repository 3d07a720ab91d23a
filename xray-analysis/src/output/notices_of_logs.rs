//! The notices of all the logs behind a report. A test run can have thousands of logs.

use std::mem::discriminant;

use foldhash::HashMap;

use super::notice::Notice;
use super::text::{Count, Text};
use crate::log::{Log, Source};
use crate::walk::View;

/// Up to this many logs each have all their notices listed.
const FEW_LOGS: usize = 8;
/// Of more, this many different notices of one kind are listed.
const MOST_OF_A_KIND: usize = 5;

/// A notice, the first log that has it, and how many others do.
struct Shared<'log> {
    notice: Notice<'log>,
    first: &'log Source,
    others: u64,
}

impl View<'_> {
    /// [`Log::notices`], with only those drops of the budget that are in view.
    pub fn notices(&self, names_files: bool) -> Vec<String> {
        let file = self.log().sources().first().filter(|_| names_files);
        let budget = self.budget_notice().map(|notice| match file {
            Some(file) => format!("{}: {notice}", Text(file.name())),
            None => notice,
        });
        budget.into_iter().chain(self.log().notices_of_files(names_files)).collect()
    }
}

impl Log {
    /// What limits the logs, as sentences for the user. Each begins with the names of its logs if
    /// there are several, or if `names_files` is set.
    pub fn notices(&self, names_files: bool) -> Vec<String> {
        self.view().notices(names_files)
    }

    fn notices_of_files(&self, names_files: bool) -> Vec<String> {
        let sources = self.sources().iter();
        let each = sources.flat_map(|first| {
            first.notices().into_iter().map(move |notice| Shared { notice, first, others: 0 })
        });
        let (listed, unlisted) =
            if self.sources().len() <= FEW_LOGS { (each.collect(), 0) } else { condense(each) };
        let sentence = |Shared { notice, first, others }: Shared<'_>| match others {
            0 if !names_files && self.sources().len() == 1 => notice.to_string(),
            0 => format!("{}: {notice}", Text(first.name())),
            _ => format!("{} and {}: {notice}", Text(first.name()), Count(others, "other log")),
        };
        let more = format!("`xray info` lists {}", Count(unlisted, "more note"));
        listed.into_iter().map(sentence).chain((unlisted > 0).then_some(more)).collect()
    }
}

/// Joins equal notices and sums those that count the same thing. Also returns how many it left out.
fn condense<'log>(notices: impl Iterator<Item = Shared<'log>>) -> (Vec<Shared<'log>>, u64) {
    let (mut listed, mut unlisted) = (Vec::<Shared<'_>>::new(), 0);
    let mut of_kind = HashMap::<_, usize>::default();
    for next in notices {
        let mut sums = listed.iter_mut().map(|shared| (sum(&shared.notice, &next.notice), shared));
        if let Some((Some(notice), shared)) = sums.find(|(sum, _)| sum.is_some()) {
            (shared.notice, shared.others) = (notice, shared.others + 1);
            continue;
        }
        let count = of_kind.entry(discriminant(&next.notice)).or_default();
        if *count < MOST_OF_A_KIND || matches!(next.notice, Notice::Loss(..)) {
            *count += 1;
            listed.push(next);
        } else {
            unlisted += 1;
        }
    }
    (listed, unlisted)
}

/// One notice that says what both do, if there is one.
fn sum<'log>(first: &Notice<'log>, second: &Notice<'log>) -> Option<Notice<'log>> {
    use Notice::{Loss, Stalls, Threshold};
    Some(match (first, second) {
        (&Loss(cause, a), &Loss(other, b)) if cause == other => Loss(cause, a.saturating_add(b)),
        (&Threshold(nanos, a), &Threshold(other, b)) if nanos == other => {
            Threshold(nanos, a.saturating_add(b))
        }
        (&Stalls(a), &Stalls(b)) => Stalls(a.saturating_add(b)),
        _ if first == second => first.clone(),
        _ => return None,
    })
}
