//! Fills the marked parts of Markdown pages.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::cards::Card;
use super::document::Block;
use super::{figures, kept};
use crate::output::Table;
use crate::output_file;
use crate::status::Failure;

const CLOSING: &str = "<!-- /results -->";

/// Brings `pages` and their charts up to date, or with `check` only fails if they aren't.
pub fn update(cards: &[Card], pages: &[PathBuf], first_result: &Path, check: bool) -> Result<()> {
    let charts = folder_of(first_result)?;
    // Nothing is written until every page has been read and understood.
    let mut files = BTreeMap::new();
    for page in pages {
        let mut refill = || {
            let way = way_between(&folder_of(page)?, &charts);
            fill(&std::fs::read_to_string(page)?, |name| {
                let blocks = match name.strip_prefix("table:") {
                    Some(table) => kept::table(&charts, table)?,
                    None => figure(name, cards)?,
                };
                Ok(render(name, &blocks, |file, svg| {
                    files.insert(charts.join(file), svg.to_owned());
                    format!("{way}{file}").replace(' ', "%20")
                }))
            })
        };
        let text = refill().with_context(|| format!("cannot update {}", page.display()))?;
        files.insert(page.clone(), text);
    }
    let same_lines = |old: String, new: &str| old.lines().eq(new.lines());
    files.retain(|path, new| !std::fs::read_to_string(path).is_ok_and(|old| same_lines(old, new)));
    if check && !files.is_empty() {
        let stale: Vec<_> = files.keys().map(|path| path.display().to_string()).collect();
        bail!(Failure::Check(format!("out of date: {}; run this again without --check", stale.join(", "))));
    }
    for (path, text) in files {
        output_file::write(&path, text)?;
        outln!("updated {}", path.display());
    }
    Ok(())
}

/// A figure, from the only card that has results for it.
fn figure(name: &str, cards: &[Card]) -> Result<Vec<Block>> {
    let mut found = cards.iter().map(|card| Ok((figures::named(name, card)?, card))).collect::<Result<Vec<_>>>()?;
    found.retain(|(blocks, _)| !blocks.is_empty());
    let titles: Vec<_> = found.iter().map(|(_, card)| card.title()).collect();
    ensure!(
        titles.len() < 2,
        "a figure takes the results of one card, and `{name}` has those of {}",
        titles.join("; ")
    );
    Ok(found.pop().map_or_else(Vec::new, |(blocks, _)| blocks))
}

fn folder_of(file: &Path) -> Result<PathBuf> {
    Ok(file.canonicalize()?.parent().unwrap_or(Path::new("/")).to_owned())
}

/// The start of a link from a page in `from` to a file in `to`.
fn way_between(from: &Path, to: &Path) -> String {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    let down = to.iter().skip(shared).map(|part| format!("{}/", part.display()));
    from.iter().skip(shared).map(|_| "../".to_owned()).chain(down).collect()
}

/// `text` with what lies between each pair of markers replaced by `figure(name)`.
fn fill(text: &str, mut figure: impl FnMut(&str) -> Result<String>) -> Result<String> {
    fn opening(line: &str) -> Option<&str> {
        line.trim().strip_prefix("<!-- results:")?.strip_suffix("-->").map(str::trim)
    }
    let mut filled = String::new();
    let mut in_code = false;
    let mut lines = (1..).zip(text.split_inclusive('\n'));
    while let Some((number, line)) = lines.next() {
        filled += line;
        in_code ^= line.trim_start().starts_with("```");
        let Some(name) = opening(line).filter(|_| !in_code) else { continue };
        let end =
            lines.find(|(_, line)| line.trim() == CLOSING || opening(line).is_some()).map_or("", |(_, line)| line);
        ensure!(end.trim() == CLOSING, "line {number}: the marker is not closed by {CLOSING}");
        let body = figure(name).with_context(|| format!("line {number}"))?;
        filled += &if line.ends_with("\r\n") { body.replace('\n', "\r\n") } else { body };
        filled += end;
    }
    Ok(filled)
}

/// `link(file name, svg)` keeps a chart and gives the address at which the page finds it.
fn render(name: &str, blocks: &[Block], mut link: impl FnMut(&str, &str) -> String) -> String {
    let mut charts = 0;
    let paragraphs = blocks.iter().map(|block| match block {
        Block::Text(text) => escaped(text),
        Block::Table(rows) => table(rows),
        Block::Chart { description, svg } => {
            charts += 1;
            let file = if charts == 1 { format!("{name}.svg") } else { format!("{name}-{charts}.svg") };
            format!("![{}]({})", escaped(description), link(&file, svg))
        }
    });
    let body: String = paragraphs.map(|paragraph| format!("{paragraph}\n\n")).collect();
    format!("\n{}", if body.is_empty() { "Not measured in this run.\n\n" } else { &body })
}

fn table(table: &Table) -> String {
    let line =
        |cells: &[String]| format!("| {} |", cells.iter().map(|cell| escaped(cell)).collect::<Vec<_>>().join(" | "));
    let rule: String =
        (0..table.header.len()).map(|column| if table.is_numeric(column) { "--:|" } else { "---|" }).collect();
    let rows = table.rows.iter().map(|row| line(row));
    [line(&table.header), format!("|{rule}")].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '|' | '<' | '>' | '[' | ']' | '*' | '`' | '&' | '#' => format!("\\{c}"),
        _ if c.is_control() => " ".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> Result<String> {
        fill(text, |name| Ok(format!("new {name}\n")))
    }

    #[test]
    fn only_what_is_between_markers_changes() {
        let page = "a\r\n<!-- results:x -->\r\nold\r\n<!-- /results -->\r\nb";
        assert_eq!(filled(page).unwrap(), page.replace("old", "new x"));
        let example = "```\n<!-- results:x -->\n<!-- /results -->\n```\n";
        assert_eq!(filled(example).unwrap(), example);
    }

    #[test]
    fn an_open_marker_never_swallows_the_text_after_it() {
        for page in ["\n<!-- results:x -->\nmine", "\n<!-- results:x -->\nmine\n<!-- results:y -->\n<!-- /results -->"]
        {
            assert!(filled(page).unwrap_err().to_string().starts_with("line 2: "));
        }
    }

    #[test]
    fn names_stay_text_and_links_are_relative() {
        assert_eq!(escaped("a|b\n<i>[x]"), r"a\|b \<i\>\[x\]");
        assert_eq!(way_between(Path::new("/p/docs"), Path::new("/p/docs/results")), "results/");
        assert_eq!(way_between(Path::new("/p/docs"), Path::new("/p/runs")), "../runs/");
    }
}
