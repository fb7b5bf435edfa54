//! The expressions of the parameter `filter`, such as `Tags contains "web" and Port != 80`.

use std::iter::Peekable;
use std::vec::IntoIter;

use serde_json::Value;

use super::http::{Failure, Outcome};

const MOST_TOKENS: usize = 200;
const LARGEST_PATTERN_BYTES: usize = 1 << 18;

pub(super) enum Expression {
    Not(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    /// The keys that lead to a value, and what it must be.
    Test(Vec<String>, Test),
}

pub(super) enum Test {
    Equals(String),
    Contains(String),
    Matches(regex::Regex),
    Empty,
    Nil,
}

#[derive(PartialEq)]
enum Token {
    /// A keyword, an operator, a number or a part of a selector.
    Word(String),
    Quoted(String),
}

fn wrong(what: impl std::fmt::Display) -> Failure {
    Failure::bad(format!("failed to read filter expression: {what}"))
}

fn tokens(text: &str) -> Outcome<Vec<Token>> {
    let (mut rest, mut all) = (text.trim_start(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let is_plain = |it: char| it.is_alphanumeric() || "_-./".contains(it);
        let word = |length: usize| (Token::Word(rest[..length].into()), length);
        let (token, length) = match first {
            '"' => {
                let mut reader = serde_json::Deserializer::from_str(rest).into_iter();
                let text =
                    reader.next().and_then(Result::ok).ok_or_else(|| wrong("a string is malformed"))?;
                (Token::Quoted(text), reader.byte_offset())
            }
            '`' => {
                let (text, _) = rest[1..].split_once('`').ok_or_else(|| wrong("a string does not end"))?;
                (Token::Quoted(text.into()), text.len() + 2)
            }
            '(' | ')' | '[' | ']' => word(1),
            '=' | '!' if rest[1..].starts_with('=') => word(2),
            _ if is_plain(first) => word(rest.find(|it| !is_plain(it)).unwrap_or(rest.len())),
            _ => return Err(wrong(format_args!("{first:?} is unexpected"))),
        };
        if all.len() == MOST_TOKENS {
            return Err(wrong(format_args!("it has more than {MOST_TOKENS} words")));
        }
        all.push(token);
        rest = rest[length..].trim_start();
    }
    Ok(all)
}

struct Parser(Peekable<IntoIter<Token>>);

impl Parser {
    fn takes(&mut self, word: &str) -> bool {
        self.0.next_if(|it| matches!(it, Token::Word(it) if it == word)).is_some()
    }

    fn expect(&mut self, word: &str) -> Outcome<()> {
        self.takes(word).then_some(()).ok_or_else(|| wrong(format_args!("{word} is missing")))
    }

    fn text(&mut self) -> Outcome<String> {
        let (Token::Word(text) | Token::Quoted(text)) =
            self.0.next().ok_or_else(|| wrong("it ends too soon"))?;
        Ok(text)
    }

    fn selector(&mut self, first: &str) -> Outcome<Vec<String>> {
        let separator = if first.starts_with('/') { '/' } else { '.' };
        let mut keys = Vec::from_iter(first.trim_start_matches('/').split(separator).map(String::from));
        while self.takes("[") {
            keys.push(self.text()?);
            self.expect("]")?;
            if let Some(Token::Word(more)) =
                self.0.next_if(|it| matches!(it, Token::Word(it) if it.starts_with('.')))
            {
                keys.extend(more.split('.').skip(1).map(String::from));
            }
        }
        Ok(keys)
    }

    fn or(&mut self) -> Outcome<Expression> {
        let left = self.and()?;
        Ok(if self.takes("or") { Expression::Or([left, self.or()?].into()) } else { left })
    }

    fn and(&mut self) -> Outcome<Expression> {
        let left = self.simple()?;
        Ok(if self.takes("and") { Expression::And([left, self.and()?].into()) } else { left })
    }

    fn simple(&mut self) -> Outcome<Expression> {
        if self.takes("not") {
            return Ok(Expression::Not(self.simple()?.into()));
        }
        if self.takes("(") {
            return self.or().and_then(|inner| self.expect(")").map(|()| inner));
        }
        let first = self.text()?;
        let (mut keys, is) = (self.selector(&first)?, self.takes("is"));
        let (is_negated, operator) = (self.takes("not"), self.text()?);
        let test = match (is, &*operator) {
            (true, "empty") => Test::Empty,
            (true, "nil") => Test::Nil,
            (false, "==" | "!=") if !is_negated => Test::Equals(self.text()?),
            (false, "contains") => Test::Contains(self.text()?),
            (false, "in") => {
                let selector = self.text()?;
                keys = self.selector(&selector)?;
                Test::Contains(first)
            }
            (false, "matches") => {
                let pattern =
                    regex::RegexBuilder::new(&self.text()?).size_limit(LARGEST_PATTERN_BYTES).build();
                Test::Matches(pattern.map_err(wrong)?)
            }
            _ => return Err(wrong(format_args!("fleetcore does not serve the operator {operator:?}"))),
        };
        let test = Expression::Test(keys, test);
        Ok(if is_negated || operator == "!=" { Expression::Not(test.into()) } else { test })
    }
}

fn equals(value: &Value, text: &str) -> bool {
    value.as_str().map_or_else(|| text.parse::<Value>().is_ok_and(|it| it == *value), |it| it == text)
}

impl Expression {
    pub(super) fn parse(text: &str) -> Outcome<Self> {
        let mut parser = Parser(tokens(text)?.into_iter().peekable());
        let expression = parser.or()?;
        if parser.0.next().is_some() { Err(wrong("and or or is missing")) } else { Ok(expression) }
    }

    pub(super) fn holds(&self, item: &Value) -> Outcome<bool> {
        let (keys, test) = match self {
            Self::Not(inner) => return Ok(!inner.holds(item)?),
            Self::And(both) => return Ok(both[0].holds(item)? && both[1].holds(item)?),
            Self::Or(both) => return Ok(both[0].holds(item)? || both[1].holds(item)?),
            Self::Test(keys, test) => (keys, test),
        };
        if item.get(&keys[0]).is_none() {
            return Err(Failure::bad(format!(
                "failed to evaluate filter: the items have no field {:?}",
                keys[0]
            )));
        }
        let value = keys.iter().fold(item, |value, key| match key.parse::<usize>() {
            Ok(place) if value.is_array() => &value[place],
            _ => &value[key],
        });
        Ok(match (test, value) {
            (Test::Equals(text), _) => equals(value, text),
            (Test::Contains(text), Value::Array(items)) => items.iter().any(|it| equals(it, text)),
            (Test::Contains(text), Value::Object(members)) => members.contains_key(text),
            (Test::Contains(text), Value::String(whole)) => whole.contains(text),
            (Test::Matches(pattern), Value::String(text)) => pattern.is_match(text),
            (Test::Empty, Value::Array(items)) => items.is_empty(),
            (Test::Empty, Value::Object(members)) => members.is_empty(),
            (Test::Empty, Value::String(text)) => text.is_empty(),
            (Test::Empty | Test::Nil, _) => value.is_null(),
            _ => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_mean_what_they_do_to_nomad() {
        let item = serde_json::json!({
            "ID": "web", "Port": 80, "Stop": false, "Periodic": null, "Tags": ["a=1"], "Meta": {"x.y": {"z": "é"}},
        });
        for (text, expected) in [
            (r#"ID == "web" and Port == 80 and Stop == false and Periodic is nil"#, Some(true)),
            (r#"Tags contains "a=1" and "a" not in Tags and ID contains `e`"#, Some(true)),
            (r#"Meta["x.y"].z == "é" and "/Meta/none" is empty and Tags.0 matches "^a""#, Some(true)),
            ("ID == web or Port == 1 and Port == 2", Some(true)),
            ("(ID == web or Port == 1) and Port == 2", Some(false)),
            ("not ID != web and Tags is not empty", Some(true)),
            ("Unknown == 1", None),
            ("ID == web Port", None),
            ("Port > 1", None),
            ("(ID == web", None),
            (&"(".repeat(1000), None),
        ] {
            assert_eq!(Expression::parse(text).and_then(|it| it.holds(&item)).ok(), expected, "{text}");
        }
    }
}
