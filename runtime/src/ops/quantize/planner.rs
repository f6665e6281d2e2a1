//! One launch if a team of threads can hold a block. Otherwise: each cell's maximum, the scales, and then the values.

use kernels_gpu::Kernel;
use kernels_gpu::device::Global;
use kernels_gpu::gemm::fp8::Format;
use kernels_gpu::gemm::fp8::quantize::{self, Array, COLUMNS, Cut, PIECE, PIECES, Pass, Quantize, THREADS};
use kernels_gpu::layout::Divisor;

use super::{Call, Problem};
use crate::op::{Effort, Kind, Plannable, Tensor};
use crate::plan::{Arguments, Launch, Plan, Role, Setting};
use crate::{Card, DType, Error, Result};

/// A tensor of four axes at an operand's address, or else at its own offset into the scratch memory.
#[derive(Clone, Copy)]
struct Placed {
    operand: Option<usize>,
    tensor: Tensor,
}

impl Placed {
    fn strides(&self) -> [u64; 4] {
        self.tensor.steps().map(|step| step.wrapping_mul(self.tensor.kind.size() as u64))
    }

    fn bind(&self, arguments: &Arguments) -> Array {
        let address = self.operand.map_or(arguments.scratch + self.tensor.address, |place| arguments.address(place));
        Array { data: Global::new(address), strides: self.strides() }
    }

    /// Whether each piece can be taken at once, if all start at multiples of their length.
    fn has_whole_pieces(&self) -> bool {
        let ([a, b, c, last], size) = (self.strides(), self.tensor.kind.size() as u64);
        last == size && (self.tensor.address | a | b | c).is_multiple_of((size * u64::from(PIECE)).min(16))
    }
}

fn kernel(by_columns: bool, card: &Card) -> &'static Kernel<Quantize> {
    match (by_columns, card.has(90)) {
        (false, false) => &quantize::BLOCKS,
        (true, false) => &quantize::BY_COLUMNS,
        (false, true) => &quantize::BLOCKS_SM90,
        (true, true) => &quantize::BY_COLUMNS_SM90,
    }
}

/// The threads that hold a cell.
struct Team {
    /// How many lie above each other, and how many side by side. Both are powers of two.
    sides: [u32; 2],
    /// The rows and columns from one of a thread's pieces to the next.
    pace: [u32; 2],
}

impl Team {
    fn of([rows, cols]: [u32; 2], by_columns: bool) -> Self {
        let across = cols.div_ceil(PIECE);
        if rows == 1 && !by_columns {
            let across = across.div_ceil(PIECES).next_power_of_two();
            Self { sides: [1, across], pace: [0, across * PIECE] }
        } else {
            let down = rows.div_ceil(PIECES).next_power_of_two();
            Self { sides: [down, across.next_power_of_two()], pace: [down, 0] }
        }
    }

    fn threads(&self) -> u64 {
        u64::from(self.sides[0]) * u64::from(self.sides[1])
    }
}

/// Some blocks, cut into cells.
#[derive(Clone, Copy)]
struct Cells {
    x: Placed,
    cuts: [Cut; 2],
    by_columns: bool,
}

impl Cells {
    fn new(x: Placed, block: [u32; 2], by_columns: bool, card: &Card) -> Self {
        let block = if by_columns { [block[0], COLUMNS] } else { block };
        let across = block[1].div_ceil(PIECE);
        // Otherwise small teams, which keep an SM busier than one large one, whose threads all wait at the same time.
        let cell = if Team::of(block, by_columns).threads() <= kernel(by_columns, card).info.needs.threads.into() {
            block
        } else if block[0] < 32 && across > 32 {
            [1, block[1].min(THREADS * PIECES * PIECE)]
        } else {
            let across = across.min(32).next_power_of_two();
            [block[0].min(THREADS * PIECES / across), block[1].min(across * PIECE)]
        };
        let cuts = [0, 1].map(|side| {
            let (extent, block, cell) = (x.tensor.extents()[2 + side] as u32, block[side], cell[side]);
            let parts = block.div_ceil(cell);
            Cut { cells: Divisor::new(extent.div_ceil(block) * parts), parts: Divisor::new(parts), extent, block, cell }
        });
        Self { x, cuts, by_columns }
    }

    fn parts(&self) -> [u32; 2] {
        self.cuts.map(|cut| cut.parts.get())
    }

    /// The shape of an array that has a maximum for each cell, or for each of its columns.
    fn maxima(&self) -> [u64; 4] {
        let ([outer, inner, _, cols], [down, across]) = (self.x.tensor.extents(), self.cuts.map(|cut| cut.cells.get()));
        [outer, inner, down.into(), if self.by_columns { cols } else { across.into() }]
    }

