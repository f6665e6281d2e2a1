//! Queues of products.

use std::ffi::c_void;
use std::sync::Arc;
use std::{fmt, ptr};

use runtime::backend::{Backend, Outcome, Queue};

use super::{Element, Handle, MatMut, MatRef, Options, Output};
use crate::Result;

/// A queue of products. Streams run side by side, and wait for each other only where they share a [`Matrix`] that one
/// of them writes. Dropping a stream waits for its work on such matrices.
///
/// On the emulator each call has finished when it returns.
///
/// [`Matrix`]: super::Matrix
pub struct Stream {
    pub(super) backend: Arc<Backend>,
    /// `None` on the emulator.
    pub(super) queue: Option<Arc<Queue>>,
}

impl Stream {
    pub(super) fn new(backend: Arc<Backend>) -> Result<Self> {
        let stream = backend.gpu().map(|gpu| driver::Stream::new(gpu.context())).transpose()?;
        Ok(Self { backend, queue: stream.map(Queue::new) })
    }

    /// Queues work on a `CUstream` that something else owns, such as cust's `Stream::as_inner()`.
    ///
    /// # Safety
    /// `raw` must be null or a stream of the handle's context that outlives the result, which must not be leaked.
    /// `CU_STREAM_PER_THREAD` is not allowed.
    pub unsafe fn from_raw(handle: &Handle, raw: *mut c_void) -> Result<Self> {
        if driver::stand_in::active().is_some() {
            return handle.new_stream();
        }
        // SAFETY: the caller's promise; after our drop, the queue is closed and the handle unused.
        let stream = unsafe { driver::Stream::borrowed(handle.backend().require_gpu()?.context(), raw) };
        Ok(Self { backend: Arc::clone(&handle.stream.backend), queue: Some(Queue::new(stream)) })
    }

    /// The `CUstream`, for other libraries; null on the emulator.
    pub fn as_raw(&self) -> *mut c_void {
        self.queue.as_ref().map_or(ptr::null_mut(), |queue| queue.stream.get().as_raw())
    }

    /// Waits for everything queued so far.
    pub fn synchronize(&self) -> Result<()> {
        self.queue.as_ref().map_or(Ok(()), |queue| queue.stream.get().synchronize())
    }

    /// Queues C ← α·A·B + β·C.
    pub fn gemm<T: Element, U: Output<T>>(
        &self,
        alpha: f32,
        a: MatRef<T>,
        b: MatRef<T>,
        beta: f32,
        c: MatMut<U>,
    ) -> Result<Outcome> {
        self.gemm_with(&mut Options::new(), alpha, a, b, beta, c)
    }

    /// [`gemm`](Self::gemm) with options.
    pub fn gemm_with<T: Element, U: Output<T>>(
        &self,
        options: &mut Options,
        alpha: f32,
        a: MatRef<T>,
        b: MatRef<T>,
        beta: f32,
        c: MatMut<U>,
    ) -> Result<Outcome> {
        let call = options.call((alpha, beta), [a, b], &c);
        let owners = [a.storage, b.storage, c.0.storage, options.workspace.map(|workspace| &workspace.0)];
        // SAFETY: each view lies within its owner, or was made from raw parts, with the promise that this needs. C and
        // the workspace are borrowed alone.
        unsafe { self.backend.call_in_turn(&call, options.variant, &options.policy(), self.queue.as_ref(), &owners) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(queue) = &self.queue {
            queue.close();
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Stream({:?})", self.as_raw())
    }
}
