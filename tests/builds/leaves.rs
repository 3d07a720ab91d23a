// Leaf functions, each with and without sleds.
macro_rules! both {
    ($($plain:ident, $traced:ident: ($($name:ident: $type:ty),*) -> $output:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub fn $plain($($name: $type),*) -> $output $body

        #[xray_rt::xray]
        #[unsafe(no_mangle)]
        pub fn $traced($($name: $type),*) -> $output $body
    )*};
}

both! {
    plain_scale, traced_scale: (n: u64) -> u64 { n * 3 + 1 }
    plain_mix, traced_mix: (a: u64, b: u64, c: u64) -> u64 { (a ^ b).rotate_left(7).wrapping_mul(c) }
    plain_small, traced_small: (a: u32, b: u32) -> u32 { a.wrapping_add(b) >> 1 }
    plain_larger, traced_larger: (a: i64, b: i64) -> i64 { if a > b { return a - b; } b }
    plain_byte, traced_byte: (n: u8) -> u8 { n.wrapping_mul(5) }
}
