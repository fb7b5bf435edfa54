//! What the reader makes of the types of job, and of the blocks that the engine acts on.

use std::time::Duration;

use fleetcore::job::DelayFunction;
use fleetcore::{Job, JobType};
use serde_json::json;

use crate::world::World;

/// The three are lines 3, 5 and 8.
fn text(kind: &str, in_job: &str, in_group: &str, in_task: &str) -> String {
    format!(
        "job \"app\" {{\ntype = \"{kind}\"\n{in_job}\ngroup \"web\" {{\n{in_group}\ntask \"main\" {{\ndriver = \"test\"\n{in_task}\n}}\n}}\n}}\n"
    )
}

#[test]
fn each_type_has_its_defaults_and_reads_back() {
    let day = Duration::from_secs(86_400);
    for (kind, restart, reschedules) in [
        (JobType::Batch, (3, day), 1),
        (JobType::Sysbatch, (3, day), 0),
        (JobType::System, (2, Duration::from_secs(1800)), 0),
    ] {
        let job = Job::parse(text(kind.as_str(), "", "", "")).unwrap();
        let (task, policy) = (&job.groups[0].tasks[0], &job.groups[0].reschedule);
        assert_eq!((task.restart.attempts, task.restart.interval), restart);
        assert_eq!(
            (policy.attempts, policy.unlimited, policy.delay_function),
            (reschedules, false, DelayFunction::Constant)
        );
        let built = fleetcore::job::Group::new("web", 1, [fleetcore::job::Task::new("main", "test")]);
        assert_eq!(job, Job::of_type(kind, "app", [built.clone()]));
        assert_eq!(Job::parse(serde_json::to_string(&job).unwrap()).unwrap(), job);

        let mut by_hand = Job::new("app", [built]);
        by_hand.kind = kind.to_string();
        assert!(by_hand.validate().is_ok() && Job::parse(serde_json::to_string(&by_hand).unwrap()).is_ok());
    }
    let own =
        Job::parse(text("batch", "reschedule { attempts = 4 }", "restart { attempts = 0 }", "")).unwrap();
    let group = &own.groups[0];
    assert_eq!((group.reschedule.attempts, group.reschedule.interval), (4, day));
    assert_eq!((group.tasks[0].restart.attempts, group.tasks[0].restart.interval), (0, day));
}

#[test]
fn the_zeros_that_a_nomad_server_prints_are_no_update_block() {
    let tasks = json!([{"Name": "main", "Driver": "test"}]);
    let job = |update| json!({"ID": "app", "Type": "batch", "Update": update, "TaskGroups": [{"Name": "web", "Tasks": tasks}]});
    assert!(
        Job::parse(
            job(json!({"Stagger": 0, "MaxParallel": 0, "HealthCheck": "", "AutoRevert": false})).to_string()
        )
        .is_ok()
    );
    assert!(Job::parse(job(json!({"MaxParallel": 1})).to_string()).is_err());
}

