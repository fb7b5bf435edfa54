//! Evaluates expressions.

use std::collections::BTreeMap;
use std::rc::Rc;

use hcl_edit::expr::{
    BinaryOp, BinaryOperator, Conditional, Expression, ForExpr, FuncCall, Object, ObjectKey, Traversal,
    TraversalOperator, UnaryOp, UnaryOperator,
};
use hcl_edit::{Decorated, Ident, Span};

use super::budget::{Budget, STEP};
use super::functions::{self, Call, Host};
use super::value::{Entries, Value};
use super::{operators, start, types};
use crate::jobspec::MAX_DEPTH;
use crate::jobspec::source::{Fault, unknown};
use crate::model::text::quoted;

pub(super) type Outcome<T = Value> = Result<T, Fault>;

/// Places a message at a part of the source.
pub(super) trait At<T> {
    fn at(self, node: &impl Span) -> Outcome<T>;
}

impl<T> At<T> for Result<T, String> {
    fn at(self, node: &impl Span) -> Outcome<T> {
        self.map_err(|message| Fault::new(start(node), message))
    }
}

/// The names that expressions in one text can see.
pub(super) struct Evaluator<'a> {
    pub(super) text: &'a str,
    pub(super) budget: &'a Budget,
    host: &'a Host<'a>,
    pub(super) vars: Entries,
    pub(super) locals: Entries,
    /// The variables of the loops being run, innermost last.
    pub(super) bound: Vec<(String, Value)>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(text: &'a str, budget: &'a Budget, host: &'a Host<'a>) -> Self {
        Self { text, budget, host, vars: Entries::new(), locals: Entries::new(), bound: Vec::new() }
    }

    pub(super) fn evaluate(&mut self, expression: &Expression) -> Outcome {
        let value = match expression {
            Expression::Null(_) => Ok(Value::Null),
            Expression::Bool(flag) => Ok(Value::Bool(*flag.value())),
            Expression::Number(number) => self.number(number).at(expression),
            Expression::String(text) => self.budget.spend(text.len()).map(|()| text.as_str().into()).at(text),
            Expression::Array(items) => self.each(items.iter()).map(Value::list),
            Expression::Object(object) => self.object(object),
            Expression::StringTemplate(template) => self.quoted(template),
            Expression::HeredocTemplate(heredoc) => self.heredoc(heredoc),
            Expression::Parenthesis(inner) => self.evaluate(inner.inner()),
            Expression::Variable(name) => self.reference(expression, name, &[]),
            Expression::Traversal(traversal) => self.traversal(expression, traversal),
            Expression::Conditional(choice) => self.conditional(choice),
            Expression::FuncCall(call) => self.call(call),
            Expression::UnaryOp(operation) => self.unary(operation),
            Expression::BinaryOp(operation) => self.binary(operation),
            Expression::ForExpr(comprehension) => self.comprehension(comprehension),
        }?;
        self.budget.admit(value.bytes()).at(expression)?;
        if value.depth() > MAX_DEPTH { Err(Fault::too_deep(start(expression))) } else { Ok(value) }
    }

    pub(super) fn condition(&mut self, expression: &Expression) -> Outcome<bool> {
        self.evaluate(expression)?.flag().at(expression)
    }

    pub(super) fn source(&self, node: &impl Span) -> &'a str {
        node.span().and_then(|span| self.text.get(span)).unwrap_or_default()
    }

    /// Runs `body` once for each item of `collection`, with the loop's variables bound.
    pub(super) fn repeat(
        &mut self,
        (key_name, value_name): (&Option<Decorated<Ident>>, &Decorated<Ident>),
        collection: &Expression,
        mut body: impl FnMut(&mut Self) -> Outcome<()>,
    ) -> Outcome<()> {
        let outer = self.bound.len();
        let names = value_name.len() + key_name.as_ref().map_or(0, |name| name.len());
        for (key, value) in self.evaluate(collection)?.pairs().at(collection)? {
            self.budget.spend(STEP + names).at(collection)?;
            if let Some(name) = key_name {
                self.bound.push((name.as_str().to_owned(), key));
            }
            self.bound.push((value_name.as_str().to_owned(), value));
            let outcome = body(self);
            self.bound.truncate(outer);
            outcome?;
        }
        Ok(())
    }

    fn each<'e>(&mut self, expressions: impl Iterator<Item = &'e Expression>) -> Outcome<Vec<Value>> {
        expressions.map(|expression| self.evaluate(expression)).collect()
    }

    /// Reads the digits again, since the parser wraps large negative numbers around.
    fn number(&self, number: &hcl_edit::Formatted<hcl_edit::Number>) -> Result<Value, String> {
        let digits: String = self.source(number).split_whitespace().collect();
        Value::from(digits)
            .number()
            .map(Value::Number)
            .or_else(|_| Value::float(number.as_f64().unwrap_or(f64::NAN)))
    }

    fn object(&mut self, object: &Object) -> Outcome {
        self.budget.spend(8 * STEP).at(object)?;
        let mut entries = Entries::new();
        for (key, value) in object.iter() {
            let key: Rc<str> = match key {
                ObjectKey::Ident(name) => name.as_str().into(),
                ObjectKey::Expression(Expression::Null(_)) => "null".into(),
                ObjectKey::Expression(dotted @ Expression::Traversal(_)) if self.is_runtime(dotted) => {
                    return Err(Fault::new(start(dotted), "a key with dots must be in quotes"));
                }
                ObjectKey::Expression(key) => self.evaluate(key)?.text().at(key)?,
            };
            self.budget.spend(STEP + key.len()).at(object)?;
            entries.insert(key, self.evaluate(value.expr())?);
        }
        Ok(Value::map(entries))
    }

    /// Whether `expression` refers to a name that only gets a value when the task runs.
    pub(super) fn is_runtime(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Variable(name) => {
                !matches!(name.as_str(), "var" | "local")
                    && self.bound.iter().all(|(bound, _)| bound != name.as_str())
            }
            Expression::Traversal(traversal) => {
                let is_fixed = |step: &Decorated<TraversalOperator>| match step.value() {
                    TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_) => true,
                    TraversalOperator::Index(key) => key.is_str() || key.is_number(),
                    _ => false,
                };
                self.is_runtime(&traversal.expr) && traversal.operators.iter().all(is_fixed)
            }
            _ => false,
        }
    }

    fn traversal(&mut self, whole: &Expression, traversal: &Traversal) -> Outcome {
        match &traversal.expr {
            Expression::Variable(name) => self.reference(whole, name, &traversal.operators),
            other => self.evaluate(other).and_then(|value| self.follow(value, &traversal.operators)),
        }
    }

    fn reference(
        &mut self,
        whole: &Expression,
        name: &str,
        steps: &[Decorated<TraversalOperator>],
    ) -> Outcome {
        self.budget.spend(self.source(whole).len()).at(whole)?;
        if self.is_runtime(whole) {
            return Ok(format!("${{{}}}", self.source(whole)).into());
        }
        if let Some((_, value)) = self.bound.iter().rfind(|(bound, _)| bound == name) {
            return self.follow(value.clone(), steps);
        }
        let (what, entries) = match name {
            "var" => ("variable", &self.vars),
            "local" => ("local", &self.locals),
            _ => {
                let message = format!(
                    "{} has no value until the task runs, so its key cannot be computed",
                    quoted(name)
                );
                return Err(Fault::new(start(whole), message));
            }
        };
        let Some(TraversalOperator::GetAttr(key)) = steps.first().map(Decorated::value) else {
            self.budget.spend(2 * STEP * entries.len()).at(whole)?;
            return self.follow(Value::map(entries.clone()), steps);
        };
        let Some(value) = entries.get(key.as_str()) else {
            self.spend_on_search(entries.len()).at(whole)?;
            return Err(Fault::new(start(whole), unknown(what, key, entries.keys().map(AsRef::as_ref))));
        };
        self.follow(value.clone(), &steps[1..])
    }

    /// Pays for finding the nearest of `names` names, which `try` may do over and over.
    fn spend_on_search(&self, names: usize) -> Result<(), String> {
        self.budget.spend(STEP * names.min(1000))
    }

    fn follow(&mut self, mut value: Value, mut steps: &[Decorated<TraversalOperator>]) -> Outcome {
        let is_splat = |step: &&Decorated<TraversalOperator>| {
            matches!(step.value(), TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_))
        };
        if let Some(step) = steps.iter().filter(is_splat).nth(8) {
            return Err(Fault::new(start(step), "an expression has more than the limit of 8 splats"));
        }
        while let Some((step, rest)) = steps.split_first() {
            self.budget.spend(STEP).at(step)?;
            steps = rest;
            let key = match step.value() {
                TraversalOperator::GetAttr(name) => name.as_str().into(),
                TraversalOperator::Index(key) => self.evaluate(key)?,
                TraversalOperator::LegacyIndex(index) => Value::float(*index.value() as f64).at(step)?,
                splat => {
                    let reaches = |step: &&Decorated<TraversalOperator>| {
                        matches!(splat, TraversalOperator::FullSplat(_))
                            || matches!(
                                step.value(),
                                TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_)
                            )
                    };
                    let (inner, after) = rest.split_at(rest.iter().take_while(reaches).count());
                    (value, steps) = (self.splat(&value, inner, step)?, after);
                    continue;
                }
            };
            value = operators::index(&value, &key)
                .or_else(|cause| {
                    self.spend_on_search(value.entries().map_or(0, Entries::len)).and(Err(cause))
                })
                .at(step)?;
        }
        Ok(value)
    }

    fn splat(&mut self, value: &Value, steps: &[Decorated<TraversalOperator>], at: &impl Span) -> Outcome {
        let items =
            if *value == Value::Null { &[] } else { value.items().unwrap_or(std::slice::from_ref(value)) };
        self.budget.spend(STEP * items.len()).at(at)?;
        items
            .iter()
            .map(|item| self.follow(item.clone(), steps))
            .collect::<Outcome<Vec<_>>>()
            .map(Value::list)
    }

    /// A number or bool becomes text if the other branch is text. That branch's errors do not count.
    fn conditional(&mut self, choice: &Conditional) -> Outcome {
        let (yes, no) = (&choice.true_expr, &choice.false_expr);
        let (taken, other) = if self.condition(&choice.cond_expr)? { (yes, no) } else { (no, yes) };
        let value = self.evaluate(taken)?;
        if matches!(value, Value::Number(_) | Value::Bool(_))
            && matches!(self.evaluate(other), Ok(Value::Text(_)))
        {
            return value.text().map(Value::Text).at(taken);
        }
        Ok(value)
    }

    fn unary(&mut self, operation: &UnaryOp) -> Outcome {
        let operand = self.evaluate(&operation.expr)?;
        match operation.operator.value() {
            UnaryOperator::Not => operand.flag().map(|flag| Value::Bool(!flag)),
            UnaryOperator::Neg => operators::binary(BinaryOperator::Minus, &0_i64.into(), &operand),
        }
        .at(&operation.expr)
    }

    /// A chain such as `a + b + c` leans left, and is walked without recursion.
    fn binary(&mut self, operation: &BinaryOp) -> Outcome {
        let mut chain = vec![operation];
        let mut first = &operation.lhs_expr;
        while let Expression::BinaryOp(inner) = first {
            chain.push(inner);
            first = &inner.lhs_expr;
        }
        let mut left = self.evaluate(first)?;
        for operation in chain.into_iter().rev() {
            let operator = *operation.operator.value();
            left = match (operator, &left) {
                (BinaryOperator::And, Value::Bool(false)) | (BinaryOperator::Or, Value::Bool(true)) => {
                    continue;
                }
                _ => {
                    let right = self.evaluate(&operation.rhs_expr)?;
                    self.budget.spend(left.bytes().min(right.bytes())).at(&operation.operator)?;
                    operators::binary(operator, &left, &right).at(&operation.operator)?
                }
            };
        }
        Ok(left)
    }

    fn comprehension(&mut self, comprehension: &ForExpr) -> Outcome {
        let ForExpr { intro, key_expr, value_expr, grouping, cond, .. } = comprehension;
        let (mut items, mut groups) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        self.repeat((&intro.key_var, &intro.value_var), &intro.collection_expr, |this| {
            if let Some(cond) = cond
                && !this.condition(&cond.expr)?
            {
                return Ok(());
            }
            let Some(key_expr) = key_expr else {
                return this.evaluate(value_expr).map(|item| items.push(item));
            };
            let key = this.evaluate(key_expr)?.text().at(key_expr)?;
            this.budget.spend(4 * STEP + key.len()).at(key_expr)?;
            if !grouping && groups.contains_key(&key) {
                let message = format!("two items have the key {}; add `...` to group them", quoted(&key));
                return Err(Fault::new(start(key_expr), message));
            }
            groups.entry(key).or_default().push(this.evaluate(value_expr)?);
            Ok(())
        })?;
        if key_expr.is_none() {
            return Ok(Value::list(items));
        }
        let entry = |(key, mut group): (_, Vec<_>)| {
            (key, if *grouping { Value::list(group) } else { group.remove(0) })
        };
        Ok(Value::map(groups.into_iter().map(entry).collect()))
    }

    fn call(&mut self, call: &FuncCall) -> Outcome {
        let name = if call.name.is_namespaced() { "" } else { call.name.name.as_str() };
        if matches!(name, "try" | "can" | "convert") {
            return self.lazy_call(name, call);
        }
        let mut arguments = self.each(call.args.iter())?;
        if let Some(last) = arguments.pop_if(|_| call.args.expand_final()) {
            self.budget.spend(last.bytes()).at(call)?;
            arguments.extend_from_slice(last.items().at(call)?);
        }
        functions::call(name, &Call { arguments: &arguments, budget: self.budget, host: self.host }).at(call)
    }

    /// The functions that take their arguments unevaluated.
    fn lazy_call(&mut self, name: &str, call: &FuncCall) -> Outcome {
        match (name, call.args.iter().collect::<Vec<_>>().as_slice()) {
            ("can", [attempt]) => Ok(self.evaluate(attempt).is_ok().into()),
            ("try", [attempts @ .., last]) => attempts
                .iter()
                .find_map(|attempt| self.evaluate(attempt).ok())
                .map_or_else(|| self.evaluate(last), Ok),
            ("convert", [value, wanted]) => {
                let value = self.evaluate(value)?;
                self.budget.spend(value.bytes() + self.source(*wanted).len()).at(call)?;
                types::Type::parse(wanted)?.convert(&value).at(call)
            }
            _ => Err(Fault::new(start(call), format!("{name}: wrong number of arguments"))),
        }
    }
}
