//! Which variables and secrets a task's templates can read, whatever values they meet.
//!
//! An executor is given no others. A path that is computed counts as far as its beginning is known.

use std::collections::BTreeMap;

use super::syntax::{Callee, Node, Operand, Pipeline, Term};
use super::value::Value;
use super::{parse, port_map};
use crate::model::Assignment;
use crate::model::job::Task;
use crate::model::lookup::Lookup;

/// A text, or the beginning of one.
#[derive(Clone, Default)]
struct Known {
    text: String,
    is_whole: bool,
}

impl Known {
    fn whole(text: &str) -> Self {
        Self { text: text.into(), is_whole: true }
    }

    fn beginning(text: &str) -> Self {
        Self { text: text.into(), is_whole: false }
    }

    fn matches(&self, path: &str) -> bool {
        if self.is_whole { path == self.text } else { path.starts_with(&self.text) }
    }
}

#[derive(Default)]
pub(crate) struct Reach {
    environment: BTreeMap<String, String>,
    variables: Vec<Known>,
    lists: Vec<Known>,
    secrets: Vec<Known>,
}

impl Reach {
    pub(crate) fn of(assignment: &Assignment, task: &Task) -> Self {
        let mut environment = port_map::with_port_maps(assignment).environment(task);
        // The runner may know such a reference.
        environment.retain(|_, value| !value.contains("${"));
        let mut reach = Self { environment, ..Self::default() };
        for template in task.templates() {
            if !template.source.is_empty() {
                // Only its machine has the text.
                for known in [&mut reach.variables, &mut reach.lists, &mut reach.secrets] {
                    known.push(Known::default());
                }
            } else if let Ok(program) = parse(&template, &template.data) {
                program.named.values().chain([&program.main]).for_each(|nodes| reach.visit(nodes));
            }
        }
        reach
    }

    /// Every service of the namespace is within it.
    pub(crate) fn has(&self, lookup: &Lookup) -> bool {
        let (known, path) = match lookup {
            Lookup::Service(_) | Lookup::Services => return true,
            Lookup::Variable(path) => (&self.variables, path),
            Lookup::Variables(prefix) => (&self.lists, prefix),
            Lookup::Secret(path, _) => (&self.secrets, path),
        };
        known.iter().any(|it| it.matches(path))
    }

    fn visit(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Action(pipeline) | Node::Template { argument: Some(pipeline), .. } => {
                    _ = self.pipeline(pipeline)
                }
                Node::Block(block) => {
                    for (pipeline, nodes) in &block.arms {
                        self.pipeline(pipeline);
                        self.visit(nodes);
                    }
                    self.visit(&block.otherwise);
                }
                _ => {}
            }
        }
    }

    /// These three note what is read, and give what is known of the result.
    fn pipeline(&mut self, pipeline: &Pipeline) -> Known {
        let mut piped = None;
        for command in &pipeline.commands {
            let mut arguments = Vec::from_iter(command[1..].iter().map(|it| self.operand(it, &[])));
            arguments.extend(piped);
            piped = Some(self.operand(&command[0], &arguments));
        }
        piped.unwrap_or_default()
    }

    fn operand(&mut self, operand: &Operand, arguments: &[Known]) -> Known {
        let known = match &operand.term {
            Term::Constant(Value::Text(text)) => Known::whole(text),
            Term::Pipeline(pipeline) => self.pipeline(pipeline),
            Term::Function(Callee::Plain(function)) => self.call(function.name(), arguments),
            _ => Known::default(),
        };
        if operand.fields.is_empty() { known } else { Known::default() }
    }

    fn call(&mut self, function: &str, arguments: &[Known]) -> Known {
        let first = arguments.first().cloned().unwrap_or(Known::whole(""));
        let (path, is_whole) =
            first.text.split_once('@').map_or((&*first.text, first.is_whole), |it| (it.0, true));
        let (path, beginning) = (path.trim_matches('/'), Known::beginning(path.trim_start_matches('/')));
        let own = [Known::whole(path)].into_iter().chain((!is_whole).then(|| beginning.clone()));
        match function {
            "env" if first.is_whole => {
                return self.environment.get(&first.text).map(|it| Known::whole(it)).unwrap_or_default();
            }
            "printf" => return formatted(&first, arguments.get(1..).unwrap_or_default()),
            "nomadVar" | "nomadVarExists" => self.variables.extend(own),
            "key" | "keyExists" | "keyOrDefault" => {
                self.variables
                    .extend(own.chain(path.rsplit_once('/').map(|(parent, _)| Known::whole(parent))));
            }
            "ls" | "tree" | "safeLs" | "safeTree" => {
                let below = if is_whole && !path.is_empty() {
                    Known::beginning(&format!("{path}/"))
                } else {
                    beginning.clone()
                };
                self.variables.extend(own.chain([below]));
                self.lists.push(Known::beginning(path));
            }
            "nomadVarList" | "nomadVarListSafe" => self.lists.push(beginning),
            "secret" | "pkiCert" => self.secrets.push(first),
            _ => {}
        }
        Known::default()
    }
}

/// What `printf` gives, up to the first thing that is not a known text under `%s`.
fn formatted(format: &Known, arguments: &[Known]) -> Known {
    let (mut text, mut rest, mut arguments) = (String::new(), &*format.text, arguments.iter());
    while let Some((before, verb)) = rest.split_once('%') {
        text.push_str(before);
        let Some((after, argument)) = verb.strip_prefix('s').zip(arguments.next()) else {
            return Known { text, is_whole: false };
        };
        text.push_str(&argument.text);
        // No path is that long, and nested calls must not make it grow without end.
        if !argument.is_whole || text.len() > 1024 {
            return Known { text, is_whole: false };
        }
        rest = after;
    }
    Known { text: text + rest, is_whole: format.is_whole && arguments.next().is_none() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::providers::doubles::assignment;

    #[test]
    fn a_path_counts_as_far_as_it_is_known() {
        let paths = ["a", "a/b", "a/b/c", "a/app", "ab"];
        for (text, variables, secrets) in [
            (r#"{{ service "a" }} nomadVar "a""#, "", ""),
            (r#"{{ if false }}{{ else }}{{ (nomadVar "/a/b@default").x }}{{ end }}"#, "a/b", ""),
            (r#"{{ define "t" }}{{ "a/b" | key | toJSON }}{{ end }}"#, "a a/b", ""),
            (r#"{{ range tree "a/b" }}{{ secret "ab" .Key }}{{ end }}"#, "a/b a/b/c", "ab"),
            (r#"{{ nomadVar (printf "a/%s" (env "NOMAD_TASK_NAME")) }}"#, "a/app", ""),
            (r#"{{ env "HOME" | printf "a/b%s" | secret }}"#, "", "a/b a/b/c"),
            (r#"{{ range nomadVarList }}{{ nomadVar .Path }}{{ end }}"#, "a a/b a/b/c a/app ab", ""),
        ] {
            let template = json!({"DestPath": "local/a", "EmbeddedTmpl": text});
            let it = assignment(1, json!({"Tasks": [{"Name": "app", "Templates": [template]}]}));
            let reach = Reach::of(&it, &it.group().tasks[0]);
            let within = |lookup: fn(String) -> Lookup| {
                Vec::from_iter(paths.into_iter().filter(|path| reach.has(&lookup(path.to_string()))))
                    .join(" ")
            };
            assert_eq!(
                [within(Lookup::Variable), within(|path| Lookup::Secret(path, vec![]))],
                [variables, secrets],
                "{text}"
            );
        }
    }
}
