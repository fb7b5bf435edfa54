use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use fleetcore::providers::{AwsCredentials, CredentialProvider};
use fleetcore::{Engine, MachineSpec, MachineStatus, PortError, Timestamp};
use serde_json::json;

use super::engine::provisioning;
use super::fake::{Fake, Fault, refusal};
use super::*;

type Answer = Result<AwsCredentials, PortError>;

/// Gives each answer once, and panics if it is asked for more.
struct Script(Mutex<VecDeque<Answer>>);

impl CredentialProvider for Script {
    fn credentials(&self, _: &dyn Call) -> Answer {
        self.0.lock().unwrap().pop_front().expect("credentials were asked for too often")
    }
}

fn with_callback<const N: usize>(fake: &Fake, answers: [Answer; N]) -> Ec2Broker {
    let settings = fake.settings(json!({"credentials": "callback"})).unwrap();
    Ec2Broker::with_provider(settings, Arc::new(Script(Mutex::new(answers.into())))).unwrap()
}

fn temporary(id: &str, minutes: u64) -> Answer {
    let mut keys = AwsCredentials::new(id, "SECRET");
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    keys.expires_at = Some(Timestamp::from_unix_nanos(0) + now + Duration::from_secs(minutes * 60));
    keys.session_token = format!("token of {id}").replace(' ', "-");
    Ok(keys)
}

fn tokens(fake: &Fake) -> Vec<String> {
    fake.cloud()
        .requests
        .iter()
        .map(|request| request["x-amz-security-token"].replace("token-of-", ""))
        .collect()
}

#[test]
fn a_callback_is_asked_again_shortly_before_expiry_and_may_fail_until_then() {
    let fake = Fake::start();
    let broker =
        with_callback(&fake, [temporary("A", 4), Err(PortError::Failed("busy".into())), temporary("B", 60)]);
    for _ in 0..4 {
        broker.zones(&call()).unwrap();
    }
    assert_eq!(tokens(&fake), ["A", "A", "B", "B"]);
}

#[test]
fn refused_credentials_are_replaced_once_within_the_call() {
    let fake = Fake::start();
    fake.cloud().key_id = Some("B");
    let broker = with_callback(&fake, [temporary("A", 60), temporary("B", 60), temporary("C", 60)]);
    assert_eq!(start(&broker, &launch("f", "t1", "")).unwrap().id, "i-0");
    fake.cloud().key_id = Some("D");
    assert_eq!(class(&broker.zones(&call()).unwrap_err()), "invalid_credential");
    assert_eq!(tokens(&fake), ["A", "A", "B", "B", "C"]);
}

#[test]
fn a_launch_blames_the_credentials_only_if_a_plain_request_is_refused_too() {
    let fake = Fake::start();
    let broker = fake.broker(json!({}));
    fake.cloud().key_id = Some("OTHER");
    let attempt = || class(&start(&broker, &launch("f", "t1", "")).unwrap_err());
    assert_eq!(attempt(), "invalid_credential");
    fake.next("DescribeAvailabilityZones", Fault::LoseAnswer);
    assert_eq!(attempt(), "zone_independent");
}

#[test]
fn a_session_that_has_expired_is_an_invalid_credential() {
    let fake = Fake::start();
    let keys = json!({"access_key_id": "ID", "secret_access_key": "SECRET", "session_token": "old"});
    fake.next("RunInstances", refusal(400, "RequestExpired", ""));
    let broker = fake.broker(json!({"credentials": {"keys": keys}}));
    assert_eq!(class(&start(&broker, &launch("f", "t1", "")).unwrap_err()), "invalid_credential");
}

#[test]
fn requests_are_dated_by_the_endpoints_clock_once_it_has_refused_the_hosts() {
    let fake = Fake::start();
    let broker = fake.broker(json!({}));
    for minutes in [20, -90, 0] {
        fake.cloud().minutes_ahead = minutes;
        fake.cloud().requests.clear();
        start(&broker, &launch("f", "t1", "")).unwrap();
        broker.zones(&call()).unwrap();
        assert_eq!(fake.cloud().requests.len(), 3, "only the first is refused");
    }
    fake.cloud().minutes_ahead = 20;
    fake.cloud().key_id = Some("OTHER");
    assert_eq!(class(&broker.zones(&call()).unwrap_err()), "invalid_credential");
}

#[test]
fn without_usable_credentials_nothing_is_sent() {
    let fake = Fake::start();
    let answers = [
        Err(PortError::Failed("busy".into())),
        Err(PortError::Rejected("revoked".into())),
        temporary("A\n", 60),
    ];
    let broker = with_callback(&fake, answers);
    let classes = [(); 3].map(|()| class(&start(&broker, &launch("f", "t1", "")).unwrap_err()));
    assert_eq!(classes, ["throttled", "invalid_credential", "invalid_credential"]);
    assert!(fake.cloud().requests.is_empty());
}

