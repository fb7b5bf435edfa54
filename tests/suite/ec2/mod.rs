//! The EC2 broker, against moto and against a fake for what moto does not do.

mod against_fake;
mod against_moto;
mod credentials;
mod disruption;
mod engine;
mod fake;
mod moto;
mod pools;
mod settings;
mod types;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use fleetcore::providers::{Ec2Broker, Ec2Settings};
use fleetcore::{Broker, BrokerError, Call, Instance, Launch, Started};
use serde_json::Value;

/// A call whose pauses take no time.
#[derive(Default)]
struct TestCall {
    pauses: AtomicU32,
    cancelled: AtomicBool,
    wakers: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl TestCall {
    fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
        self.wakers.lock().unwrap().drain(..).for_each(|wake| wake());
    }
}

impl Call for TestCall {
    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::SeqCst)
    }

    fn wait_cancelled(&self, _: Duration) -> bool {
        self.pauses.fetch_add(1, Ordering::SeqCst);
        self.is_cancelled()
    }

    fn on_cancel(&self, wake: Box<dyn FnOnce() + Send>) {
        self.wakers.lock().unwrap().push(wake);
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(300)
    }

    fn epoch(&self) -> u64 {
        1
    }
}

fn call() -> TestCall {
    TestCall::default()
}

/// The settings in `base`, with those in `changes` over them.
fn overlaid(mut base: Value, changes: Value) -> serde_json::Result<Ec2Settings> {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(base)
}

/// A launch of an `m5.large` in `us-east-1a`.
fn launch(fleet: &str, token: &str, constraints: &str) -> Launch {
    let mut launch = Launch::new(fleet, "m1", token);
    launch.zone = "us-east-1a".into();
    launch.constraints = format!("instance-type=m5.large {constraints}").parse().unwrap();
    launch
}

fn start(broker: &Ec2Broker, launch: &Launch) -> Result<Instance, BrokerError> {
    broker.start(&call(), launch, &|_| {}).map(|started| match started {
        Started::Done(instance) => *instance,
        other => panic!("the launch is {other:?}"),
    })
}

fn listed(broker: &Ec2Broker, fleet: &str, taken_over: &[String]) -> Vec<String> {
    broker.list(&call(), fleet, taken_over).unwrap().into_iter().map(|instance| instance.id).collect()
}

/// The class of an error, as its JSON names it.
fn class(error: &BrokerError) -> String {
    serde_json::to_value(error).unwrap()["kind"].as_str().unwrap().into()
}
