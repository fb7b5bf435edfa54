//! Parses a template, and refuses what Go's parser refuses.

use std::collections::BTreeMap;
use std::mem;

use super::functions::{self, Function};
use super::lexer::{self, Symbol, Token};
use super::limits::{Failure, MAX_SOURCE_BYTES, MAX_VARIABLES, check_depth};
use super::syntax::{Block, Callee, Keyword, Node, Operand, Pipeline, Program, Term, Variable};
use super::value::Value;

type Parsed<T> = Result<T, Failure>;

const KEYWORDS: [&str; 10] =
    ["block", "break", "continue", "define", "else", "end", "if", "range", "template", "with"];

pub(super) fn parse<'a>(source: &'a str, left: &'a str, right: &'a str) -> Parsed<Program<'a>> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Failure::new(1, "the template is longer than the limit of 1 MiB"));
    }
    if left.len().max(right.len()) > 64 {
        return Err(Failure::new(1, "a delimiter is longer than the limit of 64 bytes"));
    }
    let mut parser = Parser {
        tokens: lexer::tokens(source, left, right)?,
        at: 0,
        named: BTreeMap::new(),
        numbers: [("$", 0)].into(),
        functions: BTreeMap::new(),
        scope: vec![0],
        depth: 0,
        loops: 0,
        effects: 0,
    };
    let (main, ending) = parser.list()?;
    match ending.symbol {
        Symbol::End => Ok(Program { main, named: parser.named }),
        _ => unexpected(&ending),
    }
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    at: usize,
    named: BTreeMap<String, Vec<Node<'a>>>,
    numbers: BTreeMap<&'a str, Variable>,
    /// Those that were looked for already.
    functions: BTreeMap<&'a str, Option<&'static Function>>,
    scope: Vec<Variable>,
    depth: usize,
    /// How many `range`s are open.
    loops: usize,
    /// How many assignments, jumps and possible writes to the scratch pad were seen.
    effects: usize,
}

fn shown(token: &Token) -> String {
    format!("{:?}", token.text.chars().take(40).collect::<String>())
}

fn fail<T>(token: &Token, cause: impl Into<String>) -> Parsed<T> {
    Err(Failure::new(token.line, cause))
}

fn unexpected<T>(token: &Token) -> Parsed<T> {
    fail(token, format!("unexpected {}", shown(token)))
}

