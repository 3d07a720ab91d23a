// A library whose macro traces a function for a crate that does not name `xray_rt`.
pub use xray_rt as rt;

#[macro_export]
macro_rules! handler {
    ($($function:tt)*) => {
        #[$crate::rt::xray(crate = $crate::rt)]
        $($function)*
    };
}
