//! Paths, pages, retries and watches.

use std::ops::ControlFlow;
use std::time::Duration;

use crossbeam::channel::unbounded;
use serde_json::{Value, json};

use super::{Scripted, answer, kubeconfig, settings};
use crate::manifests::object::{Object, POD, ROLE};
use crate::ports::Call;
use crate::providers::kubernetes::client::{Change, Client, Fault, Query, Session};

fn session(server: &Scripted) -> Session {
    Session::new(&server.client(&json!({})))
}

fn page(names: &[&str], version: &str, token: &str) -> String {
    let items: Vec<_> = names.iter().map(|name| json!({"metadata": {"name": name}})).collect();
    answer("200", &json!({"metadata": {"resourceVersion": version, "continue": token}, "items": items}))
}

/// The start of a watch's answer. It goes on until `END` or until the connection is closed.
fn stream(events: &[(&str, Value)]) -> String {
    let lines = events.iter().map(|(kind, object)| format!("{}\n", json!({"type": kind, "object": object})));
    let chunks: String = lines.map(|line| format!("{:x}\r\n{line}\r\n", line.len())).collect();
    format!("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}")
}

const END: &str = "0\r\n\r\n";

fn at(name: &str, version: &str) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": version}})
}

/// Watches pods on another thread. Each change, and then the end, arrives as a few words.
fn watch(session: &Session) -> impl Fn() -> String + use<> {
    let (session, (sender, receiver)) = (session.clone(), unbounded());
    std::thread::spawn(move || {
        let end = session.watch(&Query::new(&POD, "ns"), &mut |change| {
            let _ = sender.send(match change {
                Change::Listed(pods) => {
                    format!("listed {}", pods.iter().map(Object::name).collect::<String>())
                }
                Change::Put(pod) => format!("put {}", pod.name()),
                Change::Deleted(pod) => format!("deleted {}", pod.name()),
                Change::Failed(error) => format!("failed {:?}", error.fault),
            });
            ControlFlow::Continue(())
        });
        let _ = sender.send(format!("ended {:?}", end.unwrap_err().fault));
    });
    move || receiver.recv_timeout(Duration::from_secs(60)).expect("another change")
}

#[test]
fn names_and_values_cannot_alter_a_path_or_a_selector() {
    let server = Scripted::new(vec![answer("404", &json!({})), page(&[], "1", "")]);
    let session = session(&server);
    for name in ["", "..", "a/b", "a%2Fb"] {
        assert_eq!(session.get(&POD, "ns", name).unwrap_err().fault, Fault::Invalid);
        assert_eq!(session.get(&POD, name, "a").unwrap_err().fault, Fault::Invalid);
    }
    assert_eq!(session.list(&Query::new(&POD, "ns").label("a", "b,c=d")).unwrap_err().fault, Fault::Invalid);
    assert_eq!(session.get(&ROLE, "ns", "a:b?watch=1 #\r\n"), Ok(None));
    assert_eq!(
        server.next().line,
        "GET /apis/rbac.authorization.k8s.io/v1/namespaces/ns/roles/a%3Ab%3Fwatch%3D1%20%23%0D%0A"
    );
    session.list(&Query::everywhere(&POD).label("x.io/a", "b").field("metadata.name", "c,d=e&f")).unwrap();
    let expected = "GET /api/v1/pods?labelSelector=x.io%2Fa%3Db&fieldSelector=metadata.name%3Dc%5C%2Cd%5C%3De%26f&limit=250";
    assert_eq!(server.next().line, expected);
}

#[test]
fn a_list_is_read_page_by_page_and_restarted_when_it_expires() {
    let gone = answer("410", &json!({}));
    let server =
        Scripted::new(vec![page(&["old"], "1", "a+b"), gone, page(&["a"], "2", "c"), page(&["b"], "2", "")]);
    let pods = session(&server).list(&Query::new(&POD, "ns")).unwrap();
    assert_eq!(pods, ["a", "b"].map(|name| POD.object(name, json!({}))));
    let queries =
        [(); 4].map(|()| server.next().line.replace("GET /api/v1/namespaces/ns/pods?limit=250", ""));
    assert_eq!(queries, ["", "&continue=a%2Bb", "", "&continue=c"]);
}

#[test]
fn an_answer_that_is_not_a_list_is_not_an_empty_one() {
    let server = Scripted::new(vec![answer("200", &json!({"hello": 1})), answer("200", &json!("<html>"))]);
    for _ in 0..2 {
        assert_eq!(session(&server).list(&Query::new(&POD, "ns")).unwrap_err().fault, Fault::Unavailable);
    }
}

#[test]
fn a_busy_server_is_asked_again_a_few_times() {
    let busy = answer("429\r\nRetry-After: 0", &json!({"message": "too many\nrequests"}));
    let server =
        Scripted::new([vec![busy.clone(); 2], vec![answer("200", &at("a", "1"))], vec![busy; 5]].concat());
    assert_eq!(session(&server).get(&POD, "ns", "a"), Ok(Some(at("a", "1"))));
    let error = session(&server).get(&POD, "ns", "a").unwrap_err();
    assert_eq!((error.fault, &*error.message), (Fault::Unavailable, "too many requests"));
}

