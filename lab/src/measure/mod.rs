//! Checking and timing a call of any operation, for every command that measures. docs/benchmarks.md gives the method.

pub mod clocks;
pub mod cublas;
pub mod data;
mod inputs;
mod machine;
mod peer;
mod product;
mod stage;
pub mod timer;
mod trial;

use anyhow::Result;
use cpu_ref::{Coverage, Element};
use cublas::{Cublas, Library};
pub use data::Data;
use driver::Bound;
pub use inputs::{Inputs, Spare};
pub use peer::Peer;
pub use product::Standard;
use runtime::backend::Backend;
pub use stage::{Specimen, Stage, admit};
use timer::Timer;
pub use trial::{Entry, Referee, Rival, Trial};

use crate::results::Settings;

/// What a GPU needs for timing. The fields are dropped in this order, each before what it relies on.
struct Rig {
    cublas: Option<Cublas>,
    timer: Timer,
    /// cuBLAS works in whichever context is current.
    _bound: Bound,
}

/// A back end, and how to measure on it.
pub struct Meter<'a> {
    pub backend: &'a Backend,
    pub settings: &'a Settings,
    pub coverage: Coverage,
    /// `None` on the emulator, whose time says nothing about a card.
    rig: Option<Rig>,
}

impl<'a> Meter<'a> {
    pub fn new(backend: &'a Backend, settings: &'a Settings, coverage: Coverage) -> Result<Self> {
        let mut meter = Self::without_cublas(backend, settings, coverage)?;
        if let Some((rig, gpu)) = meter.rig.as_mut().zip(backend.gpu()) {
            let arch = gpu.card().arch;
            // SAFETY: the rig drops cuBLAS before the timer's stream.
            rig.cublas = match Library::get(arch).map(|library| unsafe { Cublas::new(library, rig.timer.stream()) }) {
                Some(started) => started.inspect_err(|error| note!("no comparison with cuBLAS: {error:#}")).ok(),
                None => {
                    note!("no comparison with cuBLAS, which was not found: {}", cublas::remedy(arch));
                    None
                }
            };
        }
        Ok(meter)
    }

    /// For operations that cuBLAS doesn't have.
    pub fn without_cublas(backend: &'a Backend, settings: &'a Settings, coverage: Coverage) -> Result<Self> {
        let rig = |context: driver::Context| -> Result<Rig> {
            let bound = context.bind()?;
            Ok(Rig { cublas: None, timer: Timer::new(context, backend.card().l2_bytes as usize)?, _bound: bound })
        };
        Ok(Self { backend, settings, coverage, rig: backend.gpu().map(|gpu| rig(gpu.context())).transpose()? })
    }

    fn timer(&self) -> Option<&Timer> {
        self.rig.as_ref().map(|rig| &rig.timer)
    }

    pub fn cublas(&self) -> Option<&Cublas> {
        self.rig.as_ref()?.cublas.as_ref()
    }

    fn wait(&self) -> Result<()> {
        Ok(self.backend.gpu().map_or(Ok(()), |gpu| gpu.context().synchronize())?)
    }

    /// After a kernel's fault, such as a stray address, every call fails until the process ends.
    pub fn card_is_lost(&self) -> bool {
        self.wait().is_err()
    }

    /// The f64 product of f32 `inputs`, and the errors of `cublasGemmEx` against it.
    pub fn standard<'i>(&self, inputs: &'i Inputs, spare: &mut Spare) -> Result<Standard<'i>> {
        let yardstick = inputs.product().yardstick(self.coverage);
        let Some(cublas) = self.cublas() else { return Ok(Standard { yardstick, cublas_f32: None }) };
        let stage = Stage::new(self.backend, inputs, false)?;
        let peer = Peer::plain(cublas, &stage)?;
        // SAFETY: the peer was made for this stage, and we wait for the call.
        unsafe { peer.queue(&stage, 0) }?;
        self.wait()?;
        let mut result = spare.take(Element::F32, inputs.spec.layouts()[2])?;
        stage.read_output(&mut result)?;
        let cublas_f32 = Some(yardstick.measure(result.view()).into());
        spare.give(result);
        Ok(Standard { yardstick, cublas_f32 })
    }
}

/// The side of the matrices when none is given: on the emulator, one that answers in a second or two.
pub fn default_size(backend: &Backend) -> u64 {
    if backend.gpu().is_some() { 4096 } else { 256 }
}
