//! LLVM IR as LLVM prints it: a global, an instruction or a node of metadata to a line.

use std::collections::{HashMap, HashSet};

pub struct Module {
    pub lines: Vec<String>,
}

impl Module {
    pub fn new(text: &str) -> Self {
        Self { lines: text.lines().map(String::from).collect() }
    }

    pub fn text(&self) -> String {
        self.lines.join("\n") + "\n"
    }

    pub fn kernels(&self) -> Vec<String> {
        self.defined(|line| line.starts_with("define ") && line.contains(" ptx_kernel "))
    }

    /// What the host or another module may ask for by name.
    pub fn exported(&self) -> Vec<String> {
        let is_function = |line: &str| line.starts_with("define ") && line.contains("section \"oxgemm.visible\"");
        let mut names =
            self.defined(|line| is_function(line) || Global::parse(line).is_some_and(|it| it.is_exported()));
        names.extend(self.kernels());
        names
    }

    /// The symbols that the `wanted` lines define.
    pub fn defined(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        self.lines
            .iter()
            .filter(|line| wanted(line))
            .filter_map(|line| symbols(line).next())
            .map(String::from)
            .collect()
    }

    /// The kernels that use `symbol`, directly or not.
    pub fn kernels_using(&self, symbol: &str) -> Vec<String> {
        let users = self.users_of(|line| symbols(line).any(|used| used == symbol));
        self.kernels().into_iter().filter(|kernel| users.contains(kernel)).collect()
    }

    /// The functions and statics that hold a `wanted` line, and those that use them, directly or not.
    pub fn users_of(&self, wanted: impl Fn(&str) -> bool) -> HashSet<String> {
        let (mut users, mut reached, mut owner) = (HashMap::<&str, HashSet<&str>>::new(), HashSet::new(), "");
        for line in &self.lines {
            if line.starts_with("define ") || line.starts_with('@') {
                owner = symbols(line).next().unwrap_or_default();
            } else if !line.starts_with(' ') {
                continue;
            }
            symbols(line).for_each(|used| _ = users.entry(used).or_default().insert(owner));
            reached.extend(wanted(line).then_some(owner));
        }
        let mut next = Vec::from_iter(reached.iter().copied());
        while let Some(symbol) = next.pop() {
            next.extend(users.get(symbol).into_iter().flatten().filter(|user| reached.insert(user)));
        }
        reached.into_iter().map(String::from).collect()
    }

    /// Replaces each instruction for which `change` gives another.
    pub fn change_instructions(&mut self, mut change: impl FnMut(&Instruction) -> Option<String>) {
        for line in &mut self.lines {
            if let Some(new) = Instruction::parse(line).and_then(|instruction| change(&instruction)) {
                *line = new;
            }
        }
    }

    /// Rewrites the text between the braces of each group of attributes.
    pub fn change_attributes(&mut self, change: impl Fn(&str) -> String) {
        for line in self.lines.iter_mut().filter(|line| line.starts_with("attributes #")) {
            if let Some((head, list)) = line.strip_suffix('}').and_then(|line| line.split_once('{')) {
                *line = format!("{head}{{{} }}", change(list));
            }
        }
    }
}

/// `%result = opcode operands, !metadata`
pub struct Instruction<'a> {
    /// With its `=`, or blanks.
    pub result: &'a str,
    pub opcode: &'a str,
    pub operands: &'a str,
    /// With its comma, or empty.
    pub metadata: &'a str,
}

impl<'a> Instruction<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let start = if line.strip_prefix("  ")?.starts_with('%') { line.find(" = ")? + 3 } else { 2 };
        let (result, rest) = line.split_at(start);
        let (opcode, rest) = rest.strip_prefix("tail ").unwrap_or(rest).split_once(' ')?;
        // Inline PTX may hold a `!`, and metadata holds no quotes.
        let unquoted = rest.rfind('"').unwrap_or(0);
        let (operands, metadata) = rest.split_at(rest[unquoted..].find(", !").map_or(rest.len(), |at| unquoted + at));
        Some(Self { result, opcode, operands, metadata })
    }

    /// The node of its source location.
    pub fn location(&self) -> Option<&'a str> {
        self.metadata.split_once("!dbg ")?.1.split(',').next()
    }

    /// Its text, if it is inline PTX with an effect.
    pub fn assembly(&self) -> Option<&'a str> {
        (self.opcode == "call").then_some(())?;
        self.operands.split_once(" asm sideeffect ")?.1.split('"').nth(1)
    }

    pub fn with_operands(&self, operands: &str) -> String {
        format!("{}{} {operands}{}", self.result, self.opcode, self.metadata)
    }

    /// A call with the same result and location.
    pub fn as_call(&self, call: &str) -> String {
        let location = self.location().map(|node| format!(", !dbg {node}"));
        format!("{}call {call}{}", self.result, location.unwrap_or_default())
    }
}

/// `@name = linkage global|constant definition`
pub struct Global<'a> {
    pub name: &'a str,
    pub linkage: &'a str,
    pub is_mutable: bool,
    /// The type, the value, the section and the alignment.
    pub definition: &'a str,
}

impl<'a> Global<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) = line.strip_prefix('@')?.split_once(" =")?;
        let (at, word) =
            [" global ", " constant "].into_iter().filter_map(|word| Some((rest.find(word)?, word))).min()?;
        Some(Self { name, linkage: &rest[..at], is_mutable: word == " global ", definition: &rest[at + word.len()..] })
    }

    pub fn is_exported(&self) -> bool {
        let hidden = ["private", "internal", "external ", "appending"];
        !hidden.iter().any(|word| format!("{} ", self.linkage).contains(word)) && !self.name.starts_with("__rust")
    }
}

fn in_symbol(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_$.".contains(c)
}

/// The names that follow an `@` outside quotes.
pub fn symbols(line: &str) -> impl Iterator<Item = &str> {
    let after_at = line.split('"').step_by(2).flat_map(|code| code.split('@').skip(1));
    after_at.map(|rest| rest.split(|c| !in_symbol(c)).next().unwrap_or_default())
}

/// Replaces each `@name` for which `new` gives a value.
pub fn replace_symbols(line: &str, new: &HashMap<String, String>) -> String {
    let code = |code: &str| {
        let mut pieces = code.split('@');
        let start = pieces.next().unwrap_or_default().to_string();
        pieces.fold(start, |out, piece| {
            let (name, rest) = piece.split_at(piece.find(|c| !in_symbol(c)).unwrap_or(piece.len()));
            new.get(name).map_or_else(|| format!("{out}@{piece}"), |value| format!("{out}{value}{rest}"))
        })
    };
    let pieces = line.split('"').enumerate().map(|(i, piece)| if i % 2 == 0 { code(piece) } else { piece.into() });
    pieces.collect::<Vec<_>>().join("\"")
}

/// Cuts at each `separator` that is outside all brackets.
pub fn split_outer(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let cuts = move |c| {
        depth += i32::from("([{<".contains(c)) - i32::from(")]}>".contains(c));
        depth == 0 && c == separator
    };
    text.split(cuts).map(str::trim)
}
