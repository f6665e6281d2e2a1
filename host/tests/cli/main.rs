//! Tests that run the `oxgemm` binary, a module per command.

mod general;
mod job;
mod support;
