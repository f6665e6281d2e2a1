//! The C ABI. `include/oxgemm.h` declares and documents it.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "the header is the reference")]

pub mod call;
pub mod operations;

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::slice;

use driver::{Context, Stream, Visit};
use runtime::backend::{AnyCall, Backend, Outcome, Policy};
use runtime::op::Op;
use runtime::ops::gemm;
use runtime::ops::gemm::Call;

use crate::{DType, Error, Result, Variant};

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub data: *mut c_void,
    pub rows: i64,
    pub cols: i64,
    pub row_stride: i64,
    pub col_stride: i64,
    pub dtype: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub size: usize,
    pub flags: u64,
    pub workspace: *mut c_void,
    pub workspace_bytes: usize,
}

pub const NO_REPLAN: u64 = 1;

/// More than any version of a struct will take: such a size was never set.
const LARGEST_STRUCT: usize = 4096;

/// What a thread's last call has to say.
#[derive(Default)]
struct Messages {
    error: Option<CString>,
    note: Option<CString>,
}

thread_local! {
    static MESSAGES: RefCell<Messages> = RefCell::default();
    /// The scratch memory of the last call that was only planned.
    static WORKSPACE_SIZE: Cell<usize> = const { Cell::new(0) };
    /// The card of the last call that this thread made without a context.
    static VISITED: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Runs the body of a function, which may give a note, and turns whatever happens into a status.
fn status(body: impl FnOnce() -> Result<Option<String>>) -> c_int {
    let text = |text: String| CString::new(text.replace('\0', " ")).ok();
    let outcome = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::lacking(format!("oxgemm has a bug, please report it: {}", cause.unwrap_or("a panic"))))
    });
    let (code, messages) = match outcome {
        Ok(note) => (0, Messages { error: None, note: note.and_then(text) }),
        Err(error) => {
            (if error.exit_code() == 2 { 2 } else { 3 }, Messages { error: text(error.to_string()), note: None })
        }
    };
    // This fails only while the thread is ending.
    let _ = MESSAGES.try_with(|last| last.replace(messages));
    code
}

fn message(which: impl FnOnce(&Messages) -> &Option<CString>) -> *const c_char {
    let found = MESSAGES.try_with(|last| which(&last.borrow()).as_deref().map(CStr::as_ptr));
    found.ok().flatten().unwrap_or(c"".as_ptr())
}

fn note_of(outcome: &Outcome) -> Option<String> {
    outcome.replanned().map(str::to_owned)
}

fn on_host_note(backend: &Backend, outcome: &Outcome) -> Option<String> {
    note_of(outcome).or_else(|| backend.fallback().map(|reason| format!("ran on the emulator: {reason}")))
}

fn operand(matrix: Option<&Matrix>, name: &str) -> Result<gemm::Matrix> {
    let matrix = matrix.ok_or_else(|| Error::input(format!("the oxgemm_matrix of {name} is NULL")))?;
    let field = |value: i64, field: &str| {
        u64::try_from(value).map_err(|_| Error::input(format!("{name} has a negative {field}, {value}")))
    };
    let dtype = DType::ALL.iter().copied().find(|&dtype| dtype as i32 == matrix.dtype).ok_or_else(|| {
        let number = matrix.dtype;
        Error::input(format!("{name} has dtype {number}; use OXGEMM_F32, OXGEMM_TF32, OXGEMM_F16 or OXGEMM_BF16"))
    })?;
    Ok(gemm::Matrix {
        address: matrix.data as u64,
        rows: field(matrix.rows, "number of rows")?,
        cols: field(matrix.cols, "number of columns")?,
        row_stride: field(matrix.row_stride, "row stride")?,
        col_stride: field(matrix.col_stride, "column stride")?,
        dtype,
    })
}

/// Reads the arguments that all products share. Each pointer must be null or valid.
unsafe fn read(variant: *const c_char, alpha: f32, matrices: [*const Matrix; 3], beta: f32) -> Result<(Variant, Call)> {
    // SAFETY: the caller's promise.
    let (variant, [a, b, c]) =
        unsafe { (call::named(variant)?.unwrap_or(Variant::Auto), matrices.map(|m| m.as_ref())) };
    Ok((variant, Call { a: operand(a, "A")?, b: operand(b, "B")?, c: operand(c, "C")?, alpha, beta }))
}

/// Reads a struct of this version or a later one. The pointer must be null or valid for the size that it starts with.
unsafe fn sized<'a, T>(pointer: *const T, name: &str, way_out: &str) -> Result<Option<&'a T>> {
    // SAFETY: the caller's promise; the size comes first in every version.
    let Some(&size) = (unsafe { pointer.cast::<usize>().as_ref() }) else { return Ok(None) };
    if !(size_of::<T>()..=LARGEST_STRUCT).contains(&size) {
        return Err(Error::input(format!("the {name} give their size as {size}; {way_out}")));
    }
    // SAFETY: the caller's promise, and the size covers our fields.
    let (known, newer) =
        unsafe { (&*pointer, slice::from_raw_parts(pointer.add(1).cast::<u8>(), size - size_of::<T>())) };
    if newer.iter().any(|&byte| byte != 0) {
        return Err(Error::input(format!("the {name} use a flag or field that this version of oxgemm lacks")));
    }
    Ok(Some(known))
}

