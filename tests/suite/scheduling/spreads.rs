//! A spread holds through rollouts and scaling down.

use fleetcore::job::{Group, Spread, SpreadTarget};
use fleetcore::{Engine, Health};

use crate::world::{JOB, World, job, profile};

/// The machine `a` is smaller, so that packing prefers it.
fn two_zones() -> World {
    let world = World::with(Engine::builder(), &[]);
    for (zone, room) in [("a", 20), ("b", 100)] {
        let mut machine = profile(room);
        machine.datacenter = zone.into();
        world.machines().register(zone, machine).unwrap();
    }
    world
}

fn spread(group: &mut Group) {
    group.spreads.push(Spread::new("${node.datacenter}"));
}

#[test]
fn a_surge_or_a_canary_does_not_count_what_it_takes_over_from() {
    for (max_surge, canary) in [(1, 0), (2, 0), (0, 1)] {
        let world = two_zones();
        for revision in ["1", "2", "3"] {
            world.roll_out(job(revision, 2, |group| {
                spread(group);
                (group.update.max_surge, group.update.canary) = (max_surge, canary);
            }));
            if world.deployment().needs_promotion {
                world.deployments().promote(world.deployment().id).unwrap();
                assert_eq!(world.machines_of(JOB), ["a", "b"]);
                world.report_undecided(Health::Healthy);
            }
            assert_eq!(world.machines_of(JOB), ["a", "b"], "{max_surge} {canary} {revision}");
        }
    }
}

#[test]
fn scaling_down_keeps_the_spread() {
    let world = two_zones();
    world.machines().cordon("b").unwrap();
    world.roll_out(job("1", 2, spread));
    world.machines().uncordon("b").unwrap();
    world.machines().cordon("a").unwrap();
    world.roll_out(job("1", 4, spread));
    world.machines().uncordon("a").unwrap();
    world.roll_out(job("1", 2, spread));
    assert_eq!(
        (world.machines_of(JOB), world.picture()),
        (vec!["a".into(), "b".into()], "0@v2+ 2@v2+".into())
    );
    world.roll_out(job("2", 3, spread));
    assert_eq!(world.picture(), "0@v3+ 1@v3+ 2@v3+");
}

#[test]
fn scaling_down_keeps_the_targets() {
    let (world, targets) = (two_zones(), |group: &mut Group| {
        spread(group);
        group.spreads[0].targets = vec![SpreadTarget::new("a", 25), SpreadTarget::new("b", 75)];
    });
    world.roll_out(job("1", 12, targets));
    world.roll_out(job("1", 4, targets));
    assert_eq!(world.machines_of(JOB), ["a", "b", "b", "b"]);
}
