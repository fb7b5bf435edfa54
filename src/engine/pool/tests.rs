//! The order of calls, on a clock and with workers that the tests act out.

use super::*;
use crate::dispatch::Rank;

const SIZE: usize = 4;

struct Bench {
    state: State,
    now: Timestamp,
    subjects: u64,
}

impl Bench {
    fn new(runner: usize) -> Self {
        Self {
            state: State::new(SIZE, Quotas { runner, ..Quotas::default() }),
            now: Timestamp::default(),
            subjects: 0,
        }
    }

    fn submit(&mut self, name: &str, count: usize, route: Route) {
        for _ in 0..count {
            self.subjects += 1;
            let work = Work {
                lane: Lane::Runner,
                subject: ("allocation", self.subjects),
                name: name.into(),
                timeout: Duration::from_secs(60),
                run: Box::new(|_| Outcome::Nothing),
                unknown: Box::new(|_| Outcome::Nothing),
            };
            self.state.submit(Routed { work, route }, self.now);
        }
    }

    /// Starts every call that may start. Those named `hangs` stay, and the others return at once and are listed.
    fn work(&mut self) -> Vec<String> {
        let mut returned = Vec::new();
        while let Some(Started { number, .. }) = self.state.start(self.now) {
            if self.state.running[&number].name != "hangs" {
                returned.extend(self.state.finish(number, false, self.now).map(|call| call.name));
            }
        }
        returned
    }

    fn pass(&mut self, millis: u64) -> Vec<String> {
        self.now = self.now + Duration::from_millis(millis);
        self.state.expire(self.now);
        self.work()
    }
}

fn to(machine: u64) -> Route {
    Route { peer: Some(("machine", machine)), is_down: false, rank: Rank::New, job: 0, allocation: None }
}

#[test]
fn one_machine_gets_the_whole_pool_and_no_more_and_holds_it_only_until_it_is_slow() {
    let mut bench = Bench::new(0);
    bench.submit("hangs", 100, to(1));
    bench.work();
    bench.submit("well", 10, to(2));
    assert_eq!((bench.pass(999).len(), bench.state.running.len()), (0, SIZE));
    assert_eq!((bench.pass(1).len(), bench.state.running.len()), (10, SIZE));
    bench.pass(60_000);
    bench.submit("well", 10, to(2));
    assert_eq!(bench.work().len(), 10);
}

#[test]
fn machines_that_are_known_to_be_down_delay_nothing() {
    let mut bench = Bench::new(0);
    for machine in 0..2000 {
        bench.submit("hangs", 2, Route { is_down: true, ..to(machine) });
    }
    for _ in 0..400 {
        bench.pass(500);
        bench.submit("well", 1, to(5000));
        assert_eq!(bench.work().len(), 1);
    }
    assert!(bench.state.running.len() <= SIZE + 512);
}

#[test]
fn a_zone_that_dies_unnoticed_costs_each_of_its_machines_one_short_wait() {
    let mut bench = Bench::new(0);
    bench.submit("well", 1, to(100));
    bench.work();
    for machine in 0..20 {
        bench.submit("hangs", 30, to(machine));
    }
    bench.submit("well", 30, to(100));
    bench.work();
    let started: usize = (0..20 / SIZE).map(|_| bench.pass(250).len()).sum();
    assert_eq!(started, 30);
    assert_eq!(bench.state.running.len(), 20 + SIZE);
}

#[test]
fn a_machine_with_one_slow_call_is_still_served() {
    let mut bench = Bench::new(0);
    bench.submit("hangs", 1, to(1));
    bench.work();
    bench.pass(5000);
    bench.submit("well", 10, to(1));
    assert_eq!(bench.work().len(), 10);
}

#[test]
fn a_quota_holds_for_slow_calls_too() {
    let mut bench = Bench::new(3);
    for machine in 0..10 {
        bench.submit("hangs", 1, to(machine));
    }
    for _ in 0..10 {
        bench.pass(1000);
    }
    assert_eq!(bench.state.running.len(), 3);
}

#[test]
fn new_calls_go_first_and_jobs_take_turns() {
    let mut bench = Bench::new(0);
    bench.submit("repeated", 2, Route { rank: Rank::Repeated, ..to(1) });
    bench.submit("hastened", 1, Route { rank: Rank::Repeated, job: 3, ..to(1) });
    bench.submit("large", 4, Route { job: 1, ..to(1) });
    bench.submit("small", 2, Route { job: 2, ..to(1) });
    bench.state.prioritise(("allocation", 3), bench.now);
    assert_eq!(bench.work().join(" "), "large small hastened large small large large repeated repeated");
    assert_eq!(bench.state.queued(), 0);
}
