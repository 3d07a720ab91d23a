//! The types that can be logged as arguments.

use std::borrow::Cow;
use std::num::NonZero;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use xray_fmt::Argument;

#[diagnostic::on_unimplemented(
    message = "`#[xray]` cannot log an argument of type `{Self}`",
    label = "not an integer of up to 64 bits, a float, a bool, a char, a pointer, a string or a slice",
    note = "log something of it, as in `args(id = request.id)`"
)]
pub trait Loggable {
    fn argument(&self) -> Argument;
}

macro_rules! loggable {
    ($(impl$(<$($generics:ident $(: ?$sized:ident)?),*>)? for $type:ty => |$this:ident| $argument:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl$(<$($generics $(: ?$sized)?),*>)? Loggable for $type {
            #[inline(always)]
            fn argument(&self) -> Argument {
                let $this = self;
                $argument
            }
        }
    )*};
}

macro_rules! integers {
    ($variant:ident: $($type:ty)*) => {
        loggable! {$(
            impl for $type => |it| Argument::$variant(*it as _);
            impl for NonZero<$type> => |it| it.get().argument();
        )*}
    };
}

macro_rules! references {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Loggable + ?Sized> Loggable for $type {
            #[inline(always)]
            fn argument(&self) -> Argument {
                T::argument(self)
            }
        }
    )*};
}

integers!(Unsigned: u8 u16 u32 u64 usize);
integers!(Signed: i8 i16 i32 i64 isize);
references!(&T, &mut T, Box<T>, Rc<T>, Arc<T>);
loggable! {
    impl for f32 => |it| Argument::Float(f64::from(*it));
    impl for f64 => |it| Argument::Float(*it);
    impl for bool => |it| Argument::Bool(*it);
    impl for char => |it| Argument::Char(*it);
    impl<T: ?Sized> for *const T => |it| Argument::Pointer(it.addr() as u64);
    impl<T: ?Sized> for *mut T => |it| it.cast_const().argument();
    impl<T: ?Sized> for NonNull<T> => |it| it.as_ptr().argument();
    impl<T> for [T] => |it| Argument::Length(it.len() as u64);
    impl<T> for Vec<T> => |it| it.as_slice().argument();
    impl for str => |it| it.as_bytes().argument();
    impl for String => |it| it.as_str().argument();
    impl for Cow<'_, str> => |it| it.as_bytes().argument();
}

#[diagnostic::do_not_recommend]
impl<T, const N: usize> Loggable for [T; N] {
    #[inline(always)]
    fn argument(&self) -> Argument {
        self.as_slice().argument()
    }
}
