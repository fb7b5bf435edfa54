//! Reading and validating job files.

#[cfg(feature = "hcl")]
mod delivery;
#[cfg(feature = "hcl")]
mod expressions;
#[cfg(feature = "hcl")]
mod hcl;
#[cfg(feature = "hcl")]
mod job_types;
#[cfg(feature = "hcl")]
mod limits;
#[cfg(feature = "hcl")]
mod task_blocks;
mod validation;

use std::time::Duration;

use fleetcore::job::{Group, Task};
use fleetcore::jobspec::Reader;
use fleetcore::providers::files;
use fleetcore::{Job, Problems};
use serde_json::{Value, json};

const SHOP_JSON: &str = include_str!("../jobs/shop.json");
#[cfg(feature = "hcl")]
const SHOP_HCL: &str = include_str!("../jobs/shop.nomad.hcl");

fn printed(reader: &Reader, text: &str) -> Result<Value, Problems> {
    let document: Value = serde_json::from_str(&reader.read(text)?.to_json()).unwrap();
    Ok(document["Job"].clone())
}

#[track_caller]
fn complaint(text: impl AsRef<[u8]>) -> String {
    Job::parse(text).unwrap_err().to_string()
}

#[test]
fn settings_are_inherited_attribute_by_attribute() {
    let job = Job::parse(SHOP_JSON).unwrap();
    let (front, mailer) = (job.group("front").unwrap(), job.group("mailer").unwrap());
    assert_eq!((front.update.max_parallel, front.update.canary, front.update.auto_promote), (2, 1, true));
    assert_eq!((mailer.update.max_parallel, mailer.update.min_healthy_time), (1, Duration::from_secs(90)));
    assert_eq!(front.update.healthy_deadline, Duration::from_secs(300));
    let restart = &front.tasks[0].restart;
    assert_eq!((restart.attempts, restart.delay.as_secs(), restart.interval.as_secs()), (5, 1, 1800));
    let service = &front.services[0];
    assert_eq!((service.name.as_str(), service.address_mode.as_str()), ("shop-front", "auto"));
    assert_eq!(service.checks[0].on_update.as_str(), "ignore_warnings");
    let resources = &mailer.tasks[0].resources;
    assert_eq!((resources.cpu_mhz, resources.cores, resources.memory_mib), (0, 2, 300));
}

#[test]
fn an_explicit_zero_or_false_overrides_the_job() {
    let with = |update: Value| {
        let group = json!({"Name": "g", "Update": update, "Tasks": [{"Name": "t", "Driver": "d"}]});
        json!({"ID": "j", "Update": {"Canary": 1, "AutoPromote": true}, "TaskGroups": [group]}).to_string()
    };
    assert!(complaint(with(json!({"Canary": 0}))).contains("Auto Promote requires a Canary count"));
    let job = Job::parse(with(json!({"Canary": 0, "AutoPromote": false}))).unwrap();
    assert_eq!((job.groups[0].update.canary, job.groups[0].update.auto_promote), (0, false));
}

#[test]
fn a_job_reads_back_from_its_own_json() {
    let mut opaque = Job::new("opaque", [Group::new("g", 2, [])]);
    opaque.payload = "not base64: {\n".into();
    let built = Job::new("built", [Group::new("g", 0, [Task::new("t", "mine")])]);
    for job in [Job::parse(SHOP_JSON).unwrap(), opaque, built] {
        assert_eq!(Job::parse(serde_json::to_string(&job).unwrap()).unwrap(), job);
    }
}

#[test]
fn json_may_be_bare_in_any_case_with_nulls_strings_and_a_servers_fields() {
    let group = json!({"name": "g", "Count": "2", "Update": null, "ShutdownDelay": "5s", "Networks": [],
        "Tasks": [{"Name": "t", "Driver": "d", "Leader": "true", "Templates": null, "Kind": ""}]});
    let text = json!({"id": "j", "Version": 7, "Stop": false, "VaultToken": "s3cret", "TaskGroups": [group]});
    let mut expected = Job::new("j", [Group::new("g", 2, [Task::new("t", "d")])]);
    expected.groups[0].shutdown_delay = Duration::from_secs(5);
    expected.groups[0].tasks[0].leader = true;
    assert_eq!(Job::parse(text.to_string()).unwrap(), expected);
    assert_eq!(Job::parse(json!({"Job": text, "EnforceIndex": false}).to_string()).unwrap(), expected);
    assert!(!Reader::new().read(text.to_string()).unwrap().to_json().contains("s3cret"));
}

