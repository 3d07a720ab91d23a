//! Records into memory that is shared with `xray record`, when the program runs under that.

use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::sync::OnceLock;

use xray_buffers::protocol::record::{self, Announcement, Invitation, MAX_ANNOUNCEMENT};
use xray_buffers::{Arena, Clock, Descriptor, Text};

use crate::control::{Claim, Owner, with_controller};
use crate::error::Error;
use crate::os::{variable, warn};
use crate::probe::{GATE, Generation};
use crate::sleds;

/// The claim is never dropped: recording goes on to the last instruction, and `xray record`
/// completes the log.
static LINK: OnceLock<(Invitation, Claim)> = OnceLock::new();

/// Returns whether `xray record` records this process.
pub fn before_main() -> bool {
    let Some(text) = variable(record::VARIABLE).filter(|it| !it.is_empty()) else { return false };
    let Some(invitation) = text.to_str().and_then(Invitation::parse) else {
        warn("this runs untraced, since `xray record` is of another version than its xray-rt");
        return false;
    };
    match start(&invitation) {
        Ok((memory, claim)) if hand_over(&invitation, &memory, &claim) => {
            claim.pass_to_children();
            LINK.set((invitation, claim)).is_ok()
        }
        Ok(_) => false,
        Err(error) => {
            announce_failure(&invitation, &sleds::empty_catalog().program, error);
            false
        }
    }
}

fn start(invitation: &Invitation) -> Result<(Descriptor<File>, Claim), Error> {
    let chosen = with_controller(|it| it.table.matching(&invitation.filter.functions))?;
    let cannot_share = |remedy| Error::system("share the buffers with `xray record`", remedy);
    if GATE.arena().is_some() {
        let remedy = "a constructor has started a recorder first; start it in `main`";
        return Err(cannot_share(remedy)(io::Error::from(io::ErrorKind::ResourceBusy)));
    }
    let (memory, arena) = record::new_memory(invitation, |memory| {
        Arena::shared(memory, Clock::detect(), chosen.functions.len())
    })
    .map_err(cannot_share("allow `memfd_create`, and raise `ulimit -v` and `ulimit -f`"))?;
    invitation.reserve_reader(&arena);
    let claim = Claim::new(Owner::Program, chosen, invitation.filter.budget, Some(arena))?;
    claim.patch()?;
    Ok((memory, claim))
}

/// Gets a forked child buffers of its own, and returns the claim that it has inherited if
/// `xray record` has them. The child may be inside its allocator, so this allocates nothing.
pub fn in_child() -> Option<&'static Claim> {
    let (invitation, claim) = LINK.get()?;
    Generation::current().ok()?;
    // SAFETY: the only producer here was that of the thread that forked, and it has been dropped,
    // unless a signal handler forked in the middle of a record. That one then ends within the same
    // addresses, and the drain checks what it reads.
    let memory =
        record::new_memory(invitation, |memory| unsafe { claim.arena.replace_with(memory) });
    let (memory, ()) = memory.inspect_err(|it| announce_unshared(invitation, claim, it)).ok()?;
    invitation.reserve_reader(&claim.arena);
    hand_over(invitation, &memory, claim).then_some(claim)
}

fn hand_over(invitation: &Invitation, memory: &Descriptor<File>, claim: &Claim) -> bool {
    let send = |memory| {
        let catalog_at = record::append_catalog(memory, &claim.catalog)?;
        Ok(announce(invitation, &Announcement::Recording { catalog_at }, Some(memory)))
    };
    memory
        .get()
        .and_then(send)
        .inspect_err(|it| announce_unshared(invitation, claim, it))
        .unwrap_or(false)
}

fn announce_unshared(invitation: &Invitation, claim: &Claim, error: &io::Error) {
    // Printing the error itself would allocate.
    let cause = fmt::from_fn(|f| match error.raw_os_error() {
        Some(libc::EMFILE) => f.write_str("it has no descriptor left"),
        _ => error.kind().fmt(f),
    });
    let problem = format_args!("cannot share the buffers with `xray record` ({cause})");
    announce_failure(invitation, &claim.catalog.program, problem);
}

/// `xray record` prints it, since this process's standard error may lead nowhere.
fn announce_failure(invitation: &Invitation, program: &str, problem: impl Display) {
    fn cut(text: &str, bytes: usize) -> &str {
        &text[..text.floor_char_boundary(bytes)]
    }
    Text::with(format_args!("{problem}"), |reason| {
        let reason = cut(str::from_utf8(reason.kept()).unwrap_or_default(), MAX_ANNOUNCEMENT / 2);
        let program = cut(program, MAX_ANNOUNCEMENT / 4);
        announce(invitation, &Announcement::Untraced { program, reason }, None);
    });
}

fn announce(invitation: &Invitation, news: &Announcement<'_>, memory: Option<&File>) -> bool {
    let pid = std::process::id();
    let complain = |error: &_| {
        warn(format_args!("process {pid} runs untraced: cannot reach `xray record` ({error})"));
    };
    invitation.announce(news, memory).inspect_err(complain).is_ok()
}
