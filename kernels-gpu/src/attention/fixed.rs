//! Values that are constants on the GPU, and variables on the emulator.
//!
//! With a constant type and shape, loops unroll and branches vanish. The emulator gains nothing from that, and a copy
//! of the source for each kernel would slow the build.

/// What [`fixed!`] makes.
pub trait Fixed<T>: Copy {
    fn get(self) -> T;
}

impl<T: Copy> Fixed<T> for &'static T {
    #[inline]
    fn get(self) -> T {
        *self
    }
}

/// On the GPU a type of its own, so that whatever takes it is compiled for this value alone.
#[cfg(target_arch = "nvptx64")]
macro_rules! fixed {
    ($type:ty, $value:expr) => {{
        #[derive(Clone, Copy)]
        struct This;
        impl $crate::attention::fixed::Fixed<$type> for This {
            #[inline(always)]
            fn get(self) -> $type {
                const { $value }
            }
        }
        This
    }};
}

/// On the emulator a reference, so that all values share one copy.
#[cfg(not(target_arch = "nvptx64"))]
macro_rules! fixed {
    ($type:ty, $value:expr) => {
        const { &$value as &'static $type }
    };
}

pub(super) use fixed;
