//! A function's outline.

use proc_macro::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};

use crate::Refusal;

pub struct Function {
    /// Each is `#` and a bracket.
    attributes: Vec<[TokenTree; 2]>,
    /// From the visibility up to the body.
    signature: Vec<TokenTree>,
    pub name: Ident,
    /// Where in `signature` the name is.
    name_at: usize,
    pub body: TokenTree,
}

impl Function {
    pub fn parse(item: TokenStream) -> Result<Self, Refusal> {
        let refusal = (Span::call_site(), "this attribute belongs on a function with a body");
        let mut signature: Vec<_> = item.into_iter().collect();
        let body = signature.pop().filter(|last| matches!(last, TokenTree::Group(_))).ok_or(refusal)?;
        let mut attributes = Vec::new();
        while signature.len() > 2 && is(&signature[0], "#") {
            attributes.push([signature.remove(0), signature.remove(0)]);
        }
        let name_at = signature.iter().position(|token| is(token, "fn")).ok_or(refusal)? + 1;
        let name = signature.get(name_at).and_then(ident).ok_or(refusal)?;
        Ok(Self { attributes, signature, name, name_at, body })
    }

    pub fn plain_name(&self) -> String {
        self.name.to_string().trim_start_matches("r#").into()
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|[_, attribute]| is_named(attribute, name))
    }

    /// All but the body and one attribute.
    pub fn head_without(&self, name: &str) -> TokenStream {
        let kept = self.attributes.iter().filter(|[_, attribute]| !is_named(attribute, name));
        kept.flatten().chain(&self.signature).cloned().collect()
    }

    /// Each parameter's `cfg` attributes and type, if this can be a kernel.
    pub fn kernel_parameters(&self) -> Result<Vec<[TokenStream; 2]>, Refusal> {
        let rest = &self.signature[self.name_at + 1..];
        let is_list =
            |token: &TokenTree| matches!(token, TokenTree::Group(list) if list.delimiter() == Delimiter::Parenthesis);
        let at = rest.iter().position(is_list).ok_or((self.name.span(), "expected a list of parameters"))?;
        let (generics, TokenTree::Group(list), result) = (&rest[..at], &rest[at], &rest[at + 1..]) else {
            unreachable!("it is a list");
        };
        if let Some([_, name]) =
            generics.array_windows().find(|[before, name]| ident(name).is_some() && !is(before, "'"))
        {
            return Err((
                name.span(),
                "a kernel can't be generic: call a generic function from one kernel for each type",
            ));
        }
        if let [dash, _, result, ..] = result
            && is(dash, "-")
            && result.to_string() != "()"
        {
            return Err((result.span(), "a kernel returns nothing: write the result through a pointer"));
        }
        let tokens: Vec<_> = list.stream().into_iter().collect();
        let parameters = split_at_commas(&tokens).filter(|parameter| !parameter.is_empty());
        parameters.map(|parameter| Ok([conditions_of(parameter), type_of(parameter)?])).collect()
    }
}

/// Angle brackets are not groups, so the commas inside them have to be counted out.
fn split_at_commas(tokens: &[TokenTree]) -> impl Iterator<Item = &[TokenTree]> {
    let (mut depth, mut in_arrow) = (0, false);
    tokens.split(move |token| {
        depth += i32::from(is(token, "<")) - i32::from(is(token, ">") && !in_arrow);
        in_arrow = is(token, "-");
        depth == 0 && is(token, ",")
    })
}

fn conditions_of(parameter: &[TokenTree]) -> TokenStream {
    let attributes = parameter.as_chunks().0.iter().take_while(|[hash, _]| is(hash, "#"));
    attributes.filter(|[_, attribute]| is_named(attribute, "cfg")).flatten().cloned().collect()
}

fn type_of(parameter: &[TokenTree]) -> Result<TokenStream, Refusal> {
    // A pattern may hold a path, whose colons come in pairs.
    let mut at = 0;
    loop {
        match &parameter[at..] {
            [TokenTree::Punct(first), second, ..]
                if *first == ':' && first.spacing() == proc_macro::Spacing::Joint && is(second, ":") =>
            {
                at += 2;
            }
            [colon, rest @ ..] if is(colon, ":") => return Ok(without_lifetimes(rest.iter().cloned())),
            [_, ..] => at += 1,
            [] => return Err((parameter[0].span(), "a kernel can't be a method")),
        }
    }
}

/// The entry has no generics, and the host's memory outlives the launch.
fn without_lifetimes(tokens: impl IntoIterator<Item = TokenTree>) -> TokenStream {
    let mut in_lifetime = false;
    let change = |token: TokenTree| {
        let is_lifetime = std::mem::replace(&mut in_lifetime, is(&token, "'"));
        match token {
            TokenTree::Ident(name) if is_lifetime => Ident::new("static", name.span()).into(),
            TokenTree::Group(inner) => Group::new(inner.delimiter(), without_lifetimes(inner.stream())).into(),
            other => other,
        }
    };
    tokens.into_iter().map(change).collect()
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// What a `macro_rules` passes on may be wrapped in an invisible group.
fn ident(token: &TokenTree) -> Option<Ident> {
    match token {
        TokenTree::Ident(name) => Some(name.clone()),
        TokenTree::Group(inner) if inner.delimiter() == Delimiter::None => ident(&inner.stream().into_iter().next()?),
        _ => None,
    }
}

/// Whether `attribute` is `[name]`, `[name(..)]` or `[unsafe(name)]`.
fn is_named(attribute: &TokenTree, name: &str) -> bool {
    let TokenTree::Group(inner) = attribute else { return false };
    match &inner.stream().into_iter().collect::<Vec<_>>()[..] {
        [first, inner] if is(first, "unsafe") => is_named(inner, name),
        tokens => tokens.first().is_some_and(|first| is(first, name)),
    }
}
