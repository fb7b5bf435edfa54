//! Launches the children of periodic jobs when they are due.

use std::convert::Infallible;

use crate::control::{Controller, Timers, Turn};
use crate::model::Timestamp;
use crate::rules;
use crate::store::{Change, JobKey, JobRecord, Store, Tx};

#[derive(Default)]
pub(crate) struct Launcher {
    launches: Timers<JobKey>,
    /// What was due before this was missed in an outage.
    began: Timestamp,
}

impl Launcher {
    fn note(&mut self, store: &Store, job: JobKey) {
        self.launches.set(job, store.jobs.get(job).and_then(|it| it.next_launch));
    }

    fn launch(&self, tx: &mut Tx, job: JobKey) {
        let Some(due) = tx.jobs.get(job).and_then(|it| it.next_launch).filter(|due| *due <= tx.now) else {
            return;
        };
        let children = tx.children(&tx.jobs[job].name);
        let overlaps = children.pending + children.running > 0
            && tx.current_version(job).spec.periodic().is_some_and(|it| it.prohibit_overlap);
        // All the launches that were missed become one, which is named for the present.
        let following = rules::launch_after(tx, job, due);
        let was_missed = due < self.began || following.is_some_and(|time| time <= tx.now);
        if !overlaps {
            rules::launch(tx, job, if was_missed { tx.now } else { due });
        }
        let next = if was_missed { rules::launch_after(tx, job, tx.now) } else { following };
        tx.update(job, |it: &mut JobRecord| it.next_launch = next);
    }
}

impl Controller for Launcher {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, now: Timestamp) {
        *self = Self { began: now, ..Self::default() };
        for job in store.jobs.iter().filter(|it| it.next_launch.is_some()) {
            self.note(store, job.id);
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        if let Change::Job(key, _) = change {
            self.note(store, *key);
        }
    }

    fn step(&mut self, turn: &mut Turn) {
        while let Some(job) = self.launches.take(turn) {
            turn.write(|tx| self.launch(tx, job));
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.launches.next()
    }
}