#[test]
fn what_cannot_be_honoured_is_refused_at_its_position() {
    let device = |body: &str| format!("resources {{\n{body}\n}}");
    let [bad_name, no_count, two_shares, no_share, foreign] = [
        "device \"nvidia//gpu\" {}",
        "device \"gpu\" { count = 0 }",
        "device \"gpu\" {\ncount = 2\nshare = 5\n}",
        "device \"gpu\" { share = 0 }",
        "device \"gpu\" {\nconstraint {\nattribute = \"${attr.x}\"\nvalue = 1\n}\n}",
    ]
    .map(device);
    for (kind, [in_job, in_group, in_task], expected) in [
        ("cron", ["", "", ""], "2:1: Invalid job type: \"cron\""),
        (
            "batch",
            ["update { max_parallel = 1 }", "", ""],
            "3:1: Job type \"batch\" does not allow the update block",
        ),
        ("batch", ["", "migrate {}", ""], "5:1: Job type \"batch\" does not allow the migrate block"),
        (
            "system",
            ["", "reschedule { attempts = 1 }", ""],
            "5:1: Job type \"system\" does not allow the reschedule",
        ),
        ("system", ["", "count = 2", ""], "5:1: Count cannot exceed 1"),
        ("system", ["spread { attribute = \"x\" }", "", ""], "3:1: System jobs may not have a spread"),
        ("system", ["", "update { canary = 101 }", ""], "5:10: A system job's canary is a percentage"),
        ("system", ["", "update { max_surge = 1 }", ""], "5:10: A system job's update cannot have max_surge"),
        (
            "service",
            ["periodic { cron = \"@daily\" }", "", ""],
            "3:1: Only batch and sysbatch jobs can be periodic",
        ),
        ("system", ["parameterized {}", "", ""], "3:1: Only batch and sysbatch jobs can be parameterized"),
        ("batch", ["periodic {}", "", ""], "3:1: A periodic job needs crons"),
        (
            "batch",
            ["periodic { cron = \"61 * * * *\" }", "", ""],
            "3:12: Invalid cron expression \"61 * * * *\"",
        ),
        (
            "batch",
            ["periodic { crons = [\"@every 1h\"] }", "", ""],
            "3:12: Invalid cron expression \"@every 1h\"",
        ),
        (
            "batch",
            ["periodic {\ncron = \"@daily\"\ncrons = [\"@daily\"]\n}", "", ""],
            "4:1: Give either cron or crons",
        ),
        (
            "batch",
            ["periodic {\ncron = \"@daily\"\ntime_zone = \"Mars/Olympus\"\n}", "", ""],
            "5:1: Invalid time zone",
        ),
        ("batch", ["parameterized { payload = \"maybe\" }", "", ""], "3:17: Invalid payload: \"maybe\""),
        (
            "batch",
            ["parameterized {\nmeta_required = [\"a\"]\nmeta_optional = [\"a\"]\n}", "", ""],
            "5:1: The meta key \"a\"",
        ),
        (
            "batch",
            ["", "", "dispatch_payload { file = \"../x\" }"],
            "8:20: The dispatch payload's file \"../x\"",
        ),
        ("service", ["multiregion {}", "", ""], "3:1: multiregion is not allowed"),
        ("service", ["", "disconnect { reconcile = \"both\" }", ""], "5:14: Invalid reconcile"),
        (
            "service",
            ["", "disconnect {\nlost_after = \"1h\"\nstop_on_client_after = \"1h\"\n}", ""],
            "7:1: Disconnect cannot",
        ),
        (
            "service",
            ["", "max_client_disconnect = \"2h\"\ndisconnect { lost_after = \"1h\" }", ""],
            "5:1: max_client_disconnect is",
        ),
        (
            "system",
            ["", "stop_after_client_disconnect = \"1h\"", ""],
            "5:1: stop_on_client_after can only be set",
        ),
        ("service", ["", "volume \"db\" { type = \"host\" }", ""], "5:1: Volume has no source"),
        (
            "service",
            ["", "volume \"db\" {\nsource = \"db\"\nper_alloc = true\n}", ""],
            "7:1: A host volume cannot be per_alloc",
        ),
        ("service", ["", "", &bad_name], "9:1: Invalid device name \"nvidia//gpu\""),
        ("service", ["", "", &no_count], "9:16: Device count must be from 1"),
        ("service", ["", "", &two_shares], "11:1: A share is of one device"),
        ("service", ["", "", &no_share], "9:16: Device share is in thousandths"),
        ("service", ["", "", &foreign], "11:1: A device has no \"${attr.x}\""),
    ] {
        let problems = Job::parse(text(kind, in_job, in_group, in_task)).unwrap_err().to_string();
        assert!(
            problems.starts_with(expected) && problems.lines().count() == 1,
            "{problems}\nis not\n{expected}"
        );
    }
}

#[test]
fn a_submission_and_a_dry_run_warn_of_what_has_no_effect() {
    let (world, plain) = (World::new(), Job::parse(text("service", "", "", "")).unwrap());
    let job =
        Job::parse(text("service", "all_at_once = true", "disconnect { replace = false }", "")).unwrap();
    let warnings = "3:1: all_at_once has no effect: plans never conflict, and what fits is placed\n\
                    5:14: replace = false has no effect: it needs lost_after";
    assert_eq!(world.jobs().dry_run(job.clone()).unwrap().warnings, warnings);
    assert_eq!(world.jobs().submit(job).unwrap().warnings, warnings);
    assert_eq!(world.jobs().submit(plain).unwrap().warnings, "");
}

#[test]
fn settings_that_can_never_apply_are_warned_of_or_refused() {
    let payload = "dispatch_payload { file = \"in\" }";
    for (of_job, of_group, of_task, said) in [
        ("periodic { cron = \"0 0 30 2 *\" }", "", "", "3:1: nothing will launch"),
        ("", "disconnect { reconcile = \"keep_original\" }", "", "reconcile has no effect"),
        ("parameterized { payload = \"forbidden\" }", "", payload, "no payload will come"),
        ("", "", "volume_mount { volume = \"v\" }", "The group has no volume \"v\""),
        ("", "volume \"v\" {\nsource = \"v\"\naccess_mode = \"x\"\n}", "", "Invalid access_mode"),
    ] {
        let job = Job::parse(text("batch", of_job, of_group, of_task));
        let answer =
            job.map_or_else(|it| it.to_string(), |job| World::new().jobs().submit(job).unwrap().warnings);
        assert!(answer.contains(said), "{answer}");
    }
}
