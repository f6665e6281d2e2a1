//! From a product and a card to lists of launches, by arithmetic alone.

mod bindings;
mod blocks;
mod constants;
pub(super) mod hopper;
pub(super) mod ladder;
mod model;
pub(super) mod passes;
mod problem;
mod short;
pub(super) mod simt;
mod view;

pub use self::bindings::{Bindings, TensorSpec};
pub use self::model::Model;
pub use self::passes::{Partials, scale};
pub use self::problem::{Problem, Storage};
pub use self::view::{Place, Product, View};
use crate::Card;
use crate::plan::{Launch, Plan};

/// Every way in which a variant can compute a product on a card. No size is zero, and α is not.
pub type Planner = fn(&Product, &Card) -> Vec<Plan>;
