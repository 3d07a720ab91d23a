//! Tells what kind of log a file is, or says what it is instead.

use std::collections::BTreeMap;

use xray_fmt::{Fault, Format, FunctionId, Header, Note, NoteError};

use super::input::Input;
use super::scan_fdr;
use super::yaml::{self, YamlOrigin};
use crate::Error;

/// A log in a binary format.
pub(super) struct Recognized {
    pub(super) input: Input,
    pub(super) format: Format,
    pub(super) header: Header,
    pub(super) note_type: Option<u16>,
    pub(super) yaml: Option<YamlOrigin>,
    /// The names in a YAML trace.
    pub(super) names: BTreeMap<FunctionId, String>,
}

pub(super) fn recognize(input: Input) -> Result<Recognized, Error> {
    let file = input.name().to_owned();
    let fault = match Header::decode_any(&input) {
        Ok((format, header)) => {
            let is_ours = match scan_fdr::opening_notes(&input).and_then(|(_, mut it)| it.next()) {
                Some(Err(source @ NoteError::Version(_))) => {
                    return Err(Error::Notes { file, source });
                }
                first => matches!(first, Some(Ok(Note::Log { .. }))),
            };
            let note_type = is_ours.then_some(Note::EVENT_TYPE);
            let (yaml, names) = Default::default();
            return Ok(Recognized { input, format, header, note_type, yaml, names });
        }
        Err(fault) => fault,
    };
    if let Some(reason) = other_kind(&input, fault) {
        return Err(Error::NotALog { file, reason });
    }
    let translation = yaml::translate(&input).map_err(|error| Error::NotALog {
        file: file.clone(),
        reason: format!("it has no binary log's header, and as a YAML trace: {error}"),
    })?;
    Ok(Recognized {
        note_type: translation.note_type,
        yaml: Some(translation.origin),
        names: translation.names,
        ..recognize(Input::from_bytes(file, translation.log.into_bytes()))?
    })
}

/// What a file is, if it is plainly neither a binary log nor YAML.
fn other_kind(bytes: &[u8], fault: Fault) -> Option<String> {
    Some(match (bytes, fault) {
        ([], _) => "it is empty".to_owned(),
        ([0x7f, b'E', b'L', b'F', ..], _) => {
            "it is a program; record it with `xray record`, or give it with -m to name the \
             functions in its log"
                .to_owned()
        }
        ([0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..], _) => {
            "it is compressed; unpack it first".to_owned()
        }
        ([b'f', b'o', b'r', b'p', b'y', b'a', b'r', b'x', ..], _) => {
            "it is a profile, which has no calls in time; record with xray-fdr or xray-basic"
                .to_owned()
        }
        ([1..=5, 0, ..], Fault::NoHeader) => "it ends inside its 32-byte header".to_owned(),
        (_, Fault::OtherFormat { version: version @ ..256, mode: mode @ ..2 }) => format!(
            "its header has version {version} of mode {mode}, and xray reads FDR (mode 1) \
             1 to 5 and basic mode (0) 1 to 3"
        ),
        _ => return None,
    })
}
