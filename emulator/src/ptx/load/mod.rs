//! Reads PTX in one pass, and decodes each instruction as it goes by.
//!
//! Helpers with many callers are never inlined: this crate is optimised in every build, and copies cost compile time.

mod body;
mod decode;
mod decode_memory;
mod decode_sync;
mod decode_video;
mod expression;
mod function;
mod lexer;
mod lines;
mod operands;
mod scope;
mod variable;

use self::body::Body;
use self::lexer::{Lexer, Token};
use self::lines::Lines;
use self::scope::{Scope, Symbol};
use super::code::{Builtin, Program};
use super::error::{Error, ErrorKind};
use super::heap::Heap;
use super::limits;
use super::space::Space;
use super::target::{Target, least_version};

type Parsed<T = ()> = Result<T, Box<Error>>;

struct Parser<'a> {
    lexer: Lexer<'a>,
    program: Program,
    /// The module's, then the function's and those of its open braces.
    scopes: Vec<Scope<'a>>,
    body: Body,
    lines: Lines,
    depth: usize,
    variable_bytes: u64,
    instructions: usize,
}

pub fn load(file: &str, text: &str) -> Result<Program, Error> {
    if text.len() > limits::TEXT {
        let cause =
            format!("it has {} bytes, and the limit is {} MiB; divide the module", text.len(), limits::TEXT >> 20);
        return Err(Error::new(ErrorKind::TooLarge, file, 0, cause));
    }
    let mut parser = Parser {
        lexer: Lexer::new(text),
        program: Program { file: file.to_owned(), ..Program::default() },
        scopes: vec![Scope::default()],
        body: Body::default(),
        lines: Lines::default(),
        depth: 0,
        variable_bytes: 0,
        instructions: 0,
    };
    parser.module().map_err(|error| *error)?;
    parser.lines.assign(&mut parser.program);
    let mut program = parser.program;
    if program.functions.iter().any(|function| matches!(function.builtin(), Some(Builtin::Malloc | Builtin::Free))) {
        let no_room = || Error::new(ErrorKind::TooLarge, file, 0, "this machine has no room for its heap".into());
        program.heap = Some(Heap::new().ok_or_else(no_room)?);
    }
    Ok(program)
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Parsed {
        self.header()?;
        while self.lexer.token != Token::End {
            let mut is_extern = false;
            while let Token::Dotted(linkage @ ("visible" | "extern" | "weak" | "common")) = self.lexer.token {
                is_extern |= linkage == "extern";
                self.lexer.advance();
            }
            let read: fn(&mut Self) -> Parsed = match self.lexer.token {
                Token::Dotted("entry") => |parser| parser.function(true),
                Token::Dotted("func") => |parser| parser.function(false),
                Token::Dotted("file") => Self::file_directive,
                Token::Dotted("section") => Self::section,
                Token::Dotted("pragma") => Self::pragma,
                Token::Dotted("alias") => Self::alias,
                Token::Dotted(name)
                    if let Some(space @ (Space::Global | Space::Const | Space::Shared)) = Space::parse(name) =>
                {
                    self.lexer.advance();
                    self.variables(space, is_extern)?;
                    continue;
                }
                _ => return Err(self.expected("a kernel, a function or a variable")),
            };
            self.lexer.advance();
            read(self)?;
        }
        Ok(())
    }

    fn header(&mut self) -> Parsed {
        if !self.eat_dotted("version") {
            return Err(self.expected("`.version`, with which PTX begins"));
        }
        let Token::Number(text) = self.lexer.token else { return Err(self.expected("a version such as 8.0")) };
        let version = text.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        let version: (u32, u32) = version.ok_or_else(|| self.expected("a version such as 8.0"))?;
        self.lexer.advance();
        if !self.eat_dotted("target") {
            return Err(self.expected("`.target`"));
        }
        let names = self.list(|parser| parser.word("a target such as sm_80"))?;
        let target = names.into_iter().find_map(|name| Some((name, Target::parse(name)?)));
        let (name, target) = target.ok_or_else(|| self.damaged("expected a target such as sm_80".into()))?;
        (self.program.target_name, self.program.target) = (name.to_owned(), target);
        if let Some((major, minor)) = least_version(name).filter(|&least| version < least) {
            return Err(self.damaged(format!("expected `.version` {major}.{minor} or later for {name}, found {text}")));
        } else if version.0 > 9 {
            return Err(self.unsupported(format!("`.version {text}`: the emulator knows PTX up to 9")));
        }
        if !self.eat_dotted("address_size") {
            return Err(self.expected("`.address_size 64`"));
        }
        match self.integer("64")? {
            64 => Ok(()),
            bits => Err(self.unsupported(format!("addresses of {bits} bits: the emulator takes only 64"))),
        }
    }

    /// Debugging information, of which nothing is needed.
    fn section(&mut self) -> Parsed {
        while matches!(self.lexer.token, Token::Word(_) | Token::Dotted(_)) {
            self.lexer.advance();
        }
        self.expect("{")?;
        self.skip_past("}")
    }

    fn pragma(&mut self) -> Parsed {
        self.list(Self::string)?;
        self.expect(";")
    }

    fn alias(&mut self) -> Parsed {
        let alias = self.word("a function's name")?;
        self.expect(",")?;
        let name = self.word("a function's name")?;
        let (Some(Symbol::Function(alias)), Some(Symbol::Function(function))) = (self.find(alias)?, self.find(name)?)
        else {
            return Err(self.damaged("expected two functions that have been declared".into()));
        };
        self.program.functions[alias].alias = Some(function);
        self.expect(";")
    }

    fn error(&self, kind: ErrorKind, line: u32, cause: String) -> Box<Error> {
        Box::new(Error::new(kind, &self.program.file, line, cause))
    }

    /// Blames what was read last, as the next two do.
    #[inline(never)]
    fn damaged(&self, cause: String) -> Box<Error> {
        self.error(ErrorKind::Damaged, self.lexer.last_line, cause)
    }

    #[inline(never)]
    fn unsupported(&self, cause: String) -> Box<Error> {
        self.error(ErrorKind::Unsupported, self.lexer.last_line, cause)
    }

    #[inline(never)]
    fn too_large(&self, cause: String) -> Box<Error> {
        self.error(ErrorKind::TooLarge, self.lexer.last_line, cause)
    }

    /// Blames the next token.
    #[inline(never)]
    fn expected(&self, what: &str) -> Box<Error> {
        let Lexer { token, line, last_line, .. } = self.lexer;
        // What is missing at the end of a line or of the file belongs to the line before.
        let line = if token == Token::End || what.contains("`;`") { last_line } else { line };
        self.error(ErrorKind::Damaged, line, format!("expected {what}, found {token}"))
    }

    #[inline(never)]
    fn eat_token(&mut self, token: Token) -> bool {
        let found = self.lexer.token == token;
        if found {
            self.lexer.advance();
        }
        found
    }

    fn eat(&mut self, mark: &str) -> bool {
        self.eat_token(Token::Mark(mark))
    }

    fn eat_dotted(&mut self, name: &str) -> bool {
        self.eat_token(Token::Dotted(name))
    }

    #[inline(never)]
    fn expect(&mut self, mark: &str) -> Parsed {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn skip_past(&mut self, mark: &str) -> Parsed {
        while self.lexer.token != Token::End && self.lexer.token != Token::Mark(mark) {
            self.lexer.advance();
        }
        self.expect(mark)
    }

    #[inline(never)]
    fn word(&mut self, what: &str) -> Parsed<&'a str> {
        let Token::Word(word) = self.lexer.token else { return Err(self.expected(what)) };
        self.lexer.advance();
        Ok(word)
    }

    fn string(&mut self) -> Parsed<&'a str> {
        let Token::Text(text) = self.lexer.token else { return Err(self.expected("a string")) };
        self.lexer.advance();
        Ok(text)
    }

    /// One item or more, with commas between them.
    fn list<T>(&mut self, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The same, or no item, in parentheses.
    fn parenthesised<T>(&mut self, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect("(")?;
        let items = if self.lexer.token == Token::Mark(")") { Vec::new() } else { self.list(item)? };
        if self.eat(")") { Ok(items) } else { Err(self.expected("`,` or `)`")) }
    }

    /// Every recursion of the parser goes through here, so that no text can exhaust the host's stack.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == limits::NESTING {
            return Err(
                self.too_large(format!("this is nested more than {} deep, which is the limit", limits::NESTING))
            );
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }
}
