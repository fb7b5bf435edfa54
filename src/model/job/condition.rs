//! Constraints and affinities, compiled so that they can be put to many machines.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use regex::{Regex, RegexBuilder};

use super::Constraint;
use super::version::{Dialect, Requirement};
use crate::model::{MachineId, Profile};

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_PATTERN_BYTES: usize = 4 << 20;

/// Text from a job, or a reference to a machine's.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    Literal(String),
    /// Without `${` and `}`.
    Reference(String),
}

impl Operand {
    pub(crate) fn new(text: &str) -> Self {
        match text.strip_prefix("${") {
            Some(rest) => Self::Reference(rest.strip_suffix('}').unwrap_or(rest).into()),
            None => Self::Literal(text.into()),
        }
    }

    /// Its value on a machine; `None` if the machine lacks the attribute.
    pub(crate) fn on<'a>(&'a self, id: &'a MachineId, profile: &'a Profile) -> Option<&'a str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Reference(reference) => profile.lookup(id, reference),
        }
    }
}

#[derive(Debug, Clone)]
enum Test {
    /// The distinct rules depend on other allocations, not on the machine alone.
    Always,
    Equal,
    NotEqual,
    IsSet,
    IsNotSet,
    Order(fn(Ordering) -> bool),
    ContainsAll,
    ContainsAny,
    /// These two hold the right operand compiled, unless each machine supplies its own.
    Pattern(Option<Regex>),
    Version(Dialect, Option<Requirement>),
}

/// A compiled [`Constraint`].
#[derive(Debug, Clone)]
pub(crate) struct Condition {
    left: Operand,
    test: Test,
    right: Operand,
}

/// Regular expressions by their text. A job has few different ones, but may repeat them freely.
#[derive(Default)]
pub(crate) struct Patterns(BTreeMap<String, Result<Regex, String>>);

impl Patterns {
    fn compile(&mut self, text: &str) -> Result<Regex, String> {
        self.0.entry(text.into()).or_insert_with(|| pattern(text)).clone()
    }
}

impl Constraint {
    /// Fails on an unknown operator, and on a literal pattern or version constraint that does not
    /// parse. `distinct_hosts` and `distinct_property` give a condition that every machine meets.
    pub(crate) fn compile(&self) -> Result<Condition, String> {
        self.compile_with(&mut Patterns::default())
    }

    /// Like [`compile`](Self::compile), for one of many constraints.
    pub(crate) fn compile_with(&self, patterns: &mut Patterns) -> Result<Condition, String> {
        let right = Operand::new(&self.value);
        let literal = matches!(right, Operand::Literal(_)).then_some(self.value.as_str());
        let version = |dialect| {
            let requirement = literal.map(|text| Requirement::parse(text, dialect)).transpose();
            requirement.map(|requirement| Test::Version(dialect, requirement))
        };
        let test = match self.operator.as_str() {
            "=" | "==" | "is" => Test::Equal,
            "!=" | "not" => Test::NotEqual,
            "is_set" => Test::IsSet,
            "is_not_set" => Test::IsNotSet,
            "<" => Test::Order(Ordering::is_lt),
            "<=" => Test::Order(Ordering::is_le),
            ">" => Test::Order(Ordering::is_gt),
            ">=" => Test::Order(Ordering::is_ge),
            "set_contains" | "set_contains_all" => Test::ContainsAll,
            "set_contains_any" => Test::ContainsAny,
            "regexp" => Test::Pattern(literal.map(|text| patterns.compile(text)).transpose()?),
            "version" => {
                version(Dialect::Version).map_err(|why| format!("Version constraint is invalid: {why}"))?
            }
            "semver" => {
                version(Dialect::Semver).map_err(|why| format!("Semver constraint is invalid: {why}"))?
            }
            "distinct_hosts" | "distinct_property" => Test::Always,
            other => return Err(format!("Unknown constraint type {other:?}")),
        };
        Ok(Condition { left: Operand::new(&self.attribute), test, right })
    }
}

impl Condition {
    /// Whether the machine meets it.
    pub(crate) fn holds(&self, id: &MachineId, profile: &Profile) -> bool {
        self.compare(self.left.on(id, profile), self.right.on(id, profile))
    }

    pub(super) fn operands(&self) -> [&Operand; 2] {
        [&self.left, &self.right]
    }

    pub(super) fn is_about_sets(&self) -> bool {
        matches!(self.test, Test::ContainsAll | Test::ContainsAny)
    }

    pub(super) fn is_about_amounts(&self) -> bool {
        matches!(self.test, Test::Equal | Test::NotEqual | Test::Order(_))
    }

    /// Whether it holds between these values of its operands.
    pub(super) fn compare(&self, left: Option<&str>, right: Option<&str>) -> bool {
        match (&self.test, left, right) {
            (Test::Always, ..) => true,
            (Test::IsSet, left, _) => left.is_some(),
            (Test::IsNotSet, left, _) => left.is_none(),
            (Test::NotEqual, left, right) => left.is_none() || left != right,
            (_, None, _) | (_, _, None) => false,
            (Test::Equal, left, right) => left == right,
            (Test::Order(accepts), Some(left), Some(right)) => order(left, right).is_some_and(accepts),
            (Test::ContainsAll, Some(left), Some(right)) => items(right).all(|item| contains(left, item)),
            (Test::ContainsAny, Some(left), Some(right)) => items(right).any(|item| contains(left, item)),
            (Test::Pattern(Some(compiled)), Some(left), _) => compiled.is_match(left),
            (Test::Pattern(None), Some(left), Some(right)) => {
                pattern(right).is_ok_and(|it| it.is_match(left))
            }
            (Test::Version(_, Some(compiled)), Some(left), _) => compiled.accepts(left),
            (Test::Version(dialect, None), Some(left), Some(right)) => {
                Requirement::parse(right, *dialect).is_ok_and(|it| it.accepts(left))
            }
        }
    }
}