#[test]
fn a_write_names_the_object_that_was_read() {
    let pod = |uid: &str| json!({"metadata": {"name": "a", "namespace": "ns", "uid": uid}});
    let [conflict, invalid] = ["409", "422"].map(|code| answer(code, &json!({})));
    let server = Scripted::new(vec![conflict.clone(), invalid, answer("200", &pod("other")), conflict]);
    let (session, wanted) = (session(&server), POD.object("a", json!({})));
    assert_eq!(session.apply(&POD, "ns", &wanted, None).unwrap_err().fault, Fault::Conflict);
    assert_eq!(session.apply(&POD, "ns", &wanted, Some(&pod("ours"))).unwrap_err().fault, Fault::Conflict);
    assert_eq!(session.delete(&POD, &pod("ours")), Ok(()));
    let [created, updated, _, deleted] = [(); 4].map(|()| server.next().body);
    assert_eq!(created["metadata"], json!({"name": "a", "resourceVersion": "1"}));
    assert_eq!(updated["metadata"], json!({"name": "a", "uid": "ours"}));
    assert_eq!(deleted["preconditions"], json!({"uid": "ours"}));
}

#[test]
fn a_redirect_is_not_followed() {
    let server =
        Scripted::new(vec![answer("307\r\nLocation: /elsewhere", &json!({})), answer("200", &json!({}))]);
    let error = session(&server).get(&POD, "ns", "a").unwrap_err();
    assert_eq!(error.message, "the cluster answered with HTTP status 307");
}

#[test]
fn a_watch_resumes_from_a_bookmark_and_lists_again_when_that_has_expired() {
    let server = Scripted::new(vec![
        page(&["a"], "1", ""),
        stream(&[("ADDED", at("b", "2")), ("DELETED", at("a", "3")), ("BOOKMARK", at("", "9"))]) + END,
        stream(&[("ERROR", json!({"code": 410}))]) + END,
        page(&["c"], "20", ""),
        stream(&[("MODIFIED", at("c", "21"))]),
    ]);
    let session = session(&server);
    let next = watch(&session);
    assert_eq!([(); 5].map(|()| next()), ["listed a", "put b", "deleted a", "listed c", "put c"]);
    let asked = [(); 5].map(|()| server.next());
    let versions = asked.each_ref().map(|it| it.line.split_once("resourceVersion=").unwrap_or_default().1);
    assert_eq!(versions, ["", "1", "9", "", "20"]);

    // The connection is still open, and would be for longer than the test waits.
    session.interrupt();
    assert_eq!(next(), "ended Interrupted");
}

#[test]
fn a_watch_that_is_dropped_or_falls_silent_lists_again() {
    let [first, second, third] = ["a", "b", "c"].map(|name| page(&[name], "1", ""));
    let server =
        Scripted::new(vec![first, stream(&[]), answer("503", &json!({})), second, stream(&[]), third]);
    let mut settings = settings(kubeconfig(&server.cluster, &json!({})));
    (settings.watch_timeout, settings.request_timeout) = (Duration::from_secs(1), Duration::from_secs(3));
    let session = Session::new(&Client::new(settings).unwrap());
    let next = watch(&session);
    drop([server.next(), server.next()]);
    assert_eq!([(); 4].map(|()| next()), ["listed a", "failed Unavailable", "listed b", "listed c"]);
    session.interrupt();
}

#[test]
fn a_request_ends_with_its_session() {
    let server = Scripted::new(vec![String::new(), answer("429\r\nRetry-After: 10", &json!({}))]);
    for _ in 0..2 {
        let session = session(&server);
        std::thread::scope(|scope| {
            let request = scope.spawn(|| session.get(&POD, "ns", "a"));
            let _open = server.next();
            session.interrupt();
            assert_eq!(request.join().unwrap().unwrap_err().fault, Fault::Interrupted);
        });
    }
    let late = session(&server).within(Duration::ZERO).get(&POD, "ns", "a").unwrap_err();
    assert!(late.message.starts_with("timed out talking to http://127.0.0.1:"), "{late}");
}

#[test]
fn a_cancelled_call_makes_no_request() {
    struct Cancelled;
    impl Call for Cancelled {
        fn is_cancelled(&self) -> bool {
            true
        }
        fn wait_cancelled(&self, _: Duration) -> bool {
            true
        }
        fn on_cancel(&self, wake: Box<dyn FnOnce() + Send>) {
            wake();
        }
        fn timeout(&self) -> Duration {
            Duration::MAX
        }
        fn epoch(&self) -> u64 {
            1
        }
    }
    let server = Scripted::new(vec![answer("200", &json!({}))]);
    let error = Session::for_call(&server.client(&json!({})), &Cancelled).get(&POD, "ns", "a").unwrap_err();
    assert_eq!(error.message, "the request to the cluster was cancelled");
}
