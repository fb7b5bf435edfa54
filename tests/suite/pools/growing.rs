//! Which machines blocked work gets, and what is said when it gets none.

use fleetcore::job::SpreadTarget;
use fleetcore::{BrokerError, Error, EventKind, Interest, Removed, Topic};

use super::*;

fn slow(settings: &mut SimulatedBrokerSettings) {
    settings.launch_time = Duration::from_secs(30);
}

#[test]
fn all_machines_are_started_in_one_step_and_then_counted_on() {
    let mut site = Site::selling(pool(0, 50), slow);
    site.pass(60);
    assert!(site.all().is_empty());
    site.submit(sized(7, 500, |_| {}));
    let machines = site.all();
    assert_eq!(site.kinds(), ["small"; 4]);
    assert!(machines.iter().all(|it| it.create_index == machines[0].create_index));
    assert_eq!((site.status().starting, site.status().unplaced), (4, 7));

    site.submit(sized(8, 500, |_| {}));
    site.pass(5);
    site.reopen();
    assert_eq!(site.all().len(), 4, "the last machine had room for one more");
    site.submit(sized(9, 500, |_| {}));
    site.pass(200);
    assert_eq!((site.live().len(), site.status().ready, site.status().unplaced), (9, 5, 0));
}

#[test]
fn the_type_is_the_cheapest_for_each_allocation_that_waits() {
    for (count, memory_mib, expected) in [
        (1, 100, &["small"][..]),
        (1, 1500, &["medium"]),
        (3, 600, &["medium"]),
        (17, 1024, &["huge", "small"]),
    ] {
        let site = Site::new(pool(0, 50));
        site.submit(sized(count, memory_mib, |_| {}));
        assert_eq!(site.kinds(), expected);
        assert_eq!(site.live().len(), count as usize);
    }
}

#[test]
fn jobs_share_new_machines() {
    let site = Site::new(pool(0, 50));
    let mut other = sized(1, 1200, |_| {});
    other.id = "other".into();
    site.jobs().submit_all(vec![sized(2, 400, |_| {}), other]).unwrap();
    site.pass(0);
    assert_eq!((site.kinds(), site.live().len()), (vec!["medium".into()], 2));
}

#[test]
fn distinct_hosts_and_static_ports_take_a_machine_each() {
    for rule in [distinct_hosts, static_port] {
        let site = Site::selling(pool(0, 50), slow);
        site.submit(sized(4, 100, rule));
        assert_eq!(site.kinds(), ["small"; 4]);
        site.pass(31);
        assert_eq!((site.live().len(), site.all().len()), (4, 4));
    }
}

#[test]
fn a_spread_gets_every_zone_even_if_machines_are_ready_one_by_one() {
    let site = Site::selling(pool(0, 50), |it| it.profile = None);
    site.submit(sized(3, 100, zone_spread));
    for id in site.ids() {
        assert!(site.live().is_empty());
        site.machines().register(id, offering(1024)).unwrap();
        site.pass(5);
    }
    assert_eq!(site.zones(), ["az1", "az2", "az3"]);
}

#[test]
fn a_spread_waits_only_a_minute_for_a_straggler() {
    let site = Site::selling(pool(0, 50), |it| it.profile = None);
    site.submit(sized(3, 100, zone_spread));
    site.machines().register("default-1", offering(1024)).unwrap();
    site.pass(59);
    assert!(site.live().is_empty() && !site.machines().get("default-1").unwrap().eligible);
    site.pass(1);
    assert_eq!(site.live().len(), 3);
}

#[test]
fn zone_constraints_targets_and_distinct_properties_choose_zones() {
    let zones = |count, edit: fn(&mut Group)| {
        let site = Site::new(pool(0, 50));
        site.submit(sized(count, 1000, edit));
        site.pass(60);
        assert_eq!(site.all().len(), site.live().len());
        (site.zones().join(" "), site.status().problems.join("\n"))
    };
    assert_eq!(zones(2, |it| it.constraints.push(Constraint::new("${attr.zone}", "=", "az2"))).0, "az2 az2");
    let targets = |group: &mut Group| {
        zone_spread(group);
        group.spreads[0].targets = vec![SpreadTarget::new("az1", 25), SpreadTarget::new("az3", 75)];
    };
    assert_eq!(zones(4, targets).0, "az1 az3 az3 az3");
    let (placed, why) =
        zones(4, |it| it.constraints.push(Constraint::new("${attr.zone}", "distinct_property", "1")));
    assert_eq!(placed, "az1 az2 az3");
    assert!(why.contains("1 unplaced: distinct_property \"${attr.zone}\" would be at its limit"), "{why}");
}

