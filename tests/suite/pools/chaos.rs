//! Seeded runs of changing work, faults and restarts.

use std::collections::BTreeSet;

use fastrand::Rng;
use fleetcore::{BrokerError, Health};

use super::*;

const JOBS: [&str; 3] = ["a", "b", "c"];

fn random_job(random: &mut Rng) -> Job {
    let memory_mib = [100, 500, 1000, 3000, 20_000][random.usize(..5)];
    let in_one_zone = |it: &mut Group| it.constraints.push(Constraint::new("${attr.zone}", "=", "az2"));
    let two_a_zone =
        |it: &mut Group| it.constraints.push(Constraint::new("${attr.zone}", "distinct_property", "2"));
    let rules: [fn(&mut Group); 5] = [distinct_hosts, zone_spread, static_port, in_one_zone, two_a_zone];
    let mut job = sized(random.u32(1..8), memory_mib, |group| {
        rules.iter().filter(|_| random.u8(..4) == 0).for_each(|rule| rule(group));
    });
    job.id = JOBS[random.usize(..3)].into();
    job
}

/// Lets time pass while allocations turn healthy, checking the maximum every ten seconds.
fn run(site: &Site, seconds: u64, maximum: u32, seen: &mut BTreeSet<String>) {
    for _ in 0..seconds / 10 {
        site.pass(10);
        let live = site.allocations().list(Filter::all().active().limit(1000)).unwrap().items;
        for it in live.iter().filter(|it| it.health == Health::Unset) {
            site.report(fleetcore::Report::new(it.id).health(Health::Healthy));
        }
        let ids = site.ids();
        assert!(ids.len().max(site.cloud.instances().len()) <= maximum as usize, "above the maximum");
        seen.extend(ids);
    }
}

fn disturb(site: &mut Site, random: &mut Rng) {
    let zone = format!("az{}", random.u8(1..4));
    match random.u8(..12) {
        0..=3 => drop(site.jobs().submit(random_job(random)).unwrap()),
        4 => drop(site.jobs().stop(JOBS[random.usize(..3)])),
        5 | 6 => site.reopen(),
        7 => site.cloud.run_out(&zone, ["", "small", "medium"][random.usize(..3)]),
        8 => site.cloud.fail_start(BrokerError::Rejected("refused".into())),
        9 => site.cloud.lose_reply(),
        10 => random.choice(site.cloud.instances()).into_iter().for_each(|it| site.cloud.destroy(&it.id)),
        _ => random.choice(site.ids()).into_iter().for_each(|id| _ = site.machines().set_down(id).unwrap()),
    }
}

fn story(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (minimum, maximum) = (random.u32(..3), [3, 6, 40][random.usize(..3)]);
    let mut spec = pool(minimum, maximum).idle_time(Duration::from_secs(random.u64(..60)));
    spec.ready_timeout = Duration::from_secs(120);
    let mut site = Site::selling(spec, |it| {
        it.launch_time = Duration::from_secs(random.u64(..3) * 10);
        if random.u8(..4) == 0 {
            it.instance_types.clear();
        }
    });
    let mut seen = BTreeSet::new();
    for _ in 0..30 {
        disturb(&mut site, &mut random);
        run(&site, 10 * random.u64(..4), maximum, &mut seen);
    }

    site.cloud.restock();
    run(&site, 100, maximum, &mut seen);
    // Most of its instances may have vanished together.
    site.machines().set_suspected_down().unwrap();
    run(&site, 1400, maximum, &mut seen);
    let (settled, status) = (site.ids(), site.status());
    assert_eq!((status.ready, site.cloud.instances().len()), (status.machines, settled.len()), "{status:?}");
    assert_eq!(status.unplaced > 0, !status.problems.is_empty(), "{status:?}");
    assert!(status.machines >= minimum);
    assert!(status.machines == minimum || site.all().iter().all(|it| it.allocations > 0), "{status:?}");
    assert!(status.machines == maximum || !status.problems.iter().any(|it| it.contains("maximum")));

    seen.clear();
    for _ in 0..2 {
        site.reopen();
        run(&site, 200, maximum, &mut seen);
    }
    assert_eq!((seen, site.ids()), (settled.iter().cloned().collect(), settled), "it flaps");

    JOBS.iter().for_each(|job| drop(site.jobs().stop(*job)));
    site.pass(120);
    assert_eq!((site.all().len(), site.cloud.instances().len()), (minimum as usize, minimum as usize));
}

#[test]
fn a_pool_keeps_its_maximum_and_comes_to_rest_through_faults_and_restarts() {
    let seeds = std::env::var("FLEETCORE_TEST_SEEDS").map_or(12, |count| count.parse().unwrap());
    // The last is a rolling update that `distinct_property` blocks, for which no machine may be kept.
    for seed in (0..seeds).chain([46]) {
        assert!(std::panic::catch_unwind(|| story(seed)).is_ok(), "seed {seed}");
    }
}
