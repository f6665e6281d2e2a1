//! Reads the PTX that LLVM writes as a list of top-level items.

/// The comment with which `kernel!` states a kernel's needs.
const MARKER: &str = "// oxgemm-kernel ";

/// A function, a prototype or a variable, without comments, indentation or blanks after commas.
#[derive(Default)]
pub struct Item {
    pub name: String,
    pub text: String,
    /// What followed the marker, if there was one inside.
    pub needs: Option<String>,
}

impl Item {
    /// Whether a directive such as `.entry` or `.extern` stands on the first line.
    pub fn is(&self, directive: &str) -> bool {
        self.text.lines().next().is_some_and(|line| line.split(' ').any(|word| word == directive))
    }
}

/// The module's items in order, less its header.
pub fn items(module: &str) -> Vec<Item> {
    let (mut items, mut item, mut depth) = (Vec::new(), Item::default(), 0);
    for line in module.lines() {
        if let Some((_, needs)) = line.split_once(MARKER) {
            item.needs = Some(needs.into());
        }
        let code = line.split_once("//").map_or(line, |(code, _)| code);
        let code = code.split_whitespace().collect::<Vec<_>>().join(" ").replace(", ", ",");
        if code.is_empty() || [".version", ".target", ".address_size"].iter().any(|d| code.starts_with(d)) {
            continue;
        }
        depth += code.matches('{').count();
        depth = depth.saturating_sub(code.matches('}').count());
        item.text.extend([&code, "\n"]);
        if depth == 0 && code.ends_with([';', '}']) {
            item.name = declared_name(&item.text).into();
            items.push(std::mem::take(&mut item));
        }
    }
    items
}

/// The first name, past a function's return value.
fn declared_name(text: &str) -> &str {
    let after_result = text.split_once(".func (").filter(|(before, _)| !before.contains('\n'));
    let rest = after_result.and_then(|(_, rest)| rest.split_once(')')).map_or(text, |(_, rest)| rest);
    names(rest).next().unwrap_or_default()
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_$%.".contains(c)
}

/// Cuts text into words and single separators, which together are the text again.
pub fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let end = text.find(|c| !in_word(c)).unwrap_or(text.len()).max(first.len_utf8());
        let piece;
        (piece, text) = text.split_at(end);
        Some(piece)
    })
}

/// The words that could name a symbol: not directives, registers or numbers.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).filter(|piece| piece.starts_with(|c: char| c.is_ascii_alphabetic() || "_$".contains(c)))
}
