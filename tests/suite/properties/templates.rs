//! What must hold whatever a template says.

use fleetcore::job::{Group, Task, Template};
use fleetcore::{AllocationId, Capacity, Engine, Job, Profile, RenderRequest};

/// An engine whose one task renders what it is given, and the same again as an environment file.
pub struct Renderer(Engine);

impl Renderer {
    pub fn start() -> Self {
        let engine = Engine::builder().manual_clock().open().unwrap();
        engine.machines().register("m", Profile::new(Capacity::new(1000, 1000, 1000), ["test"])).unwrap();
        let items = [("password".into(), "hunter2".into()), ("port".into(), "5432".into())];
        engine.variables().set("default", "shop/db", items.into()).unwrap();
        let tasks = ["file", "env"].map(|name| {
            let (mut task, mut template) = (Task::new(name, "test"), Template::new("out", ""));
            (template.source, template.env) = ("in".into(), name == "env");
            task.add_template(template);
            task
        });
        engine.jobs().submit(Job::new("app", [Group::new("web", 1, tasks)])).unwrap();
        Self(engine)
    }

    /// It gives a bounded text, waits, or fails on one short line that shows no value. Says whether it gave a text.
    pub fn holds(&self, source: &str) -> bool {
        let outcomes = ["file", "env"].map(|task| {
            let mut request = RenderRequest::new(task);
            request.sources.insert("in".into(), source.into());
            let (said, gave_text) = match self.0.allocations().render(AllocationId(1), request) {
                Ok(rendering) => {
                    assert_eq!(rendering.files.is_empty(), !rendering.missing.is_empty());
                    assert!(rendering.files.iter().all(|it| it.text.len() <= 4 << 20));
                    (rendering.missing.concat(), rendering.missing.is_empty())
                }
                Err(error) => {
                    assert!(
                        matches!(&error, fleetcore::Error::Invalid(cause) if cause.len() < 1000),
                        "{error}"
                    );
                    (error.to_string(), false)
                }
            };
            assert!(
                !said.contains('\n') && (!said.contains("hunter2") || source.contains("hunter2")),
                "{said}"
            );
            gave_text
        });
        outcomes[0]
    }
}
