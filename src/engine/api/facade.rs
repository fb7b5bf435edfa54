//! The calls with which a host runs its own application worker.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::applications::facade;
use crate::applications::watchers::{Aspect, Watchers};
use crate::engine::handle::{Blocking, Handle, Mode, check_batch};
use crate::model::application::{
    Answer, ApplicationSettings, Caller, DeploymentMode, NewUnit, ServiceReport, StatusReport, UnitsReport,
    UnitsUpdate, Watch,
};
use crate::model::workload::{Config, ProvisioningInfo};
use crate::model::{Error, Life, Result};
use crate::store::{Store, Tx};

/// What an application worker reads, watches and reports through.
///
/// Records are named by tags: `application-NAME` and `unit-NAME-N`. A bulk call answers each item
/// in order, and one that fails does not affect the rest. Clones share their watchers, which end
/// with the last of them.
#[derive(Clone)]
pub struct Facade<M = Blocking> {
    handle: Handle<M>,
    watchers: Arc<Mutex<Watchers>>,
}

impl<M: Mode + Clone> Handle<M> {
    /// The facade for application workers. Any caller but a controller gets [`Error::Denied`].
    pub fn facade(&self, caller: &Caller) -> Result<Facade<M>> {
        if !caller.controller {
            return Err(Error::Denied(facade::DENIED.into()));
        }
        Ok(Facade { handle: self.clone(), watchers: Arc::default() })
    }
}

impl<M: Mode> Facade<M> {
    /// The same facade and watchers, with calls that wait as those of `handle` do. It must be a
    /// handle of the same engine.
    pub fn through<N: Mode>(&self, handle: Handle<N>) -> Result<Facade<N>> {
        if !Arc::ptr_eq(&self.handle.shared, &handle.shared) {
            return Err(Error::Invalid("the facade belongs to another engine".into()));
        }
        Ok(Facade { handle, watchers: self.watchers.clone() })
    }

