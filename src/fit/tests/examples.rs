use super::*;
use crate::fit::rules::glob_matches;
use crate::fit::{Requirements, demand};
use crate::model::job::{Affinity, Constraint, Hook, Lifecycle, Spread, SpreadTarget};
use crate::rules;

fn web(count: u32) -> Group {
    Group::new("web", count, [task(100, 300)])
}

/// Equal machines, each named for its datacenter and its number.
fn fleet(datacenters: &[&str]) -> Store {
    let mut store = Store::default();
    for (number, datacenter) in datacenters.iter().enumerate() {
        let profile = Profile { datacenter: (*datacenter).into(), ..profile(4000, 8000) };
        add_machine(&mut store, &format!("{datacenter}{number}"), profile);
    }
    store
}

#[test]
fn jobs_pack_together_and_a_group_spreads_out() {
    let mut store = fleet(&["c", "b", "a"]);
    assert_eq!(run(&mut store, Job::new("one", [web(1)])).0, ["a2"]);
    assert_eq!(run(&mut store, Job::new("two", [web(1)])).0, ["a2"]);
    assert_eq!(run(&mut store, Job::new("three", [web(3)])).0, ["a2", "b1", "c0"]);
}

#[test]
fn an_affinity_outweighs_packing() {
    let mut store = fleet(&["a", "b"]);
    run(&mut store, Job::new("one", [web(1)]));
    let mut group = web(1);
    group.affinities.push(Affinity::new(Constraint::new("${node.datacenter}", "=", "b"), 10));
    assert_eq!(run(&mut store, Job::new("two", [group])).0, ["b1"]);
}

#[test]
fn a_spread_reaches_its_targets() {
    let mut group = web(10);
    let targets = vec![SpreadTarget::new("a", 70), SpreadTarget::new("b", 30), SpreadTarget::new("c", 0)];
    group.spreads.push(Spread { targets, ..Spread::new("${node.datacenter}") });
    let (machines, _) = run(&mut fleet(&["a", "b", "c"].repeat(10)), Job::new("job", [group]));
    assert_eq!(
        ['a', 'b', 'c'].map(|zone| machines.iter().filter(|it| it.starts_with(zone)).count()),
        [7, 3, 0]
    );
}

#[test]
fn the_reasons_count_machines_and_say_by_how_much() {
    let mut store = Store::default();
    let mut group = with_ports(web(1), &[80, 0]);
    group.constraints.push(Constraint::new("${node.class}", "!=", "spot"));
    let job = Job { datacenters: vec!["dc*".into()], ..Job::new("job", [group]) };
    assert_eq!(run(&mut store, job.clone()).1, ["there are no machines"]);

    let roomy = || profile(4000, 8000);
    let profiles = [
        roomy(),
        Profile { pool: "gpu".into(), ..roomy() },
        Profile { datacenter: "edge".into(), ..roomy() },
        Profile { drivers: Default::default(), ..roomy() },
        Profile { class: "spot".into(), ..roomy() },
        Profile { class: "spot".into(), ..roomy() },
        profile(60, 100),
        profile(4000, 288),
        Profile { reserved_ports: [80].into(), ..roomy() },
        Profile { max_dynamic_port: 0, ..roomy() },
    ];
    let keys = Vec::from_iter(
        profiles.into_iter().zip(0..).map(|(it, n)| add_machine(&mut store, &format!("m{n}"), it)),
    );
    rules::write(&mut store, NOW, |tx| {
        tx.update(keys[0], |it: &mut MachineRecord| it.readiness = Readiness::Down)
    });
    let expected = [
        "1 machine is down",
        "1 machine is not in pool \"default\"",
        "1 machine is not in datacenters [\"dc*\"]",
        "driver \"exec\" is missing on 1 machine",
        "constraint \"${node.class} != spot\" removed 2 machines",
        "CPU ran out on 1 machine: 100 MHz needed, and the closest is 40 MHz short",
        "memory ran out on 2 machines: 300 MiB needed, and the closest is 12 MiB short",
        "port 80 is taken on 1 machine",
        "dynamic ports ran out on 1 machine: 1 needed, and the closest is 1 short",
    ];
    assert_eq!(run(&mut store, job).1, expected);
}

#[test]
fn distinct_rules_limit_a_group_and_say_so() {
    let outcome = |constraint| {
        let job = Job { constraints: vec![constraint], ..Job::new("job", [web(4)]) };
        let (machines, reasons) = run(&mut fleet(&["a", "a", "b"]), job);
        (machines.join(" "), reasons.join("; "))
    };
    let (machines, reasons) = outcome(Constraint::new("", "distinct_hosts", "true"));
    assert_eq!(
        (&*machines, &*reasons),
        ("a0 a1 b2", "distinct_hosts removed 3 machines where the job already runs")
    );
    let (machines, reasons) = outcome(Constraint::new("${node.datacenter}", "distinct_property", ""));
    assert_eq!(machines, "a0 b2");
    assert_eq!(reasons, "distinct_property \"${node.datacenter}\" removed 3 machines at its limit of 1");
    assert_eq!(outcome(Constraint::new("", "distinct_hosts", "false")).0, "a0 a1 b2 a0");
}

