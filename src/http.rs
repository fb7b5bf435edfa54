//! HTTP and TLS as every provider uses them: certificates are verified unless a job says otherwise, redirects are
//! not followed, and proxies in the environment are ignored.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::{CryptoProvider, KeyProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use ureq::Agent;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

/// Resolving and connecting cannot be interrupted, so this bounds how long they delay a shutdown.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where Linux distributions and macOS keep their certificate authorities.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Whom a client trusts, and who it says it is.
#[derive(Clone)]
pub(crate) struct Tls {
    roots: RootCerts,
    identity: Option<ClientCert>,
    is_verified: bool,
}

impl Tls {
    /// Trusts nobody, which is enough for `http://`.
    pub(crate) fn none() -> Self {
        Self::with_roots(&[])
    }

    /// Trusts anybody, for a job that asks for that.
    #[cfg(feature = "local")]
    pub(crate) fn unverified() -> Self {
        Self { is_verified: false, ..Self::none() }
    }

    /// Trusts the certificate authorities in `pem`, and no others.
    #[cfg(any(test, feature = "ec2", feature = "etcd", feature = "kubernetes"))]
    pub(crate) fn trusting(pem: &[u8]) -> Result<Self, String> {
        authorities(pem).map(|chain| Self::with_roots(&chain))
    }

    /// Trusts the operating system's certificate authorities.
    pub(crate) fn system() -> Result<Self, String> {
        system_authorities().map(|chain| Self::with_roots(&chain))
    }

    fn with_roots(chain: &[CertificateDer<'_>]) -> Self {
        Self { roots: RootCerts::new_with_certs(&for_ureq(chain)), identity: None, is_verified: true }
    }

    /// Presents this certificate chain and key, both in PEM.
    #[cfg(any(feature = "etcd", feature = "kubernetes"))]
    pub(crate) fn with_identity(self, chain: &[u8], key: &[u8]) -> Result<Self, String> {
        const NO_KEY: &str = "the client key is not an unencrypted private key in PEM";
        let chain = certificates(chain).map_err(|cause| format!("the client certificate: {cause}"))?;
        // ureq panics when it first connects with a key that rustls refuses, so ask rustls now.
        let der = PrivateKeyDer::from_pem_slice(key).map_err(|_| NO_KEY)?;
        check_pair(&chain[0], der)?;
        let key = ureq::tls::PrivateKey::from_pem(key).map_err(|_| NO_KEY)?;
        Ok(Self { identity: Some(ClientCert::new_with_certs(&for_ureq(&chain), key)), ..self })
    }

    /// An agent with connections of its own; `Agent::shutdown` interrupts them all. An error status
    /// is a response, not an `Err`. A read or write fails when it stalls for `stall`.
    #[cfg(any(feature = "ec2", feature = "etcd", feature = "local"))]
    pub(crate) fn agent(&self, stall: Duration) -> Agent {
        self.agent_via(None, stall)
    }

    /// Like [`Self::agent`], but connects to `address` whatever host a request names. The
    /// certificate is still checked against the request's host.
    pub(crate) fn agent_via(&self, address: Option<Uri>, stall: Duration) -> Agent {
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(CryptoProvider {
                key_provider: &UncheckedKeys,
                ..crypto()
            }))
            .root_certs(self.roots.clone())
            .disable_verification(!self.is_verified)
            .client_cert(self.identity.clone())
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("fleetcore/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(stall))
            .timeout_per_write(Some(stall))
            .build();
        Agent::with_parts(config, DefaultConnector::new(), Lookup { address })
    }
}

/// Makes cancelling `call` interrupt everything that `agent` and its clones do, now and later.
#[cfg(feature = "ec2")]
pub(crate) fn interrupt_on_cancel(agent: &Agent, call: &dyn crate::ports::Call) {
    let agent = agent.clone();
    call.on_cancel(Box::new(move || agent.shutdown()));
}

/// Percent-encodes all but RFC 3986's unreserved characters, for a path segment or a query value.
#[cfg(any(feature = "ec2", feature = "kubernetes"))]
pub(crate) fn escape(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but its C symbols cannot clash with a host's"
)]
pub(crate) fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Whether `key` is the one that `certificate` is for.
#[cfg(any(feature = "etcd", feature = "kubernetes"))]
fn check_pair(certificate: &CertificateDer<'_>, key: PrivateKeyDer<'static>) -> Result<(), String> {
    let key =
        crypto().key_provider.load_private_key(key).map_err(|cause| format!("the client key: {cause}"))?;
    // Only as an authority does rustls read a certificate of X.509 version 1.
    let mut parsed = rustls::RootCertStore::empty();
    parsed.add(certificate.clone()).map_err(|_| "the client certificate is not a valid X.509 certificate")?;
    // An authority's key lacks the header of its DER sequence.
    if key.public_key().is_some_and(|public| public.ends_with(&parsed.roots[0].subject_public_key_info)) {
        Ok(())
    } else {
        Err("the client certificate and key cannot be used together: the certificate is for another key"
            .into())
    }
}

