//! The flight recorder of `xray attach on` and `off`, which outlasts its clients.

use xray_buffers::{Arena, Flight};
use xray_fmt::Filter;

use crate::Error;
use crate::system::control::{self, Claim};
use crate::system::process::Process;

#[derive(Default)]
pub struct Switch(Option<(Flight, Claim)>);

impl Switch {
    /// Returns how many functions it then has on.
    pub fn turn(
        &mut self,
        process: &'static Process,
        patterns: &str,
        on: bool,
    ) -> Result<usize, Error> {
        let (chosen, nothing) = process.control(|it| Ok((it.matching(patterns)?, it.nothing())))?;
        let mut functions = self.0.as_ref().map_or(nothing, |(_, claim)| claim.functions().clone());
        control::turn(&mut functions, &chosen, on);
        let count = control::count(&functions);
        if count == 0 {
            self.0 = None;
            return Ok(0);
        }
        let join = |arena| Flight::join(arena, Arena::DEFAULT_MEMORY, Filter::default());
        let (flight, claim) = process.control(|control| control.start(functions, None, join))?;
        // The old one goes only now, so that the buffers and the calls that stay on are not disturbed.
        claim.patch()?;
        self.0 = Some((flight, claim));
        Ok(count)
    }
}
