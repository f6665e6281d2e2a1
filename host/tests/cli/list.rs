//! `oxgemm list`.

use serde_json::json;

use crate::support::{Outcome, Sandbox, oxgemm};

#[test]
fn variants_and_where_they_run() {
    let listed = oxgemm("list --json --target sm_80").json();
    let variant = |name: &str| listed["variants"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(listed["format"], 1);
    assert_eq!(variant("mma")["dtypes"], json!(["f16", "bf16", "tf32"]));
    assert_eq!(["mma", "hopper", "auto"].map(|name| variant(name)["runs"] == true), [true, false, true]);

    let table = oxgemm("list --target sm_120").ok().stdout;
    assert!(table.lines().any(|row| row.starts_with("split") && row.contains(" no ")), "{table}");
    oxgemm("list --target sm_61").fails(2, "sm_70, sm_75");
}

#[test]
fn it_works_with_no_card_and_says_why_it_emulates() {
    let sandbox = Sandbox::new();
    let without_card = |line| Outcome::of(sandbox.command(line).env("CUDA_VISIBLE_DEVICES", ""));
    let notes = without_card("list --backend auto").ok().stderr;
    assert!(notes.starts_with("note: using the emulator, because") && notes.lines().count() == 1, "{notes}");
    without_card("list --backend gpu").fails(3, "error: ");
}
