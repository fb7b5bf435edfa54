//! The paths that a Rust file names. It goes by tokens, so that it also sees into macros and attributes.

use proc_macro2::{Delimiter, TokenTree};
use syn::ext::IdentExt;
use syn::parse::discouraged::{AnyDelimiter, Speculative};
use syn::parse::{ParseBuffer, ParseStream, Parser};
use syn::{Attribute, Ident, LitStr, Result, Stmt, Token, UseTree, token};

/// A file, without the items and statements that only tests compile.
#[derive(Default)]
pub struct Scan {
    /// Every path that is imported or written out, as it would be from the file's own module.
    pub paths: Vec<Vec<String>>,
    /// Its words, punctuation and opening brackets.
    pub words: Vec<String>,
    /// The modules that it declares and that have files of their own.
    pub children: Vec<String>,
    /// How many inline modules surround the present token.
    depth: usize,
}

impl Scan {
    pub fn of(code: &str) -> Result<Self> {
        let mut scan = Self::default();
        scan.code(code)?;
        Ok(scan)
    }

    fn code(&mut self, code: &str) -> Result<()> {
        (|input: ParseStream| self.tokens(input)).parse_str(code)
    }

    fn tokens(&mut self, input: ParseStream) -> Result<()> {
        while !input.is_empty() {
            if let Some(rest) = after_test_code(input) {
                input.advance_to(&rest);
            } else if input.parse::<Option<Token![use]>>()?.is_some() {
                input.parse::<Option<Token![::]>>()?;
                self.path(input)?;
            } else if starts_path(input) {
                self.path(input)?;
            } else if input.parse::<Option<Token![::]>>()?.is_some() {
                self.words.push("::".into());
            } else if input.cursor().any_group().is_some() {
                self.group(input)?;
            } else {
                self.token(input.parse()?)?;
            }
        }
        Ok(())
    }

    fn group(&mut self, input: ParseStream) -> Result<()> {
        let (delimiter, _, inside) = input.parse_any_delimiter()?;
        let modules = usize::from(delimiter == Delimiter::Brace && self.declared_module().is_some());
        let opening = match delimiter {
            Delimiter::Parenthesis => "(",
            Delimiter::Bracket => "[",
            Delimiter::Brace | Delimiter::None => "{",
        };
        self.words.push(opening.into());
        self.depth += modules;
        self.tokens(&inside)?;
        self.depth -= modules;
        Ok(())
    }

    fn token(&mut self, token: TokenTree) -> Result<()> {
        let word = token.to_string();
        // A string counts only if it is a path, as in serde's attributes.
        if word.starts_with("\"crate::") || word.starts_with("\"super::") {
            return self.code(&syn::parse2::<LitStr>(token.into())?.value());
        }
        if let Some(child) = self.declared_module().filter(|_| word == ";") {
            self.children.push(child);
        }
        if !matches!(token, TokenTree::Literal(_)) && word != "$" {
            self.words.push(word);
        }
        Ok(())
    }

    /// The name, if the last words were `mod` and a name.
    fn declared_module(&self) -> Option<String> {
        let [keyword, name] = self.words.last_chunk()?;
        (keyword == "mod").then(|| name.clone())
    }

    /// Takes one path, or a `use`'s tree of them.
    fn path(&mut self, input: ParseStream) -> Result<()> {
        let mut path = Vec::new();
        let mut is_open = true;
        while is_open && input.peek(Ident::peek_any) {
            let name = Ident::parse_any(input)?.unraw().to_string();
            self.words.push(name.clone());
            path.push(name);
            is_open = input.parse::<Option<Token![::]>>()?.is_some();
            if is_open {
                self.words.push("::".into());
            }
        }
        if is_open && (input.peek(token::Brace) || input.peek(Token![*])) {
            self.tree(path, &input.parse()?);
        } else if !path.is_empty() {
            self.add(path);
        }
        Ok(())
    }

    fn tree(&mut self, prefix: Vec<String>, tree: &UseTree) {
        let with = |name: String| [&prefix[..], &[name]].concat();
        match tree {
            UseTree::Path(it) => self.tree(with(it.ident.unraw().to_string()), &it.tree),
            UseTree::Name(it) => self.add(with(it.ident.unraw().to_string())),
            UseTree::Rename(it) => self.add(with(it.ident.unraw().to_string())),
            UseTree::Glob(_) => self.add(with("*".into())),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.tree(prefix.clone(), tree);
                }
            }
        }
    }

    fn add(&mut self, mut path: Vec<String>) {
        path.retain(|name| name != "self");
        path.drain(..path.iter().take(self.depth).take_while(|name| *name == "super").count());
        self.paths.push(path);
    }
}

fn starts_path(input: ParseStream) -> bool {
    let is_relative = input.peek(Token![crate]) || input.peek(Token![super]) || input.peek(Token![self]);
    (is_relative || input.peek(Ident)) && input.peek2(Token![::])
}

/// What follows the next item or statement, if that has `#[cfg(test)]`.
fn after_test_code<'a>(input: &ParseBuffer<'a>) -> Option<ParseBuffer<'a>> {
    let rest = input.peek(Token![#]).then(|| input.fork())?;
    let is_for_tests =
        |it: &Attribute| it.path().is_ident("cfg") && it.parse_args::<Ident>().is_ok_and(|it| it == "test");
    let attributes = Attribute::parse_outer(&rest).ok()?;
    (attributes.iter().any(is_for_tests) && rest.parse::<Stmt>().is_ok()).then_some(rest)
}
