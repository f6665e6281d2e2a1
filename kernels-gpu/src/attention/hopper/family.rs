//! The kernels that are compiled from these sources, by type and rising head size.

use super::Hopper;
use super::backward::backward;
use super::forward::forward;
use super::passes::PATCH_BYTES;
use super::pipeline::Shape;
use super::queries::queries;
use super::ring::Stages;
use crate::attention::Member;
use crate::attention::fixed::fixed;
use crate::device::float::DType;
use crate::kernel;

/// `stages` are the buffers for a tile's own rows, and those for its steps.
impl Shape {
    /// A buffer of either kind holds so many `panels`.
    const fn new(size: u32, [rows, step]: [u32; 2], stages: [u32; 2], panels: [u32; 2]) -> Self {
        let own = Stages { count: stages[0], bytes: panels[0] * rows * size * 2 };
        let steps = Stages { count: stages[1], bytes: panels[1] * step * size * 2 };
        let rings = [own, steps, Stages { count: 0, bytes: 0 }];
        Self {
            dtype: DType::F16,
            size,
            consumers: rows / 64,
            step,
            rings,
            spare_bytes: 0,
            holds_queries: false,
            hides_keys: false,
            roomy_producer: false,
        }
    }

    const fn forward(size: u32, tile: [u32; 2], stages: [u32; 2]) -> Self {
        Self::new(size, tile, stages, [1, 1])
    }

    const fn holding_queries(self) -> Self {
        Self { holds_queries: true, ..self }
    }

    const fn hiding_keys(self) -> Self {
        Self { hides_keys: true, ..self }
    }

    const fn staging_output(self) -> Self {
        Self { spare_bytes: self.rows() * self.size * 2, ..self }
    }

    /// Each query of a stage also has two numbers.
    const fn keys(size: u32, step: u32, stages: [u32; 2]) -> Self {
        Self { spare_bytes: stages[1] * step * 8, ..Self::new(size, [128, step], stages, [2, 2]) }
    }

    const fn with_d_q(mut self) -> Self {
        self.rings[2] = Stages { count: 2, bytes: self.rows() * self.step * 2 };
        Self { spare_bytes: self.spare_bytes + 8 * PATCH_BYTES, ..self }
    }

    const fn queries(size: u32, stages: [u32; 2]) -> Self {
        Self { roomy_producer: true, ..Self::new(size, [128, 128], stages, [2, 1]) }
    }
}

macro_rules! member {
    ($body:ident, $type:ident, $name:expr, $shape:expr) => {{
        const SHAPE: Shape = Shape { dtype: DType::$type, ..$shape };
        kernel! {
            static KERNEL: Kernel<Hopper> =
                |p| $body::<{ SHAPE.step as usize / 2 }, { SHAPE.size as usize / 2 }>(fixed!(Shape, SHAPE), p),
                $name, SHAPE.needs()
        }
        Member { dtype: SHAPE.dtype, size: SHAPE.size, tile: [SHAPE.rows(), SHAPE.step], kernel: &KERNEL }
    }};
}

macro_rules! family {
    ($(#[$doc:meta] $family:ident = $body:ident, $stem:literal { $($name:literal: $shape:expr;)* })*) => {$(
        #[$doc]
        pub static $family: &[Member<Hopper>] = &[$(
            member!($body, F16, concat!("attention_hopper_", $stem, "_f16_", $name), $shape),
            member!($body, Bf16, concat!("attention_hopper_", $stem, "_bf16_", $name), $shape),
        )*];
    )*};
}

family! {
    /// The output.
    FORWARD = forward, "forward" {
        "64": Shape::forward(64, [128, 128], [1, 8]).holding_queries().staging_output().hiding_keys();
        // At this size the softmax takes longer than the products, and a third consumer fills the gaps.
        "64_tall": Shape::forward(64, [192, 128], [2, 8]).staging_output();
        "128": Shape::forward(128, [128, 128], [1, 5]).holding_queries().staging_output();
        "256": Shape::forward(256, [128, 64], [1, 5]);
    }
    /// dK and dV, and sums for dQ.
    BACKWARD = backward, "backward" {
        "64": Shape::keys(64, 128, [2, 2]).with_d_q().hiding_keys();
        "128": Shape::keys(128, 64, [1, 3]).with_d_q();
    }
    /// dK and dV alone.
    BACKWARD_KEYS = backward, "keys" {
        "64": Shape::keys(64, 128, [2, 4]).hiding_keys();
        "128": Shape::keys(128, 64, [2, 3]);
    }
    /// dQ alone.
    BACKWARD_QUERIES = queries, "queries" {
        "64": Shape::queries(64, [2, 8]).hiding_keys();
        "128": Shape::queries(128, [1, 5]);
    }
}
