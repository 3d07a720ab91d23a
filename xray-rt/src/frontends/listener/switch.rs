//! The flight recorder of `xray attach on` and `off`, which outlasts its clients.

use xray_buffers::{Arena, FlightReader};
use xray_fmt::{Budget, Filter};

use crate::control::{Claim, Owner, with_controller};
use crate::error::Error;

#[derive(Default)]
pub struct Switch(Option<(FlightReader, Claim)>);

impl Switch {
    /// Returns how many functions it then has on.
    pub fn turn(&mut self, patterns: &str, on: bool) -> Result<usize, Error> {
        let matched = with_controller(|controller| controller.table.matching(patterns))?;
        let mut chosen = matched.clone();
        self.0.as_ref().inspect(|(_, claim)| chosen.add(&claim.chosen));
        if !on {
            chosen.functions.difference_with(&matched.functions);
            chosen.named.difference_with(&matched.functions);
        }
        let count = chosen.functions.count_ones(1..);
        if count == 0 {
            self.0 = None;
            return Ok(0);
        }
        let claim = Claim::new(Owner::Client, chosen, Budget::default(), None)?;
        let reader = join_flight(&claim, &Filter::default())?;
        claim.patch()?;
        // The old claim goes only now, so that the buffers and the calls that stay on are undisturbed.
        self.0 = Some((reader, claim));
        Ok(count)
    }
}

/// Has threads keep their recent past for a client.
pub fn join_flight(claim: &Claim, filter: &Filter) -> Result<FlightReader, Error> {
    claim.add_reader(|arena| FlightReader::join(arena, Arena::DEFAULT_MEMORY, filter.clone()))
}
