//! The journal's contract, etcd's limits, lost replies and TLS.

use std::os::unix::thread::JoinHandleExt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use fleetcore::config::Config;
use fleetcore::providers::{EtcdJournal, EtcdSettings, SimulatedRunner};
use fleetcore::{Appended, Batch, Bid, Election, Engine, Error, Head, Journal, Part, Term, Timestamp};
use serde_json::json;

use super::cluster::Cluster;
use super::relay::{Fate, Relay};
use crate::journals::heavy;
use crate::world::{JOB, eventually, job, profile, refusal, seconds};

/// A batch of epoch 1 in which no two pieces are alike.
fn batch(number: u64, length: usize) -> Batch {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    Batch::new(1, number, bytes)
}

/// An engine that keeps its lease however loaded the machine is.
fn open(journal: EtcdJournal) -> Engine {
    Engine::builder().journal(journal).configure(|it| it.leadership.lease = seconds(600)).open().unwrap()
}

#[test]
fn it_keeps_the_contract() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    crate::journals::keeps_the_contract(|| cluster.journal());
}

#[test]
fn the_lease_has_one_holder_until_it_is_resigned_or_runs_out() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let journal = cluster.journal();
    let bid =
        |name, epoch, lease| journal.campaign(&Bid::new(name, epoch, seconds(lease), Timestamp::default()));
    assert_eq!(bid("a", 0, 600), Ok(Term::won(1)));
    assert_eq!(bid("b", 0, 600), Ok(Term::lost(1, "a")));
    assert_eq!(bid("a", 0, 600), Ok(Term::lost(1, "a")), "a name proves nothing");
    assert_eq!(bid("a", 1, 600), Ok(Term::won(1)));
    journal.resign(1).unwrap();
    eventually("a short lease is taken", || bid("b", 0, 2).is_ok_and(|term| term.won));
    assert_eq!(journal.append(&batch(1, 1)), Appended::Fenced);
    eventually("it runs out", || bid("c", 0, 600).unwrap().won);
    journal.resign(2).unwrap();
    assert_eq!(bid("b", 2, 600).unwrap().leader, "c");
}

#[test]
fn a_controller_takes_the_lease_from_an_onlooker_and_keeps_it() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let named = |name: &str| {
        let builder = Engine::builder().journal(cluster.journal());
        builder.configure(|it| (it.leadership.name, it.leadership.lease) = (name.into(), seconds(600)))
    };
    let _first = named("first").open().unwrap();
    let shop = || named("controller").configure(|it| it.fleet_id = "shop".into());
    let controller = || shop().runner(SimulatedRunner::new()).open().unwrap();
    controller().jobs().submit(job("a", 1, |_| {})).unwrap();

    let onlooker = named("onlooker").open().unwrap();
    assert_eq!((onlooker.leadership().leader, onlooker.leadership().lacks), (None, vec![Part::Runner]));
    let controller = controller();
    assert_eq!((controller.leadership().leading, controller.leadership().epoch), (true, 3));
    eventually("it hears who leads", || onlooker.leadership().leader.as_deref() == Some("controller"));
}

#[test]
fn a_batch_larger_than_a_request_appears_whole_or_not_at_all() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let (relay, reader) = (Relay::to(&cluster), cluster.journal());
    let journal = relay.journal();
    journal.claim().unwrap();

    relay.doom(&[Fate::Arrives, Fate::Arrives, Fate::Lingers]);
    assert!(matches!(journal.append(&batch(1, 4 << 20)), Appended::Refused(_)));
    assert_eq!((reader.head(), reader.read(1)), (Ok(Head::new(1, 0)), Ok(vec![])));

    // Neither the pieces that were left, nor the ones that come late, get into its successors.
    let batches = [batch(1, 40_000), batch(2, 0), batch(3, 32 << 10), batch(4, (4 << 20) + 1)];
    batches.iter().for_each(|batch| assert_eq!(journal.append(batch), Appended::Committed));
    assert_eq!(relay.deliver_late(), [false]);
    assert!(reader.read(1).unwrap() == batches[..3] && reader.read(4).unwrap() == batches[3..]);
}

