//! The native module of the Python package: arrays go in, and one call of an operation runs.
//!
//! The package allocates the outputs, and keeps every array alive until its call returns.

mod batches;
mod dlpack;
mod failure;
mod operands;
mod ops;

use pyo3::prelude::*;

// Other programs are still of use on the emulator. A wheel goes to people who can't build it again.
const _: () = if let Some(reason) = runtime::ptx::missing() {
    panic!("{}", reason)
};

/// Runs the `oxgemm` command, and gives its exit status. The first word is the script that started it.
#[cfg(feature = "cli")]
#[pyfunction]
fn command(py: Python, words: Vec<std::ffi::OsString>) -> u8 {
    let status = py.detach(|| oxgemm::cli::main_of_script(words));
    (0..=u8::MAX).find(|&number| status == number.into()).unwrap_or(1)
}

#[pymodule]
mod _native {
    #[cfg(feature = "cli")]
    #[pymodule_export]
    use super::command;
    #[pymodule_export]
    use super::dlpack::describe;
    #[pymodule_export]
    use super::operands::EmulatorWarning;
    #[pymodule_export]
    use super::ops::{attention, grouped_matmul, linear, matmul, quantize, scaled_matmul};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
