//! What the catalog's queries cost, and what it tells those who render templates.

use crate::model::job::{Group, Service, Task};
use crate::store::records_touched;
use crate::{
    AllocationId, Capacity, ClientStatus, Engine, Job, NameFilter, Profile, Report, ServiceInstanceFilter,
};

/// The jobs `j0` and so on, each of ten running allocations with a service named after it. A last job has none.
fn fleet(jobs: u64) -> Engine {
    let engine = Engine::builder().manual_clock().open().unwrap();
    let room = 10_000 * (jobs + 1);
    engine.machines().register("m", Profile::new(Capacity::new(room, room, room), ["test"])).unwrap();
    for number in 0..=jobs {
        let mut group = Group::new("web", 10, [Task::new("main", "test")]);
        let (name, tags) = ("${NOMAD_JOB_NAME}-x".into(), vec!["n${NOMAD_ALLOC_INDEX}".into()]);
        group.services.extend((number < jobs).then(|| Service { name, tags, ..Service::default() }));
        engine.jobs().submit(Job::new(format!("j{number}"), [group])).unwrap();
    }
    engine
        .allocations()
        .report((1..=10 * (jobs + 1)).map(|id| status(id, ClientStatus::Running)).collect())
        .unwrap();
    engine
}

fn status(allocation: u64, status: ClientStatus) -> Report {
    Report::new(AllocationId(allocation)).status(status)
}

#[test]
fn a_query_touches_only_the_instances_that_it_gives() {
    for engine in [fleet(10), fleet(100)] {
        let cost = |filter| {
            let before = records_touched();
            let found = engine.services().instances("default", "j7-x", filter).unwrap().items.len();
            (found, records_touched() - before)
        };
        let turn = cost(ServiceInstanceFilter::tag("none")).1;
        assert_eq!(cost(ServiceInstanceFilter::all()), (10, turn + 10));
        assert_eq!(cost(ServiceInstanceFilter::tag("n3")), (1, turn + 1));
        let before = records_touched();
        assert_eq!(engine.services().list(NameFilter::all().limit(5)).unwrap().items.len(), 5);
        assert!(records_touched() - before == turn && turn < 10, "{turn}");
    }
}

#[cfg(feature = "templates")]
#[test]
fn a_change_names_the_lookups_whose_answers_it_alters() {
    use crate::model::lookup::{Found, Lookup};
    use crate::{Commit, TaskState, TaskStatus, rules};

    let engine = fleet(2);
    let changed = |write: Box<dyn FnOnce(&mut crate::store::Tx) + Send>| {
        let (tell, told) = std::sync::mpsc::channel();
        let command = engine.write(move |tx| {
            write(tx);
            tx.changes()
                .iter()
                .flat_map(|it| tx.lookups_changed_by(it))
                .for_each(|it| tell.send(it).unwrap());
            Ok(Commit::default())
        });
        command.map(|_| Vec::from_iter(told.try_iter())).unwrap()
    };
    let reported = |report| changed(Box::new(move |tx| rules::apply_reports(tx, &[report])));
    let look_up = |namespace: &'static str, lookup| {
        engine.query(move |store| Ok(store.look_up(namespace, &lookup))).unwrap()
    };
    let (service, variable) = (Lookup::Service("j0-x".into()), Lookup::Variable("a/b".into()));

    assert_eq!(reported(status(1, ClientStatus::Failed)), [("default".into(), service.clone())]);
    assert!(matches!(look_up("default", service.clone()), Some(Found::Service(found)) if found.len() == 9));
    assert!(look_up("other", service) == Some(Found::Service(Vec::new())));
    assert!(matches!(look_up("default", Lookup::Services), Some(Found::Services(found)) if found.len() == 2));
    assert_eq!(reported(Report::new(AllocationId(2)).task(TaskState::new("main", TaskStatus::Running))), []);
    assert_eq!(reported(status(21, ClientStatus::Failed)), []);

    let set = Box::new(|tx: &mut crate::store::Tx| {
        tx.set_variable("own", "a/b", [("k".into(), "v".into())].into(), None).unwrap()
    });
    assert_eq!(changed(set), [("own".into(), variable.clone())]);
    assert!(
        matches!(look_up("own", variable.clone()), Some(Found::Variable(Some(it))) if it.items["k"] == "v")
    );
    assert!(look_up("default", variable.clone()) == Some(Found::Variable(None)));
    assert!(
        matches!(look_up("own", Lookup::Variables("a/".into())), Some(Found::Variables(found)) if found.len() == 1)
    );
    assert_eq!(
        changed(Box::new(|tx| tx.remove_variable("own", "a/b", None).unwrap())),
        [("own".into(), variable)]
    );
    assert!(look_up("own", Lookup::Secret("a/b".into(), Vec::new())).is_none());
}
