//! The `oxgemm` command.

fn main() {}
