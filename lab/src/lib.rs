//! Checks, times, explains and reports what the runtime runs. The command line is a thin layer over this.

#![allow(missing_docs, reason = "only `host` uses this crate")]
#![warn(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a closed pipe; see `output`")]

#[macro_use]
pub mod output;
#[macro_use]
pub mod named;

pub mod bench;
pub mod chart;
pub mod conformance;
pub mod explain;
pub mod files;
pub mod launch;
pub mod measure;
pub mod mirror;
pub mod numbers;
pub mod nvtx;
pub mod ops;
pub mod output_file;
pub mod primitives;
pub mod profile;
pub mod report;
pub mod results;
pub mod spec;
pub mod status;
pub mod timeline;