#[test]
fn machines_have_the_pools_name_zones_constraints_and_labels() {
    let spec = serde_json::json!({
        "name": "batch", "zones": ["az2"], "constraints": "mem=2G", "tags": { "team": "data" },
        "profile": { "meta": { "tier": "gold" }, "class": "spot", "reserved": { "memory_mib": 1000 } },
    });
    let site = Site::new(serde_json::from_value(spec).unwrap());
    site.submit(sized(1, 100, |_| {}));
    assert!(site.all().is_empty(), "the job asks for the pool \"default\"");

    let mut job = sized(1, 1100, |it| it.constraints.push(Constraint::new("${meta.tier}", "=", "gold")));
    job.node_pool = "batch".into();
    site.submit(job);
    assert_eq!((site.kinds(), site.zones()), (vec!["large".into()], vec!["az2".into()]));
    assert_eq!(site.machines().get("batch-1").unwrap().profile.class, "spot");
    assert_eq!(site.cloud.instances()[0].tag("team"), Some("data"));
}

#[test]
fn work_that_no_machine_would_take_starts_nothing_and_says_why() {
    let constrained =
        |attribute, value| sized(2, 100, |it| it.constraints.push(Constraint::new(attribute, "=", value)));
    for (job, why) in [
        (
            sized(2, 20_000, |_| {}),
            "no instance type can hold it: it needs 20000 MiB of memory, and the largest offers 16384",
        ),
        (
            constrained("${attr.zone}", "az9"),
            "no machine of the pool would meet constraint \"${attr.zone} = az9\"",
        ),
        (
            sized(2, 100, |it| it.tasks[0].driver = "qemu".into()),
            "no machine of the pool would have driver \"qemu\"",
        ),
    ] {
        let site = Site::new(pool(0, 50));
        site.submit(job);
        site.pass(3600);
        assert!(site.all().is_empty());
        assert_eq!(site.status().problems, [format!("group \"web\" of job \"app\" has 2 unplaced: {why}")]);
        site.jobs().stop(JOB).unwrap();
        assert_eq!(site.status(), PoolStatus::default());
    }
    let site = Site::new(pool(1, 50).constraints("cores=999".parse().unwrap()));
    site.pass(0);
    assert_eq!(site.status().problems, ["no instance types in simulated matching constraints \"cores=999\""]);
}

#[test]
fn at_the_maximum_machines_are_larger_and_the_rest_waits() {
    let site = Site::new(pool(0, 1));
    site.submit(sized(4, 1024, |_| {}));
    assert_eq!((site.kinds(), site.live().len()), (vec!["large".into()], 4));

    let site = Site::new(pool(0, 2));
    site.submit(sized(5, 100, distinct_hosts));
    let why = "group \"web\" of job \"app\" has 3 unplaced: the pool is at its maximum of 2";
    assert_eq!((site.all().len(), site.status().problems), (2, vec![why.into()]));
    site.pools().set(pool(0, 9)).unwrap();
    site.pass(0);
    assert_eq!((site.all().len(), site.live().len(), site.status().problems), (5, 5, vec![]));
}

#[test]
fn a_shortage_falls_back_across_zones_and_then_types() {
    let site = Site::new(pool(0, 50));
    ["az1", "az2"].iter().for_each(|zone| site.cloud.run_out(zone, "small"));
    site.submit(sized(1, 100, distinct_hosts));
    site.pass(40);
    assert_eq!((site.kinds(), site.zones()), (vec!["small".into()], vec!["az3".into()]));

    site.cloud.run_out("az3", "small");
    site.submit(sized(2, 100, distinct_hosts));
    site.pass(1);
    assert!(site.status().problems[0].contains("has no capacity"), "{:?}", site.status());
    site.pass(60);
    assert_eq!(site.kinds(), ["medium", "small"]);
    assert_eq!((site.live().len(), site.status().problems), (2, vec![]));
}

#[test]
fn in_a_shortage_a_spread_changes_type_before_zone() {
    let site = Site::new(pool(0, 50));
    site.cloud.run_out("az2", "small");
    site.submit(sized(3, 100, zone_spread));
    site.pass(20);
    assert_eq!(site.kinds(), ["medium", "small", "small"]);
    assert_eq!(site.zones(), ["az1", "az2", "az3"]);
}

#[test]
fn a_broker_without_types_or_zones_is_planned_by_its_usual_profile() {
    let site = Site::selling(pool(0, 50), |it| (it.instance_types, it.zones) = Default::default());
    site.submit(sized(5, 500, zone_spread));
    assert_eq!((site.all().len(), site.live().len()), (3, 5));
}

#[test]
fn thousands_of_machines_are_added_without_one_too_many() {
    let site = Site::new(pool(0, 5000));
    // With the broker suspended, every look has nearly all of them to count on.
    site.cloud.fail_start(BrokerError::InvalidCredential("expired".into()));
    site.submit(sized(2100, 100, static_port));
    site.pass(130);
    assert_eq!(site.status().machines, 2100);
    assert_eq!(site.status().problems, ["the broker is failing: expired"]);
}

