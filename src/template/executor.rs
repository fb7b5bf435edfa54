//! Runs a parsed template.
//!
//! A lookup without an answer gives [`Value::Unknown`], and so does whatever is computed from it. A block that
//! turns on such a value is left out, and the run goes on to find the other lookups.

use std::mem;

use super::format;
use super::functions::{self, Context};
use super::limits::{Failure, Fallible, MAX_VARIABLES, check_depth, check_text};
use super::syntax::{Block, Callee, Keyword, Node, Operand, Pipeline, Program, Term, Variable};
use super::value::Value;

type Ran<T> = Result<T, Failure>;

pub(super) fn run(program: &Program, context: &mut Context) -> Ran<String> {
    let variables = vec![(0, Value::Nil)];
    let mut executor = Executor { program, context, variables, output: String::new(), depth: 0, line: 1 };
    executor.list(&program.main, &Value::Nil)?;
    Ok(executor.output)
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Executor<'a, 'c> {
    program: &'a Program<'a>,
    context: &'a mut Context<'c>,
    /// Those of the running template, the innermost last.
    variables: Vec<(Variable, Value)>,
    output: String,
    depth: usize,
    line: usize,
}

impl Executor<'_, '_> {
    fn here<T>(&self, result: Fallible<T>) -> Ran<T> {
        result.map_err(|cause| Failure::new(self.line, cause))
    }

    fn fail<T>(&self, cause: &str) -> Ran<T> {
        Err(Failure::new(self.line, cause))
    }

    fn descend(&mut self) -> Ran<()> {
        self.depth += 1;
        self.here(check_depth(self.depth).and(self.context.budget.step()))
    }

    fn write(&mut self, text: &str) -> Ran<()> {
        self.here(check_text(self.output.len() + text.len()).and(self.context.budget.spend(text.len())))?;
        self.output.push_str(text);
        Ok(())
    }

    fn list(&mut self, nodes: &[Node], dot: &Value) -> Ran<Flow> {
        self.descend()?;
        let (scope, mut flow) = (self.variables.len(), Flow::Next);
        for node in nodes {
            flow = self.node(node, dot)?;
            if flow != Flow::Next {
                break;
            }
        }
        self.variables.truncate(scope);
        self.depth -= 1;
        Ok(flow)
    }

    fn node(&mut self, node: &Node, dot: &Value) -> Ran<Flow> {
        let done = match node {
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
            Node::Block(block) => {
                let scope = self.variables.len();
                let flow = if block.keyword == Keyword::Range {
                    self.range(block, dot)
                } else {
                    self.choose(block, dot)
                };
                self.variables.truncate(scope);
                return flow;
            }
            Node::Text { text, line } => {
                self.line = *line;
                self.here(self.context.budget.step()).and_then(|()| self.write(text))
            }
            Node::Action(pipeline) => self.action(pipeline, dot),
            Node::Template { name, argument, line } => {
                let argument = argument.as_ref().map_or(Ok(Value::Nil), |it| self.pipeline(it, dot))?;
                self.line = *line;
                self.template(name, argument)
            }
        };
        done.map(|()| Flow::Next)
    }

    fn action(&mut self, pipeline: &Pipeline, dot: &Value) -> Ran<()> {
        match self.pipeline(pipeline, dot)? {
            _ if !pipeline.variables.is_empty() => Ok(()),
            Value::Nil => self.write("<no value>"),
            value => {
                self.here(self.context.budget.spend(value.bytes()))?;
                self.write(&self.here(format::show(&value))?)
            }
        }
    }

    fn template(&mut self, name: &str, dot: Value) -> Ran<()> {
        self.here(self.context.budget.spend(name.len()))?;
        let Some(body) = self.program.named.get(name) else {
            return self.fail("no template of this name is defined");
        };
        let outer = mem::replace(&mut self.variables, vec![(0, dot.clone())]);
        self.list(body, &dot)?;
        self.variables = outer;
        Ok(())
    }

    fn leave_out(&mut self, block: &Block) -> Flow {
        self.context.reader.is_guessing |= block.has_effects;
        Flow::Next
    }

    fn choose(&mut self, block: &Block, dot: &Value) -> Ran<Flow> {
        for (pipeline, body) in &block.arms {
            match self.pipeline(pipeline, dot)? {
                Value::Unknown => return Ok(self.leave_out(block)),
                value if value.is_true() => {
                    return self.list(body, if block.keyword == Keyword::With { &value } else { dot });
                }
                _ => {}
            }
        }
        self.list(&block.otherwise, dot)
    }

    fn range(&mut self, block: &Block, dot: &Value) -> Ran<Flow> {
        let (pipeline, body) = &block.arms[0];
        let over = self.pipeline(pipeline, dot)?;
        if matches!(over, Value::Unknown) {
            return Ok(self.leave_out(block));
        }
        let mut is_empty = true;
        for (key, item) in self.here(entries(&over, pipeline.variables.len()))? {
            is_empty = false;
            for (variable, value) in pipeline.variables.iter().rev().zip([item.clone(), key]) {
                *self.variable(*variable)? = value;
            }
            if self.list(body, &item)? == Flow::Break {
                break;
            }
        }
        // As in Go, a `break` after `else` leaves this range, not the one around it.
        let flow = if is_empty { self.list(&block.otherwise, dot)? } else { Flow::Next };
        Ok(if flow == Flow::Break { Flow::Next } else { flow })
    }

    fn variable(&mut self, variable: Variable) -> Ran<&mut Value> {
        self.here(self.context.budget.spend(self.variables.len()))?;
        let found = self.variables.iter_mut().rev().find(|(it, _)| *it == variable);
        found.map(|(_, value)| value).ok_or_else(|| Failure::new(self.line, "undefined variable"))
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> Ran<Value> {
        let mut piped = None;
        for command in &pipeline.commands {
            if matches!(command[0].term, Term::Constant(Value::Nil)) {
                return Err(Failure::new(command[0].line, "nil is not a command"));
            }
            piped = Some(self.operand(&command[0], &command[1..], piped, dot)?);
        }
        let value = piped.unwrap_or(Value::Nil);
        self.line = pipeline.line;
        self.bind(pipeline, &value).map(|()| value)
    }

    fn bind(&mut self, pipeline: &Pipeline, value: &Value) -> Ran<()> {
        for variable in &pipeline.variables {
            if pipeline.assigns {
                *self.variable(*variable)? = value.clone();
            } else if self.variables.len() < MAX_VARIABLES {
                self.variables.push((*variable, value.clone()));
            } else {
                return self.fail(&format!("more variables than the limit of {MAX_VARIABLES}"));
            }
        }
        Ok(())
    }

    /// Its value, given the operands after it and what is piped into it.
    fn operand(
        &mut self,
        operand: &Operand,
        rest: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Ran<Value> {
        self.line = operand.line;
        self.here(self.context.budget.step())?;
        let Some((last, path)) = operand.fields.split_last() else {
            return match &operand.term {
                Term::Function(callee) => self.call(*callee, rest, piped, dot),
                term if rest.is_empty() && piped.is_none() => self.term(term, dot),
                _ => self.fail("only a function takes arguments"),
            };
        };
        let receiver = self.term(&operand.term, dot)?;
        let arguments = self.arguments(rest, piped, dot)?;
        self.line = operand.line;
        let value = functions::follow(self.context, receiver, path, last, &arguments);
        self.here(value)
    }

    fn term(&mut self, term: &Term, dot: &Value) -> Ran<Value> {
        match term {
            Term::Dot => Ok(dot.clone()),
            Term::Constant(value) => Ok(value.clone()),
            Term::Variable(variable) => self.variable(*variable).cloned(),
            Term::Function(callee) => self.call(*callee, &[], None, dot),
            Term::Pipeline(pipeline) => {
                self.descend()?;
                let value = self.pipeline(pipeline, dot);
                self.depth -= 1;
                value
            }
        }
    }

    fn arguments(&mut self, operands: &[Operand], piped: Option<Value>, dot: &Value) -> Ran<Vec<Value>> {
        let (line, mut values) = (self.line, Vec::with_capacity(operands.len() + 1));
        for operand in operands {
            values.push(self.operand(operand, &[], None, dot)?.plain());
        }
        values.extend(piped.map(Value::plain));
        self.line = line;
        Ok(values)
    }

    fn call(
        &mut self,
        callee: Callee,
        operands: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Ran<Value> {
        let function = match callee {
            Callee::And | Callee::Or => return self.first_deciding(callee, operands, piped, dot),
            Callee::ExecuteTemplate => None,
            Callee::Plain(function) => Some(function),
        };
        let arguments = self.arguments(operands, piped, dot)?;
        let Some(function) = function else { return self.capture(&arguments) };
        let value = function.call(self.context, &arguments);
        self.here(value)
    }

    /// `and` and `or`, which evaluate no further than they must.
    fn first_deciding(
        &mut self,
        callee: Callee,
        all: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Ran<Value> {
        let mut last = None;
        for operand in all {
            let value = self.operand(operand, &[], None, dot)?;
            // What is left out may have set a variable.
            self.context.reader.is_guessing |= value == Value::Unknown;
            if matches!(value, Value::Unknown) || value.is_true() == matches!(callee, Callee::Or) {
                return Ok(value);
            }
            last = Some(value);
        }
        piped.or(last).map_or_else(|| self.fail("and and or take at least 1 argument"), Ok)
    }

    /// `executeTemplate`.
    fn capture(&mut self, arguments: &[Value]) -> Ran<Value> {
        let (name, dot) = match arguments {
            [Value::Unknown, ..] => {
                self.context.reader.is_guessing = true;
                return Ok(Value::Unknown);
            }
            [Value::Text(name)] => (name, Value::Nil),
            [Value::Text(name), dot] => (name, dot.clone()),
            _ => return self.fail("executeTemplate takes a name and at most one value"),
        };
        let outer = mem::take(&mut self.output);
        self.template(name, dot)?;
        let text = mem::replace(&mut self.output, outer);
        Ok(if self.context.reader.is_incomplete { Value::Unknown } else { text.into() })
    }
}

/// The keys and items that `range` visits.
fn entries(over: &Value, variables: usize) -> Fallible<Box<dyn Iterator<Item = (Value, Value)> + '_>> {
    Ok(match over {
        Value::Nil => Box::new(std::iter::empty()),
        Value::Int(count) if variables < 2 => Box::new((0..*count).map(|it| (Value::Nil, it.into()))),
        Value::List(list) => Box::new(list.items.iter().enumerate().map(|(at, it)| (at.into(), it.clone()))),
        Value::Map(map) if !map.is_record() => {
            Box::new(map.entries.iter().map(|(key, it)| (key.into(), it.into())))
        }
        other => return Err(format!("range cannot go over {}", other.described())),
    })
}
