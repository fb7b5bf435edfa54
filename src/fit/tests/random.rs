//! Seeded histories in which every answer is compared with the plain scan's.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::plain_scan::Scan;
use super::*;
use crate::fit::demand;
use crate::model::ClientStatus;
use crate::model::job::{Affinity, Constraint, Spread, SpreadTarget};
use crate::rules;

const GROUPS: [&str; 2] = ["a", "b"];
const ATTRIBUTES: [&str; 4] = ["${node.datacenter}", "${meta.rack}", "${meta.tier}", "${node.unique.id}"];

fn pick<T: Clone>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())].clone()
}

/// Usually nothing, else up to two.
fn few<T>(random: &mut Rng, make: fn(&mut Rng) -> T) -> Vec<T> {
    (0..pick(random, &[0, 0, 0, 1, 1, 2])).map(|_| make(random)).collect()
}

fn any_profile(random: &mut Rng) -> Profile {
    let mut it = profile(pick(random, &[1000, 2000, 4000]), pick(random, &[1000, 2000]));
    it.datacenter = pick(random, &["dc1", "dc2", "dc3", "edge"]).into();
    (it.cores, it.max_dynamic_port) = (pick(random, &[0, 4, 8]), 20_004);
    for (key, values) in [("rack", 10), ("tier", 2)] {
        if random.u8(..8) > 0 {
            it.meta.insert(key.into(), random.u8(..values).to_string());
        }
    }
    match random.u8(..20) {
        0 => it.pool = "gpu".into(),
        1 => it.drivers.clear(),
        2 => it.reserved = Capacity::new(200, 500, 9000),
        3 => it.reserved_ports = [80, 20_001].into(),
        _ => {}
    }
    it
}

fn any_condition(random: &mut Rng) -> Constraint {
    Constraint::new(
        pick(random, &ATTRIBUTES[1..3]),
        pick(random, &["!=", "<=", ">="]),
        random.u8(..2).to_string(),
    )
}

fn any_constraint(random: &mut Rng) -> Constraint {
    match random.u8(..4) {
        0 => Constraint::new("", "distinct_hosts", ""),
        1 | 2 => {
            Constraint::new(pick(random, &ATTRIBUTES), "distinct_property", pick(random, &["", "2", "5"]))
        }
        _ => any_condition(random),
    }
}

fn any_affinity(random: &mut Rng) -> Affinity {
    Affinity::new(any_condition(random), pick(random, &[-100, -30, 50, 70]))
}

fn any_spread(random: &mut Rng) -> Spread {
    let attribute = pick(random, &ATTRIBUTES).to_string();
    let values = if attribute == ATTRIBUTES[0] { ["dc1", "dc2"] } else { ["0", "1"] };
    let percents = pick::<&[u32]>(random, &[&[], &[], &[], &[50], &[70, 30], &[0, 20]]);
    let targets = values.iter().zip(percents).map(|(value, percent)| SpreadTarget::new(*value, *percent));
    Spread { attribute, weight: pick(random, &[20, 50, 100]), targets: targets.collect() }
}

fn any_job(random: &mut Rng) -> Job {
    let groups = GROUPS.map(|name| {
        let mut task = task(pick(random, &[50, 100, 500]), pick(random, &[50, 100, 500]));
        task.resources.cores = u32::from(random.u8(..10) == 0);
        task.affinities = few(random, any_affinity);
        let mut group = Group::new(name, random.u32(1..20), [task]);
        (group.constraints, group.spreads) = (few(random, any_constraint), few(random, any_spread));
        with_ports(group, pick::<&[u16]>(random, &[&[], &[], &[], &[0], &[80], &[20_002, 0, 0]]))
    });
    let mut job = Job::new(pick(random, &["x", "y"]), groups);
    match random.u8(..6) {
        0 => job.constraints = vec![any_constraint(random)],
        1 => job.spreads = vec![any_spread(random)],
        2 => job.affinities = vec![any_affinity(random)],
        3 => job.datacenters = vec!["dc*".into()],
        _ => {}
    }
    job
}

struct History {
    random: Rng,
    fitter: Fitter,
    seed: u64,
    placed: usize,
}

impl History {
    fn live(&mut self, store: &Store, version: VersionKey) -> Option<AllocationRecord> {
        let own = store.allocations.iter().filter(|it| it.is_live() && it.job == store.versions[version].job);
        self.random.choice(own.collect::<Vec<_>>()).cloned()
    }

    fn checked_best(
        &mut self,
        store: &Store,
        placer: &mut Placer,
        version: VersionKey,
        name: &str,
    ) -> Option<Fit> {
        let avoid = few(&mut self.random, |random| MachineKey(random.u64(..12)));
        let scan = Scan::new(store, version, name, None);
        let fit = placer.best(store, &avoid, self.random.u64(..));
        assert_eq!(fit.as_ref().map(|it| it.machine), scan.best(&avoid), "seed {}", self.seed);
        let Some(fit) = fit else {
            assert!(!placer.examiner().explain(store).is_empty(), "seed {}", self.seed);
            return None;
        };
        let (machine, group) =
            (&store.machines[fit.machine], store.versions[version].spec.group(name).unwrap());
        assert_eq!(fit.takes, demand(group, &machine.profile));
        assert_eq!(fit.ports.iter().collect::<BTreeSet<_>>().len(), group.ports().count());
        for (request, port) in group.ports().zip(&fit.ports) {
            assert!(scan.is_free(machine, *port));
            assert!(request.value == *port || (request.value == 0 && (20_000..=20_004).contains(port)));
        }
        Some(fit)
    }