/// The options' policy, and their flags, which must be among those `allowed`. The pointer is as for [`sized`].
unsafe fn policy(options: *const Options, allowed: u64) -> Result<(Policy, u64)> {
    // SAFETY: the caller's promise.
    let Some(known) = (unsafe { sized(options, "options", "start from OXGEMM_OPTIONS_INIT") })? else {
        return Ok((Policy::default(), 0));
    };
    if known.flags & !allowed != 0 {
        return Err(Error::input("the options use a flag or field that this version of oxgemm lacks in this function"));
    }
    if known.workspace.is_null() && known.workspace_bytes != 0 {
        return Err(Error::input(format!("the workspace is NULL, but has {} bytes", known.workspace_bytes)));
    }
    let workspace = (!known.workspace.is_null()).then_some((known.workspace as u64, known.workspace_bytes as u64));
    Ok((Policy { replan: known.flags & NO_REPLAN == 0, workspace }, known.flags))
}

/// The thread's context. A thread that has none borrows the primary context of the card that holds `address`.
fn context_for(address: u64) -> Result<(Context, Option<Visit>)> {
    if let Some(context) = Context::current()? {
        return Ok((context, None));
    }
    driver::device_count()?;
    let (visit, card) = (Visit::begin(), driver::card_holding(address)?.unwrap_or(0));
    VISITED.set(Some(card));
    Ok((Context::primary(card)?, Some(visit)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxgemm_gemm(
    variant: *const c_char,
    alpha: f32,
    a: *const Matrix,
    b: *const Matrix,
    beta: f32,
    c: *const Matrix,
    stream: *mut c_void,
) -> c_int {
    // SAFETY: the same contract.
    unsafe { oxgemm_gemm_ex(variant, alpha, a, b, beta, c, stream, std::ptr::null()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxgemm_gemm_ex(
    variant: *const c_char,
    alpha: f32,
    a: *const Matrix,
    b: *const Matrix,
    beta: f32,
    c: *const Matrix,
    stream: *mut c_void,
    options: *const Options,
) -> c_int {
    // SAFETY: the header asks for valid pointers, a live stream, and memory that outlasts the work.
    status(|| unsafe {
        let ((variant, call), (policy, _)) = (read(variant, alpha, [a, b, c], beta)?, policy(options, NO_REPLAN)?);
        // Bad input is named as such even where there is no card.
        let (context, _visit) = context_for(call.c.address).map_err(|error| call.problem().err().unwrap_or(error))?;
        let (backend, stream) = (Backend::of_context(context)?, Stream::borrowed(context, stream));
        Ok(note_of(&(call, variant).on_stream(backend, &policy, stream.get())?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxgemm_gemm_host(
    variant: *const c_char,
    alpha: f32,
    a: *const Matrix,
    b: *const Matrix,
    beta: f32,
    c: *const Matrix,
) -> c_int {
    // SAFETY: the header asks for valid pointers, to the descriptions and to every element.
    status(|| unsafe {
        let (variant, call) = read(variant, alpha, [a, b, c], beta)?;
        let backend = Backend::shared()?;
        Ok(on_host_note(backend, &backend.call_on_host(&call, variant, true)?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxgemm_workspace_size(
    variant: *const c_char,
    alpha: f32,
    a: *const Matrix,
    b: *const Matrix,
    beta: f32,
    c: *const Matrix,
    bytes: *mut usize,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for pointers that are null or valid.
        let ((variant, call), bytes) = unsafe { (read(variant, alpha, [a, b, c], beta)?, bytes.as_mut()) };
        let bytes = bytes.ok_or_else(|| Error::input("the pointer for the size is NULL"))?;
        let problem = call.problem_anywhere()?;
        let (context, _visit) = context_for(call.c.address)?;
        let plan = Backend::of_context(context)?.plan(&problem, variant)?;
        *bytes = plan.scratch_bytes as usize;
        Ok(None)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn oxgemm_release_caches() -> c_int {
    status(|| {
        let _visit = VISITED.get().map(|card| Ok::<_, Error>((Visit::begin(), Context::primary(card)?))).transpose()?;
        Backend::release_process_caches().map(|()| None)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn oxgemm_last_error() -> *const c_char {
    message(|last| &last.error)
}

#[unsafe(no_mangle)]
pub extern "C" fn oxgemm_last_note() -> *const c_char {
    message(|last| &last.note)
}

#[unsafe(no_mangle)]
pub extern "C" fn oxgemm_last_workspace_size() -> usize {
    WORKSPACE_SIZE.get()
}

#[unsafe(no_mangle)]
pub extern "C" fn oxgemm_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
