//! What the supervisor does for each call of the runner.

use std::io;
use std::path::Path;

use crossbeam::channel::Sender;

use super::{Answer, Command, Entry, Supervisor};
use crate::executor::allocation::{Allocation, Ending};
use crate::executor::cleanup::Cleanup;
use crate::executor::layout::AllocationDir;
use crate::executor::program::Exit;
use crate::executor::{finished, kept_data, owner};
use crate::model::{Assignment, ClientStatus, Report, TaskState, TaskStatus};
use crate::os;
use crate::ports::{PortError, Progress};
use crate::store::stop_reason;

impl Supervisor {
    pub(super) fn handle(&mut self, command: Command, reply: &Sender<Answer>) {
        let now = self.now();
        let answer = match command {
            _ if self.is_detaching => return,
            Command::Start(assignment) => Some(self.start(*assignment)),
            Command::Stop(assignment) => self.stop(*assignment, reply).transpose(),
            Command::Refuse(assignment, reason) => Some(self.refuse(*assignment, reason)),
            Command::StopStray(name) => Some(self.stop_stray(&name)),
            Command::Signal { directory, task, signal } => {
                Some(self.operate(&directory, |allocation| allocation.signal(&task, signal)))
            }
            Command::Restart { directory, task } => {
                Some(self.operate(&directory, |allocation| allocation.restart(&task, now)))
            }
            Command::ForgetEnd(name) => {
                if self.ended.remove(&name).is_some() {
                    self.ended_order.retain(|it| *it != name);
                }
                Some(Ok(Progress::Done))
            }
            Command::Evict(machine) => {
                self.evict(&machine);
                Some(Ok(Progress::Done))
            }
            Command::Detach => {
                self.is_detaching = true;
                for Entry { allocation, number, .. } in self.allocations.values_mut() {
                    allocation.begin_to_detach();
                    if allocation.is_stopping() {
                        self.agenda.add_to_backlog(*number);
                    }
                }
                None
            }
        };
        if let Some(answer) = answer {
            let _ = reply.send(answer);
        }
    }

    fn find(&self, name: &str) -> io::Result<Option<AllocationDir>> {
        owner::find(&self.options.root, self.reporter.fleet_id(), name)
    }

    /// Processes that exist are followed even if this fails, as on a full disk.
    fn renew_owner(&self, dir: &AllocationDir, assignment: &Assignment) {
        if let Err(error) = owner::save(dir, self.reporter.fleet_id(), assignment) {
            os::with_host_signals(|| log::warn!("cannot write {:?}: {error}", dir.owner()));
        }
    }

    /// The engine takes a rejection for a failure only while the allocation is pending.
    fn reject(&self, assignment: &Assignment, message: String) -> Answer {
        if assignment.allocation.status != ClientStatus::Pending {
            let report = Report::new(assignment.allocation.id).status(ClientStatus::Failed);
            self.reporter.report(assignment, vec![report.message(&message)]);
        }
        Err(PortError::Rejected(message))
    }

    fn start(&mut self, assignment: Assignment) -> Answer {
        let name = AllocationDir::name(&assignment);
        if let Some(failure) = self.recent_end(&name) {
            return failure.map_or(Ok(Progress::Pending), |message| Err(PortError::Rejected(message)));
        }
        let followed = self.allocations.get(&name).map(|entry| &entry.allocation.context);
        if let Some(context) = followed.filter(|context| context.assignment.job != assignment.job) {
            self.renew_owner(&context.dir, &assignment);
        }
        if let Some(entry) = self.allocations.get_mut(&name) {
            entry.allocation.update(assignment);
        } else if self.repeat_success(&assignment)? {
            return Ok(Progress::Pending);
        } else if let Some(dir) = self.find(&name)? {
            if Ending::load(&dir)?.is_none() {
                dir.create(&assignment)?;
                self.renew_owner(&dir, &assignment);
            }
            self.open(assignment, dir)?;
        } else {
            let dir = AllocationDir::new(&self.options.root, &assignment);
            if self.options.facilities.is_stopped(dir.machine()) {
                let report = Report::new(assignment.allocation.id).status(ClientStatus::Lost);
                self.reporter.report(&assignment, vec![report.message("its machine was stopped")]);
                return Ok(Progress::Pending);
            }
            if let Some(Ending::Failed(message)) = Ending::load(&dir.failed_dir())? {
                return self.reject(&assignment, message);
            }
            if dir.0.is_dir() {
                return self.reject(&assignment, format!("{:?} is another fleet's", dir.0));
            }
            let cannot = |error| PortError::Failed(format!("cannot create {:?}: {error}", dir.0));
            let remark = kept_data::take(&self.options.root, self.reporter.fleet_id(), &assignment, &dir)
                .map_err(cannot)?;
            dir.create(&assignment).map_err(cannot)?;
            owner::save(&dir, self.reporter.fleet_id(), &assignment).map_err(cannot)?;
            self.open(assignment, dir)?.allocation.remark = remark;
        }
        if let Some(entry) = self.allocations.get_mut(&name) {
            entry.allocation.fail_if_cut_short();
        }
        self.advance(&name);
        let runs = self.allocations.get(&name).is_some_and(|entry| entry.allocation.is_running());
        Ok(if runs { Progress::Done } else { Progress::Pending })
    }

