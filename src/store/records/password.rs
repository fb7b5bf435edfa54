//! A machine's password, which is kept only as a hash once no launch can need it.

use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};

use super::{MachineRecord, Provision, Stage};
use crate::model::Credentials;

/// Salted with the nonce. It is a fast hash, which suits the random passwords that the engine makes.
fn hash(Credentials { password, nonce }: &Credentials) -> String {
    let salted = Sha256::new().chain_update((nonce.len() as u64).to_be_bytes()).chain_update(nonce);
    hex::encode(salted.chain_update(password).finalize())
}

/// Compares in a time that does not depend on where the two differ.
fn is_same_secret(a: &str, b: &str) -> bool {
    let differences = a.bytes().zip(b.bytes()).fold(0, |seen, (a, b)| std::hint::black_box(seen | (a ^ b)));
    a.len() == b.len() && differences == 0
}

impl MachineRecord {
    pub(crate) fn has_credentials(&self) -> bool {
        self.provision.as_ref().is_some_and(|it| it.credentials.is_some())
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.provision.as_ref()?.password()
    }
}

impl Provision {
    /// Its password, for as long as that is kept.
    pub(crate) fn password(&self) -> Option<&str> {
        self.credentials.as_ref().map(|it| it.password.as_str()).filter(|password| !password.is_empty())
    }

    pub(crate) fn accepts(&self, offered: &Credentials) -> bool {
        let own = self.credentials.as_ref().filter(|_| self.password().is_some()).map(hash);
        is_same_secret(own.as_ref().unwrap_or(&self.password_hash), &hash(offered))
    }

    /// Whether a start afresh gets new credentials. A token of the host's always means the same launch.
    pub(crate) fn renews_credentials(&self) -> bool {
        self.spec.token.is_empty() && !self.given_credentials
    }

    pub(super) fn hash_password(&mut self) {
        let is_spent = match self.stage {
            Stage::Recorded(_) => true,
            Stage::Failed(_) => self.renews_credentials(),
            _ => false,
        };
        if let Some(credentials) = self.credentials.as_mut().filter(|it| is_spent && !it.password.is_empty())
        {
            self.password_hash = hash(credentials);
            credentials.password.clear();
        }
    }
}

/// Journals and exports may hold passwords that are spent, and no store takes them in.
pub(super) fn read_hashed<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Box<Provision>>, D::Error> {
    let mut provision = Option::<Box<Provision>>::deserialize(from)?;
    for it in provision.iter_mut() {
        it.hash_password();
    }
    Ok(provision)
}
