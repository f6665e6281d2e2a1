//! The HTML page. It has no script and loads nothing; maud escapes all text.

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::cards::{Card, Collection};
use super::document::Block;
use super::figures;

/// Each section's heading and the figures in it. A section with nothing to show is left out.
const SECTIONS: [(&str, &[&str]); 14] = [
    ("Wrong or not run", &["failures"]),
    ("The ladder", &["ladder-chart", "ladder"]),
    ("The ladder of attention", &["attention-ladder"]),
    ("Roofline", &["roofline"]),
    ("Counters", &["verdicts", "counters", "occupancy", "stalls"]),
    ("Speed by size", &["sweep"]),
    ("Against cuBLAS", &["suite", "suite-chart", "suite-shapes", "split"]),
    ("Against PyTorch", &["peers"]),
    ("Under sustained load", &["sustained"]),
    ("Error against speed", &["accuracy-chart", "accuracy"]),
    ("Latency", &["latency"]),
    ("Primitives", &["primitives", "primitives-all"]),
    ("Timeline", &["timeline"]),
    ("Method", &["fairness", "commands"]),
];

pub fn render(collection: &Collection) -> Result<String> {
    let cards = collection.cards.iter().enumerate().map(|(index, one)| card(index, one)).collect::<Result<Vec<_>>>()?;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "oxgemm results" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "oxgemm results" }
                @if !collection.missing.is_empty() {
                    ul.missing { @for gap in &collection.missing { li { (gap) } } }
                }
                @for card in cards { (card) }
            }
        }
    };
    Ok(page.into_string())
}

fn card(index: usize, card: &Card) -> Result<Markup> {
    let mut sections = Vec::new();
    for (heading, names) in SECTIONS {
        let mut blocks = Vec::new();
        for name in names {
            blocks.extend(figures::named(name, card)?);
        }
        if !blocks.is_empty() {
            sections.push((format!("{}-{index}", names[0]), heading, blocks));
        }
    }
    let everything = figures::named("all", card)?;
    Ok(html! {
        article {
            h2 { (card.title()) }
            (markup(&figures::named("machine", card)?))
            nav { @for (id, heading, _) in &sections { a href={ "#" (id) } { (heading) } } }
            @for (id, heading, blocks) in &sections {
                section id=(id) { h3 { (heading) } (markup(blocks)) }
            }
            @if !everything.is_empty() {
                details open[sections.len() < 3] { summary { "Every result" } (markup(&everything)) }
            }
        }
    })
}

fn markup(blocks: &[Block]) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Text(text) => p { (text) },
                Block::Chart { description, svg } => div.scroll tabindex="0" role="img" aria-label=(description) { (PreEscaped(svg)) },
                Block::Table(table) => div.scroll tabindex="0" {
                    @let numeric: Vec<_> = (0..table.header.len()).map(|column| table.is_numeric(column)).collect();
                    table {
                        tr { @for (cell, &numeric) in table.header.iter().zip(&numeric) { th.number[numeric] { (cell) } } }
                        @for row in &table.rows {
                            tr { @for (cell, &numeric) in row.iter().zip(&numeric) { td.number[numeric].prose[cell.len() > 20 && cell.contains(' ')] { (cell) } } }
                        }
                    }
                },
            }
        }
    }
}
