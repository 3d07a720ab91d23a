//! Opens the files that a subcommand reads: logs, with the rest of their runs, and maps.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xray_analysis::{Input, InstrumentationMap, Log, ReadOptions};

use crate::{changed_files, progress};

/// The value of `-m`: a file, or `N=FILE` for the object that has this number in clang's logs.
#[derive(Clone)]
pub struct MapFile {
    path: PathBuf,
    object: Option<u32>,
}

impl From<OsString> for MapFile {
    fn from(value: OsString) -> Self {
        let numbered = value.to_str().and_then(|text| text.split_once('='));
        match numbered.and_then(|(number, path)| Some((number.parse().ok()?, path))) {
            Some((object, path)) if !Path::new(&value).exists() => {
                Self { path: path.into(), object: Some(object) }
            }
            _ => Self { path: value.into(), object: None },
        }
    }
}

/// The files that make one [`Log`].
pub struct Inputs {
    logs: Vec<Input>,
    maps: Vec<(Input, Option<u32>)>,
}

impl Inputs {
    pub fn open(logs: &[PathBuf], maps: &[MapFile]) -> Result<Self> {
        let logs = logs.iter().map(|path| input(path)).collect::<Result<Vec<_>>>()?;
        let maps = maps.iter().map(|map| Ok((input(&map.path)?, map.object)));
        Ok(Self { logs: Input::whole_runs(logs)?, maps: maps.collect::<Result<_>>()? })
    }

    pub fn files(&self) -> Vec<Input> {
        self.logs.iter().chain(self.maps.iter().map(|(map, _)| map)).cloned().collect()
    }

    pub fn read(self, demangles: bool) -> Result<Log> {
        let read_map = |(input, object): (Input, Option<u32>)| {
            Ok(object.into_iter().fold(map(input, demangles)?, InstrumentationMap::of_object))
        };
        let maps = &self.maps.into_iter().map(read_map).collect::<Result<Vec<_>>>()?;
        Ok(Log::read_with(self.logs, &ReadOptions { maps, progress: progress::follower() })?)
    }
}

pub fn input(path: &Path) -> Result<Input> {
    changed_files::catch_bus_errors();
    Ok(if path == Path::new("-") { Input::standard_input() } else { Input::open(path) }?)
}

pub fn map(input: Input, demangles: bool) -> Result<InstrumentationMap> {
    let map = InstrumentationMap::read(input)?;
    Ok(if demangles { map } else { map.mangled() })
}
