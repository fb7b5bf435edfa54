//! Gives variables and locals their values.

use std::collections::{BTreeMap, BTreeSet};

use hcl_edit::expr::{Expression, Traversal, TraversalOperator};
use hcl_edit::structure::{Attribute, Block, Body, Structure};
use hcl_edit::visit::{Visit, visit_traversal};

use super::budget::Budget;
use super::eval::{At, Evaluator, Outcome};
use super::functions::Host;
use super::types::Type;
use super::value::Value;
use super::{start, syntax};
use crate::jobspec::source::{Fault, Faults, Source, unknown};
use crate::jobspec::{MAX_FILE_BYTES, Reader, json};
use crate::model::job::MAX_PROBLEMS;
use crate::model::text::{one_line, quoted};
use crate::model::{Problem, Problems};

struct Variable<'a> {
    at: usize,
    kind: Type,
    value: Option<Value>,
    validations: Vec<&'a Block>,
}

type Variables<'a> = BTreeMap<&'a str, Variable<'a>>;

/// Fills the evaluator's variables and locals from `body` and from what the host gave.
pub(super) fn define(
    evaluator: &mut Evaluator,
    reader: &Reader,
    source: &Source,
    body: &Body,
) -> Result<(), Problems> {
    let place = |faults| source.problems(faults);
    let mut variables = declare(evaluator, body).map_err(place)?;
    supply(&mut variables, reader, evaluator.budget)?;
    let mut faults = Faults::default();
    for (name, variable) in &variables {
        match &variable.value {
            Some(value) => drop(evaluator.vars.insert((*name).into(), value.clone())),
            None => {
                let message = format!("Unset variable {}: give it a value or a default", quoted(name));
                faults.add(Fault::new(variable.at, message));
            }
        }
    }
    faults.or(()).map_err(place)?;
    let mut faults = Faults::default();
    for (name, variable) in &variables {
        for rule in &variable.validations {
            if let Err(fault) = check(evaluator, name, rule) {
                faults.add(fault);
            }
        }
    }
    faults.or(()).and_then(|()| locals(evaluator, body)).map_err(place)
}

/// The attributes of every top-level block of the type `kind`, which holds nothing else.
fn attributes_of<'a>(body: &'a Body, kind: &'a str, faults: &mut Faults) -> Vec<&'a Attribute> {
    for block in body.get_blocks(kind) {
        let strays =
            block.labels.iter().map(start).chain(block.body.blocks().map(|inner| start(&inner.ident)));
        for at in strays {
            faults.add(Fault::new(at, format!("{kind} takes no label and holds only `name = value`")));
        }
    }
    body.get_blocks(kind).flat_map(|block| block.body.attributes()).collect()
}

fn declare<'a>(evaluator: &mut Evaluator, body: &'a Body) -> Result<Variables<'a>, Faults> {
    let mut faults = Faults::default();
    let mut declared = Vec::new();
    for attribute in attributes_of(body, "variables", &mut faults) {
        declared.push(evaluator.evaluate(&attribute.value).map(|value| {
            let (at, kind) = (start(&attribute.key), Type::of(&value));
            (attribute.key.as_str(), Variable { at, kind, value: Some(value), validations: Vec::new() })
        }));
    }
    declared.extend(body.get_blocks("variable").map(|block| variable(evaluator, block)));
    let mut variables = Variables::new();
    for outcome in declared {
        match outcome {
            Ok((name, variable)) if variables.contains_key(name) => {
                faults.add(Fault::new(variable.at, format!("Duplicate variable {}", quoted(name))));
            }
            Ok((name, variable)) => drop(variables.insert(name, variable)),
            Err(fault) => faults.add(fault),
        }
    }
    faults.or(variables)
}

/// Fails at the first attribute or block of `block` that is not one of `known`.
pub(super) fn allow_only(block: &Block, known: &[&str]) -> Outcome<()> {
    let mut names = block.body.iter().map(|structure| match structure {
        Structure::Attribute(attribute) => &attribute.key,
        Structure::Block(block) => &block.ident,
    });
    match names.find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(Fault::new(start(name), unknown("name", name, known.iter().copied()))),
        None => Ok(()),
    }
}

