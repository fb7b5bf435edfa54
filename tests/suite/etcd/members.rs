//! Members that cannot serve a request, while others can.

use fleetcore::{Appended, Batch, Engine, Head, Journal};

use super::cluster::Cluster;
use super::relay::{Fate, Relay};
use crate::world::{eventually, job, refusal};

/// Up to etcd 3.5, a learner says the same with the code 14 and the status 503.
const LEARNER: Fate =
    Fate::Answered(400, r#"{"code":9,"message":"etcdserver: rpc not supported for learner"}"#);
const STARTING: Fate = Fate::Answered(400, r#"{"code":9,"message":"etcdserver: not capable"}"#);
const BEHIND: Fate = Fate::Answered(429, r#"{"code":8,"message":"etcdserver: too many requests"}"#);

fn batch(number: u64) -> Batch {
    Batch::new(1, number, vec![7])
}

#[test]
fn a_host_opens_and_writes_past_a_member_that_declines() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let relay = Relay::to(&cluster);
    for fate in [LEARNER, STARTING, BEHIND] {
        relay.doom_all(fate);
        let engine = Engine::builder().journal(relay.journal_then(&cluster.endpoints)).open().unwrap();
        engine.jobs().submit(job("a", 1, |_| {})).unwrap();
    }
}

#[test]
fn a_leader_goes_on_when_its_member_begins_to_decline() {
    for fate in [LEARNER, BEHIND] {
        let Some(cluster) = Cluster::start(1, "") else { return };
        let relay = Relay::to(&cluster);
        let engine = Engine::builder().journal(relay.journal_then(&cluster.endpoints)).open().unwrap();
        engine.jobs().submit(job("a", 1, |_| {})).unwrap();
        let epoch = cluster.journal().head().unwrap().epoch;
        relay.doom_all(fate);
        engine.jobs().submit(job("b", 1, |_| {})).unwrap();
        assert_eq!(cluster.journal().head().unwrap().epoch, epoch);
    }
}

#[test]
fn a_declined_write_goes_on_and_a_lost_one_stays_in_doubt() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let relay = Relay::to(&cluster);
    let journal = relay.journal();
    journal.claim().unwrap();
    relay.doom(&[BEHIND, LEARNER]);
    assert_eq!(journal.append(&batch(1)), Appended::Committed);

    relay.doom(&[Fate::LosesReply, BEHIND]);
    assert!(matches!(journal.append(&batch(2)), Appended::Unknown(_)));
    assert_eq!(journal.head(), Ok(Head::new(1, 2)));
    relay.doom(&[]);
}

#[test]
fn what_every_member_would_refuse_is_asked_of_one() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let relay = Relay::to(&cluster);
    let journal = relay.journal_then(&cluster.endpoints);
    journal.claim().unwrap();
    for (status, body) in [
        (429, r#"{"code":8,"message":"etcdserver: mvcc: database space exceeded"}"#),
        (429, r#"{"code":8,"message":"grpc: received message larger than max (3000008 vs. 2097152)"}"#),
        (400, r#"{"code":3,"message":"etcdserver: request is too large"}"#),
    ] {
        relay.doom(&[Fate::Answered(status, body)]);
        assert!(matches!(journal.append(&batch(1)), Appended::Unknown(why) if body.contains(&why)), "{body}");
        assert_eq!(journal.head(), Ok(Head::new(1, 0)));
    }
}

#[test]
fn a_member_without_its_gateway_is_named_with_the_remedy() {
    let Some(mut cluster) = Cluster::start(1, "") else { return };
    cluster.kill(0);
    cluster.flags.push("--enable-grpc-gateway=false".into());
    cluster.revive(0);
    eventually("it answers", || cluster.journal().head().unwrap_err().to_string().contains("404"));
    let error = refusal(Engine::builder().journal(cluster.journal()).open());
    assert!(error.contains(&cluster.endpoints[0]) && error.contains("enable-grpc-gateway: true"), "{error}");
}