#[test]
fn a_write_that_the_head_did_not_count_cannot_arrive_later() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let relay = Relay::to(&cluster);
    let journal = relay.journal();
    journal.claim().unwrap();
    for number in 1..=2 {
        relay.doom(&[Fate::Lingers]);
        assert!(matches!(journal.append(&batch(number, 10)), Appended::Unknown(_)));
        assert_eq!(journal.head(), Ok(Head::new(1, number - 1)));
        assert_eq!(relay.deliver_late(), [false]);

        relay.doom(&[Fate::Lingers]);
        assert!(matches!(journal.append(&batch(number, 20)), Appended::Unknown(_)));
        assert_eq!(relay.deliver_late(), [true]);
        assert_eq!(
            (journal.head(), journal.read(number)),
            (Ok(Head::new(1, number)), Ok(vec![batch(number, 20)]))
        );
    }
}

#[test]
fn an_engine_learns_by_reading_what_became_of_a_command() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let relay = Relay::to(&cluster);
    relay.doom(&[Fate::LosesReply]);
    let engine = open(relay.journal());
    assert_eq!((engine.leadership().leading, engine.leadership().epoch), (true, 1));

    relay.doom(&[Fate::Lingers]);
    assert!(matches!(engine.jobs().submit(job("a", 1, |_| {})), Err(Error::Journal(_))));
    assert_eq!(relay.deliver_late(), [false]);
    relay.doom(&[Fate::LosesReply]);
    assert_eq!(engine.jobs().submit(job("b", 1, |_| {})).unwrap().job_version, Some(0));
    relay.doom(&[]);
    assert_eq!(open(cluster.journal()).export(), engine.export());
}

#[test]
fn a_busy_fleet_stays_within_a_small_quota() {
    const QUOTA: usize = 10 << 20;
    let Some(cluster) = Cluster::start(1, &format!("--quota-backend-bytes {QUOTA}")) else { return };
    let (engine, journal) = (open(cluster.journal()), cluster.journal());
    let mut written = 0;
    for room in 1.. {
        let machines = (0..300).map(|it| fleetcore::Registration::new(format!("m{it}"), profile(room)));
        engine.machines().register_all(machines.collect()).unwrap();
        written += journal.read(journal.head().unwrap().number).unwrap()[0].bytes.len();
        if written > 3 * QUOTA / 2 {
            break;
        }
    }
    assert_eq!(open(journal).export(), engine.export());
}

/// Submits a large job until the journal has been trimmed twice, so that the first trim has ended.
fn churn(engine: &Engine, journal: &EtcdJournal) {
    for _ in 0..2 {
        let oldest = || journal.read(0).unwrap()[0].number;
        let first = oldest();
        for revision in (0..).take_while(|it| it % 4 != 0 || oldest() == first) {
            engine.jobs().submit(heavy(JOB, revision, 100_000)).unwrap();
        }
    }
}

#[test]
fn history_is_compacted_at_once_only_where_nobody_else_uses_etcd() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let key = json!({"key": BASE64_STANDARD.encode("/fleetcore/theirs")});
    let write = |verb| cluster.ask(0, verb, &key)["header"]["revision"].clone();
    let is_kept_by = |engine: Engine, revision: &serde_json::Value| {
        churn(&engine, &cluster.journal());
        let answer = cluster.ask(0, "kv/range", &json!({"key": key["key"], "revision": revision}));
        !answer.to_string().contains("has been compacted")
    };
    let revision = write("kv/put");
    assert!(is_kept_by(open(cluster.journal()), &revision), "they have a key");
    let engine = open(cluster.journal());
    write("kv/deleterange");
    assert!(is_kept_by(engine, &revision), "they have written");
    assert!(!is_kept_by(open(cluster.journal()), &revision), "they have gone");

    let (revision, mut settings) = (write("kv/put"), cluster.settings());
    settings.keep_history = seconds(0);
    assert!(!is_kept_by(open(EtcdJournal::new(settings).unwrap()), &revision), "it is old");
}

#[test]
fn a_shared_etcd_loses_its_history_before_it_fills() {
    const QUOTA: usize = 12 << 20;
    let Some(cluster) = Cluster::start(1, &format!("--quota-backend-bytes {QUOTA} --backend-batch-limit 1"))
    else {
        return;
    };
    let key = json!({"key": BASE64_STANDARD.encode("theirs")});
    let then = json!({"key": key["key"], "revision": cluster.ask(0, "kv/put", &key)["header"]["revision"]});
    let journal = cluster.journal();
    journal.claim().unwrap();
    for number in 1..=40 {
        assert_eq!(journal.append(&batch(number, QUOTA / 25)), Appended::Committed, "batch {number}");
        journal.trim(1, number).unwrap();
        let is_kept = !cluster.ask(0, "kv/range", &then).to_string().contains("has been compacted");
        assert!(is_kept || number > 6, "there was room at batch {number}");
    }
    assert_eq!(cluster.ask(0, "kv/range", &key)["count"], "1");
}

