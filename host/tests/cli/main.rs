//! Tests that run the `oxgemm` binary, a module per command.

mod bench;
mod doctor;
mod emulate;
mod explain;
mod general;
mod job;
mod launch;
mod list;
mod machines;
mod multiply;
mod new;
mod operations;
mod plan;
mod primitives;
mod profile;
mod ptx;
mod released;
mod report;
mod run;
mod selftest;
mod support;
mod timeline;
mod timing;
