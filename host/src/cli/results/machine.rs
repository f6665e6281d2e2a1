//! The description of the card that every result file carries.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::cli::measure::{clocks, cublas};
use crate::driver::Attribute;

/// Where a run was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// `gpu` or `emulator`.
    pub backend: String,
    /// The card's name.
    pub device: String,
    /// As `sm_90`.
    pub target: String,
    pub sms: u32,
    pub l2_bytes: u64,
    pub max_sm_mhz: Option<u32>,
    /// The memory's peak rate, from its clock and width.
    pub memory_gb_per_s: Option<f64>,
    pub driver: Option<String>,
    /// cuBLAS's version, if it was found.
    pub cublas: Option<String>,
}

impl Machine {
    pub fn of(backend: &Backend) -> Result<Self> {
        let card = backend.card();
        let mut machine = Self {
            backend: backend.name().into(),
            device: backend.device_name().to_string(),
            target: card.target(),
            sms: card.sms,
            l2_bytes: card.l2_bytes,
            max_sm_mhz: None,
            memory_gb_per_s: None,
            driver: None,
            cublas: None,
        };
        if let Some(gpu) = backend.gpu() {
            let fact = |attribute| gpu.context().attribute(attribute);
            // Memory moves data on both edges of its clock.
            let bits_per_ms =
                2.0 * f64::from(fact(Attribute::MemoryClockKhz)?) * f64::from(fact(Attribute::MemoryBusBits)?);
            machine.memory_gb_per_s = Some(bits_per_ms / 8e6);
            machine.max_sm_mhz = Some(fact(Attribute::ClockKhz)? / 1000);
            machine.driver = clocks::driver_version();
            machine.cublas = cublas::Library::get().map(cublas::Library::version);
        }
        Ok(machine)
    }
}