#[test]
fn a_leader_compacts_what_its_predecessor_marked() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let key = json!({"key": BASE64_STANDARD.encode("theirs")});
    let then = json!({"key": key["key"], "revision": cluster.ask(0, "kv/put", &key)["header"]["revision"]});
    // Each leader trims once, so none sees a mark of its own grow old.
    eventually("the history is compacted", || {
        let mut settings = cluster.settings();
        settings.keep_history = std::time::Duration::from_millis(100);
        let journal = EtcdJournal::new(settings).unwrap();
        let Head { epoch, number, .. } = journal.claim().unwrap();
        assert_eq!(journal.append(&Batch::new(epoch, number + 1, vec![0])), Appended::Committed);
        journal.trim(epoch, number + 1).unwrap();
        cluster.ask(0, "kv/range", &then).to_string().contains("has been compacted")
    });
}

#[test]
fn a_fleet_that_has_filled_etcd_goes_on_after_the_manuals_remedy() {
    let Some(cluster) = Cluster::start(1, &format!("--quota-backend-bytes {}", 8 << 20)) else { return };
    let mut settings = cluster.settings();
    settings.compact = false;
    let (engine, journal) = (open(EtcdJournal::new(settings).unwrap()), cluster.journal());
    let full = (0..).find_map(|it| engine.jobs().submit(heavy(JOB, it, 100_000)).err()).unwrap();
    assert!(full.to_string().contains("database space exceeded"), "{full}");

    let revision = &cluster.ask(0, "maintenance/status", &json!({}))["header"]["revision"];
    cluster.ask(0, "kv/compaction", &json!({"revision": revision, "physical": true}));
    cluster.ask(0, "maintenance/defragment", &json!({}));
    let mut alarm = cluster.ask(0, "maintenance/alarm", &json!({"action": "GET"}))["alarms"][0].clone();
    alarm["action"] = "DEACTIVATE".into();
    cluster.ask(0, "maintenance/alarm", &alarm);
    (0..10).for_each(|it| _ = engine.jobs().submit(heavy(JOB, it, 100_000)).unwrap());
    assert!(open(journal).export() == engine.export());
}

#[test]
fn a_full_etcd_is_still_trimmed() {
    let Some(cluster) = Cluster::start(1, "--quota-backend-bytes 1000000") else { return };
    let journal = cluster.journal();
    journal.claim().unwrap();
    (1..).find(|number| journal.append(&batch(*number, 100_000)) != Appended::Committed);
    journal.trim(1, 5).unwrap();
    assert_eq!(journal.read(0).unwrap()[0].number, 5);
}

#[test]
fn a_full_etcd_fails_commands_and_loses_none() {
    let Some(cluster) = Cluster::start(1, "--quota-backend-bytes 1000000") else { return };
    let engine = open(cluster.journal());
    let full =
        (0..).find_map(|it| engine.jobs().submit(job(&format!("{it:20000}"), 1, |_| {})).err()).unwrap();
    assert!(matches!(&full, Error::Journal(why) if why.contains("database space exceeded")), "{full}");
    assert!(engine.jobs().get(JOB).unwrap().version > 0);
    assert_eq!(open(cluster.journal()).export(), engine.export());
}

#[test]
fn fleets_keep_to_their_prefixes_and_foreign_keys_are_left_alone() {
    let Some(cluster) = Cluster::start(1, "") else { return };
    let under = |prefix: &str| {
        let mut settings = cluster.settings();
        settings.prefix = prefix.into();
        EtcdJournal::new(settings).unwrap()
    };
    let (one, two) = (open(under("/shop")), open(under("/shop \"é\"")));
    assert!(one.leadership().leading && two.leadership().leading && one.fleet_id() != two.fleet_id());

    for (prefix, key, value, cause) in [
        ("/a", "epoch", "7", "was not written by fleetcore"),
        ("/b", "head", "tail", "was not written by fleetcore"),
        ("/c", "epoch", "fleetcore journal, format 2", "from a newer fleetcore"),
    ] {
        let [key, value] = [&format!("{prefix}/state/{key}"), value].map(|it| BASE64_STANDARD.encode(it));
        let written = cluster.ask(0, "kv/put", &json!({"key": key, "value": value}));
        let error = refusal(Engine::builder().journal(under(prefix)).open());
        assert!(error.contains(cause) && error.contains(prefix), "{error}");
        let after = cluster.ask(0, "kv/range", &json!({"key": key}));
        assert_eq!(after["header"]["revision"], written["header"]["revision"]);
    }
}

