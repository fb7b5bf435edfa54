//! The messages of etcd's JSON gateway.
//!
//! Bytes are base64, 64-bit numbers are strings, and what is zero or empty is left out. The gateway
//! ignores a field that it does not know, so every request is spelt here and nowhere else.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub(super) const TXN: &str = "kv/txn";
pub(super) const RANGE: &str = "kv/range";
pub(super) const DELETE: &str = "kv/deleterange";
pub(super) const COMPACTION: &str = "kv/compaction";
pub(super) const STATUS: &str = "maintenance/status";
pub(super) const GRANT: &str = "lease/grant";
pub(super) const KEEP_ALIVE: &str = "lease/keepalive";

fn encode(bytes: impl AsRef<[u8]>) -> Value {
    STANDARD.encode(bytes).into()
}

/// Makes the writes if every comparison holds, atomically.
pub(super) fn txn(compare: Vec<Value>, writes: Vec<Value>) -> Value {
    [("compare", compare), ("success", writes)].into_iter().collect()
}

/// The key has been written this many times since it was created; zero if it does not exist.
pub(super) fn has_version(key: &str, version: u64) -> Value {
    json!({"key": encode(key), "target": "VERSION", "result": "EQUAL", "version": version.to_string()})
}

/// The key was last written at this revision; zero if it does not exist.
pub(super) fn has_revision(key: &str, revision: u64) -> Value {
    json!({"key": encode(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision.to_string()})
}

/// The first `limit` keys from `start` on and before `end`. No read is part of a transaction,
/// because an etcd that is past its quota refuses even those that write nothing.
pub(super) fn range(start: &str, end: &str, limit: usize) -> Value {
    json!({"key": encode(start), "range_end": encode(end), "limit": limit.to_string()})
}

/// The first key from `start` on and before `end`, without its value. With no end, only `start`.
pub(super) fn first_key(start: &str, end: &str) -> Value {
    json!({"key": encode(start), "range_end": encode(end), "limit": "1", "keys_only": true})
}

pub(super) fn between(start: &str, end: &str) -> Value {
    json!({"key": encode(start), "range_end": encode(end)})
}

pub(super) fn put(key: &str, value: impl AsRef<[u8]>) -> Value {
    json!({"request_put": {"key": encode(key), "value": encode(value)}})
}

/// A key that goes when the lease ends.
pub(super) fn put_leased(key: &str, value: &str, lease: u64) -> Value {
    json!({"request_put": {"key": encode(key), "value": encode(value), "lease": lease.to_string()}})
}

pub(super) fn delete(key: &str) -> Value {
    json!({"request_delete_range": {"key": encode(key)}})
}

pub(super) fn delete_between(start: &str, end: &str) -> Value {
    json!({"request_delete_range": between(start, end)})
}

pub(super) fn compaction(revision: u64) -> Value {
    json!({"revision": revision.to_string()})
}

pub(super) fn grant(seconds: u64) -> Value {
    json!({"TTL": seconds.to_string()})
}

pub(super) fn keep_alive(lease: u64) -> Value {
    json!({"ID": lease.to_string()})
}

fn number<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    String::deserialize(from)?.parse().map_err(D::Error::custom)
}

fn bytes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(from)?).map_err(D::Error::custom)
}

/// It is required, so that no other server's JSON passes for a failed comparison or an empty range.
#[derive(Deserialize)]
pub(super) struct Header {
    #[serde(deserialize_with = "number")]
    pub revision: u64,
}

#[derive(Deserialize)]
pub(super) struct TxnResponse {
    pub header: Header,
    #[serde(default)]
    pub succeeded: bool,
}

#[derive(Deserialize)]
pub(super) struct Range {
    pub header: Header,
    #[serde(default)]
    pub kvs: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    #[serde(deserialize_with = "bytes")]
    pub key: Vec<u8>,
    #[serde(deserialize_with = "bytes")]
    pub value: Vec<u8>,
    #[serde(deserialize_with = "number")]
    pub version: u64,
    #[serde(deserialize_with = "number")]
    pub mod_revision: u64,
    #[serde(deserialize_with = "number")]
    pub lease: u64,
}

#[derive(Deserialize)]
pub(super) struct Lease {
    #[serde(rename = "ID", deserialize_with = "number")]
    pub id: u64,
    /// Zero for one that has run out.
    #[serde(default, rename = "TTL", deserialize_with = "number")]
    pub seconds: u64,
}

#[derive(Deserialize)]
pub(super) struct KeepAliveResponse {
    pub result: Lease,
}

/// One member's database, in bytes.
#[derive(Deserialize)]
pub(super) struct Status {
    #[serde(default, rename = "dbSizeInUse", deserialize_with = "number")]
    pub in_use: u64,
    /// From etcd 3.6 on. It is negative if there is no limit.
    #[serde(default, rename = "dbSizeQuota")]
    pub quota: String,
}

/// What an error's body says. A stream's has the same under `error`.
pub(super) fn error_message(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    Some(body["message"].as_str().or(body["error"]["message"].as_str())?.into())
}
