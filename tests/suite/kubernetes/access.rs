//! Each way to authenticate, and what is reported when it fails.

use std::fs;
use std::path::Path;
use std::process::Command;

use fleetcore::providers::{KubernetesAccess, KubernetesSettings};
use fleetcore::workload::Owner;
use serde_json::{Value, json};

use super::fleet::{Fleet, shop, spec};
use super::plane::Plane;

fn pki(plane: &Plane, name: &str) -> String {
    fs::read_to_string(plane.directory().join("pki").join(name)).unwrap()
}

fn token(plane: &Plane) -> String {
    pki(plane, "tokens.csv").split(',').next().unwrap().into()
}

fn server(plane: &Plane) -> String {
    plane.kubectl(&["config", "view", "--output=jsonpath={.clusters[0].cluster.server}"])
}

/// Replaces a file at once, as the kubelet replaces a token.
fn replace(path: &Path, text: &str) {
    fs::write(path.with_extension("new"), text).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

/// Writes a kubeconfig into `directory`. `cluster` adds to or overrides the control plane's entry.
fn kubeconfig(plane: &Plane, directory: &Path, cluster: Value, user: Value) -> KubernetesSettings {
    fs::write(directory.join("ca.crt"), pki(plane, "ca.crt")).unwrap();
    let mut entry = json!({"server": server(plane), "certificate-authority": "ca.crt"});
    entry.as_object_mut().unwrap().extend(cluster.as_object().unwrap().clone());
    let config = json!({
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": entry}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": plane.namespace}}],
    });
    replace(&directory.join("config"), &config.to_string());
    KubernetesSettings::new(KubernetesAccess::Kubeconfig(directory.join("config")))
}

fn attach(plane: &Plane, settings: KubernetesSettings) -> Fleet {
    Fleet::attach(settings, &Owner::new(&plane.namespace))
}

#[test]
fn a_refused_token_is_trouble_until_the_kubeconfig_has_a_good_one() {
    let Some(plane) = Plane::shared() else { return };
    let directory = tempfile::tempdir().unwrap();
    let write = |token: &str| kubeconfig(&plane, directory.path(), json!({}), json!({"token": token}));
    let fleet = attach(&plane, write("expired-secret"));
    assert_eq!(fleet.trouble(), "the cluster refused the credential; it may have expired");
    write(&token(&plane));
    fleet.in_step();
}

#[test]
fn a_plug_in_may_give_a_token_or_a_certificate() {
    let Some(plane) = Plane::shared() else { return };
    let certificate =
        json!({"clientCertificateData": pki(&plane, "admin.crt"), "clientKeyData": pki(&plane, "admin.key")});
    for status in [json!({"token": token(&plane)}), certificate] {
        let directory = tempfile::tempdir().unwrap();
        let answer = directory.path().join("answer");
        let exec =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [answer]});
        let fleet = attach(&plane, kubeconfig(&plane, directory.path(), json!({}), json!({"exec": exec})));
        assert_eq!(
            fleet.trouble(),
            "the credential plug-in cat failed (exit status: 1); run it by hand to see why"
        );
        replace(&answer, &json!({"kind": "ExecCredential", "status": status}).to_string());
        fleet.in_step();
    }
}

#[test]
fn a_service_account_of_one_namespace_is_enough_and_its_token_may_rotate() {
    let Some(plane) = Plane::shared() else { return };
    plane.kubectl(&["create", "serviceaccount", "controller"]);
    plane.kubectl(&[
        "create",
        "rolebinding",
        "controller",
        "--clusterrole=edit",
        &format!("--serviceaccount={}:controller", plane.namespace),
    ]);
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in
        [("ca.crt", pki(&plane, "ca.crt")), ("namespace", plane.namespace.clone()), ("token", "old".into())]
    {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let access = json!({"in_cluster": {"server": server(&plane), "directory": directory.path()}});
    let fleet = attach(&plane, serde_json::from_value(json!({"access": access, "coalesce_ms": 20})).unwrap());
    assert!(fleet.trouble().contains("refused the credential"));
    replace(&directory.path().join("token"), &plane.kubectl(&["create", "token", "controller"]));
    fleet.in_step();
    fleet.deploy(&shop(1, spec("web:1")));
    fleet.remove("shop");
}

#[test]
fn the_servers_certificate_must_be_trusted_and_bear_its_name() {
    let Some(plane) = Plane::shared() else { return };
    let directory = tempfile::tempdir().unwrap();
    let with = |cluster| {
        attach(&plane, kubeconfig(&plane, directory.path(), cluster, json!({"token": token(&plane)})))
    };
    with(json!({"tls-server-name": "localhost"})).in_step();
    let misnamed = with(json!({"tls-server-name": "other.test"})).trouble();
    assert!(misnamed.contains("certificate not valid for name \"other.test\""), "{misnamed}");
    let stranger = with(json!({"certificate-authority": plane.directory().join("pki/admin.crt")})).trouble();
    assert!(stranger.contains("UnknownIssuer"), "{stranger}");
}

#[test]
fn a_client_certificate_of_x509_version_1_works() {
    let Some(plane) = Plane::shared() else { return };
    let (directory, pki) = (tempfile::tempdir().unwrap(), plane.directory().join("pki"));
    // OpenSSL makes version 1 unasked until 3.2.
    let script = r#"make() { openssl req -new -config /dev/null -key admin.key -subj /O=system:masters/CN=old \
            -CA ca.crt -CAkey ca.key -out "$0" "$@"; }
        { make -x509v1 || make -x509; } && openssl x509 -in "$0" -noout -text"#;
    let certificate = directory.path().join("old.crt");
    let made = Command::new("sh").args(["-c", script]).arg(&certificate).current_dir(&pki).output().unwrap();
    assert!(String::from_utf8_lossy(&made.stdout).contains("Version: 1 "), "{made:?}");
    let with = |key| {
        let user = json!({"client-certificate": certificate, "client-key": pki.join(key)});
        kubeconfig(&plane, directory.path(), json!({}), user)
    };
    attach(&plane, with("admin.key")).in_step();
    let refusal = fleetcore::providers::KubernetesCluster::new(with("server.key")).unwrap_err().to_string();
    assert!(refusal.ends_with("the certificate is for another key"), "{refusal}");
}

#[test]
fn a_key_that_is_not_the_certificates_is_refused_at_once() {
    let Some(plane) = Plane::shared() else { return };
    let (directory, pki) = (tempfile::tempdir().unwrap(), plane.directory().join("pki"));
    let user = json!({"client-certificate": pki.join("admin.crt"), "client-key": pki.join("server.key")});
    let refusal =
        fleetcore::providers::KubernetesCluster::new(kubeconfig(&plane, directory.path(), json!({}), user));
    assert!(
        refusal.unwrap_err().to_string().contains("the client certificate and key cannot be used together")
    );
}