#[test]
fn tls_checks_both_sides() {
    let Some(cluster) = Cluster::with_tls() else { return };
    let open = |authority: &str, client: Option<&str>| {
        let file = |ending| client.map(|name| cluster.file(&format!("{name}.{ending}")));
        let etcd = json!({
            "endpoints": cluster.endpoints,
            "ca_file": cluster.file(authority),
            "certificate_file": file("crt"),
            "key_file": file("key"),
        });
        let config = json!({"journal": "etcd", "etcd": etcd, "leadership": {"lease_ms": 600_000}});
        config.to_string().parse::<Config>()?.builder()?.open()
    };
    open("ca.crt", Some("client")).unwrap().jobs().submit(job("a", 1, |_| {})).unwrap();
    open("ca.crt", Some("client")).unwrap().jobs().stop(JOB).unwrap();
    assert!(refusal(open("other-ca.crt", Some("client"))).contains("UnknownIssuer"));
    for client in [None, Some("stranger")] {
        assert!(
            matches!(open("ca.crt", client), Err(Error::Journal(why)) if why.contains(&cluster.endpoints[0]))
        );
    }
}

#[test]
fn wrong_settings_are_refused_without_contact() {
    let https = ["https://127.0.0.1:1"];
    for (etcd, cause) in [
        (json!({}), "endpoints must have from 1"),
        (json!({"endpoints": ["127.0.0.1:1"]}), "endpoints[0] is not a URL"),
        (json!({"endpoints": ["http://me:hunter2@127.0.0.1:1"]}), "endpoints[0] is not a URL"),
        (json!({"endpoints": ["http://127.0.0.1:1/v3"]}), "endpoints[0] is not a URL"),
        (json!({"endpoints": ["http://127.0.0.1:99999"]}), "endpoints[0] is not a URL"),
        (json!({"endpoints": ["http://127.0.0.1:1", https[0]]}), "all http or all https"),
        (json!({"endpoints": ["http://127.0.0.1:1"], "ca_file": "x"}), "need https endpoints"),
        (json!({"endpoints": https, "ca_file": "no/such/file"}), "ca_file: cannot read"),
        (json!({"endpoints": https, "ca_file": "/dev/zero"}), "larger than the limit of 4 MiB"),
        (json!({"endpoints": https, "prefix": ""}), "prefix must have"),
        (json!({"endpoints": https, "request_timeout_ms": 0}), "request_timeout must be"),
        (json!({"endpoint": https}), "etcd.endpoint: unknown field"),
        (json!(null), "the etcd journal needs etcd.endpoints"),
    ] {
        let config = json!({"journal": "etcd", "etcd": etcd}).to_string().parse::<Config>();
        let error = refusal(config.and_then(Config::builder));
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    assert!(EtcdJournal::new(EtcdSettings::new(["http://[::1]:1/"])).is_ok());
    assert!(refusal(r#"{"etcd": {}}"#.parse::<Config>()).contains("the section etcd is unused"));
}

/// A call to a port has the host's signal mask, so its handlers interrupt the journal's reads and writes.
#[test]
#[allow(unsafe_code)]
fn a_signal_handler_fails_no_request() {
    extern "C" fn handler(_: libc::c_int) {}
    crate::process::alone(|| {
        let Some(cluster) = Cluster::with_tls() else { return };
        let journal = cluster.journal();
        // SAFETY: all zeroes is a valid action, and the handler does nothing.
        unsafe {
            let action =
                libc::sigaction { sa_sigaction: handler as *const () as usize, ..std::mem::zeroed() };
            libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
        }
        let writer = std::thread::spawn(move || {
            journal.claim().unwrap();
            (1..=20)
                .for_each(|number| assert_eq!(journal.append(&batch(number, 50_000)), Appended::Committed));
        });
        while !writer.is_finished() {
            // SAFETY: the thread has not been joined.
            unsafe { libc::pthread_kill(writer.as_pthread_t(), libc::SIGUSR1) };
            std::thread::park_timeout(std::time::Duration::from_micros(200));
        }
        writer.join().unwrap();
    });
}