    fn evaluate(&mut self, tx: &mut Tx, version: VersionKey) {
        let name = pick(&mut self.random, &GROUPS);
        if let Some(it) = self.live(tx, version) {
            let scan = Scan::new(tx, version, &it.group, Some(it.id));
            let expected = tx.machines.get(it.machine).is_some_and(|machine| scan.fits(machine));
            assert_eq!(self.fitter.still_fits(tx, version, &it), expected, "seed {}", self.seed);
        }
        let placer = &mut self.fitter.placer(tx, version, name);
        for _ in 0..pick(&mut self.random, &[1, 2, 10]) {
            match (self.random.u8(..6), self.live(tx, version)) {
                (0, Some(it)) => {
                    stop(tx, it.id);
                    placer.refresh(tx, it.machine);
                }
                (1, Some(mut it)) => {
                    let machine = it.machine;
                    it.stop("supposed");
                    tx.supposing(it, |store| {
                        placer.refresh(store, machine);
                        self.checked_best(store, placer, version, name)
                    });
                    placer.refresh(tx, machine);
                }
                _ => {
                    let Some(fit) = self.checked_best(tx, placer, version, name) else { continue };
                    place(tx, placer, version, name, fit);
                    self.placed += 1;
                }
            }
        }
    }

    fn disturb(&mut self, tx: &mut Tx, version: VersionKey) {
        let Some(it) = self.live(tx, version).filter(|it| tx.machines.get(it.machine).is_some()) else {
            return;
        };
        let profile = Arc::new(any_profile(&mut self.random));
        let idle =
            tx.machines.iter().find(|machine| machine.ineligible).map_or(it.machine, |machine| machine.id);
        match self.random.u8(..6) {
            0 => tx.update(it.machine, |machine: &mut MachineRecord| machine.ineligible ^= true),
            1 | 2 => tx.update(idle, |machine: &mut MachineRecord| machine.profile = profile),
            3 if tx.machines.len() > 1 => tx.remove::<MachineRecord>(idle),
            _ => rules::update_allocation(tx, it.id, |it| it.status = ClientStatus::Failed),
        }
    }
}

/// Returns how many allocations were placed.
fn live_through(seed: u64, pool: Option<Arc<rayon::ThreadPool>>) -> usize {
    let mut history = History { random: Rng::with_seed(seed), fitter: Fitter::new(pool), seed, placed: 0 };
    let mut store = Store::default();
    for number in 0..history.random.u32(1..30) {
        let name = format!("{}{number}", history.random.lowercase());
        add_machine(&mut store, &name, any_profile(&mut history.random));
    }
    let mut versions = Vec::new();
    for _ in 0..30 {
        let job = any_job(&mut history.random);
        match (history.random.u8(..12), history.random.choice(versions.clone())) {
            (0, _) | (_, None) => versions.push(rules::write(&mut store, NOW, |tx| submit(tx, job))),
            (1, _) => rules::rehearse(&mut store, NOW, |tx| {
                let version = submit(tx, job);
                history.evaluate(tx, version);
            }),
            (2, Some(version)) => rules::rehearse(&mut store, NOW, |tx| history.evaluate(tx, version)),
            (3 | 4, Some(version)) => rules::write(&mut store, NOW, |tx| history.disturb(tx, version)),
            (_, Some(version)) => rules::write(&mut store, NOW, |tx| history.evaluate(tx, version)),
        }
    }
    history.placed
}

#[test]
fn placement_agrees_with_a_plain_scan() {
    assert!((0..200).map(|seed| live_through(seed, None)).sum::<usize>() > 5000);
}

#[test]
fn placement_on_a_thread_pool_agrees_with_a_plain_scan() {
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    assert!((0..40).map(|seed| live_through(seed, Some(pool.clone()))).sum::<usize>() > 1000);
}

/// Few machines change between two placements, so that the rankings of several tiers are kept and mended.
#[test]
fn placement_agrees_with_a_new_fitter_while_machines_leave_and_return() {
    for seed in 0..20 {
        let (mut random, mut fitter) = (Rng::with_seed(seed), Fitter::new(None));
        let mut store = Store::default();
        let profiles = [profile(4000, 4000), profile(3000, 6000)].map(Arc::new);
        for number in 0..40 {
            add_machine(&mut store, &format!("m{number}"), Profile::clone(&profiles[number % 2]));
        }
        let versions = [300, 700].map(|size| {
            let job = Job::new(format!("j{size}"), [Group::new("g", 1, [task(size, size)])]);
            rules::write(&mut store, NOW, |tx| submit(tx, job))
        });
        let mut last = MachineKey(1);
        for _ in 0..200 {
            let (kind, version) = (random.u8(..8), versions[random.usize(..2)]);
            rules::write(&mut store, NOW, |tx| match kind {
                0 | 1 => tx.update(last, |it: &mut MachineRecord| it.ineligible ^= true),
                2 => {
                    let away = tx.machines.iter().find(|it| it.ineligible).map_or(last, |it| it.id);
                    tx.update(away, |it: &mut MachineRecord| it.ineligible = false);
                }
                3 => {
                    tx.update(last, |it: &mut MachineRecord| it.profile = profiles[random.usize(..2)].clone())
                }
                _ => {
                    let mut placer = fitter.placer(tx, version, "g");
                    let fit = placer.best(tx, &[], 0).unwrap();
                    let afresh = Fitter::new(None).placer(tx, version, "g").best(tx, &[], 0);
                    assert_eq!(Some(&fit), afresh.as_ref(), "seed {seed}");
                    last = fit.machine;
                    place(tx, &mut placer, version, "g", fit);
                }
            });
        }
    }
}
