//! The types that can be logged as arguments.

use std::borrow::Cow;
use std::fmt::{self, Debug, Display};
use std::num::NonZero;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use xray_fmt::Value::Plain;
use xray_fmt::{Argument, ShortText, Value};

use crate::probe::unless_nested;

#[diagnostic::on_unimplemented(
    message = "`#[xray]` cannot log an argument of type `{Self}`",
    label = "not an integer, a float, a bool, a char, a pointer, a string or a slice",
    note = "log its `Display` text with `%`, its `Debug` text with `?`, or something of it, as in `args(id = request.id)`"
)]
pub trait Loggable {
    fn argument(&self) -> Value;
}

macro_rules! loggable {
    ($(impl$(<$($generics:ident $(: ?$sized:ident)?),*>)? for $type:ty => |$this:ident| $argument:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl$(<$($generics $(: ?$sized)?),*>)? Loggable for $type {
            #[inline(always)]
            fn argument(&self) -> Value {
                let $this = self;
                $argument
            }
        }
    )*};
}

macro_rules! integers {
    ($variant:ident: $($type:ty)*) => {
        loggable! {$(
            impl for $type => |it| Plain(Argument::$variant(*it as _));
            impl for NonZero<$type> => |it| it.get().argument();
        )*}
    };
}

macro_rules! references {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Loggable + ?Sized> Loggable for $type {
            #[inline(always)]
            fn argument(&self) -> Value {
                T::argument(self)
            }
        }
    )*};
}

integers!(Unsigned: u8 u16 u32 u64 usize);
integers!(Signed: i8 i16 i32 i64 isize);
references!(&T, &mut T, Box<T>, Rc<T>, Arc<T>);
loggable! {
    impl for u128 => |it| Value::from(*it);
    impl for i128 => |it| Value::from(*it);
    impl for NonZero<u128> => |it| it.get().argument();
    impl for NonZero<i128> => |it| it.get().argument();
    impl for f32 => |it| Plain(Argument::Float(f64::from(*it)));
    impl for f64 => |it| Plain(Argument::Float(*it));
    impl for bool => |it| Plain(Argument::Bool(*it));
    impl for char => |it| Plain(Argument::Char(*it));
    impl<T: ?Sized> for *const T => |it| Plain(Argument::Pointer(it.addr() as u64));
    impl<T: ?Sized> for *mut T => |it| it.cast_const().argument();
    impl<T: ?Sized> for NonNull<T> => |it| it.as_ptr().argument();
    impl<T> for [T] => |it| Plain(Argument::Length(it.len() as u64));
    impl<T> for Vec<T> => |it| it.as_slice().argument();
    impl for str => |it| it.as_bytes().argument();
    impl for String => |it| it.as_str().argument();
    impl for Cow<'_, str> => |it| it.as_bytes().argument();
}

#[diagnostic::do_not_recommend]
impl<T, const N: usize> Loggable for [T; N] {
    #[inline(always)]
    fn argument(&self) -> Value {
        self.as_slice().argument()
    }
}

/// `args(%value)`.
#[inline(always)]
pub fn display<T: Display + ?Sized>(value: &T) -> Value {
    text(format_args!("{value}"))
}

/// `args(?value)`.
#[inline(always)]
pub fn debug<T: Debug + ?Sized>(value: &T) -> Value {
    text(format_args!("{value:?}"))
}

#[inline(never)]
fn text(text: fmt::Arguments<'_>) -> Value {
    Value::Text(unless_nested(|| ShortText::new(text)).unwrap_or(ShortText::UNKNOWN))
}

/// The most records that so many arguments take.
pub const fn records_for(texts: usize, others: usize) -> usize {
    texts * Value::MAX_TEXT_PARTS + others * Value::MAX_NUMBER_PARTS
}

/// The records of one call's arguments, on the stack of the traced function.
pub struct Arguments<const N: usize> {
    records: [Argument; N],
    len: usize,
}

impl<const N: usize> Arguments<N> {
    #[inline(always)]
    pub fn empty() -> Self {
        Self { records: [Argument::Bool(false); N], len: 0 }
    }

    #[inline(always)]
    pub fn with(&mut self, value: Value) -> &mut Self {
        self.len += value.encode(&mut self.records[self.len..]);
        self
    }

    #[inline(always)]
    pub fn records(&self) -> &[Argument] {
        &self.records[..self.len]
    }
}
