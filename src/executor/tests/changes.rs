//! Templates that change under a running task.

use super::renderer::{Site, showing};
use super::*;
use crate::model::Error;

/// Notes in `story` when it starts, with its variables, and when it gets `SIGHUP`.
const NOTING: &str =
    "trap 'echo hup >>$OUT/story' HUP; echo start $A $B >>$OUT/story; while :; do sleep 0.02; done";

fn running(site: &Site, templates: &[Value]) -> (Host, Assignment) {
    let app = site.place(alone(1, with(shell("app", NOTING), json!({"Templates": templates}))));
    let mut host = site.host();
    host.start(&app);
    host.until(&app, |seen| seen.status == ClientStatus::Running);
    site.root.lines("story", 1);
    (host, app)
}

fn granted(app: &Assignment) -> Assignment {
    let mut app = app.clone();
    app.allocation.may_restart = true;
    app
}

fn script(text: &str, more: Value) -> Value {
    let script = with(json!({"Command": "sh", "Args": ["-c", text], "Timeout": 60 * SECOND}), more);
    json!({"ChangeMode": "script", "ChangeScript": script})
}

#[test]
fn a_restart_waits_for_its_turn_uses_no_attempt_and_supersedes_the_rest() {
    let site = Site::new(&[("A", "1"), ("B", "1"), ("c", "1")]);
    let templates = [
        showing("A", json!({"Envvars": true})),
        showing("B", json!({"Envvars": true, "Once": true})),
        showing("c", json!({"ChangeMode": "signal"})),
        showing("c", with(script("echo script >>$OUT/story", json!({})), json!({"DestPath": "local/d"}))),
    ];
    let (mut host, app) = running(&site, &templates);
    // What was rendered once is not needed again.
    site.put(&[("A", "2"), ("B", ""), ("c", "2")]);
    host.start(&app);
    let seen = host.until(&app, |seen| seen.tasks["app"].outdated);
    assert_eq!((seen.tasks["app"].status, seen.tasks["app"].restarts), (TaskStatus::Running, 0));
    assert_eq!(["A", "B", "c"].map(|it| site.read(&app, &format!("local/{it}"))), ["A=2", "B=1", "c=2"]);

    site.put(&[("A", "3")]);
    host.start(&granted(&app));
    let task = &host.until(&app, |seen| seen.has_restarted("app", 1)).tasks["app"];
    assert!(!task.outdated);
    assert_eq!(site.root.lines("story", 2), ["start 1 1", "start 3 1"]);
}

#[test]
fn render_templates_renews_at_a_restart_what_is_rendered_once() {
    let site = Site::new(&[("A", "1"), ("B", "1")]);
    let templates =
        [showing("A", json!({"Envvars": true})), showing("B", json!({"Envvars": true, "Once": true}))];
    let more = json!({"Templates": templates, "RestartPolicy": {"Attempts": 0, "RenderTemplates": true}});
    let app = site.place(alone(1, with(shell("app", NOTING), more)));
    let host = site.host();
    host.start(&app);
    site.root.lines("story", 1);
    site.put(&[("A", "2"), ("B", "2")]);
    host.start(&granted(&app));
    assert_eq!(site.root.lines("story", 2), ["start 1 1", "start 2 2"]);
}

#[test]
fn each_change_has_its_own_effect_and_no_other() {
    let site = Site::new(&[("A", "1"), ("b", "1"), ("c", "1"), ("d", "1")]);
    let hour = json!({"Min": 3600 * SECOND, "Max": 3600 * SECOND});
    let templates = [
        showing("A", with(script("echo script $A >>$OUT/story", json!({})), json!({"Envvars": true}))),
        showing("b", json!({"ChangeMode": "signal", "Splay": SECOND / 50})),
        showing("c", json!({"ChangeMode": "noop", "Wait": {"Min": SECOND / 50, "Max": SECOND}})),
        showing("d", json!({"Wait": hour})),
    ];
    let (mut host, app) = running(&site, &templates);
    for (name, message) in
        [("c", "has a new \"local/c\""), ("b", "was sent SIGHUP"), ("A", "exited with code 0")]
    {
        site.put(&[(name, "2"), ("d", name)]);
        host.start(&granted(&app));
        host.until(&app, |seen| seen.says("app", message));
        assert_eq!(site.read(&app, &format!("local/{name}")), format!("{name}=2"));
    }
    let mut story = site.root.lines("story", 3);
    story.sort();
    assert_eq!(story, ["hup", "script 2", "start 1"]);
    assert_eq!(site.read(&app, "local/d"), "d=1");
}

