use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Machines;
use crate::engine::handle::{Mode, check_batch};
use crate::engine::request::enabled;
use crate::model::{
    Assignments, Commit, Error, Filter, Machine, MachineId, Page, Profile, Registration, Result, labels, size,
};
use crate::rules;
use crate::scheduler::machines;
use crate::store::MachineRecord;

impl<M: Mode> Machines<'_, M> {
    /// Reports a machine ready for allocations, with what it offers. A new id adds a machine that
    /// needs no broker. Registering again updates the profile, and brings back one that was down.
    pub fn register(&self, id: impl Into<MachineId>, profile: Profile) -> Result<M::Reply<Commit>> {
        self.register_all(vec![Registration::new(id, profile)])
    }

    /// Registers all the machines in one write, or none.
    pub fn register_all(&self, machines: Vec<Registration>) -> Result<M::Reply<Commit>> {
        check_batch(&machines)?;
        machines.iter().try_for_each(|it| size::check("a machine's profile", &it.profile))?;
        self.0.shared.with_ports(|ports| {
            let refusal = |it: &Registration| {
                let why = ports.runner.as_ref()?.refuse_address(&it.profile.address)?;
                Some(Error::Invalid(format!("machine {:?}: {why}", it.machine.as_str())))
            };
            machines.iter().find_map(refusal).map_or(Ok(()), Err)
        })??;
        self.0.command(move |context| {
            let ids: Vec<MachineId> = machines.iter().map(|it| it.machine.clone()).collect();
            let commit = context.commit(|tx| {
                for it in machines {
                    machines::register(tx, it.machine, Arc::new(it.profile))?;
                }
                Ok(Commit::default())
            })?;
            if let Some(heartbeats) = &mut context.controllers.heartbeats {
                heartbeats.beat(context.turn.store, ids, context.turn.now);
            }
            Ok(commit)
        })
    }

    /// Gives these machines a fresh time to live, and returns those that are unknown or not ready
    /// and must register again. It writes only for a machine that was missed, and needs the setting
    /// `heartbeat_ttl`.
    pub fn heartbeat(&self, ids: Vec<MachineId>) -> Result<M::Reply<Vec<MachineId>>> {
        check_batch(&ids)?;
        self.0.shared.note_beats(&ids);
        self.0.command(move |context| {
            Ok(enabled(&mut context.controllers.heartbeats, "heartbeats")?.beat(
                context.turn.store,
                ids,
                context.turn.now,
            ))
        })
    }

    /// Takes a message of the [executor](crate::executor::Executor) on the machine `id`, and gives the answer to carry
    /// back. The host vouches for `id`: the message can then read and report only that machine's work.
    ///
    /// It registers the machine, counts as its heartbeat and stores its reports. If there is no news for the executor,
    /// a blocking call then waits for some, for five seconds or a third of `heartbeat_ttl` at most. Answers hold secrets.
    ///
    /// # Errors
    /// [`Error::Disabled`] without [`Builder::executors`](crate::Builder::executors). [`Error::Conflict`] for an executor
    /// of another fleet or machine, for a second one under this id, and for a machine of the engine's own runner.
    #[cfg(feature = "local")]
    pub fn exchange(&self, id: impl Into<MachineId>, message: Vec<u8>) -> Result<M::Reply<Vec<u8>>> {
        let id = id.into();
        self.0.errand("an executor's message", move |errand| errand.exchange(id, &message))
    }

    /// Reports a machine down, however many others are. Its allocations are lost and replaced.
    /// A listing of its instance does not bring it back: register it again.
    pub fn set_down(&self, id: impl Into<MachineId>) -> Result<M::Reply<Commit>> {
        let id = id.into();
        self.0.write(move |tx| machines::set_down(tx, &id))
    }

    /// Confirms that every suspected machine is down. Their allocations are lost and replaced.
    pub fn set_suspected_down(&self) -> Result<M::Reply<Commit>> {
        self.0.write(machines::set_suspected_down)
    }

    /// Keeps new allocations off a machine. Those on it stay.
    pub fn cordon(&self, id: impl Into<MachineId>) -> Result<M::Reply<Commit>> {
        let id = id.into();
        self.0.write(move |tx| machines::cordon(tx, &id))
    }

    /// Makes a machine eligible again, and ends its drain.
    pub fn uncordon(&self, id: impl Into<MachineId>) -> Result<M::Reply<Commit>> {
        let id = id.into();
        self.0.write(move |tx| machines::uncordon(tx, &id))
    }

    /// Cordons a machine and moves its allocations away, at the pace of each group's `migrate`
    /// block. After `deadline` the rest move at once.
    pub fn drain(&self, id: impl Into<MachineId>, deadline: Option<Duration>) -> Result<M::Reply<Commit>> {
        let id = id.into();
        self.0.write(move |tx| machines::drain(tx, &id, deadline))
    }

    /// Calls a machine's drain off, and leaves it cordoned.
    pub fn end_drain(&self, id: impl Into<MachineId>) -> Result<M::Reply<Commit>> {
        let id = id.into();
        self.0.write(move |tx| machines::end_drain(tx, &id))
    }

    /// Removes a machine. Allocations still on it are lost and replaced. The record of a provisioned
    /// one stays until its instance has been stopped.
    pub fn remove(&self, id: impl Into<MachineId>) -> Result<M::Reply<Commit>> {
        let id = id.into();
        self.0.write(move |tx| machines::remove(tx, &id))
    }

    /// Replaces the machine's labels.
    pub fn set_labels(
        &self,
        id: impl Into<MachineId>,
        labels: BTreeMap<String, String>,
    ) -> Result<M::Reply<Commit>> {
        let id = id.into();
        labels::check(&labels)?;
        self.0.write(move |tx| {
            tx.update(tx.machine(&id)?.id, |it: &mut MachineRecord| it.labels = labels);
            Ok(Commit::default())
        })
    }

    /// One machine.
    pub fn get(&self, id: impl Into<MachineId>) -> Result<M::Reply<Machine>> {
        let id = id.into();
        self.0.query(move |store| Ok(store.show_machine(store.machine(&id)?)))
    }

    /// A page of machines.
    pub fn list(&self, filter: Filter) -> Result<M::Reply<Page<Machine>>> {
        self.0.query(move |store| store.list_machines(&filter))
    }

    /// What should run and stop on a machine, for a host without a runner. A singleton's replacement is left out
    /// while an earlier copy may still run, and has an event when that ends.
    pub fn assignments(&self, id: impl Into<MachineId>) -> Result<M::Reply<Assignments>> {
        let id = id.into();
        self.0.query(move |store| {
            let load = store.load(store.machine(&id)?.id);
            let live = load.live.keys().map(|id| &store.allocations[*id]);
            let due = live.filter(|it| !rules::earlier_copies(store, it).any(rules::lingers));
            let items = due.map(|it| store.show_assignment(it)).collect();
            // A report about any other lost allocation is ignored, so it would stay listed.
            let lost = load.lost.intersection(&load.awaited);
            let mut stopping: Vec<_> = load.stopping.iter().chain(lost).copied().collect();
            stopping.sort_unstable();
            Ok(Assignments { items, index: store.index(), stopping })
        })
    }
}
