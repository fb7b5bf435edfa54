//! Giving etcd its space back: deleting old batches, and compacting the history that still has them.

use std::time::{Instant, SystemTime};

use serde::de::IgnoredAny;

use super::EtcdJournal;
use super::client::Failure;
use super::history::Marks;
use super::wire::{self, Range, Status};
use crate::ports::PortError;
use crate::providers::journal_rules::may_trim;

/// How many batches one request deletes, so that etcd goes on serving others.
const TRIM_SLICE: u64 = 1024;
/// etcd's own default, for a member that does not tell.
const USUAL_QUOTA: f64 = (2u64 << 30) as f64;

fn says(failure: &Failure, words: &str) -> bool {
    failure.error.to_string().contains(words)
}

impl EtcdJournal {
    /// Deletes the batches before `before`, and says whether there were any.
    pub(super) fn delete_before(&self, epoch: u64, before: u64) -> Result<bool, PortError> {
        let first_key = self.keys.piece(0, 0);
        let head = self.position()?.head;
        may_trim(head, epoch)?;
        let oldest = self.range(&first_key, &self.keys.piece(u64::MAX, 0), 1, self.timeouts)?;
        let before = before.min(head.number.saturating_add(1));
        let mut end = oldest.first().map_or(Ok(before), |oldest| self.keys.locate(oldest).map(|it| it.0))?;
        let has_any = end < before;
        while end < before {
            end = before.min(end.saturating_add(TRIM_SLICE));
            let end_key = self.keys.piece(end, 0);
            let delete = wire::delete_between(&first_key, &end_key);
            match self.transact(vec![wire::has_version(&self.keys.epoch, epoch)], vec![delete]) {
                Ok(reply) if reply.body.succeeded => {}
                Ok(_) => {
                    return Err(PortError::Rejected(format!("epoch {epoch} was fenced while it trimmed")));
                }
                // Past its quota etcd takes no transaction, but still a bare deletion. No successor
                // needs these batches either.
                Err(failure) if says(&failure, "database space exceeded") => {
                    let request = wire::between(&first_key, &end_key);
                    self.client.call::<IgnoredAny>(wire::DELETE, &request, self.timeouts)?;
                }
                Err(failure) => return Err(failure.error),
            }
        }
        Ok(has_any)
    }

    /// Deleted keys count against the quota until the history is compacted.
    pub(super) fn compact_history(&self, epoch: u64) -> Result<(), PortError> {
        let no_append = self.writer.lock();
        let revision = self.first_key(&self.keys.head, "")?.header.revision;
        let is_quiet = self.history.lock().is_quiet_at(revision, Instant::now());
        drop(no_append);
        if is_quiet && !self.has_other_keys()? {
            return self.compact(revision);
        }
        self.compact_old(epoch, revision)?;
        // A full etcd harms its other users more than lost history does.
        if self.is_half_full()? { self.compact(revision) } else { Ok(()) }
    }

    /// Compacts up to the last mark that is old enough, and marks `revision`.
    fn compact_old(&self, epoch: u64, revision: u64) -> Result<(), PortError> {
        let stored = self.range(&self.keys.marks, "", 1, self.timeouts)?.pop().unwrap_or_default();
        let before: Marks = serde_json::from_slice(&stored.value).unwrap_or_default();
        let (mut marks, now) = (before.clone(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        marks.advance(revision, now, self.keep_history).map(|old| self.compact(old)).transpose()?;
        if marks == before {
            return Ok(());
        }
        let put = wire::put(&self.keys.marks, serde_json::to_vec(&marks).expect("numbers are valid JSON"));
        match self.transact(vec![wire::has_version(&self.keys.epoch, epoch)], vec![put]) {
            Err(failure) if !says(&failure, "database space exceeded") => Err(failure.error),
            _ => Ok(()),
        }
    }

    fn is_half_full(&self) -> Result<bool, PortError> {
        let status: Status = self.client.call(wire::STATUS, &serde_json::json!({}), self.timeouts)?.body;
        let gauge = || self.client.gauge("etcd_server_quota_backend_bytes", self.timeouts.each);
        let quota = status.quota.parse().ok().filter(|it| *it != 0.0).or_else(gauge).unwrap_or(USUAL_QUOTA);
        Ok(quota > 0.0 && status.in_use as f64 >= quota / 2.0)
    }

    fn compact(&self, revision: u64) -> Result<(), PortError> {
        match self.client.call::<IgnoredAny>(wire::COMPACTION, &wire::compaction(revision), self.timeouts) {
            Err(failure) if !says(&failure, "has been compacted") => Err(failure.error),
            _ => Ok(()),
        }
    }

    fn has_other_keys(&self) -> Result<bool, PortError> {
        for (start, end) in self.keys.others() {
            if !self.first_key(&start, &end)?.kvs.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn first_key(&self, start: &str, end: &str) -> Result<Range, PortError> {
        Ok(self.client.call(wire::RANGE, &wire::first_key(start, end), self.timeouts)?.body)
    }
}
