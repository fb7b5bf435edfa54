//! The runner: tasks that start slowly, hang, crash and die with their hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetcore::{
    AllocationId, AssignedDevice, Assignment, Call, ClientStatus, Port, PortError, Progress, Report,
    Reporter, Runner, Stray, TaskState, TaskStatus, Timestamp,
};

use super::checker::supplies::WHOLE;
use super::outside::{self, Link, Outside, Seen, any, pick};
use super::workload::{CONDUCT, CRASHES, HANGS, TASK, is_pooled};

const SHORT_STOP: u64 = 10;
/// The most seconds that batch work takes.
const WORK: [u64; 3] = [5, 40, 300];

pub enum Due {
    Up(AllocationId),
    Crash(AllocationId),
    /// It has stopped, or done its work.
    Stopped(AllocationId),
    /// A report that arrives a second time, late.
    Echo(Report),
    /// A host loses its connection, or has it back.
    Cut(String),
    Mended(String),
}

struct Workload {
    /// The id of its instance, or of its machine if that was registered.
    host: String,
    created_at: Timestamp,
    ports: Vec<Port>,
    devices: Vec<AssignedDevice>,
    /// Whether it ends by itself.
    finishes: bool,
    status: ClientStatus,
    restarts: u32,
    is_stopping: bool,
    /// In seconds.
    longest_stop: u64,
}

#[derive(Default)]
pub struct Agents {
    workloads: BTreeMap<AllocationId, Workload>,
    /// Repeating their start cannot help.
    rejected: BTreeSet<AllocationId>,
    pub dead_hosts: BTreeSet<String>,
    /// Their workloads run on, but they neither hear nor are heard.
    cut_off: BTreeSet<String>,
    /// What an earlier store left running, once there has been one, and what the engine has asked to stop.
    strays: Option<BTreeSet<Stray>>,
    pub stray_stops: BTreeSet<Stray>,
    reporter: Option<Arc<dyn Reporter>>,
}

impl Agents {
    pub fn running(&self) -> BTreeSet<AllocationId> {
        self.ids(|it| !it.status.is_terminal()).into_iter().collect()
    }

    /// All that runs, whichever store started it.
    pub fn found(&self) -> Vec<Stray> {
        let own = self
            .running()
            .into_iter()
            .map(|id| Stray::new(id, self.workloads[&id].created_at, id.to_string()));
        own.chain(self.strays.iter().flatten().cloned()).collect()
    }

    /// The next store gives the ids after `last` again. Returns what runs under those.
    pub fn disown(&mut self, last: AllocationId) -> BTreeSet<Stray> {
        let strays = BTreeSet::from_iter(self.found().into_iter().filter(|it| it.allocation > last));
        self.workloads.retain(|id, _| *id <= last);
        self.rejected.retain(|id| *id <= last);
        self.strays.insert(strays).clone()
    }

    pub fn silent_hosts(&self) -> BTreeSet<String> {
        &self.dead_hosts | &self.cut_off
    }

    fn is_silent(&self, host: &str) -> bool {
        self.dead_hosts.contains(host) || self.cut_off.contains(host)
    }

    fn ids(&self, wanted: impl Fn(&Workload) -> bool) -> Vec<AllocationId> {
        self.workloads.iter().filter(|(_, it)| wanted(it)).map(|(id, _)| *id).collect()
    }

    /// Its workloads die, and nobody is left to say so.
    pub fn kill_host(&mut self, host: &str) {
        self.dead_hosts.insert(host.into());
        for workload in self.workloads.values_mut().filter(|it| it.host == host && !it.status.is_terminal()) {
            workload.status = ClientStatus::Failed;
        }
    }
}

fn no_answer() -> PortError {
    PortError::Failed("the agent does not answer".into())
}

impl Outside {
    fn later(&mut self, longest: u64, due: Due) {
        self.within(longest, outside::Due::Agents(due));
    }

    pub fn send(&self, report: Report) {
        self.agents.reporter.iter().for_each(|reporter| reporter.report(vec![report.clone()]));
    }

