//! Lets `xray attach` in. One thread waits for clients, and each client gets a thread.

mod accept;
mod client;
mod session;
mod switch;

pub use accept::listen;
