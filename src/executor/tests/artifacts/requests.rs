//! Requests, checksums and what interrupts them.

use std::process::Command;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::*;
use crate::executor::artifact::fetch;

#[test]
fn a_file_is_placed_only_with_the_right_checksum() {
    let server = Server::of("abc");
    for checksum in [
        "md5:900150983CD24FB0D6963F7D28E17F72",
        "sha1:a9993e364706816aba3e25717850c26c9cd0d89d",
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "sha512:ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a\
         2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
    ] {
        let site = Site::new();
        let wrong = format!("/app?checksum={}0", &checksum[..checksum.len() - 1]);
        assert_permanent(site.fetch(&server.url(&wrong), json!({})), "checksum is");
        assert_eq!(site.names("local"), [""; 0]);
        site.fetch(&server.url("/app"), json!({"GetterOptions": {"checksum": checksum}})).unwrap();
        assert_eq!((site.text("local/app"), site.mode("local/app")), ("abc".into(), 0o755));
    }
}

#[test]
fn credentials_and_headers_follow_a_redirect_only_on_the_same_host() {
    let (site, second) = (Site::new(), Server::of("far"));
    let far = second.url("/far?signed=1");
    let first = Server::with(None, move |target, stream| {
        let location = if target == "/a/near" { &far } else { "near" };
        respond(stream, &format!("302 Found\r\nLocation: {location}"), b"");
    });
    let source = format!("http://me:pw@{}/a/app", first.address);
    site.fetch(&source, json!({"GetterHeaders": {"X-Key": "é"}, "GetterOptions": {"v": "1"}})).unwrap();
    assert_eq!(site.text("local/app"), "far");
    for target in ["/a/app?v=1", "/a/near"] {
        let head = first.requests.try_recv().unwrap();
        assert!(head.starts_with(&format!("GET {target} ")), "{head}");
        assert!(head.contains("authorization: Basic bWU6cHc=") && head.contains("x-key: é"), "{head}");
    }
    let head = second.requests.try_recv().unwrap();
    assert!(head.starts_with("GET /far?signed=1 "), "{head}");
    assert!(!head.contains("authorization") && !head.contains("x-key"), "{head}");
}

#[test]
fn a_failure_says_whether_to_repeat_and_shows_no_secret() {
    let server = Server::with(None, |target, stream| match &target[1..4] {
        "cut" => drop(stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc")),
        "bad" => drop(stream.write_all(format!("{target}\r\n\r\n").as_bytes())),
        code => respond(stream, &format!("{code} X\r\nLocation: {target}"), b"sorry"),
    });
    let site = Site::new();
    let fetch = |name: &str| {
        let source = format!("http://me:s3cret@{}/{name}?key=s3cret", server.address);
        let result = site.fetch(&source, json!({"GetterHeaders": {"X-Key": "s3cret"}}));
        assert!(!format!("{result:?}").contains("s3cret"), "{result:?}");
        result
    };
    assert_transient(fetch("503"), &format!("cannot fetch {}: the server answered 503", server.url("/503")));
    assert_transient(fetch("404"), "404 Not Found");
    assert_transient(fetch("cut"), "/cut: ");
    assert_transient(fetch("bad"), "not valid HTTP");
    assert_permanent(fetch("403"), "403 Forbidden");
    assert_permanent(fetch("206"), "206");
    assert_permanent(fetch("307"), "more than 10 times");
    assert_eq!(site.names("local"), [""; 0]);
}

/// It sends a part of its answer, and then nothing until the client hangs up.
fn stalling(part: &'static str) -> Server {
    Server::with(None, move |_, stream| {
        let _ = stream.write_all(part.as_bytes());
        let _ = stream.read(&mut [0]);
    })
}

#[test]
fn a_server_that_stalls_is_given_up_or_cancelled() {
    for part in ["", "HTTP/1.1 200 OK\r\n\r\nabc"] {
        let (mut site, server) = (Site::new(), stalling(part));
        site.limits.stall = Duration::from_millis(50);
        assert_transient(site.fetch(&server.url("/app"), json!({})), "took too long");
        site.limits = Limits { request: Duration::from_millis(50), ..LIMITS };
        assert_transient(site.fetch(&server.url("/app"), json!({})), "took too long");

        let (mut site, server) = (Site::new(), stalling(part));
        site.limits.stall = LIMITS.request;
        std::thread::scope(|scope| {
            let fetch = scope.spawn(|| site.fetch(&server.url("/app"), json!({})));
            server.requests.recv().unwrap();
            site.cancel.cancel();
            assert_eq!(fetch.join().unwrap(), Err(FetchError::Cancelled));
        });
        assert_eq!(site.fetch(&server.url("/app"), json!({})), Err(FetchError::Cancelled));
        assert!(server.requests.is_empty() && site.names("local").is_empty());
    }
}

#[test]
fn a_download_past_the_limit_is_refused_whether_or_not_it_says_its_length() {
    let mut site = Site::new();
    site.limits.download_bytes = 3;
    for part in ["HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\nabcd"] {
        assert_permanent(site.fetch(&stalling(part).url("/app"), json!({})), "more than 3 bytes");
    }
    site.fetch(&Server::of("abc").url("/app"), json!({})).unwrap();
}

fn self_signed() -> Arc<rustls::ServerConfig> {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout -";
    let pem = Command::new("openssl").args(arguments.split(' ')).output().unwrap().stdout;
    let (certificate, key) = (CertificateDer::from_pem_slice(&pem), PrivateKeyDer::from_pem_slice(&pem));
    let builder = rustls::ServerConfig::builder_with_provider(crate::http::crypto().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    builder.with_single_cert(vec![certificate.unwrap()], key.unwrap()).unwrap().into()
}

#[test]
fn https_needs_a_known_authority_unless_it_is_insecure_and_never_steps_down() {
    let (site, plain) = (Site::new(), Server::of("plain"));
    let down = format!("301 Moved\r\nLocation: {}", plain.url("/app"));
    let server = Server::with(Some(self_signed()), move |target, stream| {
        respond(stream, if target == "/down" { &down } else { "200 OK" }, b"abc");
    });
    let url = |name: &str| format!("https://{}/{name}", server.address);
    assert_permanent(site.fetch(&url("app"), json!({})), "invalid peer certificate");
    assert!(server.requests.is_empty());
    site.fetch(&url("app"), json!({"GetterInsecure": true})).unwrap();
    assert_eq!(site.text("local/app"), "abc");
    assert_permanent(site.fetch(&url("down"), json!({"GetterInsecure": true})), "to plain HTTP");
    assert!(plain.requests.is_empty());
}

#[test]
fn only_an_artifact_with_chown_is_given_to_the_task_s_user() {
    let (site, server) = (Site::new(), Server::of("abc"));
    let own = site.task_dir().metadata().unwrap().uid();
    let block =
        |to: &str, chown| json!({"GetterSource": server.url("/app"), "RelativeDest": to, "Chown": chown});
    let assignment = alone(1, json!({"Name": "app", "Artifacts": [block("a", false), block("b", true)]}));
    let owner = Owner { uid: Some(own + 1), gid: None };
    let result = fetch(&assignment, &assignment.group().tasks[0], &site.task_dir(), owner, &site.cancel);
    let uid = |path: &str| site.path(path).metadata().unwrap().uid();
    assert_eq!(uid("a/app"), own);
    if own == 0 {
        assert_eq!((result, uid("b"), uid("b/app")), (Ok(()), 1, 1));
    } else {
        assert_permanent(result, "not permitted");
    }
}
