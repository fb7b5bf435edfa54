//! Many small jobs, whose machines come from the tree.

use fastrand::Rng;

use super::plain_scan::Scan;
use super::*;
use crate::model::job::{Affinity, Constraint, Spread};
use crate::store::records_touched;

/// A third have the same CPU and memory, so that there are ties.
fn any_profile(random: &mut Rng) -> Profile {
    let mut it = match random.u8(..3) {
        0 => profile(4000, 4000),
        _ => profile(random.u64(2000..8000), random.u64(2000..8000)),
    };
    (it.cores, it.capacity.disk_mib) = (random.u32(..8), random.u64(500..3000));
    // The plain scan looks at every dynamic port.
    it.max_dynamic_port = it.min_dynamic_port;
    it.meta.extend(
        [("zone", 3), ("rack", 30)].map(|(key, values)| (key.into(), random.u8(..values).to_string())),
    );
    it
}

fn any_job(random: &mut Rng, number: u32, kind: u64) -> Job {
    let mut group = Group::new("g", random.u32(1..4), [task(random.u32(1..1500), random.u32(10..1500))]);
    match kind % 8 {
        0 => group.spreads.push(Spread::new("${meta.zone}")),
        1 => group.spreads.extend(["${meta.rack}", "${meta.zone}"].map(Spread::new)),
        2 => group.affinities.push(Affinity::new(Constraint::new("${meta.zone}", "=", "1"), -20)),
        3 => group.constraints.push(Constraint::new("${meta.rack}", "distinct_property", "")),
        4 => group.constraints.push(Constraint::new("${meta.zone}", "distinct_property", "")),
        5 => group.tasks[0].resources.cores = 1,
        6 => group = with_ports(group, &[80]),
        _ => {}
    }
    Job::new(format!("j{number}"), [group])
}

#[test]
fn the_tree_gives_the_machine_of_a_plain_scan_and_the_score_of_a_full_ranking() {
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    let (mut from_tree, mut unplaced) = (0, 0);
    for seed in 0..8 {
        let (mut random, mut store) = (Rng::with_seed(seed), Store::default());
        let mut fitter = Fitter::new((seed % 2 == 1).then(|| pool.clone()));
        for number in 0..50 {
            add_machine(&mut store, &format!("{}{number}", random.lowercase()), any_profile(&mut random));
        }
        for number in 0..100 {
            let job = any_job(&mut random, number, seed + u64::from(number % 2));
            rules::write(&mut store, NOW, |tx| {
                let (count, version) = (job.groups[0].count, submit(tx, job));
                let mut placer = fitter.placer(tx, version, "g");
                for _ in 0..count {
                    let avoid = [MachineKey(random.u64(..200))];
                    let fit = placer.best(tx, &avoid, 0);
                    let scanned = Scan::new(tx, version, "g", None).best(&avoid);
                    assert_eq!(fit.as_ref().map(|it| it.machine), scanned, "seed {seed}");
                    assert_eq!(
                        fit,
                        Fitter::new(None).placer(tx, version, "g").best(tx, &avoid, 0),
                        "seed {seed}"
                    );
                    from_tree += usize::from(placer.rankings.has_frontier());
                    match fit {
                        Some(fit) => _ = place(tx, &mut placer, version, "g", fit),
                        None => unplaced += 1,
                    }
                }
                let machine = MachineKey(random.u64(1..=50));
                match (random.u8(..12), tx.load(machine).live.keys().next()) {
                    (0, _) => tx.update(machine, |it: &mut MachineRecord| it.ineligible ^= true),
                    (1, _) => tx.update(machine, |it: &mut MachineRecord| {
                        it.profile = any_profile(&mut random).into()
                    }),
                    (2..8, Some(&id)) => stop(tx, id),
                    _ => {}
                }
            });
        }
    }
    assert!(from_tree > 1000 && unplaced > 50, "{from_tree} from the tree, and {unplaced} unplaced");
}

/// Machines that are away have all their room, and the lowest ids.
#[test]
fn a_job_does_not_look_at_the_machines_that_have_left() {
    let (mut store, mut fitter) = (Store::default(), Fitter::new(None));
    let keys =
        Vec::from_iter((0..300).map(|it| add_machine(&mut store, &format!("m{it:03}"), profile(1000, 1000))));
    let mut cost_of_job = |store: &mut Store, number: u32| {
        rules::write(store, NOW, |tx| {
            let version = submit(tx, Job::new(format!("j{number}"), [Group::new("g", 1, [task(600, 600)])]));
            let before = records_touched();
            let mut placer = fitter.placer(tx, version, "g");
            let fit = placer.best(tx, &[], 0).unwrap();
            let cost = records_touched() - before;
            place(tx, &mut placer, version, "g", fit);
            cost
        })
    };
    (0..5).for_each(|number| _ = cost_of_job(&mut store, number));
    for key in &keys[..100] {
        rules::write(&mut store, NOW, |tx| tx.update(*key, |it: &mut MachineRecord| it.ineligible = true));
    }
    let costs = Vec::from_iter((5..15).map(|number| cost_of_job(&mut store, number)));
    assert!(costs[5..].iter().all(|cost| *cost < 10), "{costs:?}");
}
