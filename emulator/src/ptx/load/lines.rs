//! `.file` and `.loc`: which line of the user's source each instruction is blamed on.

use std::collections::HashMap;

use super::lexer::Token;
use super::{Parsed, Parser};
use crate::ptx::code::{Program, Source};

/// Parts of the paths of code that a kernel's author calls but didn't write.
const LIBRARIES: [&str; 12] = [
    "/rustc/",
    "/rustlib/",
    "library/core/src/",
    "library/alloc/src/",
    "/registry/src/",
    "/git/checkouts/",
    "cuda_std/src/",
    "kernels-gpu/src/device/",
    "/triton/language/",
    "-linux/include/",
    "/cuda/include/",
    "/bin/../include/",
];

struct Loc {
    file: u32,
    line: u32,
    /// The earlier one at which its function was inlined.
    caller: Option<usize>,
}

#[derive(Default)]
pub struct Lines {
    locs: Vec<Loc>,
    /// The latest of each file, line and column.
    latest: HashMap<[u32; 3], usize>,
    /// In order: a function, the instruction from which a `.loc` holds, and which.
    marks: Vec<(usize, usize, usize)>,
}

impl Parser<'_> {
    pub fn file_directive(&mut self) -> Parsed {
        let number = self.small_integer("a file's number")?;
        let mut path = self.string()?.replace("\\\\", "/");
        // Some compilers give the folder and the name apart.
        if let Token::Text(name) = self.lexer.token {
            path = if name.starts_with('/') { name.to_owned() } else { format!("{path}/{name}") };
            self.lexer.advance();
        }
        while self.eat(",") {
            self.integer("a file's time or size")?;
        }
        self.program.files.insert(number, path);
        Ok(())
    }

    fn position(&mut self) -> Parsed<[u32; 3]> {
        Ok([self.small_integer("a file's number")?, self.small_integer("a line")?, self.small_integer("a column")?])
    }

    pub fn loc_directive(&mut self) -> Parsed {
        let in_inline_asm = self.lexer.in_inline_asm;
        let (position, mut caller) = (self.position()?, None);
        while self.eat(",") {
            if self.word("`function_name` or `inlined_at`")? == "inlined_at" {
                let at = self.position()?;
                caller = Some(self.lines.latest.get(&at).copied().unwrap_or_else(|| self.lines.add(at, None)));
            } else if matches!(self.lexer.token, Token::Word(_) | Token::Dotted(_)) {
                self.lexer.advance();
                self.offset()?;
            } else {
                return Err(self.expected("a label"));
            }
        }
        // Recent LLVM counts the lines of inline assembly on from its call, which in Triton leads to other statements.
        if !in_inline_asm {
            let loc = self.lines.add(position, caller);
            self.lines.marks.push((self.body.number, self.body.function.code.len(), loc));
        }
        Ok(())
    }
}

impl Lines {
    fn add(&mut self, position @ [file, line, _]: [u32; 3], caller: Option<usize>) -> usize {
        self.locs.push(Loc { file, line, caller });
        self.latest.insert(position, self.locs.len() - 1);
        self.locs.len() - 1
    }

    /// Gives each instruction its source line. One from a library gets the line that it was inlined at or, where the
    /// compiler doesn't say, the user's last line before it.
    pub fn assign(self, program: &mut Program) {
        let is_library = |path: &str| LIBRARIES.iter().any(|part| path.contains(part));
        let libraries: HashMap<u32, bool> =
            program.files.iter().map(|(&file, path)| (file, is_library(path))).collect();
        let mut sources = Vec::<Option<Source>>::new();
        for &Loc { file, line, caller } in &self.locs {
            let own = libraries.get(&file).filter(|_| line != 0).map(|&is_library| Source { file, line, is_library });
            let outer = caller.and_then(|caller| sources[caller]);
            sources.push(own.filter(|own| !own.is_library).or(outer).or(own));
        }
        for marks in self.marks.chunk_by(|a, b| a.0 == b.0) {
            let notes = &mut program.functions[marks[0].0].notes;
            let mut current = marks.iter().find_map(|mark| sources[mark.2].filter(|source| !source.is_library));
            for (index, &(_, start, loc)) in marks.iter().enumerate() {
                let has_users = current.is_some_and(|current| !current.is_library);
                current = sources[loc].filter(|source| !(source.is_library && has_users)).or(current);
                let end = marks.get(index + 1).map_or(notes.len(), |next| next.1);
                notes[start..end].iter_mut().for_each(|note| note.source = current);
            }
        }
    }
}
