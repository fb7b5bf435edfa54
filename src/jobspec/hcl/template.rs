//! Strings with `${...}` and `%{...}` in them, and heredocs.

use std::collections::BTreeMap;

use hcl_edit::Span;
use hcl_edit::expr::Expression;
use hcl_edit::template::{Directive, Element, HeredocTemplate, StringTemplate, Strip, Template};

use super::eval::{At, Evaluator, Outcome};
use super::value::Value;
use super::{start, syntax};

/// The text of each literal part of a template, by its offset.
type Literals = BTreeMap<usize, String>;

/// A template without its nesting. HCL strips and unindents white space in this form, and it
/// includes the bodies of directives, which the parser leaves raw.
enum Piece {
    /// A literal, or one line of it in a heredoc, with the literal's offset.
    Text(usize, String),
    /// An interpolation, or one tag of a directive.
    Tag(Strip),
}

impl Evaluator<'_> {
    pub(super) fn quoted(&mut self, template: &StringTemplate) -> Outcome {
        // A string that is only one interpolation keeps that value's type.
        if let Some(Element::Interpolation(only)) = template.as_single_element()
            && !self.is_runtime(&only.expr)
        {
            return self.evaluate(&only.expr);
        }
        self.budget.spend(self.source(template).len()).at(template)?;
        let mut pieces = Vec::new();
        self.flatten(template, &mut pieces, &|raw| vec![unescape(raw)]);
        strip(&mut pieces);
        self.rendered(template, pieces)
    }

    pub(super) fn heredoc(&mut self, heredoc: &HeredocTemplate) -> Outcome {
        self.budget.spend(self.source(heredoc).len()).at(heredoc)?;
        let mut pieces = Vec::new();
        self.flatten(&heredoc.template, &mut pieces, &|raw| {
            raw.split_inclusive('\n').map(unescape_markers).collect()
        });
        strip(&mut pieces);
        // The parser's offset is late by as many spaces as follow the marker.
        let before = &self.text.as_bytes()[..self.text.len().min(start(heredoc) + 3)];
        if before
            .iter()
            .rposition(|byte| *byte == b'<')
            .is_some_and(|sign| before.get(sign + 1) == Some(&b'-'))
        {
            unindent(&mut pieces);
        }
        self.rendered(&heredoc.template, pieces)
    }

    fn flatten(&self, template: &Template, pieces: &mut Vec<Piece>, split: &dyn Fn(&str) -> Vec<String>) {
        for element in template {
            let mut part = |tag: Strip, body: Option<&Template>| {
                pieces.push(Piece::Tag(tag));
                if let Some(body) = body {
                    self.flatten(body, pieces, split);
                }
            };
            match element {
                Element::Literal(literal) => {
                    let parts = split(self.source(literal));
                    pieces.extend(parts.into_iter().map(|text| Piece::Text(start(literal), text)));
                }
                Element::Interpolation(interpolation) => part(interpolation.strip, None),
                Element::Directive(directive) => match directive.as_ref() {
                    Directive::If(choice) => {
                        part(choice.if_expr.strip, Some(&choice.if_expr.template));
                        if let Some(other) = &choice.else_expr {
                            part(other.strip, Some(&other.template));
                        }
                        part(choice.endif_expr.strip, None);
                    }
                    Directive::For(repeat) => {
                        part(repeat.for_expr.strip, Some(&repeat.for_expr.template));
                        part(repeat.endfor_expr.strip, None);
                    }
                },
            }
        }
    }

    fn rendered(&mut self, template: &Template, pieces: Vec<Piece>) -> Outcome {
        let mut literals = Literals::new();
        for piece in pieces {
            if let Piece::Text(at, text) = piece {
                literals.entry(at).or_default().push_str(&text);
            }
        }
        let mut output = String::new();
        self.render(template, &literals, &mut output)?;
        Ok(Value::from(output))
    }

    fn render(&mut self, template: &Template, literals: &Literals, output: &mut String) -> Outcome<()> {
        for element in template {
            match element {
                Element::Literal(literal) => {
                    self.append(output, literals.get(&start(literal)).map_or("", String::as_str), literal)?;
                }
                Element::Interpolation(runtime) if self.is_runtime(&runtime.expr) => {
                    let written = self.source(runtime);
                    match runtime.strip {
                        Strip::None => self.append(output, written, runtime)?,
                        _ => self.interpolate(output, &runtime.expr)?,
                    }
                }
                Element::Interpolation(interpolation) => self.interpolate(output, &interpolation.expr)?,
                Element::Directive(directive) => self.directive(directive, literals, output)?,
            }
        }
        Ok(())
    }

    fn interpolate(&mut self, output: &mut String, expression: &Expression) -> Outcome<()> {
        let text = self.evaluate(expression)?.text().at(expression)?;
        self.append(output, &text, expression)
    }

    fn append(&self, output: &mut String, text: &str, at: &impl Span) -> Outcome<()> {
        self.budget.spend(1 + text.len()).at(at)?;
        output.push_str(text);
        Ok(())
    }

    fn directive(&mut self, directive: &Directive, literals: &Literals, output: &mut String) -> Outcome<()> {
        match directive {
            Directive::If(choice) => {
                let holds = self.condition(&choice.if_expr.cond_expr)?;
                let otherwise = choice.else_expr.as_ref().map(|other| &other.template);
                let branch = if holds { Some(&choice.if_expr.template) } else { otherwise };
                branch.map_or(Ok(()), |branch| self.render(branch, literals, output))
            }
            Directive::For(repeat) => {
                let head = &repeat.for_expr;
                self.repeat((&head.key_var, &head.value_var), &head.collection_expr, |this| {
                    this.render(&head.template, literals, output)
                })
            }
        }
    }
}

fn unescape_markers(raw: &str) -> String {
    raw.replace("$${", "${").replace("%%{", "%{")
}

fn unescape(raw: &str) -> String {
    let parsed = raw.contains('\\').then(|| syntax::expression(&format!("\"{raw}\"")));
    match parsed {
        Some(Ok(Expression::String(text))) => text.into_value(),
        _ => unescape_markers(raw),
    }
}

/// Applies the `~` marks, each to the one piece beside it.
fn strip(pieces: &mut [Piece]) {
    for second in 1..pieces.len() {
        match &mut pieces[second - 1..=second] {
            [Piece::Text(_, text), Piece::Tag(tag)] if tag.strip_start() => {
                text.truncate(text.trim_end().len())
            }
            [Piece::Tag(tag), Piece::Text(_, text)] if tag.strip_end() => *text = text.trim_start().into(),
            _ => {}
        }
    }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn unindent(pieces: &mut [Piece]) {
    let (mut lines, mut shared, mut at_line_start) = (Vec::new(), usize::MAX, true);
    for piece in pieces {
        let ends_line = matches!(piece, Piece::Text(_, text) if text.ends_with('\n'));
        match piece {
            _ if !at_line_start => {}
            Piece::Tag(_) => shared = 0,
            Piece::Text(_, text) if ends_line && text.trim_start().is_empty() => {}
            Piece::Text(_, text) => {
                shared = shared.min(text.chars().take_while(|c| c.is_whitespace()).count());
                lines.push(text);
            }
        }
        at_line_start = ends_line;
    }
    for line in lines {
        *line = line.chars().skip(shared).collect();
    }
}
