//! The f64 reference product and the check that results must pass.
