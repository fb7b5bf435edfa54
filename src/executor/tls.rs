//! TLS for HTTPS checks.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::http;

/// What a check expects of its server.
#[derive(Clone, PartialEq)]
pub(super) struct Peer {
    pub(super) name: ServerName<'static>,
    pub(super) is_verified: bool,
}

/// A runner's two configurations, each made when it is first needed: for unverified peers, and for verified ones.
#[derive(Default)]
pub(super) struct Clients([Mutex<Option<Arc<ClientConfig>>>; 2]);

impl Clients {
    pub(super) fn connect(&self, peer: &Peer) -> Result<ClientConnection, String> {
        let config = match &mut *self.0[usize::from(peer.is_verified)].lock() {
            Some(config) => config.clone(),
            empty => empty.insert(Arc::new(config_for(peer)?)).clone(),
        };
        ClientConnection::new(config, peer.name.clone()).map_err(|error| error.to_string())
    }
}

fn config_for(peer: &Peer) -> Result<ClientConfig, String> {
    let crypto = Arc::new(http::crypto());
    let any = Arc::new(AnyCertificate(crypto.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let builder = if peer.is_verified {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(http::system_authorities()?);
        builder.with_root_certificates(roots)
    } else {
        builder.dangerous().with_custom_certificate_verifier(any)
    };
    let mut config = builder.with_no_client_auth();
    // Otherwise a certificate that has expired would go on passing.
    config.resumption = Resumption::disabled();
    Ok(config)
}

/// For `tls_skip_verify`. It reads no certificate, so it also passes those of X.509 version 1.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
