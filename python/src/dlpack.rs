//! Reads arrays through DLPack 1: from a capsule, or through the table of C functions that PyTorch's tensors have.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{ffi, intern};

/// `DLDeviceType`.
const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED: i32 = 3;
const MANAGED: i32 = 13;

const READ_ONLY: u64 = 1;

#[repr(C)]
struct DLTensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const u64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct DLManagedTensorVersioned {
    version: [u32; 2],
    manager_and_deleter: [*mut c_void; 2],
    flags: u64,
    tensor: DLTensor,
}

#[repr(C)]
struct DLPackExchangeAPI {
    version: [u32; 2],
    unused: [*mut c_void; 4],
    view: Option<unsafe extern "C" fn(*mut ffi::PyObject, *mut DLTensor) -> c_int>,
    current_stream: unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int,
}

/// An array: its address, its type as NumPy names it, its shape, its strides in elements, and its card if it is on one.
pub type View<Name> = (u64, Name, Vec<u64>, Vec<i64>, Option<u32>);

impl DLTensor {
    /// Its shape and strides must still be there.
    unsafe fn view(&self) -> PyResult<View<&'static str>> {
        let card = match self.device_type {
            CPU | PINNED => None,
            CUDA | MANAGED => Some(self.device_id as u32),
            other => {
                let message = format!("an array is on DLPack's device type {other}; move it to the CPU or a CUDA card");
                return Err(PyValueError::new_err(message));
            }
        };
        let rank = self.ndim as usize;
        // SAFETY: the caller's promise. Without axes the pointers may be null.
        let (shape, strides) = unsafe {
            let shape = if rank == 0 { &[] } else { slice::from_raw_parts(self.shape, rank) };
            let strides = match rank == 0 || self.strides.is_null() {
                true => (1..=rank).map(|after| shape[after..].iter().product::<u64>() as i64).collect(),
                false => slice::from_raw_parts(self.strides, rank).to_vec(),
            };
            (shape.to_vec(), strides)
        };
        Ok((self.data as u64 + self.byte_offset, self.type_name(), shape, strides, card))
    }

    fn type_name(&self) -> &'static str {
        match (self.code, self.bits, self.lanes) {
            (0, 32, 1) => "int32",
            (0, 64, 1) => "int64",
            (2, 16, 1) => "float16",
            (2, 32, 1) => "float32",
            (2, 64, 1) => "float64",
            (4, 16, 1) => "bfloat16",
            (6, 8, 1) => "bool",
            (10, 8, 1) => "float8_e4m3fn",
            (12, 8, 1) => "float8_e5m2",
            (0 | 1, ..) => "of an integer type",
            (5, ..) => "complex",
            _ => "of an unknown type",
        }
    }
}

/// What `__dlpack__` returned, and whether it may be written. The capsule still owns the array.
#[pyfunction]
pub fn describe(capsule: &Bound<PyCapsule>) -> PyResult<(View<&'static str>, bool)> {
    // SAFETY: its name says what a capsule points to, and it keeps that alive. Only the version is in every version.
    unsafe {
        if capsule.is_valid_checked(Some(c"dltensor")) {
            return Ok((capsule.pointer_checked(Some(c"dltensor"))?.cast::<DLTensor>().as_ref().view()?, true));
        }
        let pointer = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
        require_version(pointer.cast().read())?;
        let managed = pointer.cast::<DLManagedTensorVersioned>().as_ref();
        Ok((managed.tensor.view()?, managed.flags & READ_ONLY == 0))
    }
}

/// A tensor, and with `wants_stream` its card's current stream. No Python runs and no capsule is made.
pub fn exchange(tensor: &Bound<PyAny>, wants_stream: bool) -> PyResult<(View<&'static str>, Option<usize>)> {
    let py = tensor.py();
    let table = tensor.get_type().getattr(intern!(py, "__dlpack_c_exchange_api__"))?;
    let pointer = table.cast::<PyCapsule>()?.pointer_checked(Some(c"dlpack_exchange_api"))?;
    let check = |status| if status == 0 { Ok(()) } else { Err(PyErr::fetch(py)) };
    // SAFETY: its name says what the capsule points to, and the table is that of the tensor's own type. The view is
    // copied before any Python can change the tensor.
    unsafe {
        require_version(pointer.cast().read())?;
        let api = pointer.cast::<DLPackExchangeAPI>().as_ref();
        let fill = api.view.ok_or_else(|| PyTypeError::new_err("this kind of tensor gives no DLPack views"))?;
        let (mut filled, mut stream) = (MaybeUninit::uninit(), ptr::null_mut());
        check(fill(tensor.as_ptr(), filled.as_mut_ptr()))?;
        let view = filled.assume_init_ref().view()?;
        let Some(card) = view.4.filter(|_| wants_stream) else { return Ok((view, None)) };
        check((api.current_stream)(CUDA, card as i32, &mut stream))?;
        Ok((view, Some(stream as usize)))
    }
}

fn require_version([major, minor]: [u32; 2]) -> PyResult<()> {
    let unknown = || PyTypeError::new_err(format!("an array speaks DLPack {major}.{minor}, and oxgemm only DLPack 1"));
    (major == 1).then_some(()).ok_or_else(unknown)
}
