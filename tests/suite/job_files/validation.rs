//! What makes a job invalid, and where each problem is reported.

use fleetcore::Job;
use fleetcore::job::{Extra, Group, Task};
use serde_json::{Value, json};

use super::complaint;

/// One case a line: where the fields go, the fields, and part of the only message. Durations may
/// be strings in JSON too.
const CASES: &str = r#"
job | "ID": "" | Missing job ID
job | "ID": "a b" | Job ID contains a space
job | "ID": "../a" | Job ID cannot include slashes
job | "ID": "a\nb" | Job ID contains a control character
job | "Namespace": ".." | Job namespace cannot be ".."
job | "TaskGroups": [] | Missing job task groups
job | "Type": "cron" | Invalid job type: "cron"
job | "Periodic": {"Spec": "@daily"} | Only batch and sysbatch jobs can be periodic, and this is a service job
job | "ParameterizedJob": {} | Only batch and sysbatch jobs can be parameterized
job | "Stop": true | Stop is not allowed
job | "Priority": 0 | job priority must be between [1, 100]
job | "Priority": -5 | job priority must be between [1, 100]
job | "Datacenters": ["a", ""] | Job datacenter must be non-empty
job | "Payload": "p", "TaskGroups": [{"Name": "a"}, {"Name": "a"}] | redefines task group "a"
job | "Payload": "p", "TaskGroups": [{"Name": "a", "Count": 1000000}, {"Name": "b"}] | total count 1000001
job | "Update": {"HealthCheck": "x"} | Invalid health check given: "x"
job | "Update": {"AutoPromote": true} | Auto Promote requires a Canary count greater than zero
job | "Update": {"MinHealthyTime": "5m"} | Minimum healthy time must be less than healthy deadline: 5m0s > 5m0s
job | "Update": {"HealthyDeadline": "1h1.5s"} | Healthy deadline must be less than progress deadline: 1h0m1.5s > 10m0s
job | "Update": {"MaxParallel": -1} | Max parallel can not be less than zero
job | "Update": {"Canary": -1} | Canary count can not be less than zero
job | "Update": {"ProgressDeadline": -1} | Progress deadline must be zero or greater
job | "Update": {"Stagger": 0} | Stagger must be greater than zero
job | "Migrate": {"HealthCheck": "manual"} | Invalid HealthCheck: "manual"
job | "Migrate": {"MinHealthyTime": "6m"} | MinHealthyTime must be less than HealthyDeadline
job | "Migrate": {"MaxParallel": -1} | MaxParallel can't be negative
job | "Reschedule": {"Attempts": 1} | is ambiguous
job | "Reschedule": {"Delay": "4s"} | Delay cannot be less than 5s (got 4s)
job | "Reschedule": {"DelayFunction": "x"} | Invalid delay function: "x"
job | "Reschedule": {"MaxDelay": "10s"} | MaxDelay cannot be less than 30s
job | "Reschedule": {"Attempts": 1, "Unlimited": false, "Interval": "14s"} | Interval cannot be less than 15s
job | "Reschedule": {"Attempts": 3, "Unlimited": false, "Interval": "1m"} | at least 2m0s to accommodate 3
job | "Constraints": [{"LTarget": "a", "Operand": "~"}] | Unknown constraint type "~"
job | "Constraints": [{"RTarget": "a"}] | No LTarget
job | "Constraints": [{"LTarget": "a"}] | requires an RTarget
job | "Constraints": [{"LTarget": "a", "Operand": "is_set", "RTarget": "b"}] | does not support an RTarget
job | "Constraints": [{"LTarget": "a", "Operand": "regexp", "RTarget": "("}] | failed to compile
job | "Constraints": [{"LTarget": "a", "Operand": "version", "RTarget": "new"}] | Version constraint is invalid
job | "Constraints": [{"LTarget": "a", "Operand": "distinct_property", "RTarget": "0"}] | 1 or greater
job | "Affinities": [{"LTarget": "a", "RTarget": "b", "Weight": 0}] | Affinity weight cannot be zero
job | "Affinities": [{"LTarget": "a", "RTarget": "b", "Weight": -101}] | [-100,100]
job | "Affinities": [{"LTarget": "a", "Operand": "is_set"}] | Unknown affinity operator
job | "Spreads": [{}] | Missing spread attribute
job | "Spreads": [{"Attribute": "a", "Weight": 0}] | weight from 1 to 100
job | "Spreads": [{"Attribute": "a", "SpreadTarget": [{"Value": "x"}, {"Value": "x"}]}] | already defined
job | "Spreads": [{"Attribute": "a", "SpreadTarget": [{"Percent": 101}]}] | greater than 100%; got 101%
group | "Count": -1 | Task group count can't be negative
group | "Count": 4294967296 | above the limit of 1000000
group | "Name": ".." | Task group name cannot be ".."
group | "Tasks": null | Missing tasks for task group
group | "Tasks": [{"Name": "t", "Driver": "d"}, {"Name": "t", "Driver": "d"}] | redefines task "t"
group | "Tasks": [{"Name": "a", "Driver": "d", "Leader": true}, {"Name": "b", "Driver": "d", "Leader": true}] | Only one task
group | "RestartPolicy": {"Mode": "x"} | Unsupported restart mode: "x"
group | "RestartPolicy": {"Mode": "delay", "Attempts": 0} | 0 attempts is ambiguous
group | "RestartPolicy": {"Interval": "4s", "Delay": "1s"} | Interval cannot be less than 5s
group | "Networks": [{"DynamicPorts": [{"Label": "a"}, {"Label": "a"}]}] | Port label "a" already in use
group | "Networks": [{"ReservedPorts": [{"Label": "a", "Value": 1}, {"Label": "b", "Value": 1}]}] | already reserved
group | "Networks": [{"ReservedPorts": [{"Label": "a", "Value": 65536}]}] | between 0 and 65535
group | "Networks": [{"DynamicPorts": [{"Label": "a", "To": -2}]}] | cannot be mapped to -2
group | "Services": [{"PortLabel": "x"}] | port label "x" referenced by service "j-g" does not exist
group | "Services": [{"Provider": "dns"}] | Service provider must be
task | "Driver": "" | Missing task driver
task | "Name": "a/b" | Task name cannot include slashes
task | "Name": "alloc" | Task cannot be named "alloc"
task | "KillTimeout": -1 | KillTimeout must be a positive value
task | "KillTimeout": "11m" | kill timeout (11m0s) longer than the group's progress deadline (10m0s)
task | "Lifecycle": {"Hook": "x"} | Invalid lifecycle hook
task | "RestartPolicy": {"Attempts": 121} | 121 times in an interval of 30m0s with a delay of 15s
task | "Resources": {"CPU": 0} | minimum CPU value is 1; got 0
task | "Resources": {"MemoryMB": -9} | minimum MemoryMB value is 10; got -9
task | "Resources": {"CPU": 100, "Cores": 1} | 'cpu' or 'cores'
task | "Resources": {"MemoryMaxMB": 299} | (299) should be larger than MemoryMB value (300)
task | "Constraints": [{"Operand": "distinct_hosts"}] | disallowed Operand at task level
check | "Type": "script", "Command": "c" | invalid check type ("script"), must be one of tcp, http
check | "Type": "http" | http type must have http path
check | "Interval": 0 | missing required value interval
check | "Timeout": "999ms" | timeout (999ms) cannot be lower than 1s
check | "PortLabel": "x" | referenced by service "j-g-t" does not exist
check | "OnUpdate": "x" | Invalid on_update"#;

