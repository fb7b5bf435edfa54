use serde_json::json;

use super::{Actor, Change, Place, TABLE};
use crate::model::job::{Job, forcing_fields, immutable_fields};

/// A valid job with every place.
fn plain() -> Job {
    let check = json!({"Type": "tcp", "Interval": 1_000_000_000, "Timeout": 1_000_000_000});
    let job = json!({"ID": "shop", "TaskGroups": [{
        "Name": "web",
        "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
        "Services": [{"Name": "front", "PortLabel": "http", "Checks": [check]}],
        "Tasks": [{"Name": "app", "Driver": "docker"}],
    }]});
    serde_json::from_value(job).unwrap()
}

fn with(place: Place, key: &str) -> Job {
    let mut job = plain();
    let group = &mut job.groups[0];
    let extra = match place {
        Place::Job => &mut job.extra,
        Place::Group => &mut group.extra,
        Place::Task => &mut group.tasks[0].extra,
        Place::Resources => &mut group.tasks[0].resources.extra,
        Place::Network => &mut group.networks[0].extra,
        Place::Port => &mut group.networks[0].dynamic_ports[0].extra,
        Place::Service => &mut group.services[0].extra,
        Place::Check => &mut group.services[0].checks[0].extra,
    };
    let value = match key {
        "Templates" => json!([{"DestPath": "a", "EmbeddedTmpl": "b"}]),
        "Artifacts" => json!([{"GetterSource": "https://example.com/a"}]),
        "LogConfig" => json!({"MaxFiles": 3}),
        _ => json!({"Env": true}),
    };
    extra.insert(key.into(), value);
    job
}

fn change_to(new: &Job) -> Change {
    let old = plain();
    if !forcing_fields((&old, &old.groups[0]), (new, &new.groups[0])).is_empty() {
        Change::Replace
    } else if !immutable_fields(&old.groups[0], &new.groups[0]).is_empty() {
        Change::ReplaceIfImmutable
    } else {
        Change::InPlace
    }
}

#[test]
fn validation_and_updates_do_what_each_row_says() {
    for row in TABLE {
        let job = with(row.place, row.key);
        assert_eq!(change_to(&job), row.change, "{row:?}");
        if row.actor != Actor::Engine && !["Volumes", "VolumeMounts", "DispatchPayload"].contains(&row.key) {
            assert_eq!(job.validate().is_err(), matches!(row.actor, Actor::Refused(_)), "{row:?}");
        }
        let is_warned_of =
            job.warnings().iter().any(|it| it.path.ends_with(row.key) && it.message.contains("no effect"));
        assert_eq!(is_warned_of, matches!(row.actor, Actor::NoEffect(_)), "{row:?}");
        assert_eq!(row.place.rows().filter(|other| other.key == row.key).count(), 1, "{row:?}");
    }
}

#[test]
fn a_key_without_a_row_replaces_where_it_may_matter_to_a_task() {
    for place in [Place::Group, Place::Task, Place::Resources, Place::Network, Place::Port] {
        assert_eq!(change_to(&with(place, "Own")), Change::Replace, "{place:?}");
    }
    assert_eq!(change_to(&with(Place::Check, "Own")), Change::ReplaceIfImmutable);
    assert_eq!(change_to(&with(Place::Service, "Own")), Change::InPlace);
    assert_eq!(change_to(&with(Place::Job, "Own")), Change::InPlace);
}