    fn report(&mut self, id: AllocationId) {
        let workload = &self.agents.workloads[&id];
        let status = match workload.status {
            _ if self.agents.is_silent(&workload.host) => return,
            ClientStatus::Running => TaskStatus::Running,
            ClientStatus::Failed => TaskStatus::Failed,
            ClientStatus::Complete => TaskStatus::Complete,
            _ => return,
        };
        let mut task = TaskState::new(TASK, status);
        task.restarts = workload.restarts;
        let report = Report::new(id).status(workload.status).task(task);
        if self.fails(|it| it.runner) {
            self.later(30, Due::Echo(report.clone()));
        }
        self.send(report);
    }

    fn change(&mut self, id: AllocationId, status: ClientStatus) {
        if let Some(workload) = self.agents.workloads.get_mut(&id).filter(|it| !it.status.is_terminal()) {
            let starts_work = workload.finishes
                && (workload.status, status) == (ClientStatus::Pending, ClientStatus::Running);
            workload.status = status;
            self.report(id);
            if starts_work {
                let longest = pick(self.random(), &WORK);
                self.later(longest, Due::Stopped(id));
            }
        }
    }

    pub fn agents_act(&mut self, due: Due) {
        match due {
            Due::Up(id) => self.change(id, ClientStatus::Running),
            Due::Crash(id) => self.change(id, ClientStatus::Failed),
            Due::Stopped(id) => self.change(id, ClientStatus::Complete),
            Due::Echo(report) => self.send(report),
            Due::Cut(host) => {
                self.agents.cut_off.insert(host.clone());
                self.later(400, Due::Mended(host));
            }
            Due::Mended(host) => {
                self.agents.cut_off.remove(&host);
                self.agents.ids(|it| it.host == host).into_iter().for_each(|id| self.report(id));
            }
        }
    }

    /// The hosts lose their connections within a few seconds, and get them back one by one.
    pub fn cut_off(&mut self, hosts: Vec<String>) {
        hosts.into_iter().for_each(|host| self.later(10, Due::Cut(host)));
    }

    /// Has a running task restart, exit or crash.
    pub fn upset_a_task(&mut self) -> Option<AllocationId> {
        let running = self.agents.ids(|it| it.status == ClientStatus::Running);
        let id = any(self.random(), running)?;
        let status = match self.random().u32(..6) {
            0 => ClientStatus::Complete,
            1 | 2 => ClientStatus::Running,
            _ => ClientStatus::Failed,
        };
        self.agents.workloads.get_mut(&id)?.restarts += 1;
        self.change(id, status);
        Some(id)
    }

    /// Its agent is back, and says what became of its workloads.
    pub fn revive_host(&mut self, host: &str) {
        if self.agents.dead_hosts.remove(host) {
            self.agents.ids(|it| it.host == host).into_iter().for_each(|id| self.report(id));
        }
    }

    pub fn unhang_tasks(&mut self) {
        for id in self.agents.ids(|it| it.status == ClientStatus::Pending) {
            self.later(5, Due::Up(id));
        }
    }

    fn spawn(&mut self, assignment: &Assignment, host: String) {
        let id = assignment.allocation.id;
        let (ports, devices) = (assignment.allocation.ports.clone(), assignment.allocation.devices.clone());
        let is_wanted =
            |held: &Port| ports.iter().any(|it| (&it.address, it.value) == (&held.address, held.value));
        let holders = self
            .agents
            .ids(|it| it.host == host && !it.status.is_terminal() && it.ports.iter().any(is_wanted));
        self.seen.extend(holders.into_iter().map(|holder| Seen::PortInUse(id, holder)));
        for device in &devices {
            let held = |it: &Workload| -> u32 {
                it.devices.iter().filter(|it| it.id == device.id).map(|it| it.share).sum()
            };
            let holders = self.agents.ids(|it| it.host == host && !it.status.is_terminal() && held(it) > 0);
            if holders.iter().map(|id| held(&self.agents.workloads[id])).sum::<u32>() + device.share > WHOLE {
                self.seen.push(Seen::DeviceInUse(id, holders));
            }
        }
        let created_at = assignment.allocation.created_at;
        let workload = Workload {
            host,
            created_at,
            ports,
            devices,
            finishes: assignment.job.job_type().finishes(),
            status: ClientStatus::Pending,
            restarts: 0,
            is_stopping: false,
            longest_stop: match is_pooled(&assignment.allocation.machine) {
                true => assignment.group().tasks[0].kill_timeout.as_secs(),
                false => SHORT_STOP,
            },
        };
        self.agents.workloads.insert(id, workload);

        let conduct = self.faults.map(|_| assignment.group().tasks[0].env[CONDUCT].as_str());
        if conduct == Some(CRASHES) {
            self.later(30, Due::Crash(id));
        }
        match conduct {
            Some(HANGS) => {}
            _ if self.fails(|it| it.runner) => self.later(90, Due::Up(id)),
            _ if self.random().bool() => self.later(3, Due::Up(id)),
            _ => self.agents_act(Due::Up(id)),
        }
    }

