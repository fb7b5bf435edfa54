//! Reads the job's blocks by the schema, and expands `dynamic` ones.

use std::collections::BTreeSet;

use hcl_edit::expr::Expression;
use hcl_edit::structure::{self as hcl, Body, Structure};
use serde_json::{Map, Value as Json};

use super::budget::STEP;
use super::eval::{At, Evaluator, Outcome};
use super::start;
use super::value::Value;
use super::variables::{allow_only, required};
use crate::jobspec::coerce::coerce;
use crate::jobspec::schema::{Field, JOB, Kind, Shape};
use crate::jobspec::source::{Fault, Faults, unknown};
use crate::jobspec::tree::{Attribute, Block};
use crate::model::text::quoted;

/// A block as written, or one repetition of a `dynamic` block.
struct Instance<'a> {
    name: &'a str,
    at: usize,
    labels: Vec<String>,
    body: &'a Body,
}

impl<'a> From<&'a hcl::Block> for Instance<'a> {
    fn from(block: &'a hcl::Block) -> Self {
        let labels = block.labels.iter().map(|label| label.as_str().to_owned()).collect();
        Self { name: block.ident.as_str(), at: start(&block.ident), labels, body: &block.body }
    }
}

struct Decoder<'a> {
    evaluator: Evaluator<'a>,
    blocks: usize,
    faults: Faults,
    /// Set at a limit, past which nothing more is read.
    stopped: bool,
}

pub(super) fn job(evaluator: Evaluator, job: &hcl::Block) -> Result<Block, Faults> {
    let mut decoder = Decoder { evaluator, blocks: 0, faults: Faults::default(), stopped: false };
    let job = decoder.block(&JOB, job.into())?;
    decoder.faults.or(job)
}