fn is_blank(nodes: &[Node]) -> bool {
    nodes.iter().all(|node| matches!(node, Node::Text { text, .. } if text.trim().is_empty()))
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.at.min(self.tokens.len() - 1)]
    }

    fn peek_past_space(&mut self) -> &Token<'a> {
        self.at += usize::from(self.peek().symbol == Symbol::Space);
        self.peek()
    }

    /// The next token that is not space.
    fn next(&mut self) -> Token<'a> {
        let token = self.peek_past_space().clone();
        self.at += 1;
        token
    }

    fn take(&mut self, text: &str) -> bool {
        let is_next = self.peek_past_space().is(text);
        self.at += usize::from(is_next);
        is_next
    }

    fn close(&mut self) -> Parsed<()> {
        let token = self.next();
        if token.symbol == Symbol::Close { Ok(()) } else { unexpected(&token) }
    }

    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        check_depth(self.depth).or_else(|cause| fail(self.peek(), cause))
    }

    /// The nodes up to `else`, `end` or the end of the text, and which of those it was.
    fn list(&mut self) -> Parsed<(Vec<Node<'a>>, Token<'a>)> {
        self.descend()?;
        let mut nodes = Vec::new();
        let ending = loop {
            let token = self.next();
            match token.symbol {
                Symbol::End => break token,
                Symbol::Text => nodes.push(Node::Text { text: token.text, line: token.line }),
                _ if ["else", "end"].iter().any(|word| self.peek_past_space().is(word)) => break self.next(),
                _ => self.action(&mut nodes)?,
            }
        };
        self.depth -= 1;
        Ok((nodes, ending))
    }

    fn action(&mut self, nodes: &mut Vec<Node<'a>>) -> Parsed<()> {
        let start = self.at;
        let word = self.next();
        let node = match if word.symbol == Symbol::Word { word.text } else { "" } {
            "if" => self.block(Keyword::If, &word),
            "with" => self.block(Keyword::With, &word),
            "range" => self.block(Keyword::Range, &word),
            "break" => self.jump(Node::Break, &word),
            "continue" => self.jump(Node::Continue, &word),
            "template" | "block" => self.template(&word),
            "define" if self.depth == 1 => {
                let name = self.name()?;
                return self.close().and_then(|()| self.define(name, &word));
            }
            _ => {
                self.at = start;
                self.closed_pipeline(1).map(Node::Action)
            }
        };
        node.map(|node| nodes.push(node))
    }

    fn jump(&mut self, node: Node<'a>, word: &Token) -> Parsed<Node<'a>> {
        self.effects += 1;
        self.close()?;
        if self.loops > 0 { Ok(node) } else { fail(word, format!("{} outside a range", word.text)) }
    }

    fn end(&mut self, opening: &Token, ending: &Token) -> Parsed<()> {
        match ending.symbol {
            Symbol::End => fail(opening, format!("this {} has no end", opening.text)),
            _ if ending.is("end") => self.close(),
            _ => unexpected(ending),
        }
    }

    fn block(&mut self, keyword: Keyword, word: &Token) -> Parsed<Node<'a>> {
        let (scope, effects, is_loop) = (self.scope.len(), self.effects, keyword == Keyword::Range);
        let (mut arms, mut otherwise) = (Vec::new(), Vec::new());
        let ending = loop {
            let pipeline = self.closed_pipeline(if is_loop { 2 } else { 1 })?;
            self.loops += usize::from(is_loop);
            let (body, mut ending) = self.list()?;
            self.loops -= usize::from(is_loop);
            arms.push((pipeline, body));
            if ending.is("else") {
                if !is_loop && self.take(word.text) {
                    continue;
                }
                self.close()?;
                (otherwise, ending) = self.list()?;
            }
            break ending;
        };
        self.end(word, &ending)?;
        self.scope.truncate(scope);
        Ok(Node::Block(Block { keyword, arms, otherwise, has_effects: self.effects > effects }))
    }

    fn name(&mut self) -> Parsed<String> {
        let token = self.next();
        match &token.symbol {
            Symbol::Constant(Value::Text(name)) => Ok(name.to_string()),
            _ => fail(&token, "a template's name must be a quoted string"),
        }
    }

    fn template(&mut self, word: &Token) -> Parsed<Node<'a>> {
        self.effects += 1;
        let name = self.name()?;
        let argument = match self.peek_past_space().symbol {
            Symbol::Close if word.is("template") => self.close().map(|()| None)?,
            _ => Some(self.closed_pipeline(1)?),
        };
        if word.is("block") {
            self.define(name.clone(), word)?;
        }
        Ok(Node::Template { name, argument, line: word.line })
    }

    fn define(&mut self, name: String, word: &Token) -> Parsed<()> {
        let outer = (mem::replace(&mut self.scope, vec![0]), mem::take(&mut self.loops));
        let (body, ending) = self.list()?;
        self.end(word, &ending)?;
        (self.scope, self.loops) = outer;
        if self.named.get(&name).is_none_or(|earlier| is_blank(earlier)) {
            self.named.insert(name, body);
        } else if !is_blank(&body) {
            return fail(word, "a template of this name is defined already");
        }
        Ok(())
    }

    fn closed_pipeline(&mut self, most_variables: usize) -> Parsed<Pipeline<'a>> {
        let pipeline = self.pipeline(most_variables)?;
        self.close().map(|()| pipeline)
    }

    fn pipeline(&mut self, most_variables: usize) -> Parsed<Pipeline<'a>> {
        let line = self.peek_past_space().line;
        let mut pipeline = Pipeline { line, variables: Vec::new(), assigns: false, commands: Vec::new() };
        self.declarations(&mut pipeline, most_variables)?;
        while !self.is_at_end_of_pipeline() {
            let command = self.command()?;
            let is_value =
                matches!(command[0].term, Term::Dot | Term::Constant(_)) && command[0].fields.is_empty();
            if is_value && !pipeline.commands.is_empty() {
                return Err(Failure::new(command[0].line, "what follows | must be a function"));
            }
            pipeline.commands.push(command);
        }
        if pipeline.commands.is_empty() { fail(self.peek(), "a value is missing") } else { Ok(pipeline) }
    }

    fn is_at_end_of_pipeline(&mut self) -> bool {
        let next = self.peek_past_space();
        next.symbol == Symbol::Close || next.is(")")
    }

    fn declarations(&mut self, pipeline: &mut Pipeline, most: usize) -> Parsed<()> {
        while self.peek_past_space().symbol == Symbol::Variable {
            let start = self.at;
            let (name, mark) = (self.next(), self.next());
            if ![":=", "=", ","].iter().any(|it| mark.is(it)) {
                self.at = start;
                break;
            }
            let count = self.numbers.len();
            let variable = *self.numbers.entry(name.text).or_insert(count);
            pipeline.variables.push(variable);
            if !self.scope.contains(&variable) {
                self.scope.push(variable);
            }
            if self.scope.len() > MAX_VARIABLES {
                return fail(&name, format!("more variables than the limit of {MAX_VARIABLES}"));
            }
            if !mark.is(",") {
                pipeline.assigns = mark.is("=");
                self.effects += usize::from(pipeline.assigns);
                break;
            }
            if pipeline.variables.len() == most || self.peek_past_space().symbol != Symbol::Variable {
                return fail(&mark, "only range declares two variables, and nothing declares more");
            }
        }
        Ok(())
    }

    /// With the `|` after it.
    fn command(&mut self) -> Parsed<Vec<Operand<'a>>> {
        let mut operands = Vec::new();
        loop {
            operands.push(self.operand()?);
            let is_apart = self.peek().symbol == Symbol::Space;
            if self.is_at_end_of_pipeline() || self.take("|") {
                return Ok(operands);
            }
            if !is_apart {
                return unexpected(self.peek());
            }
        }
    }

    fn operand(&mut self) -> Parsed<Operand<'a>> {
        let token = self.next();
        let term = if token.is("(") { self.parenthesis(&token) } else { self.term(&token) }?;
        let mut fields = Vec::new();
        if token.symbol == Symbol::Field {
            fields.push(&token.text[1..]);
        }
        while self.peek().symbol == Symbol::Field {
            if token.is(".") || matches!(term, Term::Constant(_)) {
                return unexpected(self.peek());
            }
            fields.push(&self.next().text[1..]);
        }
        self.effects += fields.iter().filter(|name| functions::WRITING_METHODS.contains(name)).count();
        Ok(Operand { line: token.line, term, fields })
    }

    fn parenthesis(&mut self, opening: &Token) -> Parsed<Term<'a>> {
        self.descend()?;
        let pipeline = self.pipeline(1)?;
        self.depth -= 1;
        if self.take(")") { Ok(Term::Pipeline(Box::new(pipeline))) } else { fail(opening, "unclosed (") }
    }

    fn term(&mut self, token: &Token<'a>) -> Parsed<Term<'a>> {
        Ok(match (&token.symbol, token.text) {
            (Symbol::Field, _) | (Symbol::Mark, ".") => Term::Dot,
            (Symbol::Constant(value), _) => Term::Constant(value.clone()),
            (Symbol::Variable, name) => match self.numbers.get(name).filter(|it| self.scope.contains(it)) {
                Some(variable) => Term::Variable(*variable),
                None => return fail(token, format!("undefined variable {}", shown(token))),
            },
            (Symbol::Word, "nil") => Term::Constant(Value::Nil),
            (Symbol::Word, "true" | "false") => Term::Constant(token.is("true").into()),
            (Symbol::Word, "and") => Term::Function(Callee::And),
            (Symbol::Word, "or") => Term::Function(Callee::Or),
            (Symbol::Word, "executeTemplate") => {
                self.effects += 1;
                Term::Function(Callee::ExecuteTemplate)
            }
            (Symbol::Word, name) if !KEYWORDS.contains(&name) => match *self
                .functions
                .entry(name)
                .or_insert_with(|| functions::find(name))
            {
                Some(function) => Term::Function(Callee::Plain(function)),
                None => {
                    return fail(token, format!("function {} {}", shown(token), functions::why_not(name)));
                }
            },
            _ => return unexpected(token),
        })
    }
}