#[test]
fn a_file_is_read_again_when_its_key_is_refused() {
    let (fake, file) = (Fake::start(), tempfile::NamedTempFile::new().unwrap());
    let write =
        |id| std::fs::write(&file, format!("[ci]\naws_access_key_id={id}\naws_secret_access_key=s")).unwrap();
    write("OLD");
    let broker = fake.broker(json!({"credentials": {"file": {"path": file.path(), "profile": "ci"}}}));
    fake.cloud().key_id = Some("NEW");
    assert_eq!(class(&broker.zones(&call()).unwrap_err()), "invalid_credential");
    write("NEW");
    assert_eq!(broker.zones(&call()).unwrap().len(), 2);
}

#[test]
fn secrets_reach_neither_errors_nor_debug_output() {
    let fake = Fake::start();
    let keys = json!({"access_key_id": "ID", "secret_access_key": "hush-1", "session_token": "hush-2"});
    let settings = fake.settings(json!({"credentials": {"keys": keys}, "user_data": "hush-3"})).unwrap();
    let broker = Ec2Broker::new(settings.clone()).unwrap();
    assert!(!format!("{settings:?} {broker:?}").contains("hush"));
    fake.next("RunInstances", refusal(403, "SignatureDoesNotMatch", "hush-2\nhush-1 aHVzaC0z"));
    let error = start(&broker, &launch("f", "t1", "")).unwrap_err();
    assert_eq!(error.to_string(), "RunInstances: SignatureDoesNotMatch: [hidden] [hidden] [hidden]");
}

/// Gives keys that are at their end, so that it is asked for every request.
#[derive(Default)]
struct Vault {
    is_down: AtomicBool,
}

impl CredentialProvider for Vault {
    fn credentials(&self, _: &dyn Call) -> Answer {
        match self.is_down.load(Ordering::SeqCst) {
            true => Err(PortError::Failed("sealed".into())),
            false => temporary("A", 0),
        }
    }
}

#[test]
fn launches_wait_out_an_outage_of_the_callback_and_one_in_doubt_keeps_its_instance() {
    let (fake, vault) = (Fake::start(), Arc::new(Vault::default()));
    let settings = fake.settings(json!({"credentials": "callback"})).unwrap();
    let broker = Ec2Broker::with_provider(settings, vault.clone()).unwrap();
    let engine = Engine::builder().manual_clock().broker(broker).open().unwrap();
    fake.cloud().outage = Some("DescribeInstances");
    fake.next("RunInstances", Fault::LoseAnswer);
    engine.provisioner().add([MachineSpec::new("doubted")]).unwrap();
    engine.advance(Duration::ZERO).unwrap();

    vault.is_down.store(true, Ordering::SeqCst);
    engine.advance(Duration::from_secs(600)).unwrap();
    engine.provisioner().add([MachineSpec::new("new")]).unwrap();
    engine.advance(Duration::from_secs(3 * 3600)).unwrap();
    let ids = ["doubted", "new"];
    for id in ids {
        let message = provisioning(&engine, id).unwrap().message;
        assert_eq!(message, "waiting for the provider: getting AWS credentials: sealed");
    }

    vault.is_down.store(false, Ordering::SeqCst);
    fake.cloud().outage = None;
    engine.advance(Duration::from_secs(300)).unwrap();
    assert_eq!(ids.map(|id| provisioning(&engine, id).unwrap().instance.unwrap().id.clone()), ["i-0", "i-1"]);
    assert_eq!(Vec::from_iter(fake.cloud().instances.iter().map(|it| it.state)), ["running"; 2]);
}

#[test]
fn a_refused_key_suspends_the_provisioner_and_a_wrong_clock_does_not() {
    let fake = Fake::start();
    let engine = Engine::builder().manual_clock().broker(fake.broker(json!({}))).open().unwrap();
    let add = |id| {
        engine.provisioner().add([MachineSpec::new(id)]).unwrap();
        engine.advance(Duration::ZERO).unwrap();
    };
    add("a");
    fake.cloud().minutes_ahead = 20;
    add("b");
    assert!(provisioning(&engine, "b").unwrap().instance.is_some());

    fake.cloud().key_id = Some("OTHER");
    add("c");
    fake.cloud().requests.clear();
    engine.advance(Duration::from_secs(3 * 3600)).unwrap();
    assert!(fake.cloud().requests.is_empty());
    assert_eq!(provisioning(&engine, "c").unwrap().status, MachineStatus::Pending);

    fake.cloud().key_id = None;
    engine.provisioner().resume().unwrap();
    engine.advance(Duration::ZERO).unwrap();
    assert!(provisioning(&engine, "c").unwrap().instance.is_some());
}

#[test]
fn a_session_is_not_blamed_for_a_request_that_expired_by_a_wrong_clock() {
    let fake = Fake::start();
    fake.cloud().minutes_ahead = 20;
    fake.next("RunInstances", refusal(400, "RequestExpired", "Request has expired."));
    let broker = with_callback(&fake, [temporary("A", 60)]);
    assert_eq!(start(&broker, &launch("f", "t1", "")).unwrap().id, "i-0");
}
