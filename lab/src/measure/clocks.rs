//! Clocks, power and throttling, from the NVML library that comes with the driver.
//!
//! Its few functions are declared here, since bindings to all of NVML would add seconds to a cold build.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;

use libloading::Library;

use crate::results::Clocks;

type Device = *mut c_void;

const CLOCK_SM: u32 = 1;
const CLOCK_MEMORY: u32 = 2;
const TEMPERATURE_GPU: u32 = 0;

/// Without it, results have no clocks.
static NVML: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: the library is made to be loaded at run time, and is never unloaded. The function has this type.
    unsafe {
        let library = Library::new(if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" }).ok()?;
        (library.get::<unsafe extern "C" fn() -> u32>(b"nvmlInit_v2\0").ok()?() == 0).then_some(library)
    }
});

/// The reasons for a lowered clock, but for the one that says only that the card is idle.
const REASONS: [(u64, &str); 7] = [
    (0x02, "clock-setting"),
    (0x04, "power-cap"),
    (0x08, "hardware-slowdown"),
    (0x10, "sync-boost"),
    (0x20, "heat"),
    (0x40, "hardware-heat"),
    (0x80, "power-brake"),
];

/// Calls a function of NVML, if there is one, with these arguments and a place for its result.
macro_rules! ask {
    ($function:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        NVML.as_ref().and_then(|library| {
            type Function = unsafe extern "C" fn($($type,)* *mut $result) -> u32;
            let (name, mut result) = (concat!(stringify!($function), "\0"), <$result>::default());
            // SAFETY: the types are those of NVML's header, a device is one that NVML gave, and the result is a local.
            let status = unsafe { library.get::<Function>(name.as_bytes()).ok()?($($argument,)* &mut result) };
            (status == 0).then_some(result)
        })
    };
}

pub fn driver_version() -> Option<String> {
    type Function = unsafe extern "C" fn(*mut u8, u32) -> u32;
    let (library, mut text) = (NVML.as_ref()?, [0u8; 80]);
    // SAFETY: the function has this type, and the buffer the stated length.
    let status = unsafe { library.get::<Function>(b"nvmlSystemGetDriverVersion\0").ok()?(text.as_mut_ptr(), 80) };
    Some(CStr::from_bytes_until_nul(&text).ok().filter(|_| status == 0)?.to_string_lossy().into_owned())
}

/// One card's sensors.
pub struct Monitor(Device);

/// The fast-changing part of a card's state.
pub struct Reading {
    sm_mhz: u32,
    reasons: u64,
}

impl Monitor {
    pub fn open(pci_bus_id: &str) -> Option<Self> {
        let id = CString::new(pci_bus_id).ok()?;
        ask!(nvmlDeviceGetHandleByPciBusId_v2(id.as_ptr() => *const c_char) -> Device).map(Self)
    }

    fn mhz(&self, clock: u32) -> Option<u32> {
        ask!(nvmlDeviceGetClockInfo(self.0 => Device, clock => u32) -> u32)
    }

    pub fn read(&self) -> Option<Reading> {
        let reasons = ask!(nvmlDeviceGetCurrentClocksThrottleReasons(self.0 => Device) -> u64);
        Some(Reading { sm_mhz: self.mhz(CLOCK_SM)?, reasons: reasons.unwrap_or(0) })
    }

    /// Sums up a measurement that has just ended. Power and temperature change slowly, so they are read only now.
    pub fn summarise(&self, readings: &[Reading]) -> Option<Clocks> {
        let clocks = || readings.iter().map(|reading| reading.sm_mhz);
        let seen = |reason: u64| readings.iter().any(|reading| reading.reasons & reason != 0);
        Some(Clocks {
            sm_mhz: [clocks().min()?, clocks().max()?],
            memory_mhz: self.mhz(CLOCK_MEMORY),
            watts: ask!(nvmlDeviceGetPowerUsage(self.0 => Device) -> u32).map(|milliwatts| f64::from(milliwatts) / 1e3),
            celsius: ask!(nvmlDeviceGetTemperature(self.0 => Device, TEMPERATURE_GPU => u32) -> u32),
            throttle: REASONS.into_iter().filter(|&(reason, _)| seen(reason)).map(|(_, name)| name.into()).collect(),
        })
    }
}
