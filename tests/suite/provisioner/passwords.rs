//! How long a machine's password is kept.

use std::sync::Arc;

use fleetcore::providers::SimulatedBroker;
use fleetcore::{BrokerError, Call, Catalog, Credentials, Engine, Journal, Launch, PortError};

use super::rig::{Rig, edited, numbered, spec};

fn is_exported(engine: &Engine, credentials: &Credentials) -> bool {
    engine.export().unwrap().contains(&credentials.password)
}

/// Whether any batch has the password of the launch with this number.
fn is_journalled(rig: &Rig, launch: usize) -> bool {
    let password = rig.log().starts[launch].credentials.password.clone();
    let mut from = 1;
    while let batches @ [.., last] = &rig.journal.read(from).unwrap()[..] {
        if batches.iter().any(|batch| String::from_utf8_lossy(&batch.bytes).contains(&password)) {
            return true;
        }
        from = last.number + 1;
    }
    false
}

fn given() -> Credentials {
    let mut credentials = Credentials::default();
    (credentials.password, credentials.nonce) = ("open-sesame".into(), "once".into());
    credentials
}

#[test]
fn a_password_is_kept_for_a_repeated_launch_and_then_only_as_a_hash() {
    let rig = Rig::with(|it| it.settings.retries = 1);
    rig.on_start(|_, _| Some(Err(BrokerError::Unknown("timed out".into()))));
    rig.add(numbered(1));
    let credentials = rig.log().starts[0].credentials.clone();
    assert!(is_exported(&rig.engine, &credentials));
    assert_eq!(rig.engine.provisioner().authenticate("0", &credentials), Ok(true));

    rig.on_start(|_, _| None);
    let rig = rig.reopen();
    rig.advance(120);
    assert_eq!(rig.log().starts[1].credentials, credentials);
    let rig = rig.reopen();
    assert!(!is_exported(&rig.engine, &credentials));
    let [mut other_nonce, mut empty] = [credentials.clone(), credentials.clone()];
    other_nonce.nonce.pop();
    empty.password.clear();
    let accepted =
        [credentials, other_nonce, empty].map(|it| rig.engine.provisioner().authenticate("0", &it));
    assert_eq!(accepted, [Ok(true), Ok(false), Ok(false)]);
}

#[test]
fn a_quiet_fleets_journal_is_rid_of_a_spent_password_after_an_hour_even_if_it_is_reopened() {
    let rig = Rig::new();
    rig.add([spec("0", "")]);
    rig.advance(30 * 60);
    rig.add([spec("1", "")]);
    let rig = rig.reopen();
    rig.advance(29 * 60);
    assert_eq!([0, 1].map(|launch| is_journalled(&rig, launch)), [true, true]);
    rig.advance(61);
    assert_eq!([0, 1].map(|launch| is_journalled(&rig, launch)), [false, false]);

    let head = rig.journal.head().unwrap();
    rig.advance(2 * 60 * 60);
    assert_eq!(rig.journal.head().unwrap(), head);
    let credentials = rig.log().starts[0].credentials.clone();
    assert_eq!(rig.reopen().engine.provisioner().authenticate("0", &credentials), Ok(true));
}

#[test]
fn the_journal_is_rid_of_the_password_of_a_machine_that_was_removed_before_its_launch_worked() {
    let rig = Rig::with(|it| it.settings.retries = 1);
    rig.on_start(|_, _| Some(Err(BrokerError::ZoneIndependent("no".into()))));
    rig.add(numbered(1));
    rig.remove("0");
    assert!(is_journalled(&rig, 0));
    rig.advance(60 * 60);
    assert!(!is_journalled(&rig, 0));
}

#[test]
fn a_machine_in_error_keeps_only_a_password_that_its_retry_will_use() {
    let rig = Rig::new();
    rig.on_start(|_, _| Some(Err(BrokerError::Rejected("no".into()))));
    rig.add([spec("made", "")]);
    rig.add([edited(spec("given", ""), |it| it.credentials = Some(given()))]);
    let first = rig.log().starts[0].credentials.clone();
    assert_eq!([&first, &given()].map(|it| is_exported(&rig.engine, it)), [false, true]);

    rig.on_start(|_, _| None);
    for id in ["made", "given"] {
        rig.engine.provisioner().retry(id).unwrap();
        rig.advance(61);
    }
    let [second, repeated] = [2, 3].map(|at| rig.log().starts[at].credentials.clone());
    assert_eq!((&repeated, is_exported(&rig.engine, &repeated)), (&given(), false));
    let accepted = [first, second].map(|it| rig.engine.provisioner().authenticate("made", &it));
    assert_eq!(accepted, [Ok(false), Ok(true)]);
}

#[test]
fn a_spent_password_that_was_stored_in_the_clear_is_hashed_as_it_is_read() {
    let rig = Rig::new();
    rig.add([edited(spec("0", ""), |it| it.credentials = Some(given()))]);
    let mut document: serde_json::Value = serde_json::from_str(&rig.engine.export().unwrap()).unwrap();
    let records = document["records"].as_array_mut().unwrap();
    let provision = &mut records.iter_mut().find_map(|it| it.get_mut("machine")).unwrap()["provision"];
    provision.as_object_mut().unwrap().remove("password_hash").unwrap();
    provision["credentials"]["password"] = given().password.into();

    let builder = || Engine::builder().manual_clock().import(document.to_string());
    assert!(!is_exported(&builder().open().unwrap(), &given()));
    let engine = builder().broker(SimulatedBroker::default()).open().unwrap();
    assert_eq!(engine.provisioner().authenticate("0", &given()), Ok(true));
}

#[test]
fn a_catalog_supplies_the_credentials_that_a_spec_lacks() {
    struct Vault;
    impl Catalog for Vault {
        fn credentials(&self, _: &dyn Call, draft: &Launch) -> Result<Option<Credentials>, PortError> {
            match draft.machine.as_str() {
                "known" => Ok(Some(given())),
                "unknown" => Ok(None),
                _ => Err(PortError::Rejected("not in the vault".into())),
            }
        }
    }
    let rig = Rig::with(|it| it.catalog = Some(Arc::new(|builder| builder.catalog(Vault))));
    let own = edited(spec("own", ""), |it| it.credentials = Some(given()));
    rig.add([spec("known", ""), spec("unknown", ""), own, spec("refused", "")]);
    let accepted = ["known", "unknown", "own"].map(|id| rig.engine.provisioner().authenticate(id, &given()));
    assert_eq!(accepted, [Ok(true), Ok(false), Ok(true)]);
    assert!(rig.get("refused").message.ends_with("not in the vault"), "{:?}", rig.get("refused"));
    assert_eq!(rig.count("start"), 3);
}
