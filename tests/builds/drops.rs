// edition 2021
// Each function drops one `Transaction`. In this edition, a tail's temporaries outlive its block.
use std::future::Future;
use std::task::{Context, Waker};
use xray_rt::xray;

struct Transaction(u8);

impl Drop for Transaction {
    #[xray(name = "roll back")]
    fn drop(&mut self) {}
}

#[xray]
impl Transaction {
    fn close(self) {}

    fn close_if(mut self: Box<Self>, keep: bool) -> Option<Box<Self>> {
        self.0 += 1;
        println!("closing {}", self.0);
        if keep { Some(self) } else { None }
    }

    #[xray(args(id = self.0))]
    fn close_logged(self) {}

    #[xray(skip)]
    fn touch(&self) {}

    #[xray(skip)]
    fn label(&self) -> &'static str {
        "label"
    }
}

#[xray]
fn consume(_transaction: Transaction) {}

#[xray]
fn ignore<T>((_, _n): (T, u8)) {}

#[xray]
fn unwind(_: Transaction) {
    std::panic::resume_unwind(Box::new(()))
}

#[xray]
fn tail_unit() {
    Transaction(0).touch()
}

#[xray]
fn tail_reference() -> &'static str {
    Transaction(0).label()
}

#[xray]
fn making(_: Transaction) -> impl Future<Output = ()> {
    std::future::ready(())
}

#[xray]
async fn cancelled(_: Transaction) {
    std::future::pending().await
}

fn main() {
    Transaction(0).close();
    Box::new(Transaction(0)).close_if(false);
    Transaction(0).close_logged();
    consume(Transaction(0));
    ignore((Transaction(0), 0));
    assert!(std::panic::catch_unwind(|| unwind(Transaction(0))).is_err());
    tail_unit();
    tail_reference();
    drop(making(Transaction(0)));
    let context = &mut Context::from_waker(Waker::noop());
    assert!(Box::pin(cancelled(Transaction(0))).as_mut().poll(context).is_pending());
}
