//! The epilogue of a program that has its own.

use std::sync::{PoisonError, RwLock};

use anyhow::{Context, Result, ensure};
use kernels_gpu::epilogue::{Element, Span};
use runtime::op::Tensor;
use runtime::ops::linear::{Call, OwnEpilogue};

use crate::ops::Settings;

static ADOPTED: RwLock<Option<OwnEpilogue>> = RwLock::new(None);

/// From now on `linear:own` has this epilogue, and so have the operation's cases.
pub fn adopt(epilogue: OwnEpilogue) {
    *ADOPTED.write().unwrap_or_else(PoisonError::into_inner) = Some(epilogue);
}

fn adopted() -> Option<OwnEpilogue> {
    *ADOPTED.read().unwrap_or_else(PoisonError::into_inner)
}

/// The built-in epilogue's cases, or the same shapes and layouts with the adopted one.
pub fn cases(built_in: Vec<String>) -> Vec<String> {
    let is_ours =
        |word: &&str| ["bias", "activation", "residual", "in_place", "keep"].iter().any(|key| word.starts_with(key));
    let own = |case: &String| {
        case.split(',').filter(|word| !is_ours(word)).fold("own".to_owned(), |all, word| all + "," + word)
    };
    if adopted().is_some() { built_in.iter().map(own).collect() } else { built_in }
}

#[derive(Clone, Copy)]
pub struct Own {
    epilogue: OwnEpilogue,
    scalars: [f32; 4],
}

impl Own {
    pub fn read(settings: &mut Settings) -> Result<Option<Self>> {
        if !settings.flag("own")? {
            return Ok(None);
        }
        let epilogue = adopted().context("`own` needs a program with an epilogue of its own: see docs/layers.md")?;
        let given: Vec<f32> = settings.list("scalars")?.unwrap_or_default();
        ensure!(given.len() <= 4, "an epilogue has four scalars, not {}", given.len());
        Ok(Some(Self { epilogue, scalars: std::array::from_fn(|i| given.get(i).copied().unwrap_or(1.0)) }))
    }

    /// The call with this epilogue, whose operands are laid out like these.
    pub fn apply(self, call: Call, [of_rows, of_columns]: [Tensor; 2], matrix: Tensor) -> Call {
        let tensor = |span: &Span| match span {
            Span::Rows => of_rows,
            Span::Columns => of_columns,
            _ => matrix,
        };
        call.epilogue(
            self.epilogue,
            &self.epilogue.kernels().operands.iter().map(tensor).collect::<Vec<_>>(),
            self.scalars,
        )
    }

    /// Its function on the host, as the check takes it.
    pub fn reference(
        self,
        held: &[Option<cpu_ref::tensor::Tensor>],
    ) -> impl Fn([f64; 2], [usize; 2]) -> [f64; 2] + Sync {
        let kernels = self.epilogue.kernels();
        move |[sum, up], [row, col]| {
            let mut element = Element::default();
            (element.sum, element.up, element.scalars) = (sum as f32, up as f32, self.scalars);
            (element.row, element.col) = (row as u32, col as u32);
            for ((value, span), held) in element.operands.iter_mut().zip(kernels.operands).zip(held.iter().flatten()) {
                *value = held.get([0, 0, row, if *span == Span::Rows { row } else { col }]);
            }
            let terms = sum.abs() + element.operands.iter().map(|value| f64::from(value.abs())).sum::<f64>();
            [(kernels.apply)(element).into(), terms * up.abs().max(1.0)]
        }
    }
}
