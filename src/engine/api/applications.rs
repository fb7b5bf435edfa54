use std::sync::Arc;

use super::Applications;
use crate::applications::commands;
use crate::engine::handle::Mode;
use crate::engine::request::enabled;
use crate::model::application::{
    Application, ApplicationSettings, Definition, Storage, Unit, Update, checks,
};
use crate::model::workload::{Config, Spec};
use crate::model::{Commit, Filter, Life, Page, Problem, Problems, Result};
use crate::ports::Cluster;
use crate::store::{Awaited, Tx};

/// A problem that has a position prints that in place of its path, and a spec's author wants both.
fn with_path(mut problem: Problem) -> Problem {
    if problem.position.is_some() && !problem.message.contains(&problem.path) {
        problem.message = format!("{}: {}", problem.path, problem.message);
    }
    problem
}

impl<M: Mode> Applications<'_, M> {
    /// Has the cluster check the spec, on this thread.
    fn admit(&self, name: &str, spec: Option<&Spec>) -> Result<()> {
        checks::check_application_name(name)?;
        let Some(spec) = spec else { return Ok(()) };
        checks::check_spec_size(spec)?;
        match self.0.shared.with_ports(|ports| ports.cluster.as_ref().map(|it| it.check(name, spec)))? {
            Some(problems) if !problems.is_empty() => {
                Err(Problems(problems.into_iter().map(with_path).collect()).into())
            }
            _ => Ok(()),
        }
    }

    /// Has the cluster check the settings, on this thread.
    fn admit_config(&self, name: &str, config: &Config) -> Result<()> {
        checks::check_application_name(name)?;
        checks::check_config(config)?;
        let (shared, mut config) = (&self.0.shared, config.clone());
        config.retain(|_, value| !value.is_null());
        let check = |cluster: &Arc<dyn Cluster>| {
            cluster.check_config(name, &config, &shared.settings.applications.naming)
        };
        match shared.with_ports(|ports| ports.cluster.as_ref().filter(|_| !config.is_empty()).map(check))? {
            Some(problems) if !problems.is_empty() => Err(Problems(problems).into()),
            _ => Ok(()),
        }
    }

    fn change(
        &self,
        name: &str,
        body: impl FnOnce(&mut Tx, &ApplicationSettings, &str) -> Result<()> + Send + 'static,
    ) -> Result<M::Reply<Commit>> {
        let name = name.to_owned();
        self.0.command(move |context| {
            let settings = &context.settings.applications;
            context.commit(|tx| body(tx, settings, &name).map(|()| Commit::default()))
        })
    }

    /// Adds an application. One whose name was removed a moment ago inherits nothing from it.
    pub fn deploy(&self, definition: Definition) -> Result<M::Reply<Commit>> {
        self.admit(&definition.name, definition.spec.as_ref())?;
        self.admit_config(&definition.name, &definition.config)?;
        self.change("", |tx, settings, _| commands::deploy(tx, settings, definition))
    }

    /// Sets what the application's pods run. A spec that the cluster finds fault with is
    /// [`Error::Document`](crate::Error::Document), and what is running stays as it is.
    pub fn set_spec(&self, name: &str, spec: Spec) -> Result<M::Reply<Commit>> {
        self.update(name, Update { spec: Some(spec), ..Update::default() })
    }

    /// Makes several changes at once, so that the pods are replaced only once.
    pub fn update(&self, name: &str, update: Update) -> Result<M::Reply<Commit>> {
        self.admit(name, update.spec.as_ref())?;
        self.change(name, |tx, settings, name| commands::update(tx, settings, name, update))
    }

    /// Sets how many pods should run. Until the cluster reports this scale, it cannot report another.
    pub fn scale(&self, name: &str, scale: i64) -> Result<M::Reply<Commit>> {
        self.change(name, move |tx, _, name| commands::scale(tx, name, scale))
    }

    /// Sets these settings, and removes those whose value is null. The rest stay. One that the
    /// cluster cannot use is [`Error::Document`](crate::Error::Document), and nothing changes.
    pub fn configure(&self, name: &str, changes: Config) -> Result<M::Reply<Commit>> {
        self.admit_config(name, &changes)?;
        self.change(name, |tx, settings, name| commands::configure(tx, settings, name, changes))
    }

    /// Routes the host name in the application's settings to its service.
    pub fn expose(&self, name: &str) -> Result<M::Reply<Commit>> {
        self.change(name, commands::expose)
    }

    /// Removes that route.
    pub fn unexpose(&self, name: &str) -> Result<M::Reply<Commit>> {
        self.change(name, |tx, _, name| commands::unexpose(tx, name))
    }

    /// For a host that has work of its own to do before [`remove`](Self::remove). A dying
    /// application's units stay as they are, and the worker ignores a dead one, unless it is scaled to zero.
    pub fn set_life(&self, name: &str, life: Life) -> Result<M::Reply<Commit>> {
        self.change(name, move |tx, _, name| commands::set_life(tx, name, life))
    }

    /// Removes the application and its units at once; its claims stay. The worker then deletes its
    /// objects, and gives notice with [`ResourcesCleared`](crate::NoticeKind::ResourcesCleared).
    pub fn remove(&self, name: &str) -> Result<M::Reply<Commit>> {
        let name = name.to_owned();
        self.0.command(move |context| {
            let worker = context.controllers.applications.as_ref();
            let has_objects = worker.is_some_and(|worker| !worker.spares(context.store(), &name));
            context.commit(|tx| {
                if has_objects {
                    commands::queue_object_deletion(tx, &name);
                }
                commands::remove(tx, &name).map(|()| Commit::default())
            })
        })
    }

    /// Drops the record of a storage instance, such as `data/0`, that has outlived its unit. Its
    /// claim stays in the cluster.
    pub fn forget_storage(&self, storage: &str) -> Result<M::Reply<Commit>> {
        self.change(storage, |tx, _, name| commands::forget_storage(tx, name))
    }

    /// Where the application stands.
    pub fn get(&self, name: &str) -> Result<M::Reply<Application>> {
        let name = name.to_owned();
        self.0.query(move |store| Ok(store.show_application(store.application(&name)?)))
    }

    /// Waits until the cluster runs all that the application asks for now: its spec is on every pod, they are ready,
    /// and no other is left. It is [`Error::Conflict`](crate::Error::Conflict) if only another change can bring that
    /// about. It needs the built-in worker. A callback may not wait here.
    pub fn wait_applied(&self, name: &str) -> Result<M::Reply<Application>> {
        let name = name.to_owned();
        self.0.until(Some(Awaited::Application(name.clone())), move |context| {
            let (worker, store) =
                (enabled(&mut context.controllers.applications, "application worker")?, &*context.turn.store);
            let record = store.application(&name)?;
            Ok(worker.await_applied(record)?.then(|| store.show_application(record)))
        })
    }

    /// A page of applications. The filter takes a prefix, a status, and `active` for those alive.
    pub fn list(&self, filter: Filter) -> Result<M::Reply<Page<Application>>> {
        self.0.query(move |store| store.list_applications(&filter))
    }

    /// Its settings.
    pub fn config(&self, name: &str) -> Result<M::Reply<Config>> {
        let name = name.to_owned();
        self.0.query(move |store| Ok(Config::clone(&store.application(&name)?.wanted.config)))
    }

    /// Its units, by number.
    pub fn units(&self, name: &str) -> Result<M::Reply<Vec<Unit>>> {
        let name = name.to_owned();
        self.0.query(move |store| {
            Ok(store.units_of(&store.application(&name)?.name).map(|it| store.show_unit(it)).collect())
        })
    }

    /// Its units' storage, and what units under this name have left behind, oldest first. It still
    /// answers after the application is removed.
    pub fn storage(&self, name: &str) -> Result<M::Reply<Vec<Storage>>> {
        let name = name.to_owned();
        self.0.query(move |store| Ok(store.storage_of(&name).map(|it| store.show_storage(it)).collect()))
    }
}
