//! A host that keeps the machines' records itself, and says again and again what it wants.

use fleetcore::*;

use super::rig::*;

fn ids(rig: &Rig, edit: impl FnOnce(&mut Filter)) -> Vec<String> {
    let mut filter = Filter::all();
    edit(&mut filter);
    rig.engine.machines().list(filter).unwrap().items.iter().map(|it| it.id.to_string()).collect()
}

fn correction(constraints: Option<&str>, group: Option<&str>) -> Correction {
    let mut it = Correction::default();
    (it.constraints, it.groups) =
        (constraints.map(|it| it.parse().unwrap()), group.map(|it| vec![it.into()]));
    it
}

#[test]
fn machines_are_ensured_and_removed_any_number_of_times() {
    let rig = Rig::new();
    let provisioner = rig.engine.provisioner();
    assert_eq!(provisioner.ensure(numbered(1)).unwrap(), [Ok(true)]);
    rig.advance(0);
    let answers =
        provisioner.ensure([spec("0", "cores=64"), spec("", ""), spec("1", ""), spec("1", "")]).unwrap();
    assert_eq!(
        Vec::from_iter(answers.into_iter().map(|it| it.ok())),
        [Some(false), None, Some(true), Some(false)]
    );
    rig.advance(0);
    assert_eq!((rig.count("start"), rig.get("0").constraints.cores()), (2, None));
    let index = rig.machine("1").unwrap().modify_index;
    assert_eq!(provisioner.ensure(numbered(2)).unwrap(), [Ok(false), Ok(false)]);
    assert_eq!(rig.machine("1").unwrap().modify_index, index);

    assert_eq!(provisioner.ensure_removed(["absent", "0", "0"]).unwrap(), [Ok(false), Ok(true), Ok(false)]);
    // It cannot come back before it has gone.
    assert!(provisioner.ensure(numbered(1)).unwrap()[0].is_err());
    rig.advance(0);
    assert_eq!(provisioner.ensure_removed(["0"]).unwrap(), [Ok(false)]);
    assert_eq!(rig.running(), [rig.instance("1")]);
    assert_eq!(provisioner.ensure(numbered(2)).unwrap(), [Ok(true), Ok(false)]);
}

#[test]
fn a_machine_is_corrected_and_retried_until_it_has_an_instance() {
    let rig = Rig::with(|it| it.cloud.instance_types = vec![InstanceType::new("small", 2, 4096, 1)]);
    rig.add([spec("0", "cores=64").group("fornts"), spec("1", "").group("backs")]);
    assert_eq!(ids(&rig, |it| it.provisioning = Some(MachineStatus::Error)), ["0"]);
    rig.engine.provisioner().correct("0", correction(Some("cores=2"), None)).unwrap();
    rig.engine.provisioner().correct("0", correction(None, Some("fronts"))).unwrap();
    let rig = rig.reopen();
    rig.advance(0);
    assert_eq!((rig.get("0").status, rig.count("start")), (MachineStatus::Error, 1));

    rig.engine.provisioner().retry("0").unwrap();
    rig.advance(60);
    assert_eq!(rig.log().starts[1].constraints.cores(), Some(2));
    assert_eq!(ids(&rig, |it| it.group = Some("fronts".into())), ["0"]);
    assert_eq!(ids(&rig, |it| it.provisioning = Some(MachineStatus::Error)), [""; 0]);
    let late = rig.engine.provisioner().correct("0", correction(Some("cores=1"), None));
    assert_eq!(late, Err(Error::Conflict("machine 0 has its instance, and cannot be corrected".into())));
}

#[test]
fn a_launch_in_doubt_is_not_corrected() {
    let rig = Rig::with(|it| it.settings.retries = 1);
    rig.cloud.lose_reply();
    rig.add(numbered(1));
    let refusal = rig.engine.provisioner().correct("0", correction(Some("mem=1G"), None)).unwrap_err();
    assert_eq!(refusal.to_string(), "machine 0 has a launch under way or in doubt, and cannot be corrected");
}

#[test]
fn labels_and_the_modification_status_are_kept() {
    let rig = Rig::new();
    rig.add([edited(spec("0", ""), |it| it.labels = [("row".into(), "7".into())].into()), spec("1", "")]);
    assert_eq!(rig.get("0").modification, ModificationStatus::Idle);
    rig.engine.provisioner().set_modification("0", ModificationStatus::Error, "no such profile").unwrap();
    let rig = rig.reopen();
    let it = rig.get("0");
    assert_eq!((it.modification, &*it.modification_message), (ModificationStatus::Error, "no such profile"));
    assert_eq!(ids(&rig, |it| it.labels = [("row".into(), "7".into())].into()), ["0"]);
    assert!(!rig.log().starts[0].tags.contains_key("row"));
}
