//! A pod's templates and artifacts.

use serde_json::Value;

use super::pod::PodBuilder;

impl PodBuilder<'_> {
    pub(super) fn add_files(&mut self, _pod: &mut Value) {
        for (at, task) in self.group.tasks.iter().enumerate() {
            for (index, template) in task.templates().iter().enumerate() {
                if !template.source.is_empty() {
                    let path = format!("Tasks[{at}].Templates[{index}].SourcePath");
                    self.refuse(path, "a template's source; put its text in data");
                }
            }
        }
    }
}
