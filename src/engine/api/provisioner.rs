use super::Provisioner;
use crate::control::Turn;
use crate::engine::handle::{Mode, check_batch};
use crate::engine::request::{Context, enabled};
use crate::model::application::Answer;
use crate::model::{
    Commit, Correction, Credentials, Error, Harvest, Instance, MachineId, MachineSpec, ModificationStatus,
    ProvisionerStatus, Result, Sweep, size,
};
use crate::ports::BrokerError;
use crate::provisioner;
use crate::store::FleetRecord;

/// The controller, with the turn that it works in.
fn parts<'a, 'b>(
    context: &'a mut Context<'b>,
) -> Result<(&'a mut provisioner::Provisioner, &'a mut Turn<'b>)> {
    Ok((enabled(&mut context.controllers.provisioner, "provisioner")?, &mut context.turn))
}

impl<M: Mode> Provisioner<'_, M> {
    /// Adds all the machines in one write, or none. Each gets an instance, unless it has one.
    pub fn add(&self, specs: impl IntoIterator<Item = MachineSpec>) -> Result<M::Reply<Commit>> {
        let specs = Vec::from_iter(specs);
        check_batch(&specs)?;
        specs.iter().try_for_each(|spec| size::check("a machine's spec", &(spec, &spec.credentials)))?;
        self.command(move |it, turn| it.add(turn, specs))
    }

    /// Begins the removal of all the machines in one write, or of none. Their allocations are lost at
    /// once; each record goes when its instance has been stopped.
    pub fn remove<I: Into<MachineId>>(&self, ids: impl IntoIterator<Item = I>) -> Result<M::Reply<Commit>> {
        let ids: Vec<MachineId> = ids.into_iter().map(Into::into).collect();
        check_batch(&ids)?;
        self.command(move |it, turn| it.remove(turn, &ids))
    }

    /// Says that these machines should exist, as often as the host likes. One that does is left as it is. Each
    /// answer is whether the machine was added; one that is wrong, or still being removed, fails alone.
    pub fn ensure(
        &self,
        specs: impl IntoIterator<Item = MachineSpec>,
    ) -> Result<M::Reply<Vec<Answer<bool>>>> {
        let checked =
            |spec: MachineSpec| size::check("a machine's spec", &(&spec, &spec.credentials)).map(|()| spec);
        self.each(specs.into_iter().map(checked).collect(), |it, turn, spec| it.ensure(turn, spec?))
    }

    /// Says that these machines should not exist. Each answer is whether this began the machine's removal.
    pub fn ensure_removed<I: Into<MachineId>>(
        &self,
        ids: impl IntoIterator<Item = I>,
    ) -> Result<M::Reply<Vec<Answer<bool>>>> {
        self.each(ids.into_iter().map(Into::into).collect(), |it, turn, id| it.ensure_removed(turn, id))
    }

    /// Changes the constraints or groups of a machine that has no instance and no launch under way. One that is
    /// in error stays so until you [`retry`](Self::retry) it.
    pub fn correct(&self, id: impl Into<MachineId>, correction: Correction) -> Result<M::Reply<Commit>> {
        let id = id.into();
        size::check("a correction", &correction)?;
        self.command(move |it, turn| it.correct(turn, &id, correction))
    }

    /// Stores how the host's own changes to the machine stand. It is `idle` again when the machine starts afresh.
    pub fn set_modification(
        &self,
        id: impl Into<MachineId>,
        status: ModificationStatus,
        message: &str,
    ) -> Result<M::Reply<Commit>> {
        let (id, message) = (id.into(), message.to_owned());
        size::check("a message", &message)?;
        self.command(move |it, turn| it.set_modification(turn, &id, status, message))
    }

    /// Says whether the machine's instance is spared when the machine is removed. It is too late for
    /// that, and a conflict, while a call is stopping the instance.
    pub fn set_keep_instance(&self, id: impl Into<MachineId>, keep: bool) -> Result<M::Reply<Commit>> {
        let id = id.into();
        self.command(move |it, turn| it.set_keep_instance(turn, &id, keep))
    }

    /// Marks a machine's provisioning error as transient. It starts afresh, with all its retries,
    /// after the setting `transient_delay`.
    pub fn retry(&self, id: impl Into<MachineId>) -> Result<M::Reply<Commit>> {
        let id = id.into();
        self.command(move |it, turn| it.retry(turn, &id))
    }

    /// Ends the pending launch with this token. Giving its instance again changes nothing, and an
    /// instance that comes after its launch was given up is stopped.
    pub fn complete(&self, token: &str, result: Result<Instance, BrokerError>) -> Result<M::Reply<Commit>> {
        let token = token.to_string();
        self.command(move |it, turn| it.complete(turn, &token, result.map(Box::new)))
    }

    /// Whether the machine is alive and these are its credentials.
    pub fn authenticate(
        &self,
        id: impl Into<MachineId>,
        credentials: &Credentials,
    ) -> Result<M::Reply<bool>> {
        let (id, credentials) = (id.into(), credentials.clone());
        self.0.between_turns(move |context| {
            parts(context).and_then(|(it, turn)| it.authenticate(turn.store, &id, &credentials))
        })
    }

    /// Changes which instances are stopped. It is not stored: a reopened engine has its settings' mode.
    pub fn set_harvest(&self, harvest: Harvest) -> Result<M::Reply<()>> {
        self.0.command(move |context| parts(context).map(|(it, turn)| it.set_harvest(turn, harvest)))
    }

    /// Declares that the store holds every machine, allocation and application of the fleet. Until then
    /// no sweep stops anything, and [strays](crate::Handle::strays) are left alone. It needs no broker.
    ///
    /// A later engine withdraws it if it finds work that is newer than the store, as after a restore.
    pub fn declare_complete(&self) -> Result<M::Reply<Commit>> {
        self.0.command(|context| {
            context.controllers.set_declared_complete(true);
            context.commit(|tx| {
                tx.update(tx.fleet().id, |fleet: &mut FleetRecord| fleet.complete = true);
                Ok(Commit::default())
            })
        })
    }

    /// The instances that a sweep would stop, whatever the harvest mode.
    ///
    /// If the last listing is older than the setting `resync_interval`, it waits for a new one. On
    /// the manual clock it is then [`Error::TimedOut`]: advance the clock, and ask again.
    pub fn preview_sweep(&self) -> Result<M::Reply<Sweep>> {
        let asked_at = self.0.now();
        self.0.until(None, move |context| {
            let is_manual = context.settings.manual_clock;
            let (it, turn) = parts(context)?;
            match it.recent_sweep(turn, asked_at)? {
                None if is_manual => {
                    Err(Error::TimedOut("instances must be listed first; advance the clock".into()))
                }
                sweep => Ok(sweep),
            }
        })
    }

    /// Stops these unknown instances, however many. It is [`Error::Stale`], and stops none, unless
    /// each is among those of a preview now. If the preview needed confirmation, so does every later
    /// sweep while an instance that this leaves out, young or old, stays unknown.
    pub fn confirm_sweep<S: Into<String>>(
        &self,
        ids: impl IntoIterator<Item = S>,
    ) -> Result<M::Reply<Commit>> {
        let ids: Vec<String> = ids.into_iter().map(Into::into).collect();
        check_batch(&ids)?;
        self.command(move |it, turn| it.confirm_sweep(turn, &ids))
    }

    /// Has the instances listed now. It does not wait for the listing, and fails if the provisioner has stopped.
    pub fn resync(&self) -> Result<M::Reply<()>> {
        self.0.command(|context| {
            parts(context).and_then(|(it, turn)| it.check_running().map(|()| it.resync(turn.now)))
        })
    }

    /// Says that the broker's credential is valid again, so that calls to it go on. It also starts a
    /// provisioner again that an error has stopped.
    pub fn resume(&self) -> Result<M::Reply<()>> {
        self.0.command(|context| parts(context).map(|(it, _)| it.resume()))
    }

    /// The state of the provisioner as a whole.
    pub fn status(&self) -> Result<M::Reply<ProvisionerStatus>> {
        self.0.between_turns(|context| parts(context).map(|(it, turn)| it.status(turn.store)))
    }

    /// Runs each item as a command of its own.
    fn each<I: Send + 'static>(
        &self,
        items: Vec<I>,
        run: fn(&provisioner::Provisioner, &mut Turn, I) -> Result<bool>,
    ) -> Result<M::Reply<Vec<Answer<bool>>>> {
        check_batch(&items)?;
        self.0.command(move |context| {
            let (it, turn) = parts(context)?;
            Ok(items.into_iter().map(|item| Ok(run(it, turn, item)?)).collect())
        })
    }

    fn command(
        &self,
        run: impl FnOnce(&mut provisioner::Provisioner, &mut Turn) -> Result<()> + Send + 'static,
    ) -> Result<M::Reply<Commit>> {
        self.0.command(move |context| {
            parts(context).and_then(|(it, turn)| run(it, turn))?;
            Ok(Commit { index: context.store().index(), ..Commit::default() })
        })
    }
}