fn field(shape: &'static Shape, name: &str, what: &str) -> Result<&'static Field, String> {
    let names = shape.fields.iter().map(|field| field.hcl).filter(|name| !name.is_empty());
    let found = shape.fields.iter().find(|field| field.hcl == name && !name.is_empty());
    found.ok_or_else(|| unknown(what, name, names))
}

impl Decoder<'_> {
    fn note(&mut self, outcome: Outcome<()>) {
        if let (Err(fault), false) = (outcome, self.stopped) {
            self.faults.add(fault);
            self.stopped = self.faults.is_full() || self.evaluator.budget.is_exhausted();
        }
    }

    fn block(&mut self, shape: &'static Shape, instance: Instance) -> Outcome<Block> {
        let Instance { name, at, mut labels, body } = instance;
        let mut block = Block::counted(shape, at, &mut self.blocks).inspect_err(|fault| {
            self.note(Err(fault.clone()));
            self.stopped = true;
        })?;
        match (shape.label, labels.len()) {
            ("", 0) => {}
            ("", _) => self.note(Err(Fault::new(at, format!("{name} takes no label")))),
            (label, 1) => block.set(label, labels.pop()),
            _ => self.note(Err(Fault::new(at, format!("{name} takes one label, as in {name} \"name\" {{")))),
        }
        let mut keys = BTreeSet::new();
        for structure in body {
            let outcome = match structure {
                _ if self.stopped => break,
                Structure::Attribute(attribute) => self.attribute(&mut block, attribute),
                Structure::Block(child) => {
                    self.expand(child, &mut |this, child| this.child(&mut block, child, &mut keys))
                }
            };
            self.note(outcome);
        }
        Ok(block)
    }

    /// Evaluates `expression` into a value of its own.
    fn json(&mut self, expression: &Expression) -> Outcome<Json> {
        let value = self.evaluator.evaluate(expression)?;
        self.evaluator.budget.spend(4 * STEP + 2 * value.bytes()).at(expression)?;
        Ok(value.to_json())
    }

    fn attribute(&mut self, block: &mut Block, attribute: &hcl::Attribute) -> Outcome<()> {
        let (name, at) = (attribute.key.as_str(), start(&attribute.key));
        let field = field(block.shape, name, "attribute").at(&attribute.key)?;
        if matches!(field.kind, Kind::One(_) | Kind::Many(_) | Kind::Keyed(_)) {
            return Err(Fault::new(at, format!("{name} is a block: write it without `=`")));
        }
        match self.json(&attribute.value)? {
            Json::Null => Ok(()),
            value => set(block, field, Attribute { at, value, keys: Vec::new() }),
        }
    }

    fn child(&mut self, parent: &mut Block, child: Instance, keys: &mut BTreeSet<String>) -> Outcome<()> {
        let (name, at) = (child.name, child.at);
        let field = field(parent.shape, name, "block").map_err(|message| Fault::new(at, message))?;
        match field.kind {
            Kind::One(_) if parent.children.contains_key(field.json) => Err(duplicate(name, at)),
            Kind::Keyed(_) if !keys.insert(child.labels.concat()) => {
                Err(duplicate(&format!("{name} {}", quoted(&child.labels.concat())), at))
            }
            Kind::One(shape) | Kind::Many(shape) | Kind::Keyed(shape) => {
                self.block(shape, child).map(|block| parent.add(field.json, block))
            }
            Kind::TextMap | Kind::TextsMap | Kind::Free if child.labels.is_empty() => {
                let key = |structure: &Structure| match structure {
                    Structure::Attribute(attribute) => {
                        (attribute.key.as_str().to_owned(), start(&attribute.key))
                    }
                    Structure::Block(block) => (block.ident.as_str().to_owned(), start(&block.ident)),
                };
                let value = self.free(child.body, field.kind)?.into();
                set(parent, field, Attribute { at, value, keys: child.body.iter().map(key).collect() })
            }
            Kind::TextMap | Kind::TextsMap | Kind::Free => {
                Err(Fault::new(at, format!("{name} takes no label")))
            }
            _ => Err(Fault::new(at, format!("{name} is an attribute: write {name} = ..."))),
        }
    }

    /// A block without a schema. As in Nomad, each nested block and each map written out in a
    /// driver's settings becomes a list of maps, with one more of them around it for each label.
    fn free(&mut self, body: &Body, kind: Kind) -> Outcome<Map<String, Json>> {
        let mut map = Map::new();
        for attribute in body.attributes() {
            self.evaluator.budget.spend(2 * attribute.key.len()).at(&attribute.key)?;
            let value = match (kind, self.json(&attribute.value)?) {
                (Kind::Free, Json::Null) => continue,
                (Kind::Free, entries) if attribute.value.is_object() => vec![entries].into(),
                (_, value) => value,
            };
            map.insert(attribute.key.as_str().into(), value);
        }
        for block in body.blocks() {
            self.expand(block, &mut |this, child| {
                if !matches!(kind, Kind::Free) || body.has_attribute(child.name) {
                    return Err(Fault::new(
                        child.at,
                        format!("{} cannot be a block here", quoted(child.name)),
                    ));
                }
                if child.labels.len() > 4 {
                    return Err(Fault::new(child.at, "a block has more than the limit of 4 labels"));
                }
                let inner = Json::from(this.free(child.body, kind)?);
                let wrap = |inner, label| Json::Object(Map::from_iter([(label, Json::Array(vec![inner]))]));
                if let Json::Array(list) = map.entry(child.name).or_insert_with(|| Json::Array(Vec::new())) {
                    list.push(child.labels.into_iter().rev().fold(inner, wrap));
                }
                Ok(())
            })?;
        }
        Ok(map)
    }

    /// Calls `visit` with `block`, or with each repetition if it is `dynamic`.
    fn expand(
        &mut self,
        block: &hcl::Block,
        visit: &mut dyn FnMut(&mut Self, Instance) -> Outcome<()>,
    ) -> Outcome<()> {
        let mut visit = |this: &mut Self, instance: Instance| {
            let names = instance.labels.iter().map(|label| 16 * STEP + label.len()).sum::<usize>()
                + instance.name.len();
            this.evaluator.budget.spend(16 * STEP + names).at(&block.ident)?;
            visit(this, instance)
        };
        if !block.has_ident("dynamic") {
            return visit(self, block.into());
        }
        let at = start(&block.ident);
        allow_only(block, &["for_each", "iterator", "labels", "content"])?;
        let contents: Vec<_> = block.body.get_blocks("content").collect();
        let ([name], [content]) = (block.labels.as_slice(), contents.as_slice()) else {
            return Err(Fault::new(at, "dynamic takes one label and one content block"));
        };
        let iterator = match required(block, "iterator") {
            Ok(Expression::Variable(iterator)) => iterator.as_str(),
            Ok(other) => return Err(Fault::new(start(other), "iterator is a name without quotes")),
            Err(_) => name.as_str(),
        };
        let collection = required(block, "for_each")?;
        for (key, value) in self.evaluator.evaluate(collection)?.pairs().at(collection)? {
            self.evaluator.budget.spend(iterator.len()).at(collection)?;
            let item = Value::map([("key".into(), key), ("value".into(), value)].into());
            self.evaluator.bound.push((iterator.into(), item));
            let outcome = self.labels(block).and_then(|labels| {
                visit(self, Instance { name: name.as_str(), at, labels, body: &content.body })
            });
            self.evaluator.bound.pop();
            outcome?;
        }
        Ok(())
    }

    fn labels(&mut self, dynamic: &hcl::Block) -> Outcome<Vec<String>> {
        let Ok(labels) = required(dynamic, "labels") else { return Ok(Vec::new()) };
        let list = self.evaluator.evaluate(labels)?;
        let texts = list.items().at(labels)?.iter().map(|label| label.text().map(|text| text.to_string()));
        texts.collect::<Result<_, _>>().at(labels)
    }
}

fn duplicate(name: &str, at: usize) -> Fault {
    Fault::new(at, format!("Duplicate {name} block: only one is allowed"))
}

fn set(block: &mut Block, field: &Field, mut attribute: Attribute) -> Outcome<()> {
    let (name, at) = (field.hcl, attribute.at);
    attribute.value =
        coerce(field.kind, attribute.value).map_err(|cause| Fault::new(at, format!("{name}: {cause}")))?;
    match block.attributes.insert(field.json, attribute) {
        Some(_) if field.json != block.shape.label => Err(duplicate(name, at)),
        _ => Ok(()),
    }
}