#[test]
fn a_stopping_allocations_dynamic_port_is_the_last_resort() {
    for salt in 0..8 {
        let mut store = Store::default();
        let machine =
            add_machine(&mut store, "m", Profile { max_dynamic_port: 20_001, ..profile(4000, 8000) });
        rules::write(&mut store, NOW, |tx| {
            let version = submit(tx, Job::new("job", [with_ports(web(2), &[0])]));
            let placer = &mut Fitter::new(None).placer(tx, version, "web");
            let first = placer.best(tx, &[], salt).unwrap();
            let id = place(tx, placer, version, "web", first.clone());
            stop(tx, id);
            placer.refresh(tx, machine);
            let second = placer.best(tx, &[], salt).unwrap();
            assert_ne!(second.ports, first.ports);
            place(tx, placer, version, "web", second);
            assert_eq!(placer.best(tx, &[], salt).unwrap().ports, first.ports);
        });
    }
}

#[test]
fn demand_counts_only_tasks_that_run_together() {
    let helper = |hook, sidecar, task| Task { lifecycle: Some(Lifecycle { hook, sidecar }), ..task };
    let tasks = [
        task(100, 100),
        helper(Hook::Poststart, false, task(10, 10)),
        helper(Hook::Prestart, true, task(1, 1)),
        helper(Hook::Prestart, false, task(500, 20)),
        helper(Hook::Poststop, false, task(400, 30)),
    ];
    assert_eq!(demand(&Group::new("web", 1, tasks), &profile(0, 0)), Capacity::new(501, 111, 300));
}

#[test]
fn cores_take_their_share_of_a_machine_that_has_enough() {
    let mut group = web(1);
    group.tasks[0].resources.cores = 2;
    let job = Job::new("job", [group.clone()]);
    let machine = |cores| Profile { cores, ..profile(8000, 8000) };
    assert_eq!(demand(&group, &machine(4)).cpu_mhz, 4000);
    assert_eq!(
        [0, 1, 2].map(|cores| admits(&job, &group, &"m".into(), &machine(cores))),
        [false, false, true]
    );
    assert_eq!(
        run(&mut fleet(&["a"]), job).1,
        ["whole cores are needed, and 1 machine reported no number of cores"]
    );
}

#[test]
fn a_machine_that_does_not_exist_yet_is_judged_by_its_profile() {
    let job = Job::new("job", [with_ports(web(1), &[80])]);
    let admitted = |profile| admits(&job, &job.groups[0], &"m".into(), &profile);
    assert!(admitted(profile(100, 300)));
    assert!(!admitted(Profile { reserved: Capacity::new(0, 1, 0), ..profile(100, 300) }));
    assert!(!admitted(Profile { reserved_ports: [80].into(), ..profile(100, 300) }));
    assert!(!admitted(Profile { pool: "gpu".into(), ..profile(100, 300) }));
}

#[test]
fn a_star_matches_any_run_of_characters() {
    for pattern in ["*", "**", "eu-west-1", "eu-*", "*-1", "e*w*t*1", "eu-west-1*"] {
        assert!(glob_matches(pattern, "eu-west-1"), "{pattern}");
    }
    for pattern in ["", "eu", "us-*", "*t*w*", "eu-west*west-1", "eu-west-?"] {
        assert!(!glob_matches(pattern, "eu-west-1"), "{pattern}");
    }
}

/// Whether an empty machine with this profile could take one allocation of the group.
fn admits(job: &Job, group: &Group, id: &crate::model::MachineId, profile: &Profile) -> bool {
    let spec = Job { groups: vec![group.clone()], ..job.clone() }.into();
    let requirements =
        Requirements::new(&crate::store::VersionRecord { spec, ..Default::default() }, &group.name, None);
    requirements.unwrap().takes(id, profile).is_some()
}

#[test]
fn a_machine_that_filled_up_is_still_full_after_a_cordon() {
    let (mut store, mut fitter) = (Store::default(), Fitter::new(None));
    let keys =
        Vec::from_iter((10..50).map(|n| add_machine(&mut store, &format!("m{n}"), profile(1000, 1000))));
    rules::write(&mut store, NOW, |tx| {
        let [own, other] =
            ["own", "other"].map(|id| submit(tx, Job::new(id, [Group::new("g", 1, [task(100, 100)])])));
        let fill = |tx: &mut Tx, machine, amount| {
            let fit = Fit { machine, takes: Capacity::new(amount, amount, 0), ..Fit::default() };
            place(tx, &mut Fitter::new(None).placer(tx, other, "g"), other, "g", fit);
        };
        let cordon = |tx: &mut Tx, key, is_cordoned| {
            tx.update(key, |it: &mut MachineRecord| it.ineligible = is_cordoned)
        };
        let mut best = |tx: &Tx| fitter.placer(tx, own, "g").best(tx, &[], 0).unwrap().machine;
        fill(tx, keys[0], 700);
        fill(tx, keys[1], 500);
        assert_eq!(best(tx), keys[0]);
        fill(tx, keys[1], 500);
        cordon(tx, keys[1], true);
        assert_eq!(best(tx), keys[0]);
        cordon(tx, keys[1], false);
        cordon(tx, keys[0], true);
        assert_eq!(best(tx), keys[2]);
    });
}
