//! `oxgemm report`: result files as one HTML page, or as the generated parts of Markdown pages.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use lab::output_file;
use lab::report::{cards, markdown, page};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true).multiple(true))]
pub struct Args {
    /// Result files of bench, accuracy, primitives, profile, timeline and `python -m oxgemm.bench`
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The HTML page to write
    #[arg(short, long, visible_alias = "output", value_name = "PAGE", group = "destination")]
    out: Option<PathBuf>,
    /// Markdown pages to fill in between `<!-- results:NAME -->` and `<!-- /results -->`; charts are saved beside
    /// the first FILE
    #[arg(long, value_name = "MARKDOWN", num_args = 1.., group = "destination")]
    update: Vec<PathBuf>,
    /// With --update: change nothing, and exit with 1 if something is out of date
    #[arg(long, requires = "update", conflicts_with = "out")]
    check: bool,
}

pub fn run(args: Args) -> Result<()> {
    let collection = cards::Collection::read(&args.files)?;
    ensure!(!collection.cards.is_empty(), "none of the files holds results");
    for gap in &collection.missing {
        note!("{gap}");
    }
    if let Some(path) = &args.out {
        let is_out =
            |file: &PathBuf| file.canonicalize().is_ok_and(|file| path.canonicalize().is_ok_and(|out| out == file));
        ensure!(!args.files.iter().any(is_out), "{} is one of the result files; name another page", path.display());
        output_file::write(path, page::render(&collection)?)?;
        outln!("wrote {}", path.display());
    }
    if !args.update.is_empty() {
        markdown::update(&collection.cards, &args.update, &args.files[0], args.check)?;
    }
    Ok(())
}
