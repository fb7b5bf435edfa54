//! The functions that templates call: how one is found, called and given its arguments.

mod builtin;
mod collections;
mod encoding;
mod members;
mod numbers;
mod patterns;
mod services;
mod text;
mod time;
mod variables;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

pub(super) use self::members::{WRITING_METHODS, follow};
use super::format;
use super::limits::{Budget, Fallible};
use super::reader::Reader;
use super::value::{Map, Value};
use crate::model::Timestamp;
use crate::model::job::Template;

/// The end of an arity that has none.
const MANY: usize = usize::MAX;

/// Its names with spaces between, how many arguments it takes, and what it does.
pub(super) struct Function(&'static str, RangeInclusive<usize>, fn(&mut Call) -> Fallible<Value>);

pub(super) fn names() -> impl Iterator<Item = (&'static str, &'static Function)> {
    let tables = [
        builtin::FUNCTIONS,
        variables::FUNCTIONS,
        services::FUNCTIONS,
        text::FUNCTIONS,
        numbers::FUNCTIONS,
        encoding::FUNCTIONS,
        collections::FUNCTIONS,
        patterns::FUNCTIONS,
        time::FUNCTIONS,
    ];
    tables.into_iter().flatten().flat_map(|function| function.0.split(' ').map(move |name| (name, function)))
}

pub(super) fn find(name: &str) -> Option<&'static Function> {
    names().find(|(known, _)| *known == name).map(|(_, function)| function)
}

/// Why there is no function of this name.
pub(super) fn why_not(name: &str) -> String {
    let is_random =
        ["sprig_rand", "sprig_gen", "sprig_uuid", "sprig_shuffle"].iter().any(|it| name.starts_with(it));
    let reason = match name {
        "file" | "plugin" | "writeToFile" | "sockaddr" | "sprig_getHostByName" => {
            "the engine renders templates, and they cannot reach into a machine"
        }
        "connect" | "caLeaf" | "caRoots" | "peerings" | "exportedServices" | "partitions" => {
            "there is no service mesh"
        }
        "nodes" | "datacenters" => "templates cannot list the fleet's machines",
        "parseYAML" => "keep the value as JSON, and use parseJSON",
        "secrets" => "the host's vault cannot be listed",
        "sprig_set" | "sprig_unset" => "maps cannot be changed; use scratch.MapSet",
        _ if is_random => "a template must give the same text from the same values",
        _ => {
            let is_near = |known: &&str| {
                name.len() < 40 && known.strip_prefix("sprig_") == Some(name)
                    || (5..40).contains(&name.len()) && strsim::levenshtein(name, known) <= 2
            };
            let near = names().map(|(known, _)| known).filter(is_near);
            let hint = near.min_by_key(|known| strsim::levenshtein(name, known.trim_start_matches("sprig_")));
            return format!(
                "is not defined{}",
                hint.map_or(String::new(), |it| format!("; did you mean {it}?"))
            );
        }
    };
    format!("is not supported: {reason}")
}

/// What the functions of one task's templates share.
pub(super) struct Context<'a> {
    pub reader: Reader<'a>,
    pub budget: Budget,
    now: Timestamp,
    /// The lists of instances that were made, by function and query.
    instances: BTreeMap<(&'static str, String), Value>,
    patterns: BTreeMap<String, Rc<patterns::Pattern>>,
    /// The running template's.
    scratch: BTreeMap<Rc<str>, Value>,
    fails_on_missing_key: bool,
}

impl<'a> Context<'a> {
    pub fn new(reader: Reader<'a>, budget: Budget, now: Timestamp) -> Self {
        let (instances, patterns, scratch) = Default::default();
        Self { reader, budget, now, instances, patterns, scratch, fails_on_missing_key: false }
    }

    pub fn begin(&mut self, template: &'a Template, source: &'a str) {
        self.reader.begin(source, &template.destination);
        self.scratch.clear();
        self.fails_on_missing_key = template.error_on_missing_key;
    }
}