#[test]
fn reading_does_not_validate() {
    let text = r#"{"Type": "batch", "TaskGroups": [{"Count": -1, "Update": {"HealthCheck": "vibes"}}]}"#;
    let job = printed(&Reader::new(), text).unwrap();
    let group = &job["TaskGroups"][0];
    assert_eq!(
        (&job["Type"], &job["Priority"], &group["Count"]),
        (&json!("batch"), &Value::Null, &json!(-1))
    );
    assert_eq!(group["Update"]["HealthCheck"], "vibes");
}

#[test]
fn bad_json_gets_its_line_column_and_cause() {
    for (text, expected) in [
        ("{\n \"é\": 1,\n}", "3:1: invalid JSON: trailing comma"),
        ("{\"ID\": \"é\", \"Priorty\": 1}", "1:13: unknown field \"Priorty\"; did you mean \"Priority\"?"),
        ("{\"ID\": \"a\",\n\"ID\": \"b\"}", "2:1: \"ID\" is set twice"),
        ("{\"Priority\": 1.5}", "1:2: Priority: expected a whole number that fits in 64 bits"),
        ("{\"TaskGroups\": {}}", "1:2: TaskGroups: expected a list of objects, found a map"),
        ("{\"TaskGroups\": [null]}", "1:17: expected an object"),
        ("{\"Job\": null}", "1:1: \"Job\" is null"),
        ("{ // mine\n}", "1:3: invalid JSON: it cannot hold comments"),
        ("[]", "1:1: invalid JSON: expected an object"),
    ] {
        assert_eq!(complaint(text), expected);
    }
    assert_eq!(complaint(b"{\n\"caf\xe9\""), "2:5: byte 0xe9 is not UTF-8: save the file as UTF-8 text");
    for (bytes, cause) in [
        (&b"\xef\xbb\xbf{\xe9 "[..], "1:2: byte 0xe9 is not UTF-8"),
        (b"\xef\xbb", "1:1: byte 0xef is not UTF-8"),
        (b"\xef\xbb{", "1:1: byte 0xef is not UTF-8"),
        (b"\xff", "1:1: byte 0xff is not UTF-8"),
        (b"\xfe{", "1:1: byte 0xfe is not UTF-8"),
        (b"\xff\xfe{\0}", "1:2: this is not valid UTF-16"),
        (b"{\0}\0", "1:2: found a NUL byte"),
    ] {
        assert_eq!(complaint(bytes), format!("{cause}: save the file as UTF-8 text"));
    }
}

#[test]
fn marks_and_line_ends_change_nothing() {
    let job = Job::parse(SHOP_JSON).unwrap();
    let marked = format!("\u{feff}{}", SHOP_JSON.replace("\n  ", "\r\n\t"));
    assert_eq!(Job::parse(&marked).unwrap(), job);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(Job::parse(marked.encode_utf16().flat_map(unit).collect::<Vec<_>>()).unwrap(), job);
    }
}

#[cfg(not(feature = "hcl"))]
#[test]
fn hcl_without_its_feature_says_so() {
    assert!(complaint("job \"a\" {}").contains("built without the `hcl` feature"));
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.json");
    let failure = || files::read_job(Reader::new(), &path).unwrap_err().to_string();
    assert!(failure().starts_with(&format!("{}: No such file", path.display())));
    std::fs::File::create(&path).unwrap().set_len(1 << 30).unwrap();
    assert_eq!(failure(), format!("{}: the file is larger than the limit of 4 MiB", path.display()));
    std::fs::write(&path, "{\n\"Id\": []}").unwrap();
    assert_eq!(failure(), format!("{}:2:1: ID: expected a string, found a list", path.display()));
}

#[test]
fn a_confined_source_reads_nothing_outside_its_folder() {
    let outer = tempfile::tempdir().unwrap();
    let (folder, secret) = (outer.path().join("jobs"), outer.path().join("secret"));
    std::fs::create_dir_all(folder.join("sub")).unwrap();
    std::fs::write(folder.join("motd"), "hello").unwrap();
    std::fs::write(&secret, "no").unwrap();
    for (link, target) in [("in", "motd"), ("out", "../secret"), ("up", ".."), ("dangling", "../absent")] {
        std::os::unix::fs::symlink(target, folder.join(link)).unwrap();
    }
    let read = files::confined_to(&folder);
    for path in ["motd", "./motd", "sub/../motd", "in"] {
        assert_eq!(read(path).unwrap(), b"hello");
    }
    for path in ["../secret", "../absent", "out", "up/secret", "dangling", secret.to_str().unwrap()] {
        assert_eq!(read(path).unwrap_err(), "it is outside the folder that the job may read", "{path}");
    }
    assert_eq!(read("sub").unwrap_err(), "it is not a regular file");
}
