//! Compiles src/lib.rs to PTX whenever it changes.
fn main() {
    ptx_builder::PtxBuilder::new(".").embed();
}