    /// Reports again that it has done its work, if it has and an earlier engine did not hear.
    fn repeat_success(&self, assignment: &Assignment) -> io::Result<bool> {
        let dir = AllocationDir::new(&self.options.root, assignment);
        if !assignment.job.job_type().finishes() || !finished::contains(self.reporter.fleet_id(), &dir)? {
            return Ok(false);
        }
        let left_over = self.find(&AllocationDir::name(assignment))?;
        let allocation = &assignment.allocation;
        let mut report = Report::new(allocation.id).status(ClientStatus::Complete);
        let tasks = &assignment.group().tasks;
        let has_leader = tasks.iter().any(|task| task.leader);
        for task in tasks {
            let known = allocation.tasks.iter().find(|it| it.name == task.name);
            if known.is_some_and(|known| known.status == TaskStatus::Complete) {
                continue;
            }
            let has_succeeded = task.leader || !has_leader && task.is_meant_to_end(assignment.job.job_type());
            report.tasks.push(TaskState {
                restarts: known.map_or(0, |known| known.restarts),
                message: if has_succeeded { Exit::Code(0).to_string() } else { "has ended".into() },
                exit_code: has_succeeded.then_some(0),
                ..TaskState::new(&task.name, TaskStatus::Complete)
            });
        }
        self.reporter.report(assignment, vec![report]);
        if let Some(dir) = left_over {
            let _ = self.cleaner.send(Cleanup { is_finished: true, ..Cleanup::new(assignment.clone(), dir) });
        }
        Ok(true)
    }

    fn refuse(&mut self, assignment: Assignment, reason: String) -> Answer {
        let name = AllocationDir::name(&assignment);
        let entry = match self.allocations.get_mut(&name) {
            Some(entry) => entry,
            None => match self.find(&name)?.filter(|_| self.recent_end(&name).is_none()) {
                Some(dir) => self.open(assignment, dir)?,
                None => return self.reject(&assignment, reason),
            },
        };
        entry.allocation.fail(reason);
        self.advance(&name);
        Ok(Progress::Pending)
    }

    /// It goes as any allocation does, with its own signals, time-outs and poststop tasks.
    fn stop_stray(&mut self, name: &str) -> Answer {
        if self.allocations.contains_key(name) {
            return Ok(Progress::Pending);
        }
        let Some(dir) = self.find(name)?.filter(|_| self.recent_end(name).is_none()) else {
            return Ok(Progress::Done);
        };
        let assignment = match owner::load(&dir, self.reporter.fleet_id())? {
            None => owner::infer(&dir, self.reporter.fleet_id(), &mut self.reaper)?,
            known => known,
        };
        let Some(assignment) = assignment else {
            return Err(PortError::Rejected(format!("{:?} is no record of this fleet", dir.owner())));
        };
        let now = self.now();
        let entry = self.open(assignment, dir)?;
        entry.allocation.is_stray = true;
        entry.allocation.stop(now);
        self.advance(name);
        Ok(Progress::Pending)
    }

    /// Gives no answer if `reply` will get one later.
    fn stop(
        &mut self,
        assignment: Assignment,
        reply: &Sender<Answer>,
    ) -> Result<Option<Progress>, PortError> {
        let name = AllocationDir::name(&assignment);
        // The engine ignores reports about an allocation that has ended, so it needs the answer.
        let must_wait = assignment.allocation.status.is_terminal();
        let is_unneeded = assignment.allocation.desired_description == stop_reason::NOT_NEEDED;
        if !self.allocations.contains_key(&name) {
            let Some(dir) = self.find(&name)? else {
                return Ok(Some(Progress::Done));
            };
            if let Some(failure) = self.recent_end(&name) {
                let waiters = Vec::from_iter(must_wait.then(|| reply.clone()));
                let _ = self.cleaner.send(Cleanup {
                    failure,
                    waiters,
                    is_unneeded,
                    ..Cleanup::new(assignment, dir)
                });
            } else {
                self.open(assignment, dir)?;
            }
        }
        let now = self.now();
        if let Some(entry) = self.allocations.get_mut(&name) {
            entry.is_unneeded = is_unneeded;
            entry.allocation.stop(now);
            if must_wait {
                entry.waiters.push(reply.clone());
            }
        }
        self.advance(&name);
        Ok((!must_wait).then_some(Progress::Pending))
    }

    fn evict(&mut self, machine: &Path) {
        let there = self.allocations.iter().filter(|(_, it)| it.allocation.context.dir.machine() == machine);
        for name in Vec::from_iter(there.map(|(name, _)| name.clone())) {
            let Some(Entry { mut allocation, waiters, .. }) = self.remove(&name) else { continue };
            self.record_end(&allocation);
            allocation.kill_scripts(&mut self.reaper);
            allocation.kill_tasks(&mut self.reaper);
            let status = match allocation.ending() {
                None => ClientStatus::Lost,
                Some(Ending::Failed(_)) => ClientStatus::Failed,
                Some(_) => ClientStatus::Complete,
            };
            let report = Report::new(allocation.context.assignment.allocation.id).status(status);
            if !allocation.is_stray {
                self.reporter
                    .report(&allocation.context.assignment, vec![report.message("its machine was stopped")]);
            }
            for waiter in waiters {
                let _ = waiter.send(Ok(Progress::Done));
            }
        }
        self.sweep();
    }

    /// Does something to an allocation that it follows, at a user's request.
    fn operate(&mut self, name: &str, act: impl FnOnce(&mut Allocation) -> Result<(), String>) -> Answer {
        let entry = self.allocations.get_mut(name);
        let entry = entry.ok_or_else(|| PortError::Rejected("the allocation does not run here".into()))?;
        act(&mut entry.allocation).map_err(PortError::Rejected)?;
        self.advance(name);
        Ok(Progress::Done)
    }
}