/// The value of `block`'s attribute `name`.
pub(super) fn required<'a>(block: &'a Block, name: &str) -> Outcome<&'a Expression> {
    let missing =
        || Fault::new(start(&block.ident), format!("{} needs the attribute {name:?}", block.ident.as_str()));
    block.body.get_attribute(name).map(|attribute| &attribute.value).ok_or_else(missing)
}

fn variable<'a>(evaluator: &mut Evaluator, block: &'a Block) -> Outcome<(&'a str, Variable<'a>)> {
    let at = start(&block.ident);
    let [name] = block.labels.as_slice() else {
        return Err(Fault::new(at, "variable takes one label, as in variable \"name\" {"));
    };
    allow_only(block, &["type", "default", "description", "validation"])?;
    if let Some(default) = block.body.blocks().find(|inner| !inner.has_ident("validation")) {
        return Err(Fault::new(start(&default.ident), "this is an attribute: write `=` before its value"));
    }
    let mut kind = required(block, "type").ok().map(Type::parse).transpose()?;
    let mut value = None;
    if let Ok(default) = required(block, "default") {
        let written = evaluator.evaluate(default)?;
        evaluator.budget.spend(written.bytes()).at(default)?;
        let converted = kind.get_or_insert_with(|| Type::of(&written)).convert(&written);
        value = Some(converted.map_err(|cause| invalid(name.as_str(), &cause)).at(default)?);
    }
    let validations = block.body.get_blocks("validation").collect();
    Ok((name.as_str(), Variable { at, kind: kind.unwrap_or(Type::Any), value, validations }))
}

fn invalid(name: &str, cause: &str) -> String {
    format!("Invalid value for variable {}: {cause}", quoted(name))
}

fn check(evaluator: &mut Evaluator, name: &str, rule: &Block) -> Outcome<()> {
    allow_only(rule, &["condition", "error_message"])?;
    let (condition, message) = (required(rule, "condition")?, required(rule, "error_message")?);
    if evaluator.condition(condition)? {
        return Ok(());
    }
    let message = evaluator.evaluate(message)?.text().at(message)?;
    let line = one_line(message.trim(), 1000);
    Err(Fault::new(start(condition), invalid(name, &line)))
}

/// Applies the environment, the variable files and the explicit values, each over those before.
fn supply(variables: &mut Variables, reader: &Reader, budget: &Budget) -> Result<(), Problems> {
    let mut problems = Vec::new();
    for (name, text) in &reader.environment {
        if variables.contains_key(name.as_str())
            && let Err(cause) = assign_text(variables, name, text, budget)
        {
            problems.push(Problem::new(format!("NOMAD_VAR_{name}"), cause));
        }
    }
    for (name, contents) in &reader.var_files {
        let outcome = Source::decode(name, contents)
            .and_then(|file| assign_file(variables, &file, budget).map_err(|faults| file.problems(faults)));
        if let Err(found) = outcome {
            problems.extend(found.0);
        }
    }
    for (name, text) in &reader.vars {
        if let Err(cause) = assign_text(variables, name, text, budget) {
            problems.push(Problem::new("", cause));
        }
    }
    problems.truncate(MAX_PROBLEMS);
    if problems.is_empty() { Ok(()) } else { Err(Problems(problems)) }
}

fn assign(variables: &mut Variables, name: &str, value: &Value) -> Result<(), String> {
    let Some(variable) = variables.get_mut(name) else {
        return Err(format!(
            "a value is given for the {}",
            unknown("variable", name, variables.keys().copied())
        ));
    };
    variable.value = Some(variable.kind.convert(value).map_err(|cause| invalid(name, &cause))?);
    Ok(())
}

