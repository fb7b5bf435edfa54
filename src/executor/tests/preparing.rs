//! What comes before a task's start: artifacts and templates.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use super::renderer::{Site, showing};
use super::*;
use crate::model::Error;

fn app(site: &Site, id: u64, script: &str, more: Value) -> Assignment {
    site.place(alone(id, with(shell("app", script), more)))
}

fn server() -> (TcpListener, Value) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let artifacts = json!([{"GetterSource": format!("http://{}/page.tpl", listener.local_addr().unwrap())}]);
    (listener, artifacts)
}

fn take_request(listener: &TcpListener) -> TcpStream {
    let stream = listener.accept().unwrap().0;
    BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
    stream
}

fn serve(listener: &TcpListener, status: u16, body: &str) {
    let head = format!("HTTP/1.1 {status} Hm\r\nConnection: close\r\nContent-Length: {}", body.len());
    write!(take_request(listener), "{head}\r\n\r\n{body}").unwrap();
}

/// The files under `path` that have `text`.
fn files_with(path: &Path, text: &str) -> Vec<PathBuf> {
    match fs::read(path) {
        Ok(bytes) => Vec::from_iter(String::from_utf8_lossy(&bytes).contains(text).then(|| path.into())),
        Err(_) => layout::entries(path).unwrap().iter().flat_map(|it| files_with(it, text)).collect(),
    }
}

#[test]
fn a_task_waits_for_its_variable_and_leaves_no_value_behind() {
    let site = Site::new(&[]);
    let mut host = site.host();
    let templates = [
        showing("KEY", json!({"Envvars": true, "Perms": "600"})),
        showing("KEY", json!({"DestPath": "../alloc/data/key"})),
    ];
    let script =
        "echo $KEY $(cat ../alloc/data/key) >>$OUT/seen; until test -e $OUT/go; do sleep 0.02; done; exit 3";
    let app = app(&site, 1, script, json!({"Templates": templates, "Env": {"KEY": "overridden"}}));
    assert_eq!(host.start(&app), Progress::Pending);
    let seen = host.until(&app, |seen| seen.says("app", "waits for the variable \"KEY\""));
    assert_eq!((seen.status, seen.tasks["app"].status), (ClientStatus::Pending, TaskStatus::Pending));

    site.put(&[("KEY", "hunter2")]);
    host.start(&app);
    host.until(&app, |seen| seen.status == ClientStatus::Running);
    assert_eq!(site.root.lines("seen", 1), ["hunter2 KEY=hunter2"]);
    assert_eq!(site.path(&app, "local/KEY").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(files_with(&site.root.path(), "hunter2").len(), 2);

    fs::write(site.root.file("go"), "").unwrap();
    let seen = host.end(&app);
    assert_eq!((seen.status, seen.tasks["app"].exit_code), (ClientStatus::Failed, Some(3)));
    assert!(site.root.path().join("m1/failed/1-0/app/local").is_dir());
    assert_eq!(files_with(&site.root.path(), "hunter2"), [] as [PathBuf; 0]);
}

#[test]
fn a_faulty_template_fails_its_task_and_a_busy_engine_is_asked_again() {
    let site = Site::new(&[("a", "1")]);
    let mut host = site.host();
    for (id, template, cause) in [
        (1, json!({"EmbeddedTmpl": "{{ index 1 2 }}"}), "template \"local/a\", line 1"),
        (2, json!({"EmbeddedTmpl": "", "SourcePath": "local/none"}), "cannot read \"local/none\""),
    ] {
        let app = app(&site, id, "exec sleep 600", json!({"Templates": [showing("a", template)]}));
        host.start(&app);
        let seen = host.end(&app);
        assert!(seen.status == ClientStatus::Failed && seen.message.contains(cause), "{seen:?}");
    }
    site.fleet.lock().error = Some(Error::Busy);
    let app = app(&site, 3, "exec sleep 600", json!({"Templates": [showing("a", json!({}))]}));
    host.start(&app);
    host.until(&app, |seen| seen.says("app", "cannot render its templates yet: the command queue is full"));
    site.fleet.lock().error = None;
    host.until(&app, |seen| seen.status == ClientStatus::Running);
}

#[test]
fn a_poststop_task_is_rendered_but_does_not_wait() {
    let site = Site::new(&[("a", "1")]);
    let mut host = site.host();
    for (id, name, status) in [(1, "a", ClientStatus::Complete), (2, "b", ClientStatus::Failed)] {
        let more = json!({"Lifecycle": {"Hook": "poststop"}, "Templates": [showing(name, json!({}))]});
        let last = with(shell("last", "echo $(cat local/*) >>$OUT/seen"), more);
        let app = site.place(assignment(id, json!({"Tasks": [shell("app", "exec sleep 600"), last]})));
        host.start(&app);
        assert_eq!(host.stop(&app).status, status);
    }
    assert_eq!(site.root.lines("seen", 1), ["a=1"]);
}

#[test]
fn artifacts_follow_the_restart_policy_and_are_fetched_once() {
    let site = Site::new(&[]);
    let (listener, artifacts) = server();
    let more = json!({
        "Artifacts": artifacts,
        "Templates": [{"SourcePath": "local/page.tpl", "DestPath": "local/page"}],
        "RestartPolicy": {"Attempts": 1, "Delay": 0},
    });
    let (mut host, hopeless) = (site.host(), app(&site, 1, "true", more.clone()));
    host.start(&hopeless);
    serve(&listener, 503, "");
    serve(&listener, 503, "");
    let seen = host.end(&hopeless);
    assert!(seen.message.contains("503") && seen.tasks["app"].restarts == 1, "{seen:?}");

    let app = app(&site, 2, "cat local/page >>$OUT/seen; exec sleep 600", more);
    assert_eq!(host.start(&app), Progress::Pending);
    serve(&listener, 503, "");
    serve(&listener, 200, "{{ (nomadVar \"a\").value }}\n");
    host.until(&app, |seen| seen.says("app", "waits for"));
    drop(listener);
    host.local.runner.detach();

    site.put(&[("a", "1")]);
    let host = site.host();
    host.start(&app);
    assert_eq!(site.root.lines("seen", 1), ["1"]);
}

#[test]
fn slow_downloads_delay_nothing_else_and_end_with_a_stop_or_the_runner() {
    let site = Site::new(&[("a", "1")]);
    let mut host = site.host();
    let (listener, artifacts) = server();
    let slow = Vec::from_iter((1..=17).map(|id| app(&site, id, "true", json!({"Artifacts": artifacts}))));
    slow.iter().for_each(|app| _ = host.start(app));
    let streams = Vec::from_iter((0..16).map(|_| take_request(&listener)));

    let quick = app(&site, 18, "exec sleep 600", json!({"Templates": [showing("a", json!({}))]}));
    host.start(&quick);
    host.until(&quick, |seen| seen.status == ClientStatus::Running);
    // The last is still in the queue.
    for app in [&slow[16], &slow[0]] {
        host.until(app, |seen| seen.says("app", "is downloading its artifacts"));
        let seen = host.stop(app);
        assert_eq!((seen.status, &*seen.tasks["app"].message), (ClientStatus::Complete, "was not started"));
    }
    host.local.runner.detach();
    for mut stream in streams {
        stream.set_read_timeout(Some(PATIENCE / 2)).unwrap();
        assert_eq!(std::io::Read::read(&mut stream, &mut [0]).unwrap(), 0);
    }
}
