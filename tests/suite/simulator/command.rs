//! What an operator can ask of the engine.

use std::time::Duration;

use fleetcore::application::Definition;
use fleetcore::workload::Spec;
use fleetcore::{
    AllocationId, Commit, DeploymentId, Dispatch, Handle, Job, JobId, MachineId, MachineSpec, NonBlocking,
    PoolSpec, Profile, Result, Ticket,
};

use super::workload::POOL;

#[derive(Debug, Clone)]
pub enum Command {
    Submit(Box<Job>),
    Stop(JobId),
    Purge(JobId),
    Scale(JobId, String, u32),
    Revert(JobId, u64),
    Evaluate(JobId),
    /// Has the job's failed allocations run again.
    Rerun(JobId),
    Rebalance(JobId),
    CancelRebalance(JobId),
    Launch(JobId),
    Dispatch(JobId, Dispatch),
    Promote(DeploymentId, Option<String>),
    PromoteFully(DeploymentId),
    Pause(DeploymentId),
    Resume(DeploymentId),
    Fail(DeploymentId),
    Replace(AllocationId),
    Register(MachineId, Box<Profile>),
    Provision(Box<MachineSpec>),
    Retry(MachineId),
    SetDown(MachineId),
    SetSuspectedDown,
    Cordon(MachineId),
    Uncordon(MachineId),
    Drain(MachineId, Option<Duration>),
    Remove(MachineId),
    DeclareComplete,
    SetPool(Box<PoolSpec>),
    RemovePool,
    Deploy(Box<Definition>),
    SetSpec(String, Spec),
    Rescale(String, u32),
    Expose(String),
    Unexpose(String),
    Undeploy(String),
}

impl Command {
    pub fn send(self, engine: &Handle<NonBlocking>) -> Result<Ticket<Commit>> {
        let (jobs, deployments, machines) = (engine.jobs(), engine.deployments(), engine.machines());
        match self {
            Self::Submit(job) => jobs.submit(*job),
            Self::Stop(job) => jobs.stop(job),
            Self::Purge(job) => jobs.purge(job),
            Self::Scale(job, group, count) => jobs.scale(job, &group, count),
            Self::Revert(job, version) => jobs.revert(job, version),
            Self::Evaluate(job) => jobs.evaluate(job),
            Self::Rerun(job) => jobs.retry(job),
            Self::Rebalance(job) => jobs.rebalance(job),
            Self::CancelRebalance(job) => jobs.cancel_rebalance(job),
            Self::Launch(job) => jobs.launch(job),
            Self::Dispatch(job, request) => jobs.dispatch(job, request),
            Self::Promote(id, None) => deployments.promote(id),
            Self::Promote(id, Some(group)) => deployments.promote_groups(id, &[group]),
            Self::PromoteFully(id) => deployments.promote_fully(id),
            Self::Pause(id) => deployments.pause(id),
            Self::Resume(id) => deployments.resume(id),
            Self::Fail(id) => deployments.fail(id),
            Self::Replace(id) => engine.allocations().replace(id),
            Self::Register(id, profile) => machines.register(id, *profile),
            Self::Provision(spec) => engine.provisioner().add([*spec]),
            Self::Retry(id) => engine.provisioner().retry(id),
            Self::SetDown(id) => machines.set_down(id),
            Self::SetSuspectedDown => machines.set_suspected_down(),
            Self::Cordon(id) => machines.cordon(id),
            Self::Uncordon(id) => machines.uncordon(id),
            Self::Drain(id, deadline) => machines.drain(id, deadline),
            Self::Remove(id) => machines.remove(id),
            Self::DeclareComplete => engine.provisioner().declare_complete(),
            Self::SetPool(spec) => engine.pools().set(*spec),
            Self::RemovePool => engine.pools().remove(POOL),
            Self::Deploy(definition) => engine.applications().deploy(*definition),
            Self::SetSpec(name, spec) => engine.applications().set_spec(&name, spec),
            Self::Rescale(name, scale) => engine.applications().scale(&name, scale.into()),
            Self::Expose(name) => engine.applications().expose(&name),
            Self::Unexpose(name) => engine.applications().unexpose(&name),
            Self::Undeploy(name) => engine.applications().remove(&name),
        }
    }
}