/// Loads keys that do not tell their public half. rustls then leaves the client's certificate for
/// the server to read; it would refuse X.509 version 1, which `openssl x509 -req` often makes.
#[derive(Debug)]
struct UncheckedKeys;

#[derive(Debug)]
struct UncheckedKey(Arc<dyn SigningKey>);

impl KeyProvider for UncheckedKeys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(UncheckedKey(crypto().key_provider.load_private_key(der)?)))
    }
}

impl SigningKey for UncheckedKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

/// The operating system's certificate authorities.
pub(crate) fn system_authorities() -> Result<Vec<CertificateDer<'static>>, String> {
    let bundle = SYSTEM_BUNDLES.iter().find_map(|path| Some((path, std::fs::read(path).ok()?)));
    let (path, pem) = bundle
        .ok_or_else(|| format!("found no certificate authorities in any of {}", SYSTEM_BUNDLES.join(", ")))?;
    authorities(&pem).map_err(|cause| format!("{path}: {cause}"))
}

fn authorities(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain = certificates(pem)?;
    let (usable, _) = rustls::RootCertStore::empty().add_parsable_certificates(chain.iter().cloned());
    if usable == 0 {
        return Err("none of the certificates is a valid X.509 certificate".into());
    }
    Ok(chain)
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if !chain.is_empty() => Ok(chain),
        Ok(_) => Err("there is no certificate in PEM".into()),
        Err(_) => Err("the PEM is damaged".into()),
    }
}

fn for_ureq(chain: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    chain.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

/// ureq's resolver starts a thread for each request so as to time out. An IP address needs none.
#[derive(Debug)]
struct Lookup {
    address: Option<Uri>,
}

impl Resolver for Lookup {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let uri = self.address.as_ref().unwrap_or(uri);
        let Some(ip) = uri.host().and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok())
        else {
            return DefaultResolver::default().resolve(uri, config, timeout);
        };
        let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("http") { 80 } else { 443 });
        let mut addresses = self.empty();
        addresses.push(SocketAddr::new(ip, port));
        Ok(addresses)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(any(feature = "ec2", feature = "kubernetes"))]
    #[test]
    fn escaping_leaves_only_unreserved_characters() {
        assert_eq!(escape("a-b_c.d~/?&=% é\n"), "a-b_c.d~%2F%3F%26%3D%25%20%C3%A9%0A");
    }

    #[test]
    fn what_is_not_a_certificate_is_refused() {
        let refusal = |pem: &str| Tls::trusting(pem.as_bytes()).err().unwrap();
        assert_eq!(refusal("hello"), "there is no certificate in PEM");
        assert_eq!(refusal("-----BEGIN CERTIFICATE-----\nAAAA\n"), "the PEM is damaged");
        assert_eq!(
            refusal("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
            "none of the certificates is a valid X.509 certificate"
        );
    }
}
