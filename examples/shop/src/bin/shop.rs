//! A shop on loopback in which one checkout in several thousand is slow. `docs/live.md` finds out
//! why without restarting it, so try that before reading on.
//!
//! Usage: `shop [PORT]`. It prints the address that it serves `/checkout/CUSTOMER` on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;
use xray_rt::xray;

const PRODUCTS: u64 = 150_000;
const LEDGER_CAPACITY: usize = 8_000;

struct Shop {
    prices: HashMap<u64, u64>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// The product of each recent order.
    orders: Vec<u64>,
    bestsellers: Vec<(usize, u64)>,
}

#[xray]
impl Shop {
    fn basket_of(&self, customer: u64) -> Vec<u64> {
        (0..=customer % 5)
            .map(|item| customer.wrapping_mul(7_919).wrapping_add(item) % PRODUCTS)
            .collect()
    }

    fn price(&self, basket: &[u64]) -> u64 {
        basket.iter().map(|product| self.prices[product]).sum()
    }

    fn note_order(&self, basket: &[u64]) {
        let mut ledger = self.ledger.lock().expect("no checkout panics");
        ledger.orders.push(basket[0]);
        if ledger.orders.len() == LEDGER_CAPACITY {
            tracing::info!(orders = ledger.orders.len(), "the ledger is full");
            ledger.rank_bestsellers();
        }
    }
}

#[xray]
impl Ledger {
    fn rank_bestsellers(&mut self) {
        let sales = |product| (self.orders.iter().filter(|&&it| it == product).count(), product);
        self.bestsellers = (0..PRODUCTS).step_by(8).map(sales).collect();
        self.bestsellers.sort_unstable();
        self.orders.clear();
    }
}

#[xray]
fn receipt(customer: u64, cents: u64) -> String {
    format!("customer {customer} pays {}.{:02}\n", cents / 100, cents % 100)
}

#[xray(args(customer))]
async fn checkout(State(shop): State<Arc<Shop>>, Path(customer): Path<u64>) -> String {
    let basket = shop.basket_of(customer);
    let cents = shop.price(&basket);
    tracing::info!(items = basket.len(), cents, "priced");
    shop.note_order(&basket);
    receipt(customer, cents)
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let layer = xray_rt::TracingLayer.with_filter(LevelFilter::INFO);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))
        .map_err(std::io::Error::other)?;
    if let Err(error) = xray_rt::listen() {
        eprintln!("{error}");
    }

    let prices = (0..PRODUCTS).map(|product| (product, 99 + product % 5_000)).collect();
    let shop = Arc::new(Shop { prices, ledger: Mutex::default() });
    let port = std::env::args().nth(1).unwrap_or("8080".into());
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    println!("{}", listener.local_addr()?);
    axum::serve(
        listener,
        Router::new().route("/checkout/{customer}", get(checkout)).with_state(shop),
    )
    .await
}
