//! The one path from arrays to a back end.

use std::ffi::CString;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

use driver::{ALIGNMENT, Context, Stream, Visit};
use pyo3::exceptions::{PyRuntimeWarning, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{create_exception, intern};
use runtime::backend::{Backend, Outcome, Policy};
use runtime::op::{Kind, Op, Tensor, VariantOf};
use runtime::{DType, Error};

use crate::dlpack::{self, View};
use crate::failure::Result;

create_exception!(
    oxgemm,
    EmulatorWarning,
    PyRuntimeWarning,
    "There is no card, so a call runs on the emulator. `OXGEMM_BACKEND=emulator` asks for that, and ends the warning."
);

/// An array of any number of axes. Strides count elements.
#[derive(Clone)]
pub struct Array {
    pub name: &'static str,
    pub address: u64,
    pub kind: Kind,
    pub shape: Vec<u64>,
    pub strides: Vec<u64>,
}

impl Array {
    fn new(name: &'static str, (address, dtype, shape, strides, _): View<impl AsRef<str>>) -> Result<Self> {
        let refuse = |dtype, way_out| Err(PyTypeError::new_err(format!("{name} is {dtype}; {way_out}")).into());
        let counts = name.ends_with("offsets") || name == "key_lengths";
        let kind = match dtype.as_ref() {
            "int32" if counts => Kind::I32,
            other if counts => return refuse(other, "convert it to int32"),
            "bool" if name == "mask" => Kind::Bool,
            "float32" => Kind::F32,
            "float16" => Kind::Float(DType::F16),
            "bfloat16" => Kind::Float(DType::Bf16),
            "float8_e4m3fn" => Kind::E4m3,
            "float8_e5m2" => Kind::E5m2,
            "float64" => return refuse("float64", "oxgemm has no f64 and never narrows it: convert it to float32"),
            other if name == "mask" => return refuse(other, "convert it to bool, or to floats that are to be added"),
            other => return refuse(other, "numbers are float32, float16, bfloat16, float8_e4m3fn or float8_e5m2"),
        };
        // The package has copied what runs backwards, but for axes along which there is no step to take.
        let strides = strides.into_iter().map(|stride| stride.max(0) as u64).collect();
        Ok(Self { name, address, kind, shape, strides })
    }

    pub fn tensor(&self) -> Result<Tensor> {
        let named = |error| Error::input(format!("{} is {:?}, but {error}", self.name, self.shape));
        Ok(Tensor::of(self.address, self.kind, &self.shape, &self.strides).map_err(named)?)
    }
}

/// Where the first array of a call is. All others must be there too.
struct Place<'py> {
    name: &'static str,
    card: Option<u32>,
    /// Without one, a call on a card takes the default stream and waits for its end.
    stream: Option<usize>,
    /// A PyTorch tensor with the size of its elements, whose allocator gives the scratch memory.
    lender: Option<(Bound<'py, PyAny>, usize)>,
}

/// Reads the arrays of one call. Each is a PyTorch tensor, or a pair of a [`View`] and a stream.
pub struct Operands<'py> {
    py: Python<'py>,
    place: Option<Place<'py>>,
}

impl<'py> Operands<'py> {
    pub fn new(py: Python<'py>) -> Self {
        Self { py, place: None }
    }

    pub fn array(&mut self, name: &'static str, object: &Bound<'py, PyAny>) -> Result<Array> {
        let is_tensor = !object.is_instance_of::<PyTuple>();
        let (card, stream, array) = if is_tensor {
            let (view, stream) = dlpack::exchange(object, self.place.is_none())?;
            (view.4, stream, Array::new(name, view)?)
        } else {
            let (view, stream): (View<String>, _) = object.extract()?;
            (view.4, stream, Array::new(name, view)?)
        };
        let lender = || is_tensor.then(|| (object.clone(), array.kind.size()));
        let first = self.place.get_or_insert_with(|| Place { name, card, stream, lender: lender() });
        if first.card != card {
            let [there, here] = [first.card, card].map(|card| card.map_or("the CPU".into(), |it| format!("card {it}")));
            let message = format!("{} is on {there} and {name} on {here}; move them to one device", first.name);
            return Err(Error::input(message).into());
        }
        Ok(array)
    }

    pub fn tensor(&mut self, name: &'static str, object: &Bound<'py, PyAny>) -> Result<Tensor> {
        self.array(name, object)?.tensor()
    }

