//! Templates' language and functions, through `allocations().render`.

mod files;
mod fleet;
mod limits;
mod recorded;

use fleetcore::job::Template;
use fleetcore::{AllocationId, Builder, Engine, RenderRequest, Rendering};

use crate::world::{World, job};

/// A fleet in which allocation 1 has a task with some templates.
struct Bench(World);

impl Bench {
    /// With one template, whose text each rendering supplies.
    fn new() -> Self {
        Self::with(Engine::builder(), [Self::supplied()])
    }

    fn supplied() -> Template {
        let mut template = Template::new("local/out", "");
        template.source = "local/in".into();
        template
    }

    fn with(builder: Builder, templates: impl IntoIterator<Item = Template>) -> Self {
        let world = World::with(builder, &[100]);
        world.submit(job("1", 1, |group| {
            group.tasks[0].env.insert("EMPTY".into(), String::new());
            templates.into_iter().for_each(|it| group.tasks[0].add_template(it));
        }));
        Self(world)
    }

    fn set(&self, path: &str, items: &[(&str, &str)]) {
        let items = items.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        self.0.variables().set("default", path, items).unwrap();
    }

    fn render(&self, source: &str) -> Result<Rendering, String> {
        let mut request = RenderRequest::new("main");
        request.sources.insert("local/in".into(), source.into());
        self.0.allocations().render(AllocationId(1), request).map_err(|error| error.to_string())
    }

    #[track_caller]
    fn text(&self, source: &str) -> String {
        let mut rendering = self.render(source).unwrap();
        assert_eq!(rendering.missing, [""; 0]);
        rendering.files.remove(0).text
    }

    #[track_caller]
    fn error(&self, source: &str) -> String {
        self.render(source).unwrap_err()
    }

    #[track_caller]
    fn missing(&self, source: &str) -> Vec<String> {
        let rendering = self.render(source).unwrap();
        assert_eq!(rendering.files, []);
        rendering.missing
    }
}
