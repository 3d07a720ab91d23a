//! Sends `shop` one request after another, on loopback only, and prints how it did.
//!
//! Usage: `shop_load [PORT [REQUESTS]]`. It stops after that many if given, or else after two minutes.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The shop may be starting at the same time.
fn connect(port: u16) -> std::io::Result<TcpStream> {
    let start = Instant::now();
    loop {
        match TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
            Err(_) if start.elapsed() < Duration::from_secs(5) => {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |index, default: &str| std::env::args().nth(index).unwrap_or(default.into());
    let (port, requests): (u16, u64) =
        (argument(1, "8080").parse()?, argument(2, &u32::MAX.to_string()).parse()?);
    let mut server = BufReader::new(connect(port)?);
    let (start, mut times) = (Instant::now(), Vec::new());
    for customer in (0..requests).take_while(|_| start.elapsed() < TIME_LIMIT) {
        let (sent, mut line) = (Instant::now(), String::new());
        let request = format!("GET /checkout/{customer} HTTP/1.1\r\nHost: shop\r\n\r\n");
        server.get_mut().write_all(request.as_bytes())?;
        while !line.starts_with("customer") {
            line.clear();
            if server.read_line(&mut line)? == 0 {
                return Err("the shop has closed".into());
            }
        }
        times.push(sent.elapsed());
    }
    let per_second = times.len() as f64 / start.elapsed().as_secs_f64();
    times.sort_unstable();
    let micros = |index: usize| times.get(index).map_or(0.0, |time| time.as_secs_f64() * 1e6);
    let (p99, max) = (micros(times.len() * 99 / 100), micros(times.len().saturating_sub(1)));
    println!("{per_second:.0} requests/s, p99 {p99:.1} µs, max {max:.0} µs");
    Ok(())
}