    pub fn optional(&mut self, name: &'static str, object: Option<&Bound<'py, PyAny>>) -> Result<Option<Tensor>> {
        object.map(|object| self.tensor(name, object)).transpose()
    }

    /// Runs a call on arrays that were read here: in place on their card, or from the host.
    pub fn run<O: Op + Sync>(&self, call: &O, variant: VariantOf<O>) -> Result<()> {
        // Bad input is named as such before anything is said of the machine.
        let problem = call.problem()?;
        let Some(Place { card: Some(card), stream, lender, .. }) = &self.place else {
            let backend = self.detached(Backend::shared)?;
            if let Some(reason) = backend.fallback() {
                let message = format!("oxgemm runs on its emulator, which is very slow: {reason}");
                self.warn::<EmulatorWarning>(&(message + ". With OXGEMM_BACKEND=emulator it does so quietly."))?;
            }
            // SAFETY: the package keeps the arrays alive, and has made sure that the outputs may be written.
            return self.tell(self.detached(|| unsafe { backend.call_on_host(call, variant, true) })?);
        };
        let (context, backend) = guarded(|| on_card(*card))?;
        let (gpu, plan) = (backend.require_gpu()?, guarded(|| backend.plan(&problem, variant))?);
        let (bytes, stream) = (plan.scratch_bytes, *stream);
        // SAFETY: the stream is this card's, and its framework keeps it alive.
        let queue = unsafe { Stream::borrowed(context, stream.unwrap_or(0) as _) };
        if bytes == 0 && stream.is_some() {
            // SAFETY: the plan is this call's. The arrays are this card's, and the stream orders the use of them.
            return Ok(self.detached(|| unsafe { gpu.queue(&plan, call, queue.get()) })?);
        }
        // Freed on return: PyTorch gives it only to later work on this stream, or keeps it for the graph under capture.
        let lent = lender.as_ref().filter(|_| bytes > 0).map(|lender| borrow(lender, bytes)).transpose()?;
        let policy = Policy { replan: true, workspace: lent.as_ref().map(|(_, address)| (*address, bytes)) };
        // SAFETY: as above, for the workspace too.
        self.tell(self.detached(|| unsafe {
            let outcome = backend.call(call, variant, &policy, Some(queue.get()))?;
            if stream.is_some() { Ok(outcome) } else { queue.get().synchronize().map(|()| outcome) }
        })?)
    }

    /// Lets other threads of Python run meanwhile.
    fn detached<T: Send>(&self, work: impl FnOnce() -> runtime::Result<T> + Send) -> runtime::Result<T> {
        self.py.detach(|| guarded(work))
    }

    fn tell(&self, outcome: Outcome) -> Result<()> {
        outcome.replanned().map_or(Ok(()), |note| self.warn::<PyRuntimeWarning>(note))
    }

    fn warn<Category: pyo3::PyTypeInfo>(&self, message: &str) -> Result<()> {
        let message = CString::new(message).unwrap_or_default();
        Ok(PyErr::warn(self.py, self.py.get_type::<Category>().as_any(), &message, 1)?)
    }
}

/// pyo3 would make of a panic an exception that `except Exception` lets through.
fn guarded<T>(work: impl FnOnce() -> runtime::Result<T>) -> runtime::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::lacking(format!("oxgemm has a bug, please report it: {}", cause.unwrap_or("a panic"))))
    })
}

/// A card's primary context, which PyTorch, CuPy and JAX use, and its back end. The current card stays as it is.
fn on_card(card: u32) -> runtime::Result<(Context, &'static Backend)> {
    static KNOWN: Mutex<Vec<(Context, &'static Backend)>> = Mutex::new(Vec::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(found) = known.iter().find(|(context, _)| context.ordinal() == card) {
        return Ok(*found);
    }
    let (_visit, context) = (Visit::begin(), Context::primary(card)?);
    let backend = Backend::of_context(context)?;
    known.push((context, backend));
    Ok((context, backend))
}

/// A tensor that holds so many bytes from an aligned address on, and that address.
fn borrow<'py>((like, size): &(Bound<'py, PyAny>, usize), bytes: u64) -> PyResult<(Bound<'py, PyAny>, u64)> {
    let count = (bytes + ALIGNMENT as u64).div_ceil(*size as u64);
    let tensor = like.call_method1(intern!(like.py(), "new_empty"), (count,))?;
    let ((address, ..), _) = dlpack::exchange(&tensor, false)?;
    Ok((tensor, address.next_multiple_of(ALIGNMENT as u64)))
}
