//! Which cases run: all of them, or a seeded share that suits the back end's speed.

use runtime::ops::gemm::Variant;
use runtime::{Card, DType};

use super::case::{Case, Padding, Subject};
use super::cover::{Cover, Ways};
use super::random::Dice;
use super::{grid, hard};
use crate::spec::{Layout, output_of};

named! {
    /// A family of cases.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Group {
        /// Kinds that have broken other libraries: edges, strides, alignment, NaN, α = 0, β = 0
        Hard = "hard",
        /// Several tiles each way, and each tile size ± 1
        Tiles = "tiles",
        /// Every compiled kernel, through the planner's candidates
        Kernels = "kernels",
        /// Values that are hard to keep accurate: subnormal, huge, widely spread
        Data = "data",
        /// Seeded shapes, strides and offsets
        Random = "random",
        /// The grid of tiny sizes, α and β from the reference BLAS test
        Blas = "blas",
        /// A few ragged shapes with no guards around them, for compute-sanitizer
        Ragged = "ragged",
        /// What `auto` picks for each of the other cards
        Cards = "cards",
        /// Sizes for a GPU only
        Large = "large",
        /// The cases of every operation other than a plain product
        Operations = "operations",
    }
}

/// How many cases to take.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Quick,
    Full,
}

pub struct Suite<'a> {
    pub card: &'a Card,
    pub on_gpu: bool,
    pub depth: Depth,
    pub seed: u64,
}

impl Suite<'_> {
    /// Every variant that runs on the card, with every pair of types that it takes.
    pub fn subjects(&self) -> Vec<Subject> {
        let mut subjects = Vec::new();
        for &variant in Variant::all().iter().filter(|variant| variant.runs_on(self.card)) {
            for &dtype in variant.dtypes() {
                subjects.push(Subject { variant, dtype, out_dtype: output_of(dtype) });
                subjects.push(Subject { variant, dtype, out_dtype: DType::F32 });
            }
        }
        subjects.dedup();
        subjects
    }

    pub fn cases(&self, group: Group, subjects: &[Subject]) -> Vec<Case> {
        let mut cover = Cover::new(self.by_depth([Ways::One, Ways::Pairs, Ways::All]));
        subjects.iter().flat_map(|&subject| self.cases_of(group, subject, &mut cover)).collect()
    }

    fn cases_of(&self, group: Group, subject: Subject, cover: &mut Cover) -> Vec<Case> {
        let mut dice = Dice::new(self.seed, subject);
        let usual_output = subject.out_dtype == output_of(subject.dtype);
        let splits = subject.dtype == DType::F32 && matches!(subject.variant, Variant::Split | Variant::Auto);
        let mut cases = match group {
            Group::Hard => self.share(hard::small(subject), if usual_output { [1, 1] } else { [4, 2] }, &mut dice),
            Group::Tiles => {
                let many = self.share(grid::many_tiles(subject), [if usual_output { 4 } else { 16 }, 1], &mut dice);
                [many, self.share(grid::tile_edges(subject), [61, 11], &mut dice)].concat()
            }
            Group::Kernels => self.every_kernel(subject, cover),
            Group::Data => self.share(hard::data(subject, [37, 70, 200]), [if splits { 1 } else { 9 }, 1], &mut dice),
            Group::Random => {
                let (count, largest) = self.by_depth([(4, 96), (24, 400), (200, if self.on_gpu { 600 } else { 144 })]);
                (0..count).map(|_| dice.case(subject, largest)).collect()
            }
            Group::Blas => self.share(grid::blas(subject), [997, 397], &mut dice),
            Group::Ragged => self.share(grid::ragged(subject), [4, 1], &mut dice),
            Group::Cards => self.share(other_cards(subject), [2, 1], &mut dice),
            Group::Operations => Vec::new(),
            Group::Large if !self.on_gpu => Vec::new(),
            Group::Large => {
                let mut cases = self.share(hard::large(subject), [1, if usual_output { 1 } else { 5 }], &mut dice);
                if self.depth == Depth::Full || usual_output && subject.variant.needs() == "sm_90a" {
                    cases.extend(hard::largest(subject));
                }
                if splits {
                    cases.extend(hard::data(subject, [1100, 1300, 1030]));
                }
                cases
            }
        };
        cases.iter_mut().for_each(|case| case.seed = case.seed.wrapping_add(self.seed));
        cases
    }

    /// The first for a quick run on the emulator, the second for one on a GPU, the third for a full run.
    fn by_depth<T: Copy>(&self, [emulator, gpu, full]: [T; 3]) -> T {
        match self.depth {
            Depth::Quick if self.on_gpu => gpu,
            Depth::Quick => emulator,
            Depth::Full => full,
        }
    }

    /// In a quick run, one case in so many on the emulator and on a GPU.
    fn share(&self, cases: Vec<Case>, [emulator, gpu]: [usize; 2], dice: &mut Dice) -> Vec<Case> {
        let step = self.by_depth([emulator, gpu, 1]);
        cases.into_iter().skip(dice.below(step as u64) as usize).step_by(step).collect()
    }

    /// Some kernels are planned only for other cards.
    fn every_kernel(&self, subject: Subject, cover: &mut Cover) -> Vec<Case> {
        let mut cases = cover.cases(subject, self.card);
        let others = Card::targets().filter_map(|target| Card::named(&target).ok());
        for other in others.filter(|other| subject.variant == Variant::Auto && other.arch < self.card.arch) {
            let found = cover.cases(subject, &Card { sms: self.sms_as(&other), ..other.clone() });
            cases.extend(found.into_iter().map(|case| Case { target: Some(other.target()), ..case }));
        }
        cases
    }

    /// A GPU that plans for another card keeps its own SMs.
    fn sms_as(&self, other: &Card) -> u32 {
        if self.on_gpu { self.card.sms } else { other.sms }
    }
}

fn other_cards(subject: Subject) -> Vec<Case> {
    if subject.variant != Variant::Auto {
        return Vec::new();
    }
    let shapes = [([70, 137, 75], Padding::Aligned), ([3, 90, 300], Padding::None), ([35, 79, 19], Padding::Odd)];
    let mut cases = Vec::new();
    for (turn, target) in Card::targets().enumerate() {
        let case = |((shape, padding), step)| {
            let plain = Case::new(subject, shape, Layout::ALL[(turn + step) % 4], padding);
            Case { target: Some(target.clone()), ..plain.scaled(1.0, step as f32) }
        };
        cases.extend(shapes.into_iter().zip(0..).map(case));
    }
    cases
}