/// A valid job with `fields` set in one of its blocks.
fn job_with(block: &str, fields: &str) -> String {
    let check = json!({"Type": "tcp", "Interval": "1s", "Timeout": "1s"});
    let service = json!({"Provider": "nomad", "PortLabel": "80", "Checks": [check]});
    let task = json!({"Name": "t", "Driver": "d", "Services": [service]});
    let mut job = json!({"ID": "j", "Name": "j", "TaskGroups": [{"Name": "g", "Tasks": [task]}]});
    let pointer = match block {
        "job" => "",
        "group" => "/TaskGroups/0",
        "task" => "/TaskGroups/0/Tasks/0",
        _ => "/TaskGroups/0/Tasks/0/Services/0/Checks/0",
    };
    let fields: serde_json::Map<_, _> = serde_json::from_str(&format!("{{{fields}}}")).unwrap();
    job.pointer_mut(pointer).unwrap().as_object_mut().unwrap().extend(fields);
    job.to_string()
}

#[test]
fn each_rule_gives_exactly_its_own_message() {
    for case in CASES.trim().lines() {
        let [block, fields, expected] = case.split(" | ").collect::<Vec<_>>()[..] else { panic!("{case}") };
        let message = complaint(job_with(block, fields));
        assert!(message.contains(expected) && message.lines().count() == 1, "{case}\n{message}");
    }
}

