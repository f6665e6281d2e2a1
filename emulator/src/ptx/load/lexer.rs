//! Cuts PTX into tokens.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    /// A name or an opcode.
    Word(&'a str),
    /// A directive or a modifier, without its dot.
    Dotted(&'a str),
    Number(&'a str),
    /// A string, without its quotes.
    Text(&'a str),
    /// Punctuation, an operator, or any character that has no place in PTX.
    Mark(&'a str),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Word(text) | Self::Number(text) => write!(f, "`{text:.80}`"),
            Self::Dotted(text) => write!(f, "`.{text:.80}`"),
            Self::Mark(text) if text.starts_with(|c: char| c.is_ascii_graphic()) => write!(f, "`{text}`"),
            Self::Mark(text) => write!(f, "the character {}", text.escape_unicode()),
            Self::Text(_) => f.write_str("a string"),
            Self::End => f.write_str("the end of the file"),
        }
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    rest: &'a str,
    /// The next token, and its line.
    pub token: Token<'a>,
    pub line: u32,
    /// The line of the token before it.
    pub last_line: u32,
    /// Whether the next token is between the comments that LLVM puts around inline assembly.
    pub in_inline_asm: bool,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        // Editors add byte-order marks, and compilers' libraries end their text with a NUL.
        let rest = text.trim_start_matches('\u{feff}').trim_end_matches('\0');
        let mut lexer = Self { rest, token: Token::End, line: 1, last_line: 1, in_inline_asm: false };
        lexer.advance();
        lexer
    }

    /// The token after the next.
    pub fn second(&self) -> Token<'a> {
        let mut ahead = self.clone();
        ahead.advance();
        ahead.token
    }

    pub fn advance(&mut self) {
        self.last_line = self.line;
        self.skip_blanks();
        let (text, bytes) = (self.rest, self.rest.as_bytes());
        let word_end = |from: usize| from + bytes[from..].iter().take_while(|&&byte| is_word(byte)).count();
        let (token, end): (fn(&'a str) -> Token<'a>, usize) = match *bytes {
            [] => (|_| Token::End, 0),
            [b'0'..=b'9', ..] => (Token::Number, number_end(bytes)),
            [b'%', byte, ..] | [byte, ..] if is_word(byte) => (Token::Word, word_end(1)),
            [b'.', byte, ..] if is_word(byte) => {
                let mut end = word_end(1);
                while bytes[end..].starts_with(b"::") {
                    end = word_end(end + 2);
                }
                (|text| Token::Dotted(&text[1..]), end)
            }
            [b'"', ..] => match string_end(bytes) {
                Some(end) => (|text| Token::Text(&text[1..text.len() - 1]), end),
                None => (Token::Mark, 1),
            },
            [b'<', b'<' | b'=', ..] | [b'>', b'>' | b'=', ..] | [b'=' | b'!', b'=', ..] => (Token::Mark, 2),
            [b'&', b'&', ..] | [b'|', b'|', ..] | [b'/', b'*', ..] => (Token::Mark, 2),
            _ => (Token::Mark, text.ceil_char_boundary(1)),
        };
        (self.token, self.rest) = (token(&text[..end]), &text[end..]);
    }

    /// Leaves a comment that never ends, to be reported as a stray `/*`.
    fn skip_blanks(&mut self) {
        loop {
            let end = match *self.rest.as_bytes() {
                [b' ' | b'\t' | b'\r' | b'\n' | b'\x0c', ..] => 1,
                [b'/', b'/', ..] => self.rest.find('\n').unwrap_or(self.rest.len()),
                [b'/', b'*', ..] => match self.rest[2..].find("*/") {
                    Some(end) => end + 4,
                    None => {
                        self.rest = &self.rest[..2];
                        return;
                    }
                },
                _ => return,
            };
            match self.rest[..end].trim_end_matches('\r') {
                "// begin inline asm" => self.in_inline_asm = true,
                "// end inline asm" => self.in_inline_asm = false,
                _ => {}
            }
            self.line += self.rest.as_bytes()[..end].iter().filter(|&&byte| byte == b'\n').count() as u32;
            self.rest = &self.rest[end..];
        }
    }
}

/// Takes in a decimal's point and its exponent's sign.
fn number_end(bytes: &[u8]) -> usize {
    let decimal = !matches!(bytes.get(1), Some(b'x' | b'X' | b'f' | b'F' | b'd' | b'D'));
    let belongs = |at: usize| match bytes[at] {
        b'.' => decimal,
        b'+' | b'-' => decimal && matches!(bytes[at - 1], b'e' | b'E'),
        byte => is_word(byte),
    };
    (1..bytes.len()).find(|&at| !belongs(at)).unwrap_or(bytes.len())
}

fn string_end(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match *bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\n' => return None,
            b'\\' if bytes.get(at + 1) != Some(&b'\n') => 2,
            _ => 1,
        };
    }
}
