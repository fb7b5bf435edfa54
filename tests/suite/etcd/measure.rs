//! The figures in docs/reference/high-availability.md: `tools/measure-failover`.

use std::time::{Duration, Instant};

use fleetcore::providers::FileJournal;
use fleetcore::{Engine, Journal};

use super::cluster::Cluster;
use super::host::Host;
use crate::world::{eventually, profile, seconds};

const SPELL: Duration = Duration::from_secs(3);
const TAKEOVERS: usize = 5;

/// Commands a second, from this many threads that each wait for their answer.
fn commit_rate(engine: &Engine, threads: usize) -> f64 {
    let began = Instant::now();
    let write = |thread: usize| {
        let rooms = (1..).take_while(|_| began.elapsed() < SPELL);
        rooms
            .map(|room| engine.machines().register(format!("m{threads}-{thread}"), profile(room)).unwrap())
            .count()
    };
    let count: usize = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..threads).map(|thread| scope.spawn(move || write(thread))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    count as f64 / began.elapsed().as_secs_f64()
}

fn print_rates(name: &str, journal: impl Journal + 'static) {
    let engine = Engine::builder().journal(journal).open().unwrap();
    let [one, some, many] = [1, 16, 256].map(|threads| commit_rate(&engine, threads));
    println!("| {name} | {one:.0} | {some:.0} | {many:.0} |");
}

/// Prints how long it is from `end` of the leader until another host has stored a command.
fn print_takeovers(what: &str, lease: Duration, end: fn(&mut Host)) {
    let cluster = Cluster::start(3, "").unwrap();
    let mut hosts: Vec<_> = ["a", "b"].map(|name| Host::start(name, &cluster, lease)).into();
    let mut times = [(); TAKEOVERS].map(|()| {
        hosts.push(Host::start("c", &cluster, lease));
        eventually("all know the leader", || {
            hosts.iter_mut().all(|it| it.ask("leadership")["leader"].is_string())
        });
        // Anywhere between two renewals.
        std::thread::sleep(lease / 3 * getrandom::u32().unwrap().rem_euclid(100) / 100);
        let leader = hosts.iter_mut().position(Host::leads).unwrap();
        let (mut leader, began) = (hosts.remove(leader), Instant::now());
        end(&mut leader);
        eventually("another leads", || hosts.iter_mut().any(|host| host.ask("submit 1").is_null()));
        began.elapsed().as_secs_f64()
    });
    times.sort_by(f64::total_cmp);
    let (least, median, most) = (times[0], times[TAKEOVERS / 2], times[TAKEOVERS - 1]);
    println!("| {what} | {} s | {least:.2} s | {median:.2} s | {most:.2} s |", lease.as_secs());
}

#[test]
#[ignore = "it measures, and takes two minutes"]
fn takeovers_and_commit_rates() {
    let Some(cluster) = Cluster::start(3, "") else { return };
    println!("\n| Commands a second | 1 caller | 16 callers | 256 callers |\n|---|---|---|---|");
    print_rates("File", FileJournal::open(cluster.file("store")).unwrap());
    print_rates("etcd, three members", cluster.journal());
    drop(cluster);

    println!("\n| The leader | Lease | Least | Median | Most |\n|---|---|---|---|---|");
    print_takeovers("shuts down", seconds(10), |host| drop(host.ask("shutdown")));
    for lease in [3, 10] {
        print_takeovers("is killed", seconds(lease), |host| host.signal("KILL"));
    }
}
