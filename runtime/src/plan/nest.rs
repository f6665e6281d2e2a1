//! One operation's plan as a part of another's.

use super::{Arguments, Launch, Params, Plan, Scalars};

impl Plan {
    /// Appends the launches of a plan that takes these scalars, and operands whose addresses follow from this plan's.
    /// Returns how far into this plan's scratch memory its own lies.
    pub(crate) fn nest<const N: usize>(
        &mut self,
        inner: Self,
        scalars: Scalars,
        addresses: impl Fn(&Arguments) -> [u64; N] + Copy + Send + Sync + 'static,
    ) -> u64 {
        let offset = self.reserve(inner.scratch_bytes);
        for launch in inner.launches {
            let (bind, us) = (launch.binder, launch.estimate_us);
            let binder = Box::new(move |outer: &Arguments, params: &mut Params| {
                bind(&Arguments::new(addresses(outer), scalars, outer.scratch + offset, outer.encode), params)
            });
            self.push(Launch { binder, ..launch }, us);
        }
        offset
    }
}
