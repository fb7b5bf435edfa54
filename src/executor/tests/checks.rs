//! HTTP, TCP and script checks, and updates in place.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::*;
use crate::model::Port;

pub(super) fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Reads one request up to `end`, and answers it.
fn answer(listener: &TcpListener, end: &str, response: &str) -> String {
    let mut stream = listener.accept().unwrap().0;
    let mut request = Vec::new();
    while !request.ends_with(end.as_bytes()) {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        request.extend(byte);
    }
    stream.write_all(response.as_bytes()).unwrap();
    String::from_utf8(request).unwrap()
}

/// An allocation with these checks, whose interval and time-out are an hour unless they say otherwise.
pub(super) fn checked(port: u16, checks: &[Value]) -> Assignment {
    let hour = json!({"Interval": 3600 * SECOND, "Timeout": 3600 * SECOND});
    let checks: Vec<_> = checks.iter().map(|check| with(hour.clone(), check.clone())).collect();
    let task = shell("app", "echo $$ >>$OUT/pids; exec sleep 600");
    let mut app =
        assignment(1, json!({"Tasks": [task], "Services": [{"PortLabel": "http", "Checks": checks}]}));
    app.allocation.ports = vec![Port { label: "http".into(), value: port, to: port, ..Port::default() }];
    app
}

fn script(name: &str, text: &str) -> Value {
    json!({"Name": name, "Type": "script", "Command": "sh", "Args": ["-c", text]})
}

#[test]
fn an_http_check_sends_its_request_and_is_retried_until_it_first_passes() {
    let root = Root::new();
    let mut host = root.host();
    let (server, port) = listener();
    let check = json!({
        "Name": "web", "Type": "http", "Method": "POST", "Path": "/a b/${NOMAD_JOB_ID}\r\n",
        "Header": {"X-Try": ["1", "2"], "host": ["shop"]}, "Body": "ping",
    });
    let app = checked(port, &[check]);
    host.start(&app);
    for (response, status, message) in [
        ("HTTP/1.1 503 Busy\r\n\r\n", CheckStatus::Failing, "HTTP status 503"),
        ("SSH-2.0\r\n", CheckStatus::Failing, "the response is not HTTP"),
        ("", CheckStatus::Failing, "no HTTP response"),
        ("HTTP/1.0 429\r\n\r\n", CheckStatus::Warning, "HTTP status 429"),
        ("HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", CheckStatus::Passing, ""),
    ] {
        assert_eq!(
            answer(&server, "ping", response),
            "POST /a%20b/shop%0D%0A HTTP/1.1\r\nX-Try: 1\r\nX-Try: 2\r\nhost: shop\r\n\
             User-Agent: fleetcore\r\nConnection: close\r\nContent-Length: 4\r\n\r\nping"
        );
        host.until(&app, |seen| seen.check_is("web", status) && seen.checks["web"].message == message);
    }
    host.stop(&app);
}

#[test]
fn a_tcp_check_goes_on_at_its_interval() {
    let root = Root::new();
    let mut host = root.host();
    let (server, port) = listener();
    let app = checked(port, &[json!({"Name": "tcp", "Type": "tcp", "Interval": SECOND / 20})]);
    host.start(&app);
    host.until(&app, |seen| seen.check_is("tcp", CheckStatus::Passing));
    drop(server);
    host.until(&app, |seen| seen.checks["tcp"].message.contains("Connection refused"));
    host.stop(&app);
}

#[test]
fn a_hung_check_times_out_and_delays_no_other() {
    let root = Root::new();
    let mut host = root.host();
    let (_silent, port) = listener();
    let brief = json!({"Timeout": SECOND / 10});
    let http = |name| json!({"Name": name, "Type": "http", "Path": "/"});
    let checks = [
        http("hung http"),
        script("hung script", "echo $$ >>$OUT/scripts; sleep 600"),
        with(http("slow http"), brief.clone()),
        with(script("slow script", "echo $$ >>$OUT/scripts; sleep 600"), brief),
        script("pass", "test $NOMAD_TASK_NAME = app"),
        script("warn", "exit 1"),
        script("fail", "exit 2"),
        json!({"Name": "missing", "Type": "script", "Command": "/no/such"}),
    ];
    let app = checked(port, &checks);
    host.start(&app);
    let seen = host.until(&app, |seen| seen.checks.len() == 6);
    let summary: Vec<_> =
        seen.checks.values().map(|c| format!("{}: {} {}", c.name, c.status, c.message)).collect();
    let expected = [
        "fail: failing exited with code 2",
        "missing: failing cannot start the script: No such file or directory (os error 2)",
        "pass: passing ",
        "slow http: failing timed out after 100ms",
        "slow script: failing timed out after 100ms",
        "warn: warning exited with code 1",
    ];
    assert_eq!(summary, expected);
    root.lines("scripts", 2);
    host.stop(&app);
    assert!(!root.lines("scripts", 2).iter().any(|pid| is_alive(pid)));
}

