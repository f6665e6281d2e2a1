//! A launch's [`Arguments`] under the names that they have in a product.

use driver::{MapType, TensorMapSpec};
use kernels_gpu::Kernel;
use kernels_gpu::device::tma::TensorMap;

use super::Place;
use crate::plan::{Arguments, Launch, Params, Plan};
use crate::{DType, Error, Result};

/// What a plan leaves open until it runs.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    /// The address of A's first element.
    pub a: u64,
    /// The same for B.
    pub b: u64,
    /// The same for C.
    pub c: u64,
    /// The address of the plan's scratch memory.
    pub scratch: u64,
    /// α.
    pub alpha: f32,
    /// β.
    pub beta: f32,
    /// Makes a tensor map in the back end's own form.
    pub encode: &'a dyn Fn(&TensorSpec) -> Result<TensorMap>,
}

/// A two-dimensional tensor map with the 128-byte swizzle, which reads zeros out of bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorSpec {
    /// A multiple of 16.
    pub address: u64,
    /// `Tf32` makes loads round to tf32.
    pub dtype: DType,
    /// Elements in a stored row, and rows.
    pub size: [u32; 2],
    /// Bytes from one row to the next: a multiple of 16, below 2⁴⁰.
    pub row_bytes: u64,
    /// The same two for a box. Its rows are 128 bytes.
    pub box_size: [u32; 2],
}

/// The types that both kinds of map can hold.
const MAP_TYPES: [(DType, MapType); 4] = [
    (DType::F32, MapType::F32),
    (DType::Tf32, MapType::Tf32),
    (DType::F16, MapType::F16),
    (DType::Bf16, MapType::Bf16),
];

impl TensorSpec {
    fn of_any_rank(&self) -> Result<TensorMapSpec> {
        let found = MAP_TYPES.iter().find(|(dtype, _)| *dtype == self.dtype);
        let &(_, element) = found.ok_or_else(|| Error::input(format!("a tensor map can't hold {}", self.dtype)))?;
        Ok(TensorMapSpec::new(self.address, element, self.size.map(u64::from), &[self.row_bytes], self.box_size))
    }

    fn of(map: &TensorMapSpec) -> Result<Self> {
        let found = MAP_TYPES.iter().find(|(_, element)| *element == map.element && map.rank == 2);
        let &(dtype, _) = found.ok_or_else(|| Error::input("this launch is not part of a product of two matrices"))?;
        let (size, box_size) = ([map.size[0] as u32, map.size[1] as u32], [map.box_size[0], map.box_size[1]]);
        Ok(Self { address: map.address, dtype, size, row_bytes: map.stride_bytes[0], box_size })
    }
}

/// Calls `make` with `arguments` as a product sees them. A launch outside a product sees zeros.
#[inline]
fn with_bindings<T>(arguments: &Arguments, make: impl FnOnce(&Bindings) -> T) -> T {
    let ([a, b, c], [alpha, beta, ..]) = ([0, 1, 2].map(|place| arguments.address(place)), arguments.scalars);
    let encode = &|spec: &TensorSpec| arguments.tensor_map(&spec.of_any_rank()?);
    make(&Bindings { a, b, c, scratch: arguments.scratch, alpha, beta, encode })
}

impl Launch {
    /// A launch with the threads and shared memory that the kernel states, and no clusters.
    pub fn new<P: Copy>(
        kernel: &'static Kernel<P>,
        grid: [u32; 3],
        params: impl Fn(&Bindings) -> P + Send + Sync + 'static,
    ) -> Self {
        Self::try_new(kernel, grid, move |bindings| Ok(params(bindings)))
    }

    /// The same, for a parameter that can fail to be made, as a tensor map can.
    pub fn try_new<P: Copy>(
        kernel: &'static Kernel<P>,
        grid: [u32; 3],
        params: impl Fn(&Bindings) -> Result<P> + Send + Sync + 'static,
    ) -> Self {
        Self::of(kernel, grid, move |arguments| with_bindings(arguments, &params))
    }

    /// The parameter for one call.
    pub fn params(&self, bindings: &Bindings) -> Result<Params> {
        let Bindings { a, b, c, scratch, alpha, beta, encode } = *bindings;
        let encode = &|map: &TensorMapSpec| encode(&TensorSpec::of(map)?).map(|map| map.0);
        let mut params = Params::unset();
        self.bind(&Arguments::new([a, b, c], [alpha, beta, 0.0, 0.0], scratch, encode), &mut params).map(|()| params)
    }
}

impl Plan {
    /// Sets `bytes` of scratch memory aside.
    pub fn scratch(&mut self, bytes: u64) -> Place {
        Place::Scratch(self.reserve(bytes))
    }
}
