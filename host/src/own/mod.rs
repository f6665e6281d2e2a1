//! Running kernels of your own, on a GPU or on the emulator.
//!
//! A GEMM goes to `main`, which checks, times and explains it as it does the ladder; `oxgemm new` writes such a
//! crate. A linear layer's last step is an [`OwnEpilogue`]. Any other kernel is launched through a [`Device`].

mod device;

pub use device::{Array, Device, Region};
pub use emulator::Counts;
pub use runtime::Card;
pub use runtime::ops::gemm::own::{AnyKernel, plan_tiles, plans_like};
pub use runtime::ops::gemm::{Bindings, Place, Planner, Product, View};
pub use runtime::ops::linear::OwnEpilogue;
pub use runtime::plan::{Launch, Plan};
pub use runtime::ptx::Embedded;

/// The PTX of the calling crate's kernels, as its build script left it with `PtxBuilder::embed`.
#[macro_export]
macro_rules! include_ptx {
    () => {
        include!(concat!(env!("OUT_DIR"), "/ptx.rs"))
    };
}

/// Runs the `oxgemm` command line with one more variant, `own`, as its default.
///
/// `planner` gives the variant's launches, and `dtypes` the types of A and B that it takes, the default first.
///
/// # On a card, nothing is checked
/// Although this is not an `unsafe fn`, calling it trusts your kernels as [`Device::launch`] does. A stray access on a
/// card can change any of the process's device memory, and host memory that is mapped to the card. Run a kernel on the
/// emulator first, which reports such accesses.
///
/// # Panics
/// If `dtypes` is empty.
#[cfg(feature = "cli")]
pub fn main(planner: Planner, dtypes: &'static [crate::DType], ptx: Embedded) -> std::process::ExitCode {
    assert!(!dtypes.is_empty(), "a variant takes at least one type");
    use runtime::ops::gemm::own::{Own, set};
    // SAFETY: the caller vouches for the kernels, as documented above. This was released as a safe function.
    unsafe { set(Own { planner, dtypes, ptx, has_source: true }) };
    crate::cli::main()
}

/// Runs the `oxgemm` command line, in which `linear:own` then has this epilogue, and so has `selftest --op linear`.
#[cfg(feature = "cli")]
pub fn main_with_epilogue(epilogue: OwnEpilogue) -> std::process::ExitCode {
    lab::ops::adopt_epilogue(epilogue);
    crate::cli::main()
}
