//! A parsed template.

use std::collections::BTreeMap;

use super::functions::Function;
use super::value::Value;

pub(super) struct Program<'a> {
    pub main: Vec<Node<'a>>,
    /// What `define` and `block` name.
    pub named: BTreeMap<String, Vec<Node<'a>>>,
}

pub(super) enum Node<'a> {
    Text { text: &'a str, line: usize },
    Action(Pipeline<'a>),
    Block(Block<'a>),
    Template { name: String, argument: Option<Pipeline<'a>>, line: usize },
    Break,
    Continue,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keyword {
    If,
    With,
    Range,
}

pub(super) struct Block<'a> {
    pub keyword: Keyword,
    /// The first, and one for each `else if` or `else with`.
    pub arms: Vec<(Pipeline<'a>, Vec<Node<'a>>)>,
    pub otherwise: Vec<Node<'a>>,
    /// Whether running it may change what the template does after it.
    pub has_effects: bool,
}

/// A `$name`, numbered. `$` is zero.
pub(super) type Variable = usize;

pub(super) struct Pipeline<'a> {
    pub line: usize,
    pub variables: Vec<Variable>,
    /// Whether they are set with `=`, not declared with `:=`.
    pub assigns: bool,
    /// Neither this nor a command in it is empty.
    pub commands: Vec<Vec<Operand<'a>>>,
}

/// A term and the `.Field`s after it.
pub(super) struct Operand<'a> {
    pub line: usize,
    pub term: Term<'a>,
    pub fields: Vec<&'a str>,
}

pub(super) enum Term<'a> {
    Dot,
    Constant(Value),
    Variable(Variable),
    Function(Callee),
    Pipeline(Box<Pipeline<'a>>),
}

#[derive(Clone, Copy)]
pub(super) enum Callee {
    And,
    Or,
    ExecuteTemplate,
    Plain(&'static Function),
}
