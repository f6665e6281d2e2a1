//! Products of a caller's host memory, of which only the elements may be touched: what lies between them may be
//! unmapped, or another thread's.

use std::{ptr, slice};

use super::{Backend, Buffer, Call, HostMemory, Operand, Outcome, Policy};
use crate::{Result, Variant};

/// A host matrix and its copy on the card, which has no padding and no repeated rows or columns.
struct Staged {
    /// Turned so that its rows are the short way through memory, and without the repeats.
    host: Operand,
    device: Operand,
    bytes: usize,
}

impl Staged {
    fn new(matrix: Operand) -> Self {
        let stored = |count: u64, stride: u64| if stride == 0 { count.min(1) } else { count };
        let (rows, cols) = (stored(matrix.rows, matrix.row_stride), stored(matrix.cols, matrix.col_stride));
        if rows > 1 && cols > 1 && matrix.row_stride < matrix.col_stride {
            let turned = Self::new(matrix.transposed());
            return Self { device: turned.device.transposed(), ..turned };
        }
        let step = |stride: u64, dense: u64| if stride == 0 { 0 } else { dense };
        let (row_stride, col_stride) = (step(matrix.row_stride, cols), step(matrix.col_stride, 1));
        let device = Operand { address: 0, row_stride, col_stride, ..matrix };
        Self { host: Operand { rows, cols, ..matrix }, device, bytes: device.span() as usize }
    }

    fn is_dense(&self) -> bool {
        let Operand { rows, cols, row_stride, col_stride, .. } = self.host;
        (cols == 1 || col_stride == 1) && (rows == 1 || row_stride == cols)
    }

    /// Calls `copy(host, packed, bytes)` for each run of neighbouring elements.
    fn each_run(&self, packed: u64, copy: impl Fn(*mut u8, *mut u8, usize)) {
        let Operand { address, rows, cols, row_stride, col_stride, dtype } = self.host;
        let (size, run) = (dtype.size() as u64, if col_stride == 1 { cols } else { 1 });
        for row in 0..rows {
            for col in (0..cols).step_by(run as usize) {
                let host = address + (row * row_stride + col * col_stride) * size;
                copy(host as *mut u8, (packed + (row * cols + col) * size) as *mut u8, (run * size) as usize);
            }
        }
    }

    /// The host's elements must be readable.
    unsafe fn upload(&self, buffer: &mut Buffer) -> Result<()> {
        if self.is_dense() {
            // SAFETY: these bytes are all elements.
            return buffer.write(0, unsafe { slice::from_raw_parts(self.host.address as *const u8, self.bytes) });
        }
        let packed = HostMemory::new(self.bytes)?;
        // SAFETY: from elements to their places in `packed`.
        self.each_run(packed.address(), |host, packed, bytes| unsafe { ptr::copy_nonoverlapping(host, packed, bytes) });
        buffer.write(0, packed.as_slice())
    }

    /// The host's elements must be writable.
    unsafe fn download(&self, buffer: &Buffer) -> Result<()> {
        if self.is_dense() {
            // SAFETY: these bytes are all elements.
            return buffer.read(0, unsafe { slice::from_raw_parts_mut(self.host.address as *mut u8, self.bytes) });
        }
        let mut packed = HostMemory::new(self.bytes)?;
        buffer.read(0, packed.as_mut_slice())?;
        // SAFETY: from `packed` to elements.
        self.each_run(packed.address(), |host, packed, bytes| unsafe { ptr::copy_nonoverlapping(packed, host, bytes) });
        Ok(())
    }
}

impl Backend {
    /// Runs a call whose addresses are the host's.
    ///
    /// # Safety
    /// The elements of A and B must be readable, and those of C writable and used by nobody else.
    pub unsafe fn gemm_host(&self, call: &Call, variant: Variant, replan: bool) -> Result<Outcome> {
        let policy = Policy { replan, workspace: None };
        let problem = call.problem()?;
        if self.gpu().is_none() || call.c.is_empty() {
            // SAFETY: the emulator's memory is the host's, and for an empty C nothing runs.
            return unsafe { self.gemm(call, variant, &policy, None) };
        }
        // A variant that can't run is refused before anything is copied.
        self.plan(&problem, variant)?;
        let staged = [call.a, call.b, call.c].map(Staged::new);
        let [a_bytes, b_bytes] = [0, 1].map(|i| if call.reads_inputs() { staged[i].bytes } else { 0 });
        let sizes = [a_bytes, b_bytes, staged[2].bytes];
        self.require_room(sizes.iter().fold(0, |sum: u64, &bytes| sum.saturating_add(bytes as u64)))?;
        let mut buffers = [self.allocate(sizes[0])?, self.allocate(sizes[1])?, self.allocate(sizes[2])?];
        let [a, b, c] = [0, 1, 2].map(|i| Operand { address: buffers[i].address(), ..staged[i].device });
        let is_read = [call.reads_inputs(), call.reads_inputs(), call.beta != 0.0];
        // SAFETY: the caller's promise for the host's side; the buffers outlive the call, which is finished.
        unsafe {
            (0..3).filter(|&i| is_read[i]).try_for_each(|i| staged[i].upload(&mut buffers[i]))?;
            let outcome = self.gemm(&Call { a, b, c, ..*call }, variant, &policy, None)?;
            staged[2].download(&buffers[2]).map(|()| outcome)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;

    #[test]
    fn any_strides_reach_the_device_and_only_elements_come_back() {
        let strides = (0..8).flat_map(|row| (0..8).map(move |col| (row, col)));
        for ((row_stride, col_stride), (rows, cols)) in
            strides.flat_map(|s| [(1, 1), (1, 3), (3, 1), (3, 2)].map(|n| (s, n)))
        {
            let (source, mut target): (Vec<u16>, _) = ((1..=40).collect(), vec![0u16; 40]);
            let at = |address| Staged::new(Operand { address, rows, cols, row_stride, col_stride, dtype: DType::F16 });
            let (from, to) = (at(source.as_ptr() as u64), at(target.as_mut_ptr() as u64));
            let mut buffer = Buffer::Host(HostMemory::new(from.bytes).unwrap());
            // SAFETY: 40 elements cover the largest strides.
            unsafe { from.upload(&mut buffer).and_then(|()| to.download(&buffer)) }.unwrap();

            let mut expected = vec![0; 40];
            for (i, j) in (0..rows).flat_map(|i| (0..cols).map(move |j| (i, j))) {
                let (place, mut value) = ((i * row_stride + j * col_stride) as usize, [0; 2]);
                buffer
                    .read(2 * (i * from.device.row_stride + j * from.device.col_stride) as usize, &mut value)
                    .unwrap();
                assert_eq!(u16::from_ne_bytes(value), source[place], "{rows}×{cols}, {row_stride} and {col_stride}");
                expected[place] = source[place];
            }
            assert_eq!(target, expected);
        }
    }
}
