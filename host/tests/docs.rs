//! Runs the commands shown in README.md and docs/.
//!
//! The `sh` blocks of a page run in order, in one shell and one scratch folder, on the emulator. A block that can't
//! run here says why after `sh`, with one of [`REASONS`]. It shows as skipped, but its `oxgemm` lines must still parse.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};

const REASONS: [&str; 5] = ["gpu", "cluster", "toolkit", "network", "slow"];

/// `cargo run -p host -- ARGS` is the binary that is already built. The rest makes the files that pages may use.
const PRELUDE: &str = r#"
set -eo pipefail
cargo() {
    [[ "$* " =~ ^run\ (--release\ )?-p\ host\ (--release\ )?(--\ |$) ]] || { echo "mark this block: cargo $*" >&2; return 1; }
    while (($#)) && [ "$1" != -- ]; do shift; done
    oxgemm "${@:2}"
}
printf '1,2\n3,4\n' > a.csv
printf '5,6\n7,8\n' > b.csv
for file in a.npy b.npy model.safetensors:weight; do oxgemm multiply a.csv b.csv --dtype f16 --alpha 0.125 -o $file; done
set -x
"#;

struct Block {
    line: usize,
    /// The words after the opening fence.
    info: Vec<String>,
    text: String,
}

fn blocks(page: &str) -> Vec<Block> {
    let mut lines = (1..).zip(page.lines());
    let mut found = Vec::new();
    while let Some((line, info)) = lines.find_map(|(line, text)| Some((line, text.trim_start().strip_prefix("```")?))) {
        let body = lines.by_ref().map(|(_, text)| text).take_while(|text| text.trim() != "```");
        let text = body.flat_map(|text| [text, "\n"]).collect();
        found.push(Block { line, info: info.split_whitespace().map(String::from).collect(), text });
    }
    found
}

fn run(root: &Path, script: &str) -> Result<(), Failed> {
    let folder = tempfile::tempdir()?;
    // A copy, so that a page can use the measured results and can't change them.
    Command::new("cp").arg("-R").arg(root.join("docs")).arg(folder.path()).status()?;
    let binaries = Path::new(env!("CARGO_BIN_EXE_oxgemm")).parent().map(Path::to_owned);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{PRELUDE}{script}")]).current_dir(folder.path());
    bash.env("PATH", std::env::join_paths(binaries.into_iter().chain(std::env::split_paths(&path)))?);
    let output = bash.env("OXGEMM_BACKEND", "emulator").env_remove("OXGEMM_TARGET").output()?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

/// Gives the command line's parser each line that runs `oxgemm`, up to a pipe or a redirection.
fn parse(block: &Block) -> Result<(), Failed> {
    for line in block.text.replace("\\\n", " ").lines() {
        let words = shlex::split(line).unwrap_or_default();
        let start = match words.first().map(String::as_str) {
            Some("oxgemm") => Some(0),
            Some("cargo") if line.contains(" -p host ") && words[1] == "run" => {
                words.iter().position(|word| word == "--")
            }
            _ => None,
        };
        let Some(start) = start else { continue };
        let words = words[start..].iter().take_while(|word| !word.starts_with(['|', '>', '<', '&', ';']));
        let words: Vec<_> = words.collect();
        // A job's own command follows `--`, which stands in for the program's name.
        let in_job = words.iter().rposition(|word| *word == "--").filter(|_| words.iter().any(|word| *word == "job"));
        for start in [0].into_iter().chain(in_job) {
            match oxgemm::cli::command().try_get_matches_from(&words[start..]) {
                Err(refusal) if refusal.use_stderr() => {
                    return Err(format!("line {}: {line}\n{refusal}", block.line).into());
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// Fails on a relative link that leads to no file.
fn follow_links(page: &Path, text: &str) -> Result<(), Failed> {
    let prose: String = text.split("```").step_by(2).flat_map(|prose| prose.split('`').step_by(2)).collect();
    let targets = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
    let leads_nowhere =
        |target: &&str| !target.is_empty() && !target.contains("://") && !page.with_file_name(target).exists();
    let broken: Vec<_> = targets.filter(leads_nowhere).collect();
    if broken.is_empty() { Ok(()) } else { Err(format!("broken links: {broken:?}").into()) }
}

fn trials(root: &'static Path, page: PathBuf) -> Vec<Trial> {
    let name = page.strip_prefix(root).unwrap().display().to_string();
    let text = fs::read_to_string(&page).unwrap();
    let (mut trials, mut script) = (Vec::new(), String::new());
    for block in blocks(&text) {
        let place = format!("{name}:{}", block.line);
        match block.info.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["sh"] => script += &block.text,
            ["sh", reason] if REASONS.contains(&reason) => {
                let skipped = Trial::test(format!("{place} runs ({reason})"), || Err("run it by hand".into()));
                trials.push(skipped.with_ignored_flag(true));
                if block.text.contains("oxgemm ") || block.text.contains("-p host") {
                    trials.push(Trial::test(format!("{place} parses"), move || parse(&block)));
                }
            }
            [] | ["sh" | "bash" | "shell" | "console", ..] => {
                let advice = format!("open the block with sh, with sh and one of {REASONS:?}, or with text");
                trials.push(Trial::test(place, move || Err(advice.into())));
            }
            _ => {}
        }
    }
    if !script.is_empty() {
        trials.push(Trial::test(format!("{name} runs"), move || run(root, &script)).with_ignored_flag(!cfg!(unix)));
    }
    trials.push(Trial::test(format!("{name} links"), move || follow_links(&page, &text)));
    trials
}

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let pages = [root.to_owned(), root.join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut pages: Vec<_> = pages.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|page| page.extension().is_some_and(|it| it == "md"));
    pages.retain(|page| page.ends_with("README.md") || page.parent() != Some(root));
    pages.sort();
    libtest_mimic::run(&Arguments::from_args(), pages.into_iter().flat_map(|page| trials(root, page)).collect()).exit();
}
