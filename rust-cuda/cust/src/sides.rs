//! What `launch!` takes as a grid or a block. Today's rust-cuda takes more types there than cust 0.3.2 does.

use published::function::{BlockSize, GridSize};

/// A count along one axis.
pub trait Side: Copy + TryInto<u32> {
    /// No card takes what a count out of range becomes.
    fn side(self) -> u32 {
        self.try_into().unwrap_or(0)
    }
}

// A bare literal is an i32.
impl Side for i32 {}
impl Side for u32 {}
impl Side for usize {}

/// The size of a grid or a block.
#[diagnostic::on_unimplemented(note = "give a u32, a usize, a tuple of two or three, a `GridSize` or a `BlockSize`")]
pub trait Sides {
    /// Along x, y and z.
    fn sides(&self) -> (u32, u32, u32);
}

macro_rules! sides {
    ($(<$($side:ident),*> $type:ty: $it:ident => $x:expr, $y:expr, $z:expr;)*) => {$(
        impl<$($side: Side),*> Sides for $type {
            fn sides(&self) -> (u32, u32, u32) {
                let $it = self;
                ($x.side(), $y.side(), $z.side())
            }
        }
    )*};
}

sides! {
    <X> X: it => it, 1, 1;
    <X, Y> (X, Y): it => it.0, it.1, 1;
    <X, Y, Z> (X, Y, Z): it => it.0, it.1, it.2;
    <> GridSize: it => it.x, it.y, it.z;
    <> &GridSize: it => it.x, it.y, it.z;
    <> BlockSize: it => it.x, it.y, it.z;
    <> &BlockSize: it => it.x, it.y, it.z;
}

#[cfg(feature = "impl_glam")]
sides! {
    <> glam::UVec2: it => it.x, it.y, 1;
    <> glam::UVec3: it => it.x, it.y, it.z;
    <> glam::USizeVec2: it => it.x, it.y, 1;
    <> glam::USizeVec3: it => it.x, it.y, it.z;
}

#[cfg(feature = "impl_vek")]
sides! {
    <X> vek::Vec2<X>: it => it.x, it.y, 1;
    <X> vek::Vec3<X>: it => it.x, it.y, it.z;
}
