//! The attributes of `cuda_std`.
//!
//! `PtxBuilder` compiles this crate with rustc alone, where there is no `syn`. The attributes read no more than a
//! function's outline, which the token trees already give.

mod function;

use proc_macro::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};

use function::Function;

/// A message, and the code that it is about.
type Refusal = (Span, &'static str);

/// Makes a function an entry of the PTX module, under its own name.
///
/// It returns nothing, and its parameters are `Copy`. A slice is two parameters to the host: a pointer and a length.
/// The function itself stays an ordinary one, on the CPU too.
#[proc_macro_attribute]
pub fn kernel(_hints: TokenStream, item: TokenStream) -> TokenStream {
    rewrite(item, |function| {
        let mut arguments = TokenStream::from(TokenTree::from(Literal::string(&function.plain_name())));
        arguments.extend([TokenTree::from(function.name.clone())]);
        for (index, [conditions, parameter]) in function.kernel_parameters()?.into_iter().enumerate() {
            arguments.extend([group(Delimiter::Bracket, conditions)]);
            arguments.extend(code(&format!("__first{index} __second{index}")));
            arguments.extend([group(Delimiter::Parenthesis, parameter)]);
        }
        let mut out = code("#[allow(dead_code, clippy::too_many_arguments)]");
        if !function.has_attribute("inline") {
            out.extend(code(r#"#[cfg_attr(target_arch = "nvptx64", inline(always))]"#));
        }
        // The entry takes the symbol.
        out.extend([function.head_without("no_mangle"), function.body.clone().into()]);
        out.extend(code(r#"#[cfg(target_arch = "nvptx64")] ::cuda_std::__entry!"#));
        out.extend([group(Delimiter::Brace, arguments)]);
        Ok(out)
    })
}

/// Compiles a function for the GPU alone. On the CPU it panics.
#[proc_macro_attribute]
pub fn gpu_only(_: TokenStream, item: TokenStream) -> TokenStream {
    rewrite(item.clone(), |function| {
        let mut out = code(r#"#[cfg(target_arch = "nvptx64")]"#);
        out.extend([item, code(r#"#[cfg(not(target_arch = "nvptx64"))] #[allow(unused_variables, unused_mut)]"#)]);
        let message = format!("`{}` runs only in a kernel that was compiled for the GPU", function.plain_name());
        out.extend([function.head_without("no_mangle"), code(&format!("{{ ::core::panic!({message:?}) }}"))]);
        Ok(out)
    })
}

/// Keeps a `no_mangle` function in the PTX though no kernel calls it, for linking with other modules.
#[proc_macro_attribute]
pub fn externally_visible(_: TokenStream, item: TokenStream) -> TokenStream {
    rewrite(item.clone(), |function| {
        if !function.has_attribute("no_mangle") {
            return Err((function.name.span(), "other modules call this by name: add #[unsafe(no_mangle)]"));
        }
        Ok([section("visible"), item].into_iter().collect())
    })
}

/// Puts a static in `global`, `constant` or `shared` memory. On the CPU it does nothing.
///
/// Each block has its own copy of a shared static, and the initial value is ignored: declare it as `MaybeUninit`.
#[proc_macro_attribute]
pub fn address_space(space: TokenStream, item: TokenStream) -> TokenStream {
    let is_static = item.clone().into_iter().any(|token| token.to_string() == "static");
    let attribute = match space.to_string().as_str() {
        _ if !is_static => error((Span::call_site(), "#[address_space] belongs on a `static`")),
        space @ ("global" | "constant" | "shared") => section(space),
        "local" => error((Span::call_site(), "PTX has no statics in local memory: use a `let`")),
        _ => error((Span::call_site(), "the address spaces are `global`, `constant` and `shared`")),
    };
    [attribute, item].into_iter().collect()
}

/// rustc has no attribute for these, so the builder reads a section's name.
fn section(name: &str) -> TokenStream {
    code(&format!(r#"#[cfg_attr(target_arch = "nvptx64", unsafe(link_section = "oxgemm.{name}"))]"#))
}

/// A refused item is kept, so that its uses bring no more errors.
fn rewrite(item: TokenStream, change: impl FnOnce(Function) -> Result<TokenStream, Refusal>) -> TokenStream {
    Function::parse(item.clone()).and_then(change).unwrap_or_else(|why| [error(why), item].into_iter().collect())
}

fn error((span, message): Refusal) -> TokenStream {
    let mut tokens: Vec<TokenTree> = vec![Ident::new("compile_error", span).into()];
    tokens.extend(code("!"));
    tokens.push(group(Delimiter::Brace, TokenTree::from(Literal::string(message)).into()));
    tokens.iter_mut().for_each(|token| token.set_span(span));
    tokens.into_iter().collect()
}

fn code(text: &str) -> TokenStream {
    text.parse().expect("the macros' own code is balanced")
}

fn group(delimiter: Delimiter, tokens: TokenStream) -> TokenTree {
    Group::new(delimiter, tokens).into()
}