    fn start_workload(&mut self, assignment: &Assignment) -> Result<Progress, PortError> {
        let id = assignment.allocation.id;
        self.seen.push(Seen::Start(id));
        let host = assignment.instance.clone().unwrap_or_else(|| assignment.allocation.machine.to_string());
        if self.agents.is_silent(&host) || self.fails(|it| it.runner) {
            return Err(no_answer());
        }
        let is_known = self.agents.workloads.contains_key(&id);
        if self.agents.rejected.contains(&id) || (!is_known && self.fails(|it| it.runner / 4)) {
            self.agents.rejected.insert(id);
            return Err(PortError::Rejected("the program is missing".into()));
        } else if is_known {
            // What it said before may have gone with an engine that crashed.
            self.report(id);
        } else {
            self.spawn(assignment, host);
        }
        let status = self.agents.workloads[&id].status;
        match status {
            _ if self.fails(|it| it.runner) => Err(no_answer()),
            ClientStatus::Running => Ok(Progress::Done),
            _ => Ok(Progress::Pending),
        }
    }

    fn stop_workload(&mut self, id: AllocationId) -> Result<Progress, PortError> {
        self.seen.push(Seen::Stop(id));
        let is_cut_off =
            self.agents.workloads.get(&id).is_some_and(|it| self.agents.cut_off.contains(&it.host));
        if is_cut_off || self.fails(|it| it.runner) {
            return Err(no_answer());
        }
        let (is_slow, is_unheard) = (self.random().u32(..3) == 0, self.fails(|it| it.runner));
        let progress = match self.agents.workloads.get_mut(&id).filter(|it| !it.status.is_terminal()) {
            None => Progress::Done,
            Some(workload) if workload.is_stopping => Progress::Pending,
            Some(workload) if is_slow => {
                workload.is_stopping = true;
                let longest = if self.faults.is_some() { workload.longest_stop } else { SHORT_STOP };
                self.later(longest, Due::Stopped(id));
                Progress::Pending
            }
            Some(workload) => {
                workload.status = ClientStatus::Complete;
                Progress::Done
            }
        };
        if is_unheard { Err(no_answer()) } else { Ok(progress) }
    }
}

impl Runner for Link {
    fn attach(&self, reporter: Arc<dyn Reporter>) {
        let agents = &mut self.lock().agents;
        if agents.strays.is_some() {
            reporter.report_strays(agents.found());
        }
        agents.reporter = Some(reporter);
    }

    fn stop_stray(&self, _: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        let stop = |outside: &mut Outside| {
            outside.agents.stray_stops.insert(stray.clone());
            let own = outside.agents.workloads.get(&stray.allocation);
            if own.is_some_and(|it| Some(it.created_at) == stray.created_at) {
                return outside.stop_workload(stray.allocation);
            } else if outside.fails(|it| it.runner) {
                return Err(no_answer());
            } else if outside.fails(|it| it.runner) {
                return Ok(Progress::Pending);
            }
            outside.agents.strays.iter_mut().for_each(|strays| _ = strays.remove(stray));
            if outside.fails(|it| it.runner) { Err(no_answer()) } else { Ok(Progress::Done) }
        };
        self.call(stop).unwrap_or_else(|| Err(no_answer()))
    }

    fn start(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.call(|outside| outside.start_workload(assignment)).unwrap_or_else(|| Err(no_answer()))
    }

    fn stop(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let id = assignment.allocation.id;
        self.call(|outside| outside.stop_workload(id)).unwrap_or_else(|| Err(no_answer()))
    }
}