#[test]
fn settings_at_the_edge_of_a_rule_are_valid() {
    for (block, fields) in [
        ("job", r#""Priority": 100, "Datacenters": []"#),
        ("job", r#""Update": {"ProgressDeadline": 0, "HealthyDeadline": "1h"}"#),
        ("job", r#""Reschedule": {"Unlimited": false, "Delay": 0}"#),
        ("job", r#""Reschedule": {"Unlimited": false, "Attempts": 3, "Interval": "2m"}"#),
        ("job", r#""Payload": "p", "TaskGroups": [{"Name": "g", "Count": 1000000}]"#),
        ("task", r#""KillTimeout": "10m", "Resources": {"CPU": 1, "MemoryMB": 10, "MemoryMaxMB": -1}"#),
    ] {
        assert_eq!(Job::parse(job_with(block, fields)).err(), None, "{fields}");
    }
}

#[test]
fn problems_come_together_in_order_and_an_inherited_one_only_once() {
    let text = r#"{"ID": "j", "Payload": "p",
"Update": {"Stagger": 0},
"TaskGroups": [
  {"Name": "a", "Count": -1},
  {"Name": "b", "Tasks": [{"Name": "t"}]}]}"#;
    let problems = Job::parse(text).unwrap_err();
    assert_eq!(
        problems.to_string(),
        "2:12: Stagger must be greater than zero: 0s\n4:17: Task group count can't be negative\n\
         5:27: Missing task driver"
    );
    assert_eq!(problems[2].path, "TaskGroups[1].Tasks[0].Driver");
}

#[test]
fn a_job_changed_after_reading_still_has_its_positions() {
    let mut job =
        Job::parse(r#"{"ID": "j", "Priority": 9, "Payload": "p", "TaskGroups": [{"Name": "g"}]}"#).unwrap();
    job.priority = 0;
    assert_eq!(job.validate().unwrap_err().to_string(), "1:13: job priority must be between [1, 100]");
}

#[test]
fn a_built_job_is_held_to_the_limits() {
    let refusal = |job: Job| job.validate().unwrap_err().to_string();
    let group = |name: &str| Group::new(name, 1, [Task::new("t", "d")]);
    assert_eq!(
        refusal(Job::new("j", [group(&"g".repeat(256))])),
        "TaskGroups[0].Name: Task group name is longer than the limit of 255 bytes"
    );
    assert!(
        refusal(Job::new("j", (0..1001).map(|n| group(&n.to_string())))).contains("limit of 1000 groups")
    );
    let tasks = (0..257).map(|n| Task::new(n.to_string(), "d"));
    assert!(refusal(Job::new("j", [Group::new("g", 1, tasks)])).contains("limit of 256 tasks"));
    let mut deep = Job::new("j", [group("g")]);
    deep.groups[0].tasks[0].config.insert("a".into(), (0..33).fold(Value::Null, |inner, _| json!([inner])));
    assert!(refusal(deep).contains("Config: nesting is deeper than the limit of 32"));
}

#[test]
fn an_extra_key_may_not_repeat_a_field() {
    type Place = fn(&mut Job) -> &mut Extra;
    let places: [(Place, &str); 10] = [
        (|job| &mut job.extra, "Name"),
        (|job| &mut job.extra, "Payload"),
        (|job| &mut job.groups[0].extra, "Count"),
        (|job| &mut job.groups[0].tasks[0].extra, "Env"),
        (|job| &mut job.groups[0].tasks[0].extra, "Lifecycle"),
        (|job| &mut job.groups[0].tasks[0].resources.extra, "CPU"),
        (|job| &mut job.groups[0].networks[0].extra, "Mode"),
        (|job| &mut job.groups[0].networks[0].dynamic_ports[0].extra, "To"),
        (|job| &mut job.groups[0].services[0].extra, "Tags"),
        (|job| &mut job.groups[0].services[0].checks[0].extra, "Path"),
    ];
    let check = json!({"Type": "tcp", "Interval": 10_000_000_000_u64, "Timeout": 2_000_000_000});
    let valid = json!({"ID": "j", "TaskGroups": [{
        "Name": "g",
        "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
        "Services": [{"Name": "web", "PortLabel": "http", "Checks": [check]}],
        "Tasks": [{"Name": "t", "Driver": "d"}],
    }]});
    for (place, field) in places {
        let mut job: Job = serde_json::from_value(valid.clone()).unwrap();
        place(&mut job).insert("Mine".into(), json!("kept"));
        job.validate().unwrap();
        place(&mut job).insert(field.into(), json!("again"));
        let refusal = job.validate().unwrap_err().to_string();
        assert!(refusal.ends_with(&format!("{field}: {field:?} is a field, and cannot be an extra key too")));
    }
}

#[test]
fn checks_that_repeat_a_name_are_numbered_around_the_names_that_are_taken() {
    let names = ["", "web#3"].into_iter().chain(std::iter::repeat_n("web", 50_000));
    let checks: Vec<_> = names.map(|name| json!({"Name": name})).collect();
    let group: Group =
        serde_json::from_value(json!({"Services": [{"Name": "web", "Checks": checks}]})).unwrap();
    let names: Vec<_> = group.checks().into_iter().map(|check| check.name).collect();
    assert_eq!(names[..4], ["web", "web#3", "web#2", "web#4"]);
    assert_eq!(names[50_001], "web#50002");
}

#[test]
fn a_group_without_a_count_gets_its_scaling_minimum_and_bad_bounds_have_their_place() {
    let read = |count: &str, bounds: &str| {
        Job::parse(format!(
            "{{\"ID\": \"a\", \"TaskGroups\": [{{\"Name\": \"g\",\n{count}\n\"Scaling\": {{{bounds}}},\n\
             \"Tasks\": [{{\"Name\": \"t\", \"Driver\": \"exec\"}}]}}]}}"
        ))
    };
    for (count, bounds, expected) in [
        ("", r#""Min": 2, "Max": 3"#, 2),
        ("", r#""Min": 0, "Max": 3"#, 0),
        ("", r#""Max": 3"#, 1),
        (r#""Count": 3,"#, r#""Min": 2, "Max": 3"#, 3),
    ] {
        assert_eq!(read(count, bounds).unwrap().groups[0].count, expected, "{bounds}");
    }
    for (count, bounds, line, words) in [
        (r#""Count": 0,"#, r#""Min": 2"#, 2, "count 0 is less than the scaling min 2"),
        (r#""Count": 4,"#, r#""Max": 3"#, 2, "count 4 is greater than the scaling max 3"),
        ("", r#""Min": 3, "Max": 2"#, 3, "max 2 is less than its min 3"),
        ("", r#""Min": -1"#, 3, "Min can't be negative"),
    ] {
        let problems = read(count, bounds).unwrap_err();
        assert_eq!((problems.len(), problems[0].position.as_ref().unwrap().line), (1, line), "{problems:?}");
        assert!(problems[0].message.contains(words), "{problems:?}");
    }
}
