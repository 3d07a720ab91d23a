// edition 2021
// An impl, a trait or a module keeps its meaning, with fragments, constants and odd signatures inside.
#![deny(warnings)]
use xray_rt::xray;

struct Grid<const N: usize>;

macro_rules! define {
    ($e:expr, $t:ty, $item:item, $body:block) => {
        #[xray]
        impl Grid<{ 1 + 1 }> {
            #![allow(clippy::all)]
            const AREA: usize = $e * 10;
            const ORIGIN: Self = Grid {};
            const fn side() -> usize {
                2
            }
            fn show(it: &$t) -> String {
                it.to_string()
            }
            $item
            fn from_block() -> u8 $body
            fn wider() -> Grid<{ 2 + 1 }> {
                Grid
            }
            fn early(n: usize) -> usize {
                if n > 0 {
                    return $e * n;
                }
                0
            }
        }
    };
}
define!(1 + 2, dyn std::fmt::Display + Send, fn from_item() -> usize { 5 }, { 6 });

#[xray]
mod nested {
    //! Inner documentation.
    pub type Callback = fn(u8) -> u8;
    pub static DOUBLE: Callback = |n| n * 2;

    extern "C" {
        pub fn abs(n: i32) -> i32;
    }

    #[unsafe(naked)]
    pub extern "C" fn seven() -> u32 {
        std::arch::naked_asm!("mov eax, 7", "ret")
    }

    pub trait Shape {
        fn sides(&self) -> u8;
        fn corners(&self) -> u8 {
            self.sides()
        }
    }

    impl Shape for u8 {
        fn sides(&self) -> u8 {
            *self
        }
    }

    #[cfg(any())]
    pub fn absent() -> NoSuchType {}
}

fn main() {
    let _ = (Grid::ORIGIN, Grid::wider());
    assert_eq!((Grid::AREA, Grid::side(), Grid::early(10)), (30, 2, 30));
    assert_eq!((Grid::show(&1), Grid::from_item(), Grid::from_block()), ("1".into(), 5, 6));
    assert_eq!(((nested::DOUBLE)(2), unsafe { nested::abs(-1) }, nested::seven()), (4, 1, 7));
    assert_eq!(nested::Shape::corners(&3), 3);
}
