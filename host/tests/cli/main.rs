//! Tests that run the `oxgemm` binary, a module per command.

mod general;
mod job;
mod list;
mod multiply;
mod plan;
mod selftest;
mod support;