fn assign_text(variables: &mut Variables, name: &str, text: &str, budget: &Budget) -> Result<(), String> {
    if text.len() > MAX_FILE_BYTES {
        return Err(invalid(name, &format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    if variables.get(name).is_none_or(|variable| variable.kind.takes_plain_text()) {
        return assign(variables, name, &text.into());
    }
    let text = text.trim();
    let value = syntax::expression(text).and_then(|parsed| constant(text, &parsed, budget));
    assign(variables, name, &value.map_err(|fault| invalid(name, &fault.message))?)
}

/// Evaluates an expression that can see no variables.
fn constant(text: &str, expression: &Expression, budget: &Budget) -> Outcome {
    let host = Host::default();
    let mut evaluator = Evaluator::new(text, budget, &host);
    if evaluator.is_runtime(expression) {
        return Err(Fault::new(start(expression), "a string needs quotes"));
    }
    let value = evaluator.evaluate(expression)?;
    budget.spend(value.bytes()).map(|()| value).at(expression)
}

fn assign_file(variables: &mut Variables, file: &Source, budget: &Budget) -> Result<(), Faults> {
    let mut faults = Faults::default();
    if file.is_json() {
        for (name, at, value) in json::entries(&file.text)? {
            if !faults.is_full()
                && let Err(cause) = assign(variables, &name, &value.into())
            {
                faults.add(Fault::new(at, cause));
            }
        }
        return faults.or(());
    }
    for structure in &syntax::body(&file.text)? {
        let outcome = match structure {
            _ if faults.is_full() => break,
            Structure::Block(block) => {
                Err("a variable file holds only `name = value`".into()).at(&block.ident)
            }
            Structure::Attribute(Attribute { key, value, .. }) => {
                constant(&file.text, value, budget).and_then(|value| assign(variables, key, &value).at(key))
            }
        };
        outcome.unwrap_or_else(|fault| faults.add(fault));
    }
    faults.or(())
}

/// The locals that an expression names.
#[derive(Default)]
struct LocalReferences(BTreeSet<String>);

impl Visit for LocalReferences {
    fn visit_traversal(&mut self, traversal: &Traversal) {
        if traversal.expr.as_variable().is_some_and(|root| root.as_str() == "local") {
            self.0.extend(traversal.operators.first().and_then(|step| match step.value() {
                TraversalOperator::GetAttr(name) => Some(name.as_str().to_owned()),
                TraversalOperator::Index(key) => key.as_str().map(String::from),
                _ => None,
            }));
        }
        visit_traversal(self, traversal);
    }
}

/// Evaluates each local after those that it names, without recursion.
fn locals(evaluator: &mut Evaluator, body: &Body) -> Result<(), Faults> {
    let mut faults = Faults::default();
    let mut waiting = BTreeMap::new();
    for local in attributes_of(body, "locals", &mut faults) {
        if waiting.insert(local.key.as_str(), (local, 0)).is_some() {
            faults.add(Fault::new(start(&local.key), format!("Duplicate local {}", quoted(&local.key))));
        }
    }
    faults.or(())?;
    let mut dependents: BTreeMap<_, Vec<_>> = waiting.keys().map(|name| (*name, Vec::new())).collect();
    for (name, (local, needs)) in &mut waiting {
        let mut mentions = LocalReferences::default();
        mentions.visit_expr(&local.value);
        for needed in mentions.0 {
            if let Some(list) = dependents.get_mut(needed.as_str()) {
                list.push(*name);
                *needs += 1;
            }
        }
    }
    let mut ready: Vec<_> =
        waiting.iter().filter(|(_, (_, needs))| *needs == 0).map(|(name, _)| *name).collect();
    while let Some((name, (local, _))) = ready.pop().and_then(|name| waiting.remove_entry(name)) {
        let value = evaluator.evaluate(&local.value)?;
        evaluator.locals.insert(name.into(), value);
        for dependent in &dependents[name] {
            if let Some((_, needs)) = waiting.get_mut(dependent) {
                *needs -= 1;
                if *needs == 0 {
                    ready.push(*dependent);
                }
            }
        }
    }
    match waiting.first_key_value() {
        Some((name, (local, _))) => {
            let message = format!("local {} depends on a cycle of locals", quoted(name));
            Err(Fault::new(start(&local.key), message).into())
        }
        None => Ok(()),
    }
}
