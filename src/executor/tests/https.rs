//! Checks over TLS.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use ring::signature::Ed25519KeyPair;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::checks::{checked, listener};
use super::*;
use crate::http;

/// For `shop.test`, signed by itself. Its key is lost, which no client that trusts anything or nothing notices.
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----
MIIBUjCCAQSgAwIBAgIUVAGxM2M9V4iaUTgQ8mM8Qk7zuYMwBQYDK2VwMBQxEjAQ
BgNVBAMMCXNob3AudGVzdDAgFw0yNjEyMzEyMTAzNTdaGA8yMTI2MTIwNzIxMDM1
N1owFDESMBAGA1UEAwwJc2hvcC50ZXN0MCowBQYDK2VwAyEArkX4kbFXRim6c7l0
QdtKMyhb6V3rolNg90cukrExF4ejZjBkMB0GA1UdDgQWBBTjQuaaS14wwCT7zSwl
gJjkDjGC/DAfBgNVHSMEGDAWgBTjQuaaS14wwCT7zSwlgJjkDjGC/DAMBgNVHRMB
Af8EAjAAMBQGA1UdEQQNMAuCCXNob3AudGVzdDAFBgMrZXADQQDzeUc0FPT4Bjjc
2sK+TnQpBdjVAa+3A6ch0MRh72fnDo4tj3iiuRj3EsN5z0t31iEO47z923u9Mom9
sICzXMYG
-----END CERTIFICATE-----";

/// Answers one request with 200, and gives the name that the client asked for. None if it broke off.
fn serve(listener: &TcpListener) -> Option<String> {
    let key = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new()).unwrap();
    let key =
        http::crypto().key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.as_ref().to_vec().into()));
    let chain = vec![CertificateDer::from_pem_slice(CERTIFICATE.as_bytes()).unwrap()];
    let config = ServerConfig::builder_with_provider(Arc::new(http::crypto()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key.unwrap()))));
    let connection = ServerConnection::new(Arc::new(config)).unwrap();
    let mut stream = StreamOwned::new(connection, listener.accept().unwrap().0);
    BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty)?;
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").and_then(|()| stream.flush()).unwrap();
    Some(stream.conn.server_name().unwrap_or_default().into())
}

#[test]
fn an_https_check_verifies_its_server_unless_it_is_told_not_to() {
    let root = Root::new();
    let mut host = root.host();
    let (server, port) = listener();
    let check = json!({"Name": "web", "Type": "http", "Protocol": "https", "Path": "/", "TLSServerName": "${NOMAD_JOB_ID}.test"});
    let app = checked(port, &[with(check.clone(), json!({"TLSSkipVerify": true}))]);
    host.start(&app);
    assert_eq!(serve(&server).as_deref(), Some("shop.test"));
    host.until(&app, |seen| seen.check_is("web", CheckStatus::Passing));

    host.start(&checked(port, &[check]));
    assert_eq!(serve(&server), None);
    let seen = host.until(&app, |seen| seen.check_is("web", CheckStatus::Failing));
    assert_eq!(seen.checks["web"].message, "invalid peer certificate: UnknownIssuer");
}