#[test]
fn an_update_in_place_changes_the_checks_and_keeps_the_process() {
    let root = Root::new();
    let mut host = root.host();
    let same = script("same", "echo >>$OUT/runs");
    let old = checked(1, &[same.clone(), script("changed", "true")]);
    host.start(&old);
    host.until(&old, |seen| ["same", "changed"].iter().all(|name| seen.check_is(name, CheckStatus::Passing)));

    let new = checked(1, &[script("added", "true"), script("changed", "sleep 600"), same]);
    assert_eq!(host.start(&new), Progress::Done);
    let seen = host.until(&new, |seen| seen.check_is("added", CheckStatus::Passing));
    assert!(seen.check_is("changed", CheckStatus::Pending) && seen.check_is("same", CheckStatus::Passing));
    assert!(is_alive(&root.lines("pids", 1)[0]));
    host.stop(&new);
    assert_eq!((root.lines("pids", 1).len(), root.lines("runs", 1).len()), (1, 1));
}

#[test]
fn a_check_fails_while_its_task_waits_to_restart() {
    let root = Root::new();
    let mut host = root.host();
    let check = with(script("ok", "true"), json!({"Interval": SECOND, "Timeout": 60 * SECOND}));
    let more = json!({"RestartPolicy": {"Delay": 3600 * SECOND}, "Services": [{"Checks": [check]}]});
    let app = alone(1, with(shell("app", "until test -e $OUT/go; do sleep 0.02; done"), more));
    host.start(&app);
    host.until(&app, |seen| seen.check_is("ok", CheckStatus::Passing));
    fs::write(root.file("go"), "").unwrap();
    let seen = host.until(&app, |seen| seen.check_is("ok", CheckStatus::Failing));
    assert_eq!((seen.tasks["app"].status, seen.tasks["app"].restarts), (TaskStatus::Pending, 1));
    assert_eq!(host.stop(&app).status, ClientStatus::Complete);
}

#[test]
fn a_check_changes_only_after_enough_results_in_a_row() {
    let root = Root::new();
    let mut host = root.host();
    let (server, port) = listener();
    let check = json!({
        "Name": "web", "Type": "http", "Path": "/", "Interval": 1,
        "SuccessBeforePassing": 2, "FailuresBeforeCritical": 3,
    });
    let app = checked(port, &[check]);
    host.start(&app);
    for code in [200, 501, 429, 200, 502, 503, 200, 504, 505, 506, 200, 507] {
        answer(&server, "\r\n\r\n", &format!("HTTP/1.1 {code} Hm\r\n\r\n"));
    }
    let checks = std::iter::repeat_with(|| host.reports.recv_timeout(PATIENCE).unwrap().1.checks).flatten();
    let messages = Vec::from_iter(checks.take(3).map(|check| check.message));
    assert_eq!(messages, ["", "HTTP status 506", "HTTP status 507"]);
    host.stop(&app);
}

#[test]
fn a_services_own_address_is_what_its_checks_probe() {
    let root = Root::new();
    let mut host = root.host();
    let [far, near] = ["127.0.0.2:0", "127.0.0.1:0"].map(|address| TcpListener::bind(address).unwrap());
    // Only the resolver knows a name in capitals.
    let services = [("127.0.0.${NOMAD_ALLOC_ID}", &far), ("LOCALHOST", &near)].map(|(address, server)| {
        let check = json!({"Type": "http", "Path": "/", "Interval": 3600 * SECOND, "Timeout": 60 * SECOND});
        json!({"Name": "s", "Address": address, "PortLabel": server.local_addr().unwrap().port().to_string(), "Checks": [check]})
    });
    let mut app = assignment(2, json!({"Tasks": [shell("app", "exec sleep 600")], "Services": services}));
    app.allocation.address = "127.0.0.3".into();
    host.start(&app);
    for (server, name) in [(far, "127.0.0.2"), (near, "LOCALHOST")] {
        assert!(answer(&server, "\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n").contains(&format!("Host: {name}:")));
    }
    host.until(&app, |seen| ["s", "s#2"].iter().all(|name| seen.check_is(name, CheckStatus::Passing)));
}

#[test]
fn a_check_that_goes_on_failing_restarts_its_task_by_the_policy() {
    let root = Root::new();
    let mut host = root.host();
    let service = |text: &str, restart: Value| {
        let check = with(script("well", text), json!({"Interval": SECOND / 40, "Timeout": 60 * SECOND}));
        json!({"Services": [{"CheckRestart": with(json!({"Limit": 2, "Grace": 0}), restart), "Checks": [check]}]})
    };
    let task =
        |name| with(shell(name, "exec sleep 600"), json!({"RestartPolicy": {"Attempts": 1, "Delay": 0}}));
    let of_task = |id, service| assignment(id, json!({"Tasks": [with(task("app"), service), task("other")]}));
    let spared = [
        of_task(1, service("exit 2", json!({"Grace": 3600 * SECOND}))),
        of_task(2, service("exit 1", json!({"IgnoreWarnings": true}))),
    ];
    let own = of_task(3, service("exit 1", json!({})));
    let shared =
        assignment(4, with(json!({"Tasks": [task("app"), task("other")]}), service("exit 2", json!({}))));
    spared.iter().chain([&own, &shared]).for_each(|app| _ = host.start(app));

    let seen = host.end(&own);
    assert_eq!(
        seen.message,
        "task \"app\" failed: was killed for failing its check \"well\": exited with code 1"
    );
    assert_eq!(["app", "other"].map(|name| seen.tasks[name].restarts), [1, 0]);
    let seen = host.end(&shared);
    assert_eq!(
        (seen.status, ["app", "other"].map(|name| seen.tasks[name].restarts)),
        (ClientStatus::Failed, [1, 1])
    );
    for app in &spared {
        assert_eq!(host.stop(app).tasks["app"].restarts, 0);
    }
}
