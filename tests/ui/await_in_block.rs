use std::future::ready;

use tokio::{join, select};
use xray_rt::xray_block;

async fn work() {
    xray_block!("wait", { ready(()).await });
    xray_block!("check", { assert!(ready(true).await, "{}", size_of_val(&async {})) });
    xray_block!("race", { select! { () = ready(()) => {} } });
    xray_block!("both", { assert_eq!(join!(ready(1), ready(2)), (1, 2)) });
    xray_block!("by path", { tokio::join!(ready(1)) });

    select! { () = ready(()) => {} }
    join!(ready(1));
    xray_block!("its own future", { drop(async { ready(()).await }) });
}

fn blocking(channel: u8) {
    macro_rules! select {
        (recv($channel:expr) -> $message:pat => $body:expr) => { drop($channel) };
    }
    xray_block!("as crossbeam's", { select! { recv(channel.to_string()) -> message => {} } });
}

fn main() {
    drop(work());
    blocking(0);
}
