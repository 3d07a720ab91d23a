use std::hint::black_box;

#[inline(never)]
pub fn get(key: u64) -> u64 {
    black_box(key) + 1
}

#[inline(never)]
pub fn size_of_value<T>(value: T) -> usize {
    size_of_val(&black_box(value))
}

pub trait Save {
    fn save(&self) -> usize;
}

impl<T: Copy> Save for T {
    #[inline(never)]
    fn save(&self) -> usize {
        size_of_val(&black_box(*self))
    }
}
