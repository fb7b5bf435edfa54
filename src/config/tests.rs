use super::*;

fn refusal(text: &str) -> String {
    text.parse::<Config>().unwrap_err().to_string()
}

#[test]
fn an_empty_document_gives_the_defaults() {
    assert_eq!("{}".parse(), Ok(Config::default()));
}

#[test]
fn preemption_keeps_the_defaults_of_the_types_that_are_not_named() {
    let config: Config = r#"{"preemption": {"batch": true}, "job_retention_ms": 0}"#.parse().unwrap();
    let Settings { preemption, job_retention, .. } = config.settings;
    assert!(preemption.batch && preemption.system && !preemption.service && job_retention.is_zero());
    assert!(refusal(r#"{"preemption": {"cron": true}}"#).contains("preemption.cron: unknown field"));
}

#[test]
fn a_refusal_names_the_key() {
    for (text, start) in [
        (r#"{"wrokers": 1}"#, "wrokers: unknown field"),
        (r#"{"workers": "many"}"#, "workers: expected a whole number from 0"),
        (r#"{"journal": "tape"}"#, "journal: unknown variant `tape`"),
        (r#"{"journal": "file"}"#, "the file journal needs file.path"),
        (r#"{"journal": "file", "file": {"path": "x", "sync": false}}"#, "file.sync: unknown field"),
        (r#"{"file": {"path": "x"}}"#, "the section file is unused"),
        (r#"{"broker": "simulated", "simulated": {"zones": [1]}}"#, "simulated.zones[0]: expected a string"),
        ("[]", "expected a map"),
        ("{} {}", "trailing characters at line 1 column 4"),
    ] {
        let error = refusal(text);
        assert!(error.starts_with(&format!("configuration: {start}")), "{text}: {error}");
    }
}

#[test]
fn what_may_be_a_secret_is_not_quoted_as_an_unknown_choice() {
    for secret in ["hunter2", "token: hunter", "hunterhunterhunterhunter", "a`, expected hunter"] {
        let error = refusal(&format!(r#"{{"journal": "{secret}"}}"#));
        assert!(error.starts_with("configuration: journal: unknown variant, expected "), "{error}");
        assert!(error.contains("`file`") && !error.contains("hunter"), "{error}");
    }
}

#[test]
fn an_unknown_key_is_offered_the_providers_keys_too() {
    assert!(refusal(r#"{"jornal": "file"}"#).contains("`journal`"));
    assert!(!refusal(r#"{"quotas": {"jornal": 1}}"#).contains("`journal`"));
}

#[cfg(feature = "local")]
#[test]
fn the_local_section_needs_a_root_and_keeps_its_secrets() {
    assert_eq!(refusal(r#"{"runner": "local"}"#), "configuration: the local provider needs local.root");
    let error = refusal(r#"{"runner": "local", "local": {"root": "x", "environment": "KEY=secret"}}"#);
    assert_eq!(error, "configuration: local.environment: expected a map");
}

#[cfg(feature = "local")]
#[test]
fn executors_check_a_job_unless_the_runner_accepts_it() {
    use crate::job::{Group, Task};

    let job = Job::new("j", [Group::new("g", 1, [Task::new("t", "qemu")])]);
    let check = |text: &str| text.parse::<Config>().unwrap().check_job(&job).map_err(|it| it.to_string());
    assert!(check(r#"{"executors": {}}"#).unwrap_err().contains("qemu"));
    assert_eq!(check(r#"{"executors": {}, "runner": "simulated"}"#), Ok(String::new()));
    assert!(refusal(r#"{"executors": {"root": "x"}}"#).contains("executors.root: unknown field"));
    assert!(
        refusal(r#"{"executors": {"profile": {"drivers": ["vm"]}}}"#)
            .contains("executors: there is no driver")
    );
    for (key, value) in [
        ("environment", r#"{"A": "b"}"#),
        ("inherit_environment", r#"["A"]"#),
        ("keep_failed", "0"),
        ("docker_socket", r#""/no/such/socket""#),
        ("docker_infra_image", r#""pause""#),
        ("profile", r#"{"datacenter": "east"}"#),
    ] {
        let said = refusal(&format!(r#"{{"executors": {{"{key}": {value}}}}}"#));
        assert!(said.contains(&format!("executors.{key} is unused")), "{said}");
    }
}

#[test]
fn a_file_journal_keeps_the_fleet() {
    let folder = tempfile::tempdir().unwrap();
    let text = serde_json::json!({"journal": "file", "file": {"path": folder.path().join("store")}});
    let open = || text.to_string().parse::<Config>().unwrap().builder().unwrap().open().unwrap();
    let fleet = open().fleet_id().to_owned();
    assert_eq!(open().fleet_id(), fleet);
}

#[cfg(feature = "kubernetes")]
#[test]
fn the_kubernetes_section_goes_with_its_cluster() {
    let section = r#""kubernetes": {"access": {"kubeconfig_text": "hunter2"}, "coalesce_ms": 5}"#;
    let config: Config = format!(r#"{{"cluster": "kubernetes", {section}}}"#).parse().unwrap();
    assert!(!format!("{config:?}").contains("hunter2"));
    assert_eq!(config.kubernetes.unwrap().coalesce.as_millis(), 5);
    assert!(refusal(&format!("{{{section}}}")).contains("the section kubernetes is unused"));
    assert!(refusal(r#"{"cluster": "kubernetes"}"#).contains("needs kubernetes.access"));
}

#[cfg(all(feature = "local", feature = "kubernetes"))]
#[test]
fn a_job_is_checked_against_the_chosen_runner_which_is_not_opened() {
    use crate::job::{Group, Task};

    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent");
    let local = serde_json::json!({"runner": "local", "local": {"root": absent}});
    let pods = serde_json::json!({"runner": "kubernetes", "kubernetes": {"access": {"kubeconfig": absent}}});
    let check = |config: &Value, driver: &str, key: &str| {
        let mut task = Task::new("t", driver);
        task.config.insert(key.into(), "true".into());
        let job = Job::new("j", [Group::new("g", 1, [task])]);
        config.to_string().parse::<Config>().unwrap().check_job(&job).map_err(|it| it.to_string())
    };
    assert_eq!(check(&local, "raw_exec", "command"), Ok(String::new()));
    assert!(check(&local, "docker", "image").unwrap_err().contains("docker"));
    assert_eq!(check(&pods, "docker", "image"), Ok(String::new()));
    assert!(check(&pods, "raw_exec", "command").unwrap_err().contains("raw_exec"));
    assert!(!absent.exists());
}