    fn push(&self, plan: &mut Plan, pass: Pass, [values, scales]: [Placed; 2], card: &Card) -> Result<()> {
        let (Self { x, cuts, by_columns }, [outer, inner, rows, cols]) = (*self, self.x.tensor.extents());
        let cells = cuts.iter().fold(outer * inner, |all, cut| all.saturating_mul(cut.cells.get().into()));
        let too_many = || Error::input(format!("x has {cells} blocks, but one call takes fewer than 2³¹; divide it"));
        let cells = u32::try_from(cells).ok().filter(|&cells| cells < 1 << 31).ok_or_else(too_many)?;
        let Team { sides: [down, across], pace } = Team::of(cuts.map(|cut| cut.cell), by_columns);
        let team = down * across;
        let threads = team.max(THREADS);
        let kernel = kernel(by_columns, card);
        let are_whole = (cuts[1].extent | cuts[1].block).is_multiple_of(PIECE);
        let [reads_pieces, writes_pieces] = [x, values].map(|placed| are_whole && placed.has_whole_pieces());
        let dtype = if let Kind::Float(dtype) = x.tensor.kind { dtype } else { DType::F32 };
        let format = if values.tensor.kind == Kind::E4m3 { Format::E4m3 } else { Format::E5m2 };
        let (inner, across_bits, team_bits) = (Divisor::new(inner as u32), across.ilog2(), team.ilog2());
        let launch = Launch::of(kernel, [cells.div_ceil(threads / team), 1, 1], move |arguments| {
            let [x, values, scales] = [x, values, scales].map(|placed| placed.bind(arguments));
            Ok(Quantize {
                x,
                values,
                scales,
                cuts,
                inner,
                pace,
                across_bits,
                cells,
                team_bits,
                dtype,
                format,
                pass,
                reads_pieces,
                writes_pieces,
            })
        });
        let writes = matches!(pass, Pass::Whole | Pass::Values);
        let launch = launch.with_block([threads, 1, 1]).overlapping().set(!reads_pieces, Setting::On("one-by-one"));
        let elements = [outer, inner.get().into(), rows, cols].map(|extent| extent as f64).iter().product::<f64>();
        let us = 2.0 + card.transfer_us(elements * (dtype.size() + usize::from(writes)) as f64);
        plan.push(launch.in_role(if writes { Role::Main } else { Role::Prepare }), us);
        Ok(())
    }
}

impl Plannable for Problem {
    type Op = Call;
    type Variant = ();

    fn example(&self) -> Call {
        self.0
    }

    fn plans(&self, (): (), card: &Card, _: bool) -> Result<Vec<Plan>> {
        let Call { x, values, scales, block } = self.0;
        if x.extents().contains(&0) {
            return Ok(vec![Plan::new("nothing")]);
        }
        // Pieces should run the way that memory does.
        let ([.., rows, cols], [.., row_stride, col_stride]) = (x.extents(), x.steps());
        let is_turned = rows > 1 && (cols == 1 || (1..col_stride).contains(&row_stride));
        let [x, values, scales] = [(0, x), (1, values), (2, scales)].map(|(place, tensor)| Placed {
            operand: Some(place),
            tensor: if is_turned { tensor.t() } else { tensor },
        });
        let block = if is_turned { [block[1], block[0]] } else { block }.map(|side| side as u32);
        let by_columns = block[1] == 1 && x.tensor.extents()[3] > 1;

        let (mut plan, all) = (Plan::default(), Cells::new(x, block, by_columns, card));
        if all.parts() == [1, 1] {
            all.push(&mut plan, Pass::Whole, [values, scales], card)?;
        } else {
            let mut cells = all;
            while cells.parts() != [1, 1] {
                let offset = plan.reserve(cells.maxima().into_iter().fold(4, u64::saturating_mul));
                let maxima = Placed { operand: None, tensor: Tensor::dense(offset, Kind::F32, &cells.maxima())? };
                cells.push(&mut plan, Pass::Maxima, [values, maxima], card)?;
                cells = Cells::new(maxima, cells.parts(), by_columns, card);
            }
            cells.push(&mut plan, Pass::Scales, [values, scales], card)?;
            all.push(&mut plan, Pass::Values, [values, scales], card)?;
        }
        let (name, passes) = (plan.launches[0].kernel.name, plan.launches.len());
        plan.label = if passes == 1 { name.into() } else { format!("{name} in {passes} passes") };
        Ok(vec![plan])
    }

    fn effort(&self, plan: &Plan) -> Effort {
        let threads = |launch: &Launch| f64::from(launch.grid[0]) * f64::from(launch.block[0]);
        let threads: f64 = plan.launches.iter().map(threads).sum();
        Effort { seconds: threads * 5e-6, most_instructions: (threads * 1e4) as u64 }
    }

    fn sizes(&self) -> String {
        self.0.x.shape().iter().map(u64::to_string).collect::<Vec<_>>().join("x")
    }
}
