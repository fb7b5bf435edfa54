//! The watcher on stored values that no public call can set.

use std::time::Duration;

use super::deadline::{Judgement, ProgressDeadline};
use crate::Engine;
use crate::control::AT_ONCE;
use crate::model::job::{Group, HealthCheck, Task};
use crate::model::{
    AllocationId, Commit, DeploymentId, DeploymentStatus, Filter, GroupProgress, Health, Job, Report,
    Timestamp,
};
use crate::rules;
use crate::store::{AllocationRecord, DeploymentRecord, Tx};

const ID: DeploymentId = DeploymentId(1);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn progress(name: &str, desired_total: u32, desired_canaries: u32, deadline_ms: u64) -> GroupProgress {
    let (name, progress_deadline) = (name.into(), millis(deadline_ms));
    GroupProgress { name, desired_total, desired_canaries, progress_deadline, ..Default::default() }
}

/// A deployment of these groups, with no scheduler and no evaluation.
struct Stored(Engine);

impl Stored {
    fn new(groups: Vec<GroupProgress>) -> Self {
        let builder = Engine::builder().manual_clock().configure(|it| {
            (it.scheduler, it.evaluation_window, it.batch_window) = (false, millis(1000), millis(1));
        });
        let mut job = Job::new("app", groups.iter().map(|it| Group::new(&it.name, 10, [Task::default()])));
        for group in &mut job.groups {
            group.update.health_check = HealthCheck::Manual;
        }
        let stored = Self(builder.open().unwrap());
        stored.write(|tx| {
            let job = rules::submit(tx, job.into());
            rules::enter_groups(tx, job, 0, groups);
        });
        stored
    }

    fn write(&self, body: impl FnOnce(&mut Tx) + Send + 'static) {
        let write = |tx: &mut Tx| {
            body(tx);
            Ok(Commit::default())
        };
        self.0.write(write).unwrap();
    }

    fn rewrite(&self, edit: impl FnOnce(&mut GroupProgress) + Send + 'static) {
        self.write(|tx| rules::update_deployment(tx, ID, |it| it.groups.edit("web", edit)));
    }

    fn place(&self, group: &'static str, health: Health, canary: bool) {
        self.write(move |tx| {
            let DeploymentRecord { job, version, .. } = tx.deployments[ID];
            let (group, deployment) = (group.into(), Some(ID));
            let new =
                AllocationRecord { job, version, group, deployment, health, canary, ..Default::default() };
            rules::insert_allocation(tx, new);
        });
    }

    fn report(&self, number: u64, health: Health) {
        self.0.allocations().report(vec![Report::new(AllocationId(number)).health(health)]).unwrap();
    }

    fn wait(&self, milliseconds: u64) {
        self.0.advance(millis(milliseconds)).unwrap();
    }

    fn evaluations(&self) -> usize {
        self.0.evaluations().list(Filter::all()).unwrap().items.len()
    }

    /// Which groups are done, and when the deployment is next judged.
    fn standing(&self) -> (Vec<bool>, Option<Timestamp>) {
        let now = self.0.now();
        let read = self.0.query(move |store| {
            let deployment = &store.deployments[ID];
            let done =
                deployment.groups.iter().map(|group| rules::is_done(store, deployment, group)).collect();
            match ProgressDeadline::default().judge(
                store,
                deployment,
                now,
                AT_ONCE,
                std::time::Duration::ZERO,
            ) {
                Judgement::Wait(cutoff) => Ok((done, cutoff)),
                Judgement::Missed(_) => panic!("the deadline was missed"),
            }
        });
        read.unwrap()
    }
}

#[test]
fn a_canary_that_arrives_healthy_is_only_placed_but_can_be_promoted() {
    let stored = Stored::new(vec![progress("web", 10, 1, 0)]);
    stored.place("web", Health::Healthy, true);
    let evaluation = stored.0.deployments().promote(ID).unwrap().evaluation.unwrap();
    let group = stored.0.deployments().get(ID).unwrap().groups.remove(0);
    assert_eq!((group.promoted, group.placed, group.placed_canaries, group.healthy), (true, 1, 1, 0));
    // The deployment has no priority, so the job's stands in.
    assert_eq!(stored.0.evaluations().get(evaluation).unwrap().priority, 50);
    assert_eq!(stored.0.deployments().watched(), Ok(1));
}

#[test]
fn the_cutoff_is_the_earliest_among_the_groups_that_are_not_done() {
    let stored = Stored::new(vec![progress("web", 1, 0, 500), progress("foo", 1, 0, 1000)]);
    stored.place("web", Health::Unset, false);
    stored.place("foo", Health::Unset, false);
    let now = stored.0.now();
    assert_eq!(stored.standing(), (vec![false, false], Some(now + millis(500))));
    stored.report(1, Health::Healthy);
    assert_eq!(stored.standing(), (vec![false, true], Some(now + millis(1000))));
    stored.report(2, Health::Healthy);
    assert_eq!(stored.standing(), (vec![true, true], None));
}

#[test]
fn a_deadline_that_was_met_does_not_end_the_watch() {
    let stored = Stored::new(vec![GroupProgress { healthy: 1, ..progress("web", 2, 1, 50) }]);
    stored.place("web", Health::Healthy, false);
    let later = stored.0.now() + millis(2000);
    stored.rewrite(move |group| group.progress_by = Some(later));
    stored.wait(1001);
    assert_eq!(stored.evaluations(), 1);
    stored.place("web", Health::Healthy, false);
    stored.wait(2000);
    assert_eq!(stored.evaluations(), 2);
    assert_eq!(stored.0.deployments().get(ID).unwrap().status, DeploymentStatus::Running);
}

#[test]
fn an_unhealthy_allocation_is_marked_although_the_deadline_has_not_started() {
    let stored = Stored::new(vec![progress("web", 10, 0, 0)]);
    stored.place("web", Health::Unset, false);
    stored.rewrite(|group| group.progress_deadline = millis(500));
    stored.report(1, Health::Unhealthy);
    stored.wait(1001);
    assert!(stored.0.allocations().get(AllocationId(1)).unwrap().reschedule);
}
