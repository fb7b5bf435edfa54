//! Writing: all of a transaction is kept, under one new index, or none of it.

use super::schema::{Behaviour, Independent};
use super::{AllocationRecord, Change, DeploymentRecord, Record, Store};
use crate::model::id::Serial;
use crate::model::{DeploymentId, DeploymentStatus, GroupProgress, Index, Timestamp};

/// An open transaction. It reads as the store with its own writes.
pub(crate) struct Tx<'a> {
    store: &'a mut Store,
    pub now: Timestamp,
}

/// A moment of the turn, between two transactions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Savepoint {
    pub(super) changes: usize,
    pub(super) index: Index,
    written_at: Timestamp,
}

impl std::ops::Deref for Tx<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        self.store
    }
}

impl Store {
    /// The last write. Inside a transaction, that transaction.
    pub(crate) fn index(&self) -> Index {
        self.index
    }

    /// What the clock showed at that write.
    pub(crate) fn written_at(&self) -> Timestamp {
        self.written_at
    }

    /// Whether the write `index` is one of this turn's.
    pub(crate) fn is_uncommitted(&self, index: Index) -> bool {
        index > self.committed
    }

    /// What was written in this turn so far, oldest first.
    pub(crate) fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Runs a transaction that is undone if it fails. One that writes nothing takes no index. Only
    /// `rules` calls this, and adds what the end of a transaction entails.
    pub(crate) fn transact<T, E>(
        &mut self,
        now: Timestamp,
        body: impl FnOnce(&mut Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        let start = self.changes.len();
        self.index += 1;
        let result = body(&mut Tx { store: self, now });
        if result.is_err() {
            self.undo_to(start);
        }
        if self.changes.len() == start {
            self.index -= 1;
        } else {
            self.written_at = now;
        }
        result
    }

    pub(crate) fn savepoint(&self) -> Savepoint {
        Savepoint { changes: self.changes.len(), index: self.index, written_at: self.written_at }
    }

    /// Undoes the writes since then.
    pub(crate) fn roll_back(&mut self, to: Savepoint) {
        self.undo_to(to.changes);
        (self.index, self.written_at) = (to.index, to.written_at);
    }

    /// The journal holds the writes until then, and the turn goes on.
    pub(crate) fn note_stored(&mut self, until: Savepoint) {
        self.stored = Some(until);
    }

    /// How far the journal holds the writes.
    pub(super) fn stored(&self) -> Savepoint {
        self.stored.unwrap_or(Savepoint { changes: 0, index: self.committed, written_at: self.committed_at })
    }

    /// Ends the turn without the writes that the journal does not hold.
    pub(crate) fn undo_turn(&mut self) {
        self.roll_back(self.stored());
        if self.stored.is_some() {
            self.commit_turn();
        }
    }

    fn undo_to(&mut self, length: usize) {
        for change in self.changes.split_off(length).into_iter().rev() {
            change.undo(self);
        }
    }

    pub(super) fn replace<R: Behaviour>(&mut self, id: R::Id, after: Option<R>) -> Option<R> {
        let (table, indexes) = R::table_mut(self);
        R::reindex(indexes, table.get(id), after.as_ref());
        table.set(id, after)
    }
}

impl Tx<'_> {
    /// Stores the record that `build` makes for the table's next id.
    pub(crate) fn insert<R: Independent>(&mut self, build: impl FnOnce(R::Id) -> R) -> R::Id {
        self.insert_with(build, |_, _, _| {})
    }

    /// Changes a record that exists. If `edit` leaves it as it was, nothing is written.
    pub(crate) fn update<R: Independent>(&mut self, id: R::Id, edit: impl FnOnce(&mut R)) {
        if let Some(record) = self.edited(id, edit) {
            self.store_edited(record);
        }
    }

    /// An [`insert`](Self::insert) for `rules`, which gets the record just before it is stored.
    pub(crate) fn insert_with<R: Behaviour>(
        &mut self,
        build: impl FnOnce(R::Id) -> R,
        rules: impl FnOnce(&mut Tx, &mut R, Option<&R>),
    ) -> R::Id {
        let (table, _) = R::table_mut(self.store);
        table.serial += 1;
        let id = R::Id::from_number(table.serial);
        let mut record = build(id);
        rules(self, &mut record, None);
        record.keep_invariants(None, self);
        *record.stamps_mut() = (self.index, self.index).into();
        self.store.replace(id, Some(record));
        self.store.changes.push(R::change(id, None));
        id
    }

    /// An [`update`](Self::update) for `rules`, which gets the edited record and what it was before.
    pub(crate) fn update_with<R: Behaviour>(
        &mut self,
        id: R::Id,
        edit: impl FnOnce(&mut R),
        rules: impl FnOnce(&mut Tx, &mut R, Option<&R>),
    ) {
        let Some(mut record) = self.edited(id, edit) else { return };
        let before = R::table(self)[id].clone();
        rules(self, &mut record, Some(&before));
        self.store_edited(record);
    }

    /// None if `edit` leaves it as it was.
    fn edited<R: Behaviour>(&self, id: R::Id, edit: impl FnOnce(&mut R)) -> Option<R> {
        let stored = &R::table(self)[id];
        let mut record = stored.clone();
        edit(&mut record);
        (record != *stored).then_some(record)
    }

    fn store_edited<R: Behaviour>(&mut self, mut record: R) {
        let id = record.id();
        record.keep_invariants(R::table(self).get(id), self);
        record.stamps_mut().modified = self.index;
        // The first change of a transaction is enough to undo the later ones.
        if let Some(before) =
            self.store.replace(id, Some(record)).filter(|it| it.stamps().modified != self.index)
        {
            self.store.changes.push(R::change(id, Some(before)));
        }
    }

    /// Changes the counters and deadline of a deployment's group, if there is one. No rule or index depends on
    /// them. From the second write of a transaction on, it copies nothing.
    pub(crate) fn count_in_deployment(
        &mut self,
        id: DeploymentId,
        group: &str,
        edit: impl FnOnce(&mut GroupProgress),
    ) {
        let index = self.index;
        match self.store.deployments.get_mut(id) {
            None => {}
            Some(written) if written.stamps.modified == index => written.groups.edit(group, edit),
            Some(_) => {
                if let Some(record) = self.edited(id, |it: &mut DeploymentRecord| it.groups.edit(group, edit))
                {
                    self.store_edited(record);
                }
            }
        }
    }

    /// Deletes a record, if it exists.
    pub(crate) fn remove<R: Behaviour>(&mut self, id: R::Id) {
        if let Some(before) = self.store.replace::<R>(id, None) {
            self.store.changes.push(R::change(id, Some(before)));
        }
    }

    /// For a transaction that will be undone: has a deployment that has ended run again.
    pub(crate) fn suppose_running(&mut self, id: DeploymentId) {
        let running = DeploymentRecord { status: DeploymentStatus::Running, ..self.deployments[id].clone() };
        let before = self.store.replace(id, Some(running));
        self.store.changes.push(DeploymentRecord::change(id, before));
    }

    /// Lets `look` see the indexes as they would be if `changed` were stored.
    pub(crate) fn supposing<T>(&mut self, changed: AllocationRecord, look: impl FnOnce(&Store) -> T) -> T {
        let id = changed.id;
        let actual = self.store.replace(id, Some(changed));
        let seen = look(self.store);
        self.store.replace(id, actual);
        seen
    }
}
