//! Printing and assertions. The text appears when the host next waits for the GPU.
//!
//! These bring `core::fmt`, and with it a large stack and a slower load, so remove them before timing.

unsafe extern "C" {
    #[doc(hidden)]
    pub fn vprintf(format: *const u8, valist: *const core::ffi::c_void) -> i32;
    #[doc(hidden)]
    pub fn __assertfail(message: *const u8, file: *const u8, line: u32, function: *const u8, char_size: usize);
}

#[doc(hidden)]
#[track_caller]
#[inline]
pub fn fail(text: core::fmt::Arguments) -> ! {
    #[cfg(target_arch = "nvptx64")]
    {
        crate::isa::fail(text, core::panic::Location::caller());
        // SAFETY: stopping the kernel is always allowed.
        unsafe { core::arch::nvptx::trap() }
    }
    #[cfg(not(target_arch = "nvptx64"))]
    panic!("{text}")
}

/// Prints from a kernel. Up to 255 bytes stay in one piece.
#[macro_export]
macro_rules! print {
    ($($text:tt)*) => {
        $crate::isa::print(::core::format_args!($($text)*))
    };
}

/// Prints a line from a kernel.
#[macro_export]
macro_rules! println {
    () => {
        $crate::print!("\n")
    };
    ($($text:tt)*) => {
        $crate::print!("{}\n", ::core::format_args!($($text)*))
    };
}

/// Fails the launch, and prints both values, unless they are equal.
#[macro_export]
macro_rules! assert_eq {
    ($($arguments:tt)*) => {
        $crate::__compare!(==, $($arguments)*)
    };
}

/// Fails the launch, and prints both values, if they are equal.
#[macro_export]
macro_rules! assert_ne {
    ($($arguments:tt)*) => {
        $crate::__compare!(!=, $($arguments)*)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __compare {
    ($relation:tt, $left:expr, $right:expr $(,)?) => {
        $crate::__compare!($relation, $left, $right, "{}", ::core::stringify!($left $relation $right))
    };
    ($relation:tt, $left:expr, $right:expr, $($text:tt)+) => {
        match (&$left, &$right) {
            (left, right) if *left $relation *right => {}
            (left, right) => $crate::io::fail(::core::format_args!(
                "{}, with {:?} and {:?}", ::core::format_args!($($text)+), left, right
            )),
        }
    };
}
