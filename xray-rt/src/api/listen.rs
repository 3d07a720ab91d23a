//! Opening the program to `xray attach`.

use crate::error::Error;
use crate::frontends::listener;

/// Lets `xray attach` and `xray top` trace this process from outside, from now until it ends.
/// `XRAY_OPTIONS=listen=true` does the same.
///
/// Its threads sleep until a client comes. The socket is a Unix one, and admits
/// only the process's own user and root. A forked child must call this again.
///
/// ```
/// xray_rt::listen()?;
///
/// // `xray attach PID` finds the socket by its name.
/// let name = format!("@xray-listen-{}-", std::process::id());
/// let sockets = std::fs::read("/proc/net/unix")?;
/// assert!(String::from_utf8_lossy(&sockets).contains(&name));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Fails if the socket or the thread cannot be made.
pub fn listen() -> Result<(), Error> {
    listener::listen()
}
