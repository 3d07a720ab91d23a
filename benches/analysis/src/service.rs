//! A real recording of a small async service, with the arguments, events and polls that the
//! synthetic logs lack.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;
use xray_rt::{Recorder, xray, xray_custom_event, xray_typed_event};

const CLIENTS: u64 = 64;
/// About how many entries, exits and events a request makes.
const RECORDS_PER_REQUEST: u64 = 32;

#[derive(Default)]
struct Store(Mutex<BTreeMap<u64, String>>);

#[xray]
impl Store {
    #[xray(args(id))]
    async fn handle(&self, id: u64) -> usize {
        let target = format!("/users/{}/orders?page={}", id % 1009, id % 7);
        xray_custom_event!("GET {target}");
        let key = parse(&target);
        let row = match self.get(key).await {
            Some(row) => row,
            None => self.load(key).await,
        };
        render(&row, id % 4)
    }

    async fn get(&self, key: u64) -> Option<String> {
        self.0.lock().await.get(&key).filter(|_| !key.is_multiple_of(5)).cloned()
    }

    #[xray(args(key))]
    async fn load(&self, key: u64) -> String {
        xray_typed_event!("sql", "select * from orders where user = {key}");
        tokio::task::yield_now().await;
        self.0.lock().await.entry(key).or_insert_with(|| format!("order of {key}")).clone()
    }
}

#[xray]
fn parse(target: &str) -> u64 {
    target.split(['/', '?', '=']).map(field).sum()
}

#[xray]
fn field(text: &str) -> u64 {
    text.parse().unwrap_or(0)
}

#[xray(args(row))]
fn render(row: &str, depth: u64) -> usize {
    black_box(row.to_uppercase()).len() + depth.checked_sub(1).map_or(0, |depth| render(row, depth))
}

/// Records about this many records.
pub fn write_log(records: u64, path: &Path) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build()?;
    let (recorder, store) = (Recorder::stream(path).start()?, Arc::new(Store::default()));
    let client = |first| {
        let store = store.clone();
        runtime.spawn(async move {
            for id in (first..records / RECORDS_PER_REQUEST).step_by(CLIENTS as usize) {
                black_box(store.handle(id).await);
            }
        })
    };
    Vec::from_iter((0..CLIENTS).map(client)).into_iter().try_for_each(|it| runtime.block_on(it))?;
    Ok(recorder.finish().map(drop)?)
}
