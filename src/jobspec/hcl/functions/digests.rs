//! Hashes and random ids, which jobs put in `meta` to force a rollout.

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{Answer, Call, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    ("md5", 1, 1, hash::<Md5>),
    ("sha1", 1, 1, hash::<Sha1>),
    ("sha256", 1, 1, hash::<Sha256>),
    ("sha512", 1, 1, hash::<Sha512>),
    ("uuidv4", 0, 0, uuid),
];

fn hash<D: Digest>(call: &Call) -> Answer {
    Ok(hex::encode(D::digest(call[0].text()?.as_bytes())).into())
}

fn uuid(call: &Call) -> Answer {
    let seed = call.host.seed.ok_or("the host has given the reader no seed")?;
    let serial = call.host.ids.replace(call.host.ids.get() + 1);
    let mut id = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(serial.to_le_bytes()).finalize();
    // The version and the variant.
    (id[6], id[8]) = (id[6] & 0x0f | 0x40, id[8] & 0x3f | 0x80);
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&id[part])).join("-").into())
}
