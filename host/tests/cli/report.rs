use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
    files.sort();
    files
}

/// A file of the kept run.
fn kept(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(root().join("docs/results").join(name)).unwrap()).unwrap()
}

/// The page for these files, and what was said on stderr.
fn page_of(files: &[Value]) -> (String, String) {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("report -o page.html");
    for (index, file) in files.iter().enumerate() {
        sandbox.write(&format!("{index}.json"), file.to_string());
        command.arg(format!("{index}.json"));
    }
    let stderr = Outcome::of(&mut command).ok().stderr;
    (sandbox.read("page.html"), stderr)
}

/// When this fails, run `docs/results/measure.sh docs`.
#[test]
fn the_docs_show_the_kept_run() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("report --check");
    command
        .args(files_in("docs/results", "json"))
        .arg("--update")
        .args(files_in(".", "md"))
        .args(files_in("docs", "md"));
    Outcome::of(&mut command).ok();
}

#[test]
fn errors_have_a_column_for_each_type_whatever_the_data() {
    let (page, _) = page_of(&[kept("accuracy.json")]);
    assert!(page.contains(">bf16</th>") && !page.contains(" data</th>"));
}

#[test]
fn runs_under_other_conditions_are_kept_apart() {
    for (place, value, title) in [
        ("/settings/beta", json!(1), ", α 1, β 1</h2>"),
        ("/settings/cache", json!("hot"), ", hot cache</h2>"),
        ("/machine/target", json!("sm_80"), ", planned for sm_80</h2>"),
    ] {
        let mut other = kept("ladder.json");
        *other.pointer_mut(place).unwrap() = value;
        let (page, _) = page_of(&[kept("ladder.json"), other]);
        assert_eq!((page.matches("<article>").count(), page.matches(title).count()), (2, 1), "{place}");
    }
}

#[test]
fn the_kept_run_fills_the_page_which_loads_nothing() {
    let names = files_in("docs/results", "json");
    let (page, _) = page_of(&names.iter().map(|path| kept(path.to_str().unwrap())).collect::<Vec<_>>());
    for heading in
        ["The ladder", "Roofline", "Counters", "Speed by size", "Against cuBLAS", "Error against speed", "Latency"]
    {
        assert!(page.contains(&format!("<h3>{heading}</h3>")), "no section {heading}");
    }
    for unwanted in ["<script", "<link", "src=", "url("] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
    assert_eq!(page.matches("<article>").count(), 2, "an H100 and an H200");
}

#[test]
fn a_profile_gives_a_roofline_at_each_level_of_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("raw.csv", include_str!("../data/profilers/ladder-h100.csv"));
    let profile = sandbox.run("profile --import raw.csv --json").json();
    // `naive` keeps L1 98.56% busy for 275.2 ms, and 132 SMs serve 128 bytes a cycle at 1.98 GHz.
    let l1_bytes = profile["results"][0]["launches"][0]["l1_traffic"]["bytes"].as_f64().unwrap();
    assert!((l1_bytes / 9.073e12 - 1.0).abs() < 1e-3, "{l1_bytes}");
    let (page, _) = page_of(&[profile]);
    for level in ["DRAM", "L2", "L1"] {
        assert!(page.contains(&format!("FLOP per byte of {level} traffic")), "{level}");
    }
}

#[test]
fn a_stale_page_fails_the_check_until_it_is_updated() {
    let sandbox = Sandbox::new();
    sandbox.write("l.json", kept("ladder.json").to_string());
    sandbox.write("a.md", "mine\n<!-- results:ladder-chart -->\nold\n<!-- /results -->\n");
    sandbox.run("report l.json --update a.md --check").fails(1, "a.md");
    sandbox.run("report l.json --update a.md").ok();
    assert!(
        sandbox.read("a.md").contains("](ladder-chart.svg)") && sandbox.read("ladder-chart.svg").contains("coalesced")
    );
    sandbox.run("report l.json --update a.md --check").ok();
    sandbox.write("other.json", kept("ladder.json").to_string().replace("H100", "H800"));
    sandbox.run("report l.json other.json --update a.md").fails(2, "a figure takes the results of one card");
    sandbox.write("b.md", "\n<!-- results:leader -->\n<!-- /results -->\n");
    sandbox.run("report l.json --update b.md").fails(2, "line 2: there is no figure \"leader\"");
}

#[test]
fn parts_of_an_array_merge_by_card_and_gaps_are_named() {
    let part = |card: &str, index: usize| {
        let mut file = kept("ladder.json");
        file["results"] = json!([file["results"][index - 1]]);
        file["machine"]["device"] = json!(card);
        (file["shard"], file["group"]) = (json!({"index": index, "count": 3}), json!(card));
        file["groups"] = json!(["A100", "H100", "V100"]);
        file
    };
    let mut files = vec![part("A100", 1), part("H100", 1), part("A100", 2), part("H100", 3), part("A100", 3)];
    let (page, notes) = page_of(&files);
    assert_eq!(page.matches("<article>").count(), 2);
    assert_eq!(notes, "note: missing: every part for V100\nnote: missing: part 2 of 3 for H100\n");
    assert!(page.contains("missing: part 2 of 3 for H100"));

    files.extend([part("H100", 2), part("V100", 1), part("V100", 2), part("V100", 3)]);
    assert_eq!(page_of(&files).1, "");
    files[0]["pending"] = files[1]["results"].clone();
    assert!(page_of(&files).1.contains("0.json is unfinished, missing 1 of its cases"));
}

#[test]
fn a_wrong_result_is_listed_and_never_charted() {
    let mut file = kept("ladder.json");
    let tiled = file["results"].as_array_mut().unwrap().iter_mut().find(|record| record["variant"] == "tiled").unwrap();
    tiled["check"]["passed"] = json!(false);
    ["time_ms", "tflops", "cublas"].into_iter().for_each(|field| tiled[field] = Value::Null);
    let (page, _) = page_of(&[file]);
    assert!(page.contains("WRONG: error"));
    assert!(page.contains("\ncoalesced\n</text>") && !page.contains("\ntiled\n</text>"));
}

#[test]
fn names_stay_text() {
    const NAME: &str = "<img src=x>&\"'";
    let (mut suite, mut primitives) = (kept("suite.json"), kept("primitives.json"));
    for record in suite["results"].as_array_mut().unwrap() {
        ["group", "name", "plan"].into_iter().for_each(|field| record[field] = json!(NAME));
    }
    (suite["machine"]["device"], suite["command"]) = (json!(NAME), json!(NAME));
    primitives["results"][2]["trials"][0]["name"] = json!(NAME);
    let (page, _) = page_of(&[suite, primitives]);
    assert!(page.contains("&lt;img src=x&gt;&amp;") && !page.contains("<img"));
}

#[test]
fn a_damaged_or_newer_file_is_named_and_the_older_page_survives() {
    let sandbox = Sandbox::new();
    sandbox.write("page.html", "older");
    let whole = kept("primitives.json").to_string();
    for (contents, words) in [
        (&whole[..whole.len() / 2], "damaged"),
        ("", "damaged"),
        (r#"{"format": 1, "kind": "profile"}"#, "damaged"),
        (r#"{"format": 2, "kind": "primitives"}"#, "update oxgemm"),
        ("[1]", "not a result file"),
    ] {
        sandbox.write("bad.json", contents);
        sandbox.run("report bad.json -o page.html").fails(2, "bad.json").fails(2, words);
    }
    assert_eq!(sandbox.read("page.html"), "older");
    sandbox.write("good.json", &whole);
    sandbox.run("report good.json -o good.json").fails(2, "one of the result files");
}
