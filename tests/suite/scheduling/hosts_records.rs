//! What lets a host keep records of its own beside the engine's: labels, conditions and waits.

use std::collections::BTreeMap;

use fleetcore::providers::MemoryJournal;
use fleetcore::{
    Assignment, Call, CheckState, CheckStatus, ClientStatus, Engine, Error, Filter, Health, PortError,
    Progress, Report, Runner,
};

use crate::world::{JOB, World, job, refusal};

fn labelled(value: &str) -> Filter {
    let mut filter = Filter::all();
    filter.labels = [("row".into(), value.into())].into();
    filter
}

#[test]
fn labels_are_stored_and_select_records() {
    let journal = MemoryJournal::new();
    let world = World::with(Engine::builder().journal(journal.clone()), &[5, 5]);
    world.submit(job("1", 2, |_| {}));
    let (allocation, deployment, seven) = (world.live()[1].id, world.deployment().id, labelled("7"));
    world.machines().set_labels("m1", seven.labels.clone()).unwrap();
    world.allocations().set_labels(allocation, seven.labels.clone()).unwrap();
    world.deployments().set_labels(deployment, seven.labels.clone()).unwrap();
    world.report_undecided(Health::Healthy);
    drop(world);

    // It registers the machines again.
    let world = World::with(Engine::builder().journal(journal), &[5, 5]);
    let found = |filter: &Filter| {
        let machines =
            world.machines().list(filter.clone()).unwrap().items.into_iter().map(|it| it.id.to_string());
        let allocations = world.allocations().list(filter.clone()).unwrap().items.into_iter().map(|it| it.id);
        let deployments = world.deployments().list(filter.clone()).unwrap().items.into_iter().map(|it| it.id);
        (Vec::from_iter(machines), Vec::from_iter(allocations), Vec::from_iter(deployments))
    };
    assert_eq!(found(&seven), (vec!["m1".into()], vec![allocation], vec![deployment]));
    assert_eq!(found(&labelled("8")), Default::default());
    assert!(matches!(world.jobs().list(seven.clone()), Err(Error::Invalid(_))));

    let many = BTreeMap::from_iter((0..65).map(|it| (it.to_string(), String::new())));
    assert!(matches!(world.machines().set_labels("m1", many), Err(Error::Limit(_))));
    assert_eq!(world.machines().get("m1").unwrap().labels, seven.labels);
    world.machines().set_labels("m1", BTreeMap::new()).unwrap();
    assert!(found(&seven).0.is_empty());
}

#[test]
fn of_two_operators_who_read_the_same_job_only_the_first_changes_it() {
    let world = World::new();
    let jobs = world.jobs();
    assert_eq!(refusal(jobs.submit_if(job("1", 1, |_| {}), 1)), "job \"app\" does not exist");
    jobs.submit_if(job("1", 1, |_| {}), 0).unwrap();
    assert_eq!(refusal(jobs.submit_if(job("2", 1, |_| {}), 0)), "job \"app\" exists already");
    let read = jobs.get(JOB).unwrap().modify_index;
    // Progress is nobody's change.
    world.report_undecided(Health::Healthy);

    let first = jobs.scale_if(JOB, "web", 2, read).unwrap();
    assert!(matches!(jobs.submit_if(job("2", 1, |_| {}), read), Err(Error::Stale(_))));
    assert!(matches!(jobs.scale_if(JOB, "web", 3, read), Err(Error::Stale(_))));
    assert_eq!((world.version(), world.live().len()), (1, 2));
    let second = jobs.submit_if(job("2", 2, |_| {}), first.index).unwrap();

    jobs.purge(JOB).unwrap();
    world.submit(job("3", 1, |_| {}));
    assert!(matches!(jobs.scale_if(JOB, "web", 3, second.index), Err(Error::Stale(_))));
}

struct SlowToStop;

impl Runner for SlowToStop {
    fn start(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Pending)
    }
}

#[test]
fn a_job_has_stopped_when_its_last_allocation_has_ended() {
    for purge in [false, true] {
        // Without a runner, a purge forgets the allocations at once.
        let builder = if purge { Engine::builder().runner(SlowToStop) } else { Engine::builder() };
        let world = World::with(builder, &[2]);
        world.roll_out(job("1", 2, |_| {}));
        world.pass(0);
        let (live, stopped) = (world.live(), world.nonblocking().jobs().wait_stopped(JOB).unwrap());
        if purge { world.jobs().purge(JOB) } else { world.jobs().stop(JOB) }.unwrap();
        for it in live {
            assert_eq!(stopped.take(), None);
            world.report(Report::new(it.id).status(ClientStatus::Complete));
        }
        assert_eq!(stopped.take(), Some(Ok(())));
    }
}

#[test]
fn an_allocation_serves_while_it_runs_and_is_wanted() {
    let world = World::new();
    world.submit(job("1", 1, |_| {}));
    let id = world.live()[0].id;
    assert!(!world.allocation(id).serving);
    world.report(Report::new(id).status(ClientStatus::Running).health(Health::Healthy));
    assert!(world.allocation(id).serving);
    for status in [CheckStatus::Failing, CheckStatus::Passing] {
        world.report(Report::new(id).check(CheckState::new("alive", status)));
        assert_eq!(world.allocation(id).serving, status == CheckStatus::Passing);
    }
    assert_eq!(world.allocations().interpolate(id, "main", "${REV} ${x}").unwrap(), "1 ${x}");
    world.jobs().stop(JOB).unwrap();
    assert!(!world.allocation(id).serving);
}
