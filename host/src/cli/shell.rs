//! Words as a shell reads them back.

use std::path::Path;

/// `word` as bash reads it back, on one line.
pub fn quote(word: &str) -> String {
    if !word.contains(|c: char| c.is_ascii_control()) {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    let escape = |c: char| match c {
        '\'' | '\\' | '\0'..' ' | '\x7f' => format!("\\x{:02x}", c as u32),
        _ => c.to_string(),
    };
    format!("$'{}'", word.chars().map(escape).collect::<String>())
}

/// This process's command, as a shell would take it again.
pub fn command_line() -> String {
    let mut words = super::process::arguments();
    let program = words.next().and_then(|path| Some(Path::new(&path).file_name()?.to_owned()));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+,-./:=_".contains(c);
    let quoted =
        |word: &str| if !word.is_empty() && word.chars().all(is_plain) { word.to_owned() } else { quote(word) };
    program.into_iter().chain(words).map(|word| quoted(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
}