#[test]
fn a_change_script_fails_its_task_only_if_it_says_so() {
    let site = Site::new(&[("a", "1"), ("b", "1")]);
    let fatal = script("sleep 600", json!({"FailOnError": true, "Timeout": SECOND / 20}));
    let (mut host, app) = running(&site, &[showing("a", script("exit 4", json!({}))), showing("b", fatal)]);
    site.put(&[("a", "2")]);
    host.start(&app);
    let seen = host.until(&app, |seen| seen.says("app", "its change script \"sh\" exited with code 4"));
    assert_eq!(seen.tasks["app"].status, TaskStatus::Running);
    site.put(&[("b", "2")]);
    host.start(&app);
    assert_eq!(host.end(&app).message, "task \"app\" failed: its change script \"sh\" timed out after 50ms");
}

#[test]
fn a_running_task_keeps_its_files_and_says_why() {
    let site = Site::new(&[("a", "1")]);
    let (mut host, app) = running(&site, &[showing("a", json!({}))]);
    site.put(&[("a", "")]);
    host.start(&app);
    host.until(&app, |seen| seen.says("app", "keeps its files without the variable \"a\""));
    site.put(&[("a", "1")]);
    site.fleet.lock().error = Some(Error::Invalid("line 1: no".into()));
    host.start(&app);
    host.until(&app, |seen| seen.says("app", "cannot be rendered: line 1: no"));
    site.fleet.lock().error = None;
    let task = &host.until(&app, |seen| seen.says("app", "are rendered again")).tasks["app"];
    assert_eq!((task.status, task.outdated, task.restarts), (TaskStatus::Running, false, 0));
    assert_eq!(site.read(&app, "local/a"), "a=1");
}

#[test]
fn a_task_that_could_not_start_again_is_not_restarted() {
    let site = Site::new(&[("A", "1"), ("b", "1")]);
    let (mut host, app) = running(&site, &[showing("A", json!({"Envvars": true})), showing("b", json!({}))]);
    site.put(&[("A", "2"), ("b", "")]);
    host.start(&granted(&app));
    assert!(
        !host.until(&app, |seen| seen.says("app", "restarts once all its templates")).tasks["app"].outdated
    );
    site.put(&[("b", "1")]);
    host.start(&granted(&app));
    host.until(&app, |seen| seen.has_restarted("app", 1));
    assert_eq!(site.root.lines("story", 2), ["start 1", "start 2"]);
}

#[test]
fn a_later_host_acts_on_what_has_changed_and_on_nothing_else() {
    let site = Site::new(&[("A", "1"), ("b", "1")]);
    let check = json!({"Name": "env", "Type": "script", "Command": "sh", "Args": ["-c", "test $A = 1"], "Timeout": 60 * SECOND});
    let templates = [showing("A", json!({"Envvars": true})), showing("b", json!({"ChangeMode": "signal"}))];
    let more = json!({"Templates": templates, "Services": [{"Checks": [check]}]});
    let app = site.place(alone(1, with(shell("app", NOTING), more)));
    let host = site.host();
    host.start(&app);
    site.root.lines("story", 1);
    host.local.runner.detach();

    // The task may do as it likes with its files.
    fs::write(site.path(&app, "local/A"), "A=1\n# mine").unwrap();
    site.put(&[("b", "2")]);
    let mut host = site.host();
    host.start(&granted(&app));
    let seen =
        host.until(&app, |seen| seen.says("app", "was sent SIGHUP") && seen.checks.contains_key("env"));
    assert!(seen.check_is("env", CheckStatus::Passing) && !seen.tasks["app"].outdated);
    site.root.lines("story", 2);
    site.put(&[("A", "2")]);
    host.start(&app);
    host.until(&app, |seen| seen.tasks["app"].outdated);
    host.local.runner.detach();

    let mut host = site.host();
    host.start(&app);
    assert!(host.until(&app, |seen| seen.reports > 0).tasks["app"].outdated);
    host.start(&granted(&app));
    assert_eq!(site.root.lines("story", 3), ["start 1", "hup", "start 2"]);
}