#[test]
fn pools_are_stored_listed_and_followed_by_events() {
    let mut site = Site::new(pool(0, 1));
    site.pools().set(PoolSpec::new("a", 0, 2)).unwrap();
    site.reopen();
    let specs: Vec<PoolSpec> = site.pools().list().unwrap().iter().map(|it| (*it.spec).clone()).collect();
    assert_eq!(specs, [PoolSpec::new("a", 0, 2), pool(0, 1)]);

    let events = site.subscribe(Interest::topics([Topic::Pools])).unwrap();
    let last = || std::iter::from_fn(|| events.try_next().unwrap()).last().map(|it| it.kind);
    site.pools().set(PoolSpec::new("a", 0, 2)).unwrap();
    assert_eq!(last(), None);
    site.pools().set(PoolSpec::new("a", 2, 2)).unwrap();
    site.pass(0);
    assert!(matches!(last(), Some(EventKind::Pool(it)) if it.status.ready == 2));
    site.pools().remove("a").unwrap();
    site.pass(0);
    assert_eq!(last(), Some(EventKind::Removed(Removed::Pool("a".into()))));
}

#[test]
fn bad_specs_and_calls_are_refused_with_the_cause() {
    let site = Site::new(pool(0, 1));
    for (json, cause) in [
        (r#"{"minimum": 3, "maximum": 2}"#, "its minimum of 3 is above its maximum of 2"),
        (r#"{"name": ""}"#, "its name is empty"),
        (r#"{"maximum": 4000000000}"#, "at most 100000 machines"),
        (r#"{"ready_timeout_ms": 0}"#, "ready_timeout_ms must be above zero"),
        (r#"{"zones": ["a,b"]}"#, "\"a,b\" cannot name a zone"),
        (r#"{"zones": ["a"], "constraints": "zones=b"}"#, "do not allow zone \"a\""),
        (r#"{"tags": {"fleetcore-token": "x"}}"#, "is set by the engine"),
        (r#"{"idle_time": 5}"#, "unknown field `idle_time`"),
        (r#"{"profile": {"driver": []}}"#, "unknown field `driver`"),
    ] {
        let set = serde_json::from_str(json).map(|spec| site.pools().set(spec).unwrap_err().to_string());
        let error = set.unwrap_or_else(|error| error.to_string());
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(*site.pools().get("default").unwrap().spec, pool(0, 1));
    assert!(matches!(site.pools().remove("other"), Err(Error::NotFound(_))));
    assert!(matches!(World::new().pools().set(pool(0, 1)), Err(Error::Disabled(_))));
}

#[test]
fn a_surge_gets_the_machine_that_it_needs_and_a_wave_gets_it_in_its_zone() {
    for (edit, in_waves) in [(static_port as fn(&mut Group), false), (|_| {}, false), (distinct_hosts, true)]
    {
        let site = Site::new(pool(0, 9));
        let version = |revision: &str| {
            sized(3, 600, |group| {
                edit(group);
                zone_spread(group);
                group.tasks[0].env.insert("REV".into(), revision.into());
                (group.update.max_surge, group.update.waves) = (1, in_waves.then(Default::default));
            })
        };
        site.submit(version("a"));
        site.report_undecided(fleetcore::Health::Healthy);
        assert_eq!((site.all().len(), site.zones()), (3, ["az1", "az2", "az3"].map(String::from).into()));
        site.submit(version("b"));
        for zone in ["az1", "az2", "az3"] {
            assert_eq!(site.live().len(), 4, "{:?}", site.status());
            assert!(
                !in_waves || site.zones().iter().filter(|it| *it == zone).count() == 2,
                "{:?}",
                site.zones()
            );
            site.report_undecided(fleetcore::Health::Healthy);
            site.pass(0);
        }
        assert_eq!(site.picture(), "0@v1+ 1@v1+ 2@v1+");
    }
}

#[test]
fn a_machine_whose_room_is_kept_for_a_crashed_allocation_is_not_counted_on() {
    let site = Site::new(PoolSpec::new("default", 0, 10));
    site.submit(sized(1, 1000, |_| {}));
    site.pass(1);
    site.report_undecided(fleetcore::Health::Healthy);
    site.crash(site.live()[0].id);

    let mut low = sized(1, 1000, |_| {});
    (low.id, low.priority) = ("low".into(), 10);
    site.submit(low);
    site.pass(1);
    assert_eq!(site.allocations().list(Filter::job("low").active()).unwrap().items.len(), 1);
    site.pass(60);
    assert_eq!(
        (site.allocations().list(Filter::all().active()).unwrap().items.len(), site.cloud.instances().len()),
        (2, 2)
    );
}
