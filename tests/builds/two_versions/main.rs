#[this::xray(crate = this)]
fn with_this() {}

#[next::xray(crate = next)]
fn with_next() {}

fn main() {
    std::thread::scope(|scope| {
        scope.spawn(|| (0..2_000).for_each(|_| this::unpatch().and_then(|()| this::patch()).unwrap()));
        scope.spawn(|| (0..2_000).for_each(|_| next::unpatch().and_then(|()| next::patch()).unwrap()));
    });
    with_this();
    with_next();
}
