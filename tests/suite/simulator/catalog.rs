//! A copy of the service catalog that is kept from events, and what it and the catalog must equal.

use std::collections::{BTreeMap, BTreeSet};

use fleetcore::{
    ClientStatus, EventKind, Handle, Index, Interest, NameFilter, Removed, ServiceInstance,
    ServiceInstanceFilter, Subscription, TaskStatus, Topic,
};

use super::checker::Checker;

type Instances = BTreeMap<String, ServiceInstance>;

#[derive(Default)]
pub struct Mirror {
    copy: Instances,
    events: Option<Subscription>,
    /// The copy lacks nothing up to this index.
    complete_to: Index,
}

impl Mirror {
    pub fn follow(&mut self, engine: &Handle, capacity: usize) {
        let interest = Interest::topics([Topic::Services]).since(self.complete_to).capacity(capacity);
        self.events = Some(engine.subscribe(interest).unwrap());
    }

    fn apply(&mut self, event: EventKind) {
        match event {
            EventKind::Service(it) => drop(self.copy.insert(it.id.clone(), it)),
            EventKind::Removed(Removed::Service(it)) => drop(self.copy.remove(&it.id)),
            _ => {}
        }
    }

    fn catch_up(&mut self, engine: &Handle, mut since: Index) {
        if engine.changes(since, 1).unwrap().deletions_known_from > since {
            (self.copy, since) = (Instances::new(), 0);
        }
        loop {
            let page = engine.changes(since, 200).unwrap();
            page.events.into_iter().for_each(|event| self.apply(event.kind));
            (self.complete_to, since) = (page.index, page.index);
            if !page.more {
                return;
            }
        }
    }

    /// The checker must have seen all that the engine has written.
    pub fn check(&mut self, engine: &Handle, checker: &mut Checker) {
        while let Some(event) = self.events.as_ref().and_then(|it| it.try_next().unwrap()) {
            if let EventKind::Lagged { since, .. } = event.kind {
                checker.count("lags behind the catalog");
                self.catch_up(engine, since.max(self.complete_to));
            } else if event.index > self.complete_to {
                self.apply(event.kind);
            }
        }
        self.complete_to = self.complete_to.max(checker.index);
        let expected = scan(engine, checker);
        assert_eq!(listed(engine), expected, "the catalog differs from a scan of the allocations");
        assert_eq!(self.copy, expected, "the copy of the catalog differs from a scan of the allocations");
        expected.iter().for_each(|_| checker.count("instances compared"));
    }
}

fn scan(engine: &Handle, checker: &Checker) -> Instances {
    let mut found = Instances::new();
    for it in checker.state.live().filter(|it| it.status == ClientStatus::Running) {
        let runs =
            |name: &str| it.tasks.iter().any(|task| task.name == name && task.status == TaskStatus::Running);
        for instance in engine.allocations().assignment(it.id).unwrap().services() {
            if instance.task.is_empty() || it.tasks.is_empty() || runs(&instance.task) {
                assert_eq!(found.insert(instance.id.clone(), instance), None, "an id is given twice");
            }
        }
    }
    found
}

/// Each name's tags must be those of its instances, and each tag must find exactly those that have it.
fn listed(engine: &Handle) -> Instances {
    let mut found = Instances::new();
    for service in engine.services().list(NameFilter::all()).unwrap().items {
        let instances =
            |filter| engine.services().instances(&service.namespace, &service.name, filter).unwrap().items;
        let all = instances(ServiceInstanceFilter::all());
        assert!(!all.is_empty(), "{service:?} has no instance");
        assert!(
            service.tags.iter().eq(BTreeSet::from_iter(all.iter().flat_map(|it| &it.tags))),
            "{service:?}"
        );
        for tag in &service.tags {
            assert!(
                instances(ServiceInstanceFilter::tag(tag))
                    .iter()
                    .eq(all.iter().filter(|it| it.tags.contains(tag)))
            );
        }
        found.extend(all.into_iter().map(|it| (it.id.clone(), it)));
    }
    found
}
