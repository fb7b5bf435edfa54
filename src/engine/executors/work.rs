//! What the store wants of one machine, as its executor is told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::links::Link;
use crate::dispatch::awaited_machine;
use crate::executor::wire::{Key, Placed, Stop, Work};
use crate::model::{Assignment, MachineId, size};
use crate::store::Store;

/// An answer takes no further job once it has this much of them. The executor then asks for the rest.
const JOB_BYTES: usize = 8 << 20;

/// The work as the control loop reads it. Packing it takes longer, and is left to the caller's thread.
pub(super) struct Wanted {
    revision: u64,
    /// With the revision of each.
    run: Vec<(Assignment, u64)>,
    stop: Vec<Stop>,
}

impl Wanted {
    /// It leaves out what the dispatcher holds back, such as a singleton whose earlier copy may still run. The
    /// dispatcher calls when that ends.
    pub(super) fn read(store: &Store, machine: &MachineId, link: &mut Link) -> Self {
        let strays = link.strays.iter().filter(|(_, is_to_stop)| **is_to_stop);
        let stop = strays.map(|(key, _)| Stop { allocation: *key, reason: String::new() }).collect();
        let mut wanted = Self { revision: link.revision, run: Vec::new(), stop };
        let Some(machine) = store.find_machine(machine) else { return wanted };
        let load = store.load(machine.id);
        link.started.retain(|id, _| load.live.contains_key(id));
        for it in load.live.keys().map(|id| &store.allocations[*id]) {
            if !it.is_disconnected() && awaited_machine(store, it).is_none() {
                wanted.run.push((store.show_assignment(it), link.started.get(&it.id).copied().unwrap_or(0)));
            }
        }
        for id in load.stopping.union(&load.lost) {
            let it = store.show_allocation(&store.allocations[*id]);
            wanted.stop.push(Stop { allocation: Key::of(&it), reason: it.desired_description });
        }
        wanted
    }

    /// Leaves out the jobs with the `known` digests.
    pub(super) fn pack(self, known: &[String]) -> Work {
        let mut work = Work { revision: self.revision, stop: self.stop, ..Work::default() };
        let (known, mut digests, mut bytes) = (BTreeSet::from_iter(known), BTreeMap::new(), 0);
        for (assignment, revision) in self.run {
            let it = &assignment.allocation;
            let digest =
                digests.entry((it.job.clone(), it.job_version, it.group.clone())).or_insert_with(|| {
                    let job = assignment.own_part();
                    let digest =
                        hex::encode(&Sha256::digest(serde_json::to_vec(&job).unwrap_or_default())[..12]);
                    if !known.contains(&digest) && bytes < JOB_BYTES {
                        bytes += size::json_bytes(&job);
                        work.jobs.insert(digest.clone(), Arc::new(job));
                    }
                    digest
                });
            work.run.push(Placed::new(assignment.allocation, digest.clone(), revision));
        }
        work
    }
}
