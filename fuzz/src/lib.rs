//! What the fuzz targets do with their bytes.

#[path = "../../xray-analysis/tests/analysis/exercise.rs"]
mod exercise;

use xray_analysis::{Input, InstrumentationMap, Log, export};

/// Reads a log and pairs its calls. All reports take far longer, so one log in 16 gets them.
pub fn log(bytes: &[u8]) {
    if bytes.iter().fold(0_u8, |sum, &byte| sum.wrapping_add(byte)) % 16 == 0 {
        exercise::exercise(bytes);
    } else if let Ok(log) = Log::from_bytes(bytes) {
        log.view().calls(|call| assert!(call.times.own <= call.duration())).unwrap();
    }
}

/// Reads a log whose header has this `mode`, so that no run is spent on another parser.
pub fn log_of_mode(mode: u16, bytes: &[u8]) -> libfuzzer_sys::Corpus {
    if bytes.get(2..4) != Some(&mode.to_le_bytes()) {
        return libfuzzer_sys::Corpus::Reject;
    }
    log(bytes);
    libfuzzer_sys::Corpus::Keep
}

/// Reads a map with all its names, and checks that the YAML made of it has the same sleds.
pub fn map(bytes: &[u8]) {
    let Ok(map) = InstrumentationMap::read(Input::from_bytes("map", bytes)) else { return };
    let mut yaml = Vec::new();
    export::yaml_map(&mut yaml, &map, true).unwrap();
    let again = InstrumentationMap::read(Input::from_bytes("again", yaml)).unwrap();
    let sleds = |map: &InstrumentationMap| -> Vec<_> {
        map.sleds().iter().map(|sled| (sled.id, sled.address, sled.function, sled.kind)).collect()
    };
    assert_eq!(sleds(&again), sleds(&map));
}
