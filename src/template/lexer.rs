//! Splits a template into tokens, without its comments and the space that `{{-` and `-}}` trim.

use super::limits::Failure;
use super::literal;
use super::value::Value;

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone, PartialEq)]
pub(super) enum Symbol {
    Text,
    Open,
    Close,
    Space,
    /// A function's name or a keyword.
    Word,
    /// `.Name`
    Field,
    /// `$name`
    Variable,
    Constant(Value),
    /// One of `. | ( ) , = :=`
    Mark,
    End,
}

#[derive(Clone)]
pub(super) struct Token<'a> {
    pub symbol: Symbol,
    pub text: &'a str,
    pub line: usize,
}

impl Token<'_> {
    /// Whether it is this keyword or mark.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.symbol, Symbol::Word | Symbol::Mark) && self.text == text
    }
}

/// The last is [`Symbol::End`]. Neither delimiter is empty.
pub(super) fn tokens<'a>(source: &'a str, left: &str, right: &'a str) -> Result<Vec<Token<'a>>, Failure> {
    let mut lexer = Lexer { rest: source, right, line: 1, tokens: Vec::new() };
    while let Some(at) = lexer.rest.find(left) {
        let after = &lexer.rest[at + left.len()..];
        let trims = after.strip_prefix('-').is_some_and(|it| it.starts_with(SPACE));
        let kept = if trims { lexer.rest[..at].trim_end_matches(SPACE).len() } else { at };
        if kept > 0 {
            lexer.emit(Symbol::Text, kept);
        }
        lexer.skip(at - kept + left.len() + if trims { 2 } else { 0 });
        if lexer.rest.starts_with("/*") { lexer.comment()? } else { lexer.action()? }
    }
    if !lexer.rest.is_empty() {
        lexer.emit(Symbol::Text, lexer.rest.len());
    }
    lexer.emit(Symbol::End, 0);
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    rest: &'a str,
    right: &'a str,
    line: usize,
    tokens: Vec<Token<'a>>,
}

fn is_of_name(character: char) -> bool {
    character == '_' || character.is_alphanumeric()
}

impl Lexer<'_> {
    fn skip(&mut self, bytes: usize) {
        let (skipped, rest) = self.rest.split_at(bytes);
        self.line += skipped.bytes().filter(|byte| *byte == b'\n').count();
        self.rest = rest;
    }

    fn emit(&mut self, symbol: Symbol, bytes: usize) {
        self.tokens.push(Token { symbol, text: &self.rest[..bytes], line: self.line });
        self.skip(bytes);
    }

    fn fail<T>(&self, cause: impl Into<String>) -> Result<T, Failure> {
        Err(Failure::new(self.line, cause))
    }

    /// Passes the right delimiter, if that comes next.
    fn close(&mut self) -> bool {
        let trimming = self.rest.strip_prefix(SPACE).and_then(|it| it.strip_prefix('-'));
        let trimmed =
            trimming.and_then(|it| it.strip_prefix(self.right)).map(|it| it.trim_start_matches(SPACE));
        let after = trimmed.or_else(|| self.rest.strip_prefix(self.right));
        after.inspect(|after| self.skip(self.rest.len() - after.len())).is_some()
    }

    fn comment(&mut self) -> Result<(), Failure> {
        let Some(length) = self.rest[2..].find("*/") else { return self.fail("unclosed comment") };
        self.skip(length + 4);
        if self.close() { Ok(()) } else { self.fail("a comment must end right at the closing delimiter") }
    }

    fn action(&mut self) -> Result<(), Failure> {
        let opened = self.line;
        self.emit(Symbol::Open, 0);
        loop {
            let line = self.line;
            if self.close() {
                self.tokens.push(Token { symbol: Symbol::Close, text: self.right, line });
                return Ok(());
            }
            let Some(first) = self.rest.chars().next() else {
                return Err(Failure::new(opened, "unclosed action"));
            };
            let second = self.rest[first.len_utf8()..].chars().next();
            match first {
                _ if SPACE.contains(&first) => self.space(),
                ':' if second == Some('=') => self.emit(Symbol::Mark, 2),
                '|' | '(' | ')' | ',' | '=' => self.emit(Symbol::Mark, 1),
                '"' | '\'' => self.quoted(first)?,
                '`' => self.raw()?,
                '$' => self.name(Symbol::Variable, 1)?,
                '.' if second.is_some_and(|it| it.is_ascii_digit()) => self.number()?,
                '.' if second.is_some_and(is_of_name) => self.name(Symbol::Field, 1)?,
                '.' => self.name(Symbol::Mark, 1)?,
                '+' | '-' | '0'..='9' => self.number()?,
                _ if is_of_name(first) => self.name(Symbol::Word, 0)?,
                _ => return self.fail(format!("unexpected {first:?} in an action")),
            }
        }
    }

    fn space(&mut self) {
        match self.tokens.last() {
            Some(Token { symbol: Symbol::Space, .. }) => self.skip(1),
            _ => self.emit(Symbol::Space, 1),
        }
    }

    fn name(&mut self, symbol: Symbol, start: usize) -> Result<(), Failure> {
        let after = self.rest[start..].trim_start_matches(is_of_name);
        match after.chars().next() {
            Some(next) if !" \t\r\n.,|:()".contains(next) && !after.starts_with(self.right) => {
                let is_key = next == '-' && symbol == Symbol::Field;
                let hint = if is_key { "; read such a key with index, as in index . \"a-b\"" } else { "" };
                self.fail(format!("bad character {next:?} after a name{hint}"))
            }
            _ => {
                self.emit(symbol, self.rest.len() - after.len());
                Ok(())
            }
        }
    }

    fn number(&mut self) -> Result<(), Failure> {
        let unsigned = self.rest.strip_prefix(['+', '-']).unwrap_or(self.rest);
        let is_hexadecimal = unsigned.starts_with("0x") || unsigned.starts_with("0X");
        let exponent = if is_hexadecimal { ['p', 'P'] } else { ['e', 'E'] };
        let mut after = unsigned.trim_start_matches(is_of_name);
        after = after.strip_prefix('.').map_or(after, |it| it.trim_start_matches(is_of_name));
        if self.rest[..self.rest.len() - after.len()].ends_with(exponent) {
            after = after.strip_prefix(['+', '-']).map_or(after, |it| it.trim_start_matches(is_of_name));
        }
        let text = &self.rest[..self.rest.len() - after.len()];
        self.constant(literal::number(text), text.len(), "bad number, or one that does not fit 64 bits")
    }

    fn quoted(&mut self, quote: char) -> Result<(), Failure> {
        let Some(length) = literal::quoted_length(&self.rest[1..], quote) else {
            return self.fail("unterminated quoted string");
        };
        let inside = &self.rest[1..=length];
        match quote {
            '"' => {
                self.constant(literal::string(inside).map(Value::from), length + 2, "bad escape in a string")
            }
            _ => self.constant(
                literal::character(inside),
                length + 2,
                "bad character; text takes double quotes",
            ),
        }
    }

    fn raw(&mut self) -> Result<(), Failure> {
        let Some(length) = self.rest[1..].find('`') else { return self.fail("unterminated raw string") };
        self.emit(Symbol::Constant(self.rest[1..=length].replace('\r', "").into()), length + 2);
        Ok(())
    }

    fn constant(&mut self, value: Option<Value>, bytes: usize, otherwise: &str) -> Result<(), Failure> {
        let Some(value) = value else { return self.fail(otherwise) };
        self.emit(Symbol::Constant(value), bytes);
        Ok(())
    }
}
