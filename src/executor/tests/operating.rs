//! Reading a task's logs, signalling it and restarting it.

use std::sync::Arc;

use super::*;
use crate::model::{LogRequest, LogStream};
use crate::ports::PortError;

fn output(host: &Host, app: &Assignment, stream: LogStream) -> Result<String, PortError> {
    let chunk =
        host.local.runner.logs(&NeverCancelled, app, &LogRequest { stream, ..LogRequest::new("app") })?;
    Ok(String::from_utf8(chunk.data).unwrap())
}

#[test]
fn logs_are_read_before_during_and_after_a_run_and_by_a_later_host() {
    let root = Root::new();
    let mut host = root.host();
    let mut app = alone(1, shell("app", "echo out; echo err >&2; exec sleep 600"));
    assert_eq!(output(&host, &app, LogStream::Stdout).unwrap(), "");
    host.start(&app);
    eventually(|| output(&host, &app, LogStream::Stderr).unwrap() == "err\n");
    let seen = host.stop(&app);
    assert_eq!(seen.tasks["app"].exit_code, Some(128 + libc::SIGTERM));
    (app.allocation.status, app.allocation.tasks) = (seen.status, vec![seen.tasks["app"].clone()]);
    assert!(!AllocationDir::new(&root.path(), &app).0.exists());
    host.local.runner.detach();

    let host = root.host();
    assert_eq!(output(&host, &app, LogStream::Stdout).unwrap(), "out\n");
    layout::remove_tree(&root.path().join("m1")).unwrap();
    let gone = PortError::Rejected("the allocation's logs are no longer kept".into());
    assert_eq!(output(&host, &app, LogStream::Stdout), Err(gone));
}

#[test]
fn every_allocation_of_a_batch_keeps_its_logs() {
    let root = Root::new();
    let mut host = root.host();
    let mut apps = Vec::from_iter((1..=12).map(|id| alone(id, shell("app", "echo $NOMAD_ALLOC_ID"))));
    for app in &mut apps {
        Arc::make_mut(&mut app.job).kind = "batch".into();
        host.start(app);
    }
    for app in &apps {
        assert_eq!(host.end(app).tasks["app"].exit_code, Some(0));
    }
    for app in &apps {
        assert_eq!(output(&host, app, LogStream::Stdout).unwrap(), format!("{}\n", app.allocation.id));
    }
}

#[test]
fn signals_and_restarts_reach_the_named_task_or_all_that_run() {
    let root = Root::new();
    let mut host = root.host();
    let noting = |name: &str| {
        shell(
            name,
            &format!(
                "trap 'echo usr1 >>$OUT/{name}' USR1; echo start >>$OUT/{name}; while :; do sleep 0.02; done"
            ),
        )
    };
    let last = with(shell("last", "true"), json!({"Lifecycle": {"Hook": "poststop"}}));
    let check = json!({"Name": "ok", "Type": "script", "Command": "true", "Interval": 3600 * SECOND, "Timeout": 60 * SECOND});
    let app =
        assignment(1, json!({"Tasks": [noting("a"), noting("b"), last], "Services": [{"Checks": [check]}]}));
    let runner = host.local.runner();
    let signal =
        |task, signal| runner.signal(&NeverCancelled, &app, task, signal).map_err(|it| it.to_string());
    assert!(signal("", "SIGUSR1").unwrap_err().contains("does not run here"));
    host.start(&app);
    root.lines("a", 1);
    root.lines("b", 1);
    assert!(signal("a", "USR3").unwrap_err().contains("not the name of a signal"));
    assert!(signal("last", "SIGUSR1").unwrap_err().contains("\"last\" is not running"));
    signal("a", "SIGUSR1").unwrap();
    root.lines("a", 2);

    // It is out of service until it has passed its check again.
    host.until(&app, |seen| seen.check_is("ok", CheckStatus::Passing));
    runner.restart(&NeverCancelled, &app, "b").unwrap();
    host.until(&app, |seen| {
        seen.says("b", "restarts on request") && seen.tasks["b"].status == TaskStatus::Pending
    });
    host.until(&app, |seen| seen.check_is("ok", CheckStatus::Failing));
    host.until(&app, |seen| seen.has_restarted("b", 1) && seen.check_is("ok", CheckStatus::Passing));
    root.lines("b", 2);
    runner.restart(&NeverCancelled, &app, "").unwrap();
    host.until(&app, |seen| seen.has_restarted("a", 1) && seen.has_restarted("b", 2));
    assert_eq!([root.lines("a", 3), root.lines("b", 3)], [["start", "usr1", "start"], ["start"; 3]]);
    assert_eq!(host.stop(&app).status, ClientStatus::Complete);
}
