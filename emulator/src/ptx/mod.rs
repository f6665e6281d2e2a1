//! Runs compiled kernels: PTX from rustc, nvcc or Triton, with the checks and counts of the source front end.
//!
//! ```
//! use emulator::{Kind, Launch, Memory, ptx::Module};
//!
//! let text = "
//!     .version 8.0
//!     .target sm_80
//!     .address_size 64
//!     .entry everyone_writes() {
//!         .shared .u32 word;
//!         st.shared.u32 [word], %tid.x;
//!     }";
//! let kernel = Module::parse("race.ptx", text)?.kernel("everyone_writes")?;
//! let report = kernel.run(&Launch::new([1, 1, 1], [64, 1, 1]), &mut Memory::phantom(vec![]), &[]);
//! let fault = report.result.unwrap_err();
//! assert_eq!(fault.kind, Kind::SharedRace);
//! assert_eq!(fault.culprit.unwrap().line.to_string(), "race.ptx:7");
//! # Ok::<(), emulator::ptx::Error>(())
//! ```

#[doc(hidden)]
pub mod arith;
mod code;
mod error;
mod heap;
mod kernel;
mod layout;
mod limits;
mod link;
mod load;
mod modifiers;
mod module;
mod operand;
mod param;
mod run;
mod space;
mod special;
mod storage;
mod target;
mod tensor;

pub use error::{Error, ErrorKind};
pub use kernel::{Kernel, Report};
pub use module::Module;
pub use param::Param;
