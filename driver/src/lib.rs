//! The CUDA driver, through cust where that serves and directly where it doesn't. Nothing here knows of any operation.
//!
//! Every object remembers its context and makes it current for each call, so all of them work from any thread.

pub mod cards;
mod context;
mod error;
mod forward;
mod graph;
mod host_memory;
mod memory;
mod module;
mod pointer;
mod pool;
mod stack;
pub mod stand_in;
mod status;
mod stream;
mod sys;
mod tensor_map;
mod version;

pub use context::{Attribute, Bound, Context, Visit, device_count};
pub use error::{Error, Result};
pub use graph::{Capture, Graph, Relaxed};
pub use host_memory::{ALIGNMENT, HostMemory};
pub use memory::{DeviceMemory, ManagedMemory, PinnedMemory};
pub use module::{Function, Geometry};
pub use pointer::{Reach, card_holding, reach};
pub use pool::Pool;
use status::Status;
pub use stream::{Event, Stream, StreamRef};
pub use tensor_map::{MapType, TensorMapSpec, encode_tensor_map};
pub use version::Version;