fn pattern(text: &str) -> Result<Regex, String> {
    let refuse = |why: &str| format!("Regular expression failed to compile: {why}");
    if text.len() > MAX_PATTERN_BYTES {
        return Err(refuse(&format!("it is longer than {MAX_PATTERN_BYTES} bytes")));
    }
    RegexBuilder::new(text).size_limit(MAX_COMPILED_PATTERN_BYTES).build().map_err(|error| {
        // The lines before the last one draw the pattern with a marker under it.
        let message = error.to_string();
        refuse(message.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Compares as integers, else as floats, else as text.
fn order(left: &str, right: &str) -> Option<Ordering> {
    if let (Ok(left), Ok(right)) = (left.parse::<i128>(), right.parse::<i128>()) {
        return Some(left.cmp(&right));
    }
    match (left.parse::<f64>(), right.parse::<f64>()) {
        (Ok(left), Ok(right)) => left.partial_cmp(&right),
        _ => Some(left.cmp(right)),
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

fn contains(list: &str, wanted: &str) -> bool {
    items(list).any(|item| item == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(left: &str, operator: &str, right: &str) -> bool {
        let mut profile = Profile::default();
        profile.attributes.insert("kernel.name".into(), "linux".into());
        let meta = [("pattern", "^lin"), ("broken", "("), ("wants", ">= 1.2"), ("empty", "")];
        profile.meta.extend(meta.map(|(key, value)| (key.into(), value.into())));
        Constraint::new(left, operator, right).compile().unwrap().holds(&"m1".into(), &profile)
    }

    fn refusal(operator: &str, right: &str) -> String {
        Constraint::new("${attr.x}", operator, right).compile().unwrap_err()
    }

    #[test]
    fn either_operand_may_be_a_reference() {
        for operator in ["=", "==", "is"] {
            assert!(holds("${attr.kernel.name}", operator, "linux"));
            assert!(holds("dc1", operator, "${node.datacenter}"));
            assert!(!holds("attr.kernel.name", operator, "linux"));
        }
        assert!(holds("${node.unique.name}", "=", "${node.unique.id}"));
        assert!(!holds("${node.pool}", "not", "default"));
        assert!(holds("${attr.kernel.name}", "regexp", "${meta.pattern}"));
        assert!(!holds("(", "regexp", "${meta.broken}"));
        assert!(holds("1.3", "version", "${meta.wants}"));
    }

    #[test]
    fn a_missing_attribute_passes_only_inequality_and_is_not_set() {
        let operators =
            "= != not is_set is_not_set < <= > >= regexp version semver set_contains set_contains_any";
        for right in ["1", "${meta.absent}"] {
            let passing: Vec<_> =
                operators.split(' ').filter(|it| holds("${meta.absent}", it, right)).collect();
            assert_eq!(passing, ["!=", "not", "is_not_set"]);
        }
        assert!(holds("${meta.empty}", "is_set", ""));
    }

    #[test]
    fn order_is_by_integer_then_float_then_text() {
        assert!(holds("9", "<", "10"));
        assert!(holds("9007199254740993", ">", "9007199254740992"));
        assert!(holds("9.5", "<", "10"));
        assert!(holds("1.0", ">=", "1") && holds("1.0", "<=", "1"));
        assert!(holds("9a", ">", "10"));
    }

    #[test]
    fn patterns_are_unanchored_and_lists_are_trimmed() {
        assert!(holds("${attr.kernel.name}", "regexp", "in"));
        assert!(!holds("${attr.kernel.name}", "regexp", "^in"));
        assert!(holds("a, b ,c", "set_contains", "c,b"));
        assert!(!holds("a,b", "set_contains_all", "b,d"));
        assert!(holds("a,b", "set_contains_any", "d, b"));
        assert!(!holds("ab", "set_contains_any", "a,b"));
    }

    #[test]
    fn constraints_share_a_pattern_that_they_repeat() {
        let mut patterns = Patterns::default();
        let [first, other, again] = [("a", "^x"), ("a", "^y"), ("b", "^x")].map(|(left, right)| {
            match Constraint::new(left, "regexp", right).compile_with(&mut patterns).unwrap().test {
                Test::Pattern(Some(compiled)) => compiled,
                test => panic!("{test:?}"),
            }
        });
        assert!(std::ptr::eq(first.as_str(), again.as_str()));
        assert_eq!(other.as_str(), "^y");
    }

    #[test]
    fn refusals_name_the_cause_on_one_line() {
        assert_eq!(refusal("like", "x"), "Unknown constraint type \"like\"");
        assert_eq!(refusal("regexp", "("), "Regular expression failed to compile: unclosed group");
        assert!(refusal("regexp", "((a{1000}){1000}){1000}").contains("size limit"));
        assert!(refusal("regexp", &"a".repeat(5000)).ends_with("longer than 4096 bytes"));
        assert_eq!(
            refusal("version", ">= x"),
            "Version constraint is invalid: Malformed constraint: \">= x\""
        );
        assert_eq!(refusal("semver", "~> 1"), "Semver constraint is invalid: Malformed constraint: \"~> 1\"");
    }
}
