//! Tests that span the workspace's crates.

#[cfg(test)]
mod removed_syncs;