    fn read<T: Send + 'static>(
        &self,
        tags: &[impl AsRef<str>],
        read: impl Fn(&Store, &ApplicationSettings, &str) -> Answer<T> + Send + 'static,
    ) -> Result<M::Reply<Vec<Answer<T>>>> {
        let tags = owned(tags)?;
        self.handle.between_turns(move |context| {
            Ok(tags.iter().map(|tag| read(context.store(), &context.settings.applications, tag)).collect())
        })
    }

    /// Each item is a transaction of its own, which keeps its writes if only the inner result fails.
    fn write<I: Send + 'static, T: Send + 'static>(
        &self,
        items: Vec<I>,
        write: impl Fn(&mut Tx, &ApplicationSettings, &I) -> Result<Result<T>> + Send + 'static,
    ) -> Result<M::Reply<Vec<Answer<T>>>> {
        check_batch(&items)?;
        self.handle.command(move |context| {
            let settings = &context.settings.applications;
            Ok(items
                .iter()
                .map(|item| Ok(context.turn.try_write(|tx| write(tx, settings, item))??))
                .collect())
        })
    }

    fn watch(&self, tags: &[impl AsRef<str>], aspect: Aspect) -> Result<M::Reply<Vec<Answer<Watch>>>> {
        let watchers = self.watchers.clone();
        self.read(tags, move |store, _, tag| {
            Ok(watchers.lock().watch(facade::application(store, tag)?, aspect)?)
        })
    }

    /// Watches applications come, go and change their life. The first event names them all.
    pub fn watch_applications(&self) -> Result<M::Reply<Watch>> {
        let watchers = self.watchers.clone();
        self.handle.query(move |store| watchers.lock().watch_lives(store))
    }

    /// Watches each application's spec, and the rest of its provisioning info.
    pub fn watch_spec(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<Watch>>>> {
        self.watch(tags, Aspect::Spec)
    }

    /// Watches each application's scale.
    pub fn watch_scale(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<Watch>>>> {
        self.watch(tags, Aspect::Scale)
    }

    /// Watches each application's settings. Events after the first carry a hash of them all.
    pub fn watch_trust_hash(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<Watch>>>> {
        self.watch(tags, Aspect::Config)
    }

    /// Waits for the event after `last`. Changes coalesce meanwhile, and a wait that gives up loses
    /// none. Once the watcher is stopped or its application removed, the error is
    /// `watcher closed channel`. A callback may not wait here.
    pub fn next(&self, last: &Watch) -> Result<M::Reply<Watch>> {
        let (watchers, last) = (self.watchers.clone(), Watch { changes: Vec::new(), ..last.clone() });
        let awaited = watchers.lock().awaited(&last.id).ok();
        self.handle.until(awaited, move |context| watchers.lock().poll(context.store(), &last))
    }

    /// Ends a watcher, and wakes whoever waits on it.
    pub fn stop_watcher(&self, id: &str) -> Result<M::Reply<()>> {
        let (watchers, id) = (self.watchers.clone(), id.to_owned());
        self.handle.command(move |context| {
            context.woken.push(watchers.lock().awaited(&id)?);
            context.on_success = Some(Box::new(move || drop(watchers.lock().stop(&id))));
            Ok(())
        })
    }

    /// The life of each application or unit.
    pub fn life(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<Life>>>> {
        self.read(tags, |store, _, tag| facade::life(store, tag))
    }

    /// How many pods each application should have.
    pub fn scale(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<u32>>>> {
        self.read(tags, |store, _, tag| Ok(facade::application(store, tag)?.wanted.scale))
    }

    /// Each application's settings.
    pub fn config(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<Config>>>> {
        self.read(tags, |store, _, tag| Ok(Config::clone(&facade::application(store, tag)?.wanted.config)))
    }

    /// Who deploys each application's pods.
    pub fn deployment_mode(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<DeploymentMode>>>> {
        self.read(tags, |store, _, tag| Ok(facade::application(store, tag)?.mode))
    }

    /// Everything that shapes each application's pods. One without a spec is `not found`.
    pub fn provisioning_info(
        &self,
        tags: &[impl AsRef<str>],
    ) -> Result<M::Reply<Vec<Answer<ProvisioningInfo>>>> {
        self.read(tags, |store, settings, tag| Ok(facade::provisioning_info(store, settings, tag)?))
    }

    /// Stores each application's operator status.
    pub fn set_operator_status(&self, reports: Vec<StatusReport>) -> Result<M::Reply<Vec<Answer<()>>>> {
        self.write(reports, |tx, _, report| facade::set_operator_status(tx, report).map(Ok))
    }

    /// Notes that each application has no objects left in the cluster. One that is alive is refused.
    pub fn clear_resources(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<()>>>> {
        self.write(owned(tags)?, |tx, _, tag| facade::clear_resources(tx, tag).map(Ok))
    }

    /// Stores each service's id and addresses, and then its scale, which is `forbidden` if it is
    /// behind the host's or of an older generation.
    pub fn update_service(&self, reports: Vec<ServiceReport>) -> Result<M::Reply<Vec<Answer<()>>>> {
        self.write(reports, |tx, _, report| facade::update_service(tx, report))
    }

    /// Reconciles each application's units, storage and scale with its pods. A unit whose pod has
    /// gone for good is left dying, for [`remove_units`](Self::remove_units).
    pub fn update_units(&self, reports: Vec<UnitsReport>) -> Result<M::Reply<Vec<Answer<UnitsUpdate>>>> {
        self.write(reports, |tx, settings, report| facade::update_units(tx, settings, report).map(Ok))
    }

    /// Adds units ahead of their pods, and returns their tags. A pod that has no unit gets one anyway.
    pub fn add_units(&self, units: Vec<NewUnit>) -> Result<M::Reply<Vec<Answer<String>>>> {
        self.write(units, |tx, settings, it| facade::add_unit(tx, settings, it).map(Ok))
    }

    /// Removes units. The record of a claim stays, without an owner.
    pub fn remove_units(&self, tags: &[impl AsRef<str>]) -> Result<M::Reply<Vec<Answer<()>>>> {
        self.write(owned(tags)?, |tx, _, tag| facade::remove_unit(tx, tag).map(Ok))
    }
}

fn owned(tags: &[impl AsRef<str>]) -> Result<Vec<String>> {
    check_batch(tags)?;
    Ok(tags.iter().map(|tag| tag.as_ref().into()).collect())
}

impl<M> std::fmt::Debug for Facade<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Facade").finish_non_exhaustive()
    }
}
