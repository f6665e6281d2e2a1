//! A conformance case of any operation.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use runtime::Card;
use runtime::backend::Backend;
use runtime::plan::Plan;

use super::Case;
use super::trial::Inputs;
use crate::ops::{Job, Operation};

#[derive(Clone)]
pub enum AnyCase {
    Product(Case),
    Operation(Job),
}

/// Runs a case's kernels, and gives what judges their result. Only the first step needs the card.
pub type Prepared<'a> = Box<dyn FnOnce() -> Result<Judge<'a>> + 'a>;
pub type Judge<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

impl AnyCase {
    /// The variant of a plain product, or else the operation.
    pub fn subject(&self) -> &'static str {
        match self {
            Self::Product(case) => case.subject.variant.name(),
            Self::Operation(job) => job.operation.name,
        }
    }

    /// The card to plan for, if not the back end's own.
    pub fn target(&self) -> Option<&String> {
        match self {
            Self::Product(Case { target, .. }) | Self::Operation(Job { target, .. }) => target.as_ref(),
        }
    }

    pub fn set_target(&mut self, to: &str) {
        match self {
            Self::Product(Case { target, .. }) | Self::Operation(Job { target, .. }) => *target = Some(to.into()),
        }
    }

    /// Leaves out the guards.
    pub fn tighten(&mut self) {
        match self {
            Self::Product(Case { tight, .. }) | Self::Operation(Job { tight, .. }) => *tight = true,
        }
    }

    pub fn plan(&self, card: &Card) -> Result<Plan> {
        match self {
            Self::Product(case) => case.plan(card),
            Self::Operation(job) => job.plan(card),
        }
    }

    /// Refuses a case that can't be planned, or is too large.
    pub fn admit(&self, backend: &Backend) -> Result<()> {
        let plan = self.plan(backend.card())?;
        match self {
            Self::Product(case) => Ok(backend.admit(&case.problem()?, &plan)?),
            Self::Operation(job) => job.admit(backend, &plan),
        }
    }

    /// Makes the inputs, as far as that needs no card.
    pub fn prepare<'a>(&'a self, plan: &'a Plan, backend: &'a Backend) -> Result<Prepared<'a>> {
        Ok(match self {
            Self::Product(case) => {
                let inputs = Inputs::of(case)?;
                Box::new(move || {
                    let result = inputs.multiply(case, plan, backend)?;
                    Ok(Box::new(move || inputs.conclude(case, &result, backend)))
                })
            }
            // Some inputs are another call's results.
            Self::Operation(job) => Box::new(move || {
                job.admit(backend, plan)?;
                let data = job.data(backend)?;
                let outputs = job.run(backend, plan, &data)?;
                Ok(Box::new(move || job.judge(&data, &outputs)))
            }),
        })
    }
}

impl FromStr for AnyCase {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let case = match Operation::of_text(text) {
            Some(_) => text.parse().map(Self::Operation),
            None => text.parse().map(Self::Product),
        };
        // An option's parser shows no causes.
        case.or_else(|error| bail!("{error:#}"))
    }
}

impl fmt::Display for AnyCase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Product(case) => case.fmt(f),
            Self::Operation(job) => job.fmt(f),
        }
    }
}
