//! The flight recorder of `xray attach on` and `off`, which outlasts its clients.

use xray_buffers::{Arena, Filter, Flight};

use crate::Error;
use crate::system::control::Claim;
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
        let chosen = process.control(|control| control.matching(patterns))?;
        let mut functions = match &self.0 {
            Some((_, claim)) => claim.functions().to_vec(),
            None => vec![false; chosen.len()],
        };
        functions.iter_mut().zip(chosen).filter(|it| it.1).for_each(|(function, _)| *function = on);
        let count = functions[1..].iter().filter(|&&it| it).count();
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
