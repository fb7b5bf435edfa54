//! Kubeconfigs and credential plug-ins.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Scripted, answer, kubeconfig, settings};
use crate::manifests::object::POD;
use crate::providers::kubernetes::client::{Client, Fault, Session};
use crate::providers::kubernetes::{KubernetesAccess, KubernetesSettings};

fn local() -> Value {
    json!({"server": "http://127.0.0.1:1"})
}

fn plugin(script: &str, argument: &str) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script, "sh", argument],
        "env": [{"name": "PREFIX", "value": "t"}],
    }})
}

#[test]
fn what_a_kubeconfig_asks_for_and_we_cannot_do_is_refused_with_its_line() {
    let with = |key: &str, value: Value| json!({"server": "http://127.0.0.1:1", key: value});
    let refusal = |text: String| Client::new(settings(text)).err().expect("a refusal").to_string();
    for (cluster, cause) in [
        (json!({}), "server is required"),
        (with("server", json!("http://cluster.test")), "must use https"),
        (with("server", json!("https://me:hunter2@cluster.test")), "without a user"),
        (with("server", json!("https://cluster.test:99999")), "must be a URL"),
        (with("insecure-skip-tls-verify", json!(true)), "always verified"),
        (with("proxy-url", json!("http://me:hunter2@proxy.test")), "proxies are not supported"),
        (with("certificate-authority-data", json!("hunter2!")), "expected base64"),
        (with("certificate-authority", json!("absent.crt")), "cannot read absent.crt"),
    ] {
        let found = refusal(kubeconfig(&cluster, &json!({})));
        assert!(found.starts_with("3:") && found.contains(cause) && !found.contains("hunter2"), "{found}");
    }
    for (user, cause) in [
        (json!({"username": "me", "password": "hunter2"}), "username is not supported"),
        (json!({"token": "hunter2", "as": "other"}), "as is not supported"),
        (json!({"client-key-data": "aHVudGVyMg=="}), "must be given together"),
        (json!({"exec": {"command": "login"}}), "apiVersion is required"),
    ] {
        let found = refusal(kubeconfig(&local(), &user));
        assert!(found.starts_with("4:") && found.contains(cause) && !found.contains("hunter2"), "{found}");
    }
    let other = kubeconfig(&local(), &json!({})).replace("current-context: it", "current-context: prod");
    assert_eq!(refusal(other), "2:11: there is no context \"prod\" among [\"it\"]");
}

#[test]
fn a_kubeconfig_file_may_be_in_utf_16_and_is_named_in_problems() {
    let (directory, text) = (tempfile::tempdir().unwrap(), kubeconfig(&local(), &json!({})));
    let path = directory.path().join("config");
    let open = |bytes: Vec<u8>| {
        std::fs::write(&path, bytes).unwrap();
        Client::new(KubernetesSettings::new(KubernetesAccess::Kubeconfig(path.clone())))
    };
    let client = open(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()).unwrap();
    assert_eq!((&*client.address(), client.namespace()), ("http://127.0.0.1:1", "default"));
    assert!(open(b"# caf\xe9".into()).err().unwrap().to_string().ends_with("config is not UTF-8 text"));
    assert!(open(b"a: [".into()).err().unwrap().to_string().starts_with(&format!("{}:1:", path.display())));
}

#[test]
fn a_plug_in_runs_again_only_when_its_token_expires_or_is_refused() {
    let script = r#"echo >>"$1"; n=$(($(wc -l <"$1"))); year=$((n == 1 ? 2001 : 2999))
        case $KUBERNETES_EXEC_INFO in *'"interactive":false'*) ;; *) exit 1;; esac
        echo "{\"status\": {\"token\": \"$PREFIX$n\", \"expirationTimestamp\": \"$year-01-01T00:00:00+01:00\"}}""#;
    let server =
        Scripted::new(["200", "200", "200", "401", "200"].map(|code| answer(code, &json!({}))).into());
    let runs = tempfile::Builder::new().prefix("a b;$(c)").tempfile().unwrap();
    let session = Session::new(&server.client(&plugin(script, runs.path().to_str().unwrap())));
    for _ in 0..4 {
        assert_eq!(session.get(&POD, "ns", "a"), Ok(Some(json!({}))));
    }
    assert_eq!([(); 5].map(|()| server.next().token), ["t1", "t2", "t2", "t2", "t3"]);
}

#[test]
fn a_plug_in_that_misbehaves_is_named_and_its_output_is_not_repeated() {
    let server = Scripted::new(Vec::new());
    for (script, seconds, cause) in [
        ("echo hunter2", 60, "did not print an ExecCredential in JSON"),
        ("echo '{}'", 60, "gave neither a token nor a certificate with its key"),
        ("echo hunter2 >&2; exit 3", 60, "failed (exit status: 3); run it by hand to see why"),
        ("exec yes hunter2", 60, "printed more than 1 MiB"),
        ("exec sleep 600", 1, "did not finish in 1s"),
    ] {
        let mut settings = settings(kubeconfig(&server.cluster, &plugin(script, "")));
        settings.request_timeout = Duration::from_secs(seconds);
        let error = Session::new(&Client::new(settings).unwrap()).get(&POD, "ns", "a").unwrap_err();
        assert_eq!(
            (error.fault, error.message),
            (Fault::Credential, format!("the credential plug-in sh {cause}"))
        );
    }
    let hurried =
        Session::new(&server.client(&plugin("exec sleep 600", ""))).within(Duration::from_millis(50));
    assert_eq!(hurried.get(&POD, "ns", "a").unwrap_err().fault, Fault::Interrupted);
}