impl Function {
    /// The first of its names.
    pub fn name(&self) -> &'static str {
        self.0.split(' ').next().unwrap_or(self.0)
    }

    pub fn call(&self, context: &mut Context, arguments: &[Value]) -> Fallible<Value> {
        let Self(_, arity, run) = self;
        let failed = |cause| format!("{}: {cause}", self.name());
        if !arity.contains(&arguments.len()) {
            let wanted = match (*arity.start(), *arity.end()) {
                (least, MANY) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            return Err(failed(format!("wrong number of arguments: want {wanted}, got {}", arguments.len())));
        }
        if arguments.iter().any(|it| matches!(it, Value::Unknown)) {
            return Ok(Value::Unknown);
        }
        let value = run(&mut Call { context, arguments }).map_err(failed)?;
        value.new_bytes().and_then(|bytes| context.budget.spend(bytes)).map_err(failed)?;
        Ok(value)
    }
}

/// One call of a function. Taking an argument through a method pays for reading all of it.
struct Call<'a, 'c> {
    context: &'a mut Context<'c>,
    arguments: &'a [Value],
}

impl<'a> Call<'a, '_> {
    fn spend(&self, bytes: usize) -> Fallible<()> {
        self.context.budget.spend(bytes)
    }

    fn any(&self, at: usize) -> Fallible<&'a Value> {
        self.spend(self.arguments[at].bytes()).map(|()| &self.arguments[at])
    }

    fn rest(&self, from: usize) -> Fallible<&'a [Value]> {
        (from..self.arguments.len()).try_for_each(|at| self.any(at).map(drop))?;
        Ok(&self.arguments[from..])
    }

    fn wrong<T>(&self, at: usize, wanted: &str) -> Fallible<T> {
        Err(format!("argument {} must be {wanted}, and is {}", at + 1, self.arguments[at].described()))
    }

    fn text(&self, at: usize) -> Fallible<&'a str> {
        self.any(at)?.as_text().map_or_else(|| self.wrong(at, "text"), Ok)
    }

    fn texts(&self, from: usize) -> Fallible<Vec<&'a str>> {
        (from..self.arguments.len()).map(|at| self.text(at)).collect()
    }

    /// The text of an argument that may be left out.
    fn text_or_empty(&self, at: usize) -> Fallible<&'a str> {
        if at < self.arguments.len() { self.text(at) } else { Ok("") }
    }

    /// Any value, as it prints.
    fn shown(&self, at: usize) -> Fallible<String> {
        format::show(self.any(at)?)
    }

    fn int(&self, at: usize) -> Fallible<i64> {
        if let Value::Int(number) = self.arguments[at] { Ok(number) } else { self.wrong(at, "an integer") }
    }

    fn count(&self, at: usize) -> Fallible<usize> {
        self.int(at)?.try_into().map_err(|_| format!("argument {} cannot be negative", at + 1))
    }

    fn list(&self, at: usize) -> Fallible<&'a [Value]> {
        match self.any(at)? {
            Value::List(list) => Ok(&list.items),
            Value::Nil => Ok(&[]),
            _ => self.wrong(at, "a list"),
        }
    }

    fn map(&self, at: usize) -> Fallible<&'a Map> {
        self.any(at).and_then(|_| self.map_unread(at))
    }

    /// For looking up a key.
    fn map_unread(&self, at: usize) -> Fallible<&'a Map> {
        if let Value::Map(map) = &self.arguments[at] { Ok(map) } else { self.wrong(at, "a map") }
    }

    /// A path or name to look up.
    fn name(&self, at: usize) -> Fallible<&'a str> {
        let name = self.text_or_empty(at)?;
        if name.len() > 1024 {
            Err("a path or name is over the limit of 1024 bytes".into())
        } else {
            Ok(name)
        }
    }

    fn wait_for(&mut self, what: &str, path: &str) -> Fallible<Value> {
        let value = self.context.reader.wait_for(what, path);
        self.spend(self.context.reader.source_bytes() / 16).map(|()| value)
    }
}

fn ok(value: impl Into<Value>) -> Fallible<Value> {
    Ok(value.into())
}
