//! The items that go into a traced function. Each macro is an expression with a block of its own,
//! so the user's code sees none of their names. Variables begin with `__xray_`, because a unit
//! struct or constant of the user's would turn a binding of the same name into a pattern.
//!
//! A description is the name for the item that holds it, and then fields of `Description`.

#[doc(hidden)]
#[macro_export]
macro_rules! __describe {
    ($item:ident $(, $field:ident: $value:expr)*) => {
        #[inline(never)]
        fn $item(__xray_description: &mut $crate::__private::Description) {
            __xray_description.map_entry = $crate::__map_entry!();
            $(__xray_description.$field = $value;)*
        }
    };
}

/// Declares `Exit`, whose destructor is an exit sled. That covers `return`, `?` and unwinding.
#[doc(hidden)]
#[macro_export]
macro_rules! __exit_guard {
    ($item:ident) => {
        struct Exit;
        impl ::core::ops::Drop for Exit {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: to the function, a sled changes nothing but the flags; see `__sled!`.
                unsafe {
                    $crate::__sled!("{0}@PLT - .", "{1}", sym $item, const $crate::__private::EXIT_SLED);
                }
            }
        }
    };
}

/// Declares `Branch`, a `Sled` whose id the runtime puts in `ID`.
#[doc(hidden)]
#[macro_export]
macro_rules! __branch {
    ($item:ident) => {
        static ID: $crate::__private::AtomicU32 = $crate::__private::AtomicU32::new(0);
        #[derive(::core::clone::Clone, ::core::marker::Copy)]
        struct Branch;
        impl $crate::__private::Sled for Branch {
            #[inline(always)]
            fn patched(self) -> ::core::option::Option<::core::primitive::u32> {
                // SAFETY: patched, the sled jumps to the label, as the compiler knows that it may.
                unsafe {
                    $crate::__sled!("{0}@PLT - .", "{1} - .", sym $item, label {
                        ::core::hint::cold_path();
                        return $crate::__private::Some(ID.load($crate::__private::Relaxed));
                    });
                }
                $crate::__private::None
            }
        }
    };
}

/// An entry sled. It gives the guard for the exit.
#[doc(hidden)]
#[macro_export]
macro_rules! __call {
    ($item:ident $($fields:tt)*) => {{
        $crate::__describe!($item $($fields)*);
        $crate::__exit_guard!($item);
        // SAFETY: to the function, a sled changes nothing but the flags; see `__sled!`.
        unsafe {
            $crate::__sled!("{0}@PLT - .", "{1}", sym $item, const $crate::__private::ENTRY_SLED);
        }
        Exit
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __call_with_arguments {
    ($($arguments_and_description:tt)*) => {
        $crate::__call_with_sled!($($arguments_and_description)*).1
    };
}

/// The entry of a call that logs values. It gives the function's `Sled`, and the guard for the exit.
#[doc(hidden)]
#[macro_export]
macro_rules! __call_with_sled {
    ($arguments:expr, $item:ident $($fields:tt)*) => {{
        let __xray_call = {
            $crate::__describe!($item $($fields)*, id: $crate::__private::Some(&ID));
            $crate::__exit_guard!($item);
            $crate::__branch!($item);
            (Branch, Exit)
        };
        if let $crate::__private::Some(__xray_id) = $crate::__private::Sled::id(__xray_call.0) {
            $crate::__private::enter_with(__xray_id, &$arguments);
        }
        __xray_call
    }};
}

/// The `Sled` of a function.
#[doc(hidden)]
#[macro_export]
macro_rules! __traced_sled {
    ($item:ident $($fields:tt)*) => {{
        $crate::__describe!($item $($fields)*, id: $crate::__private::Some(&ID));
        $crate::__branch!($item);
        Branch
    }};
}

/// A sled that gives an `EventType`, if there is something to log to.
#[doc(hidden)]
#[macro_export]
macro_rules! __event_type {
    ($name:literal) => {{
        fn describe(__xray_description: &mut $crate::__private::Description) {
            __xray_description.name = $name;
            __xray_description.id = $crate::__private::Some(&ID);
        }
        $crate::__branch!(describe);
        $crate::__private::Sled::id(Branch)
            .map(|__xray_id| (__xray_id as ::core::primitive::u16, $name))
    }};
}
