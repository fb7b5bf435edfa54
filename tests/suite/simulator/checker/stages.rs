//! A rollout must keep to its surge, steps, waves and order of groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetcore::job::{Group, Step, Task};
use fleetcore::{
    Allocation, AllocationId, ClientStatus, Deployment, DeploymentId, GroupProgress, Inquiry, JobSummary,
    JobType, PortError, StepKind, Verdict, WaveStatus,
};

use super::Checker;
use super::disconnects::is_replaced_in_absence;
use super::placement::suits;
use super::rollouts::{UPDATING, awaits_rescheduling};
use crate::simulator::history::{allocation, deployment};

type Key = (DeploymentId, String);

/// What the checker remembers of rollouts.
#[derive(Default)]
pub struct Stages {
    /// A turn happened between these two times.
    pub last_turn: Duration,
    pub now: Duration,
    /// The turns that an engine takes before anyone can subscribe are seen as one with the next.
    pub has_just_opened: bool,
    /// How many promotions were sent for each deployment, and how many each group has used up.
    pub promotions: BTreeMap<DeploymentId, u32>,
    used: BTreeMap<Key, u32>,
    pub promoted_fully: BTreeSet<DeploymentId>,
    /// The earliest that each step, and each wave's bake, can have begun.
    steps_began: BTreeMap<Key, Duration>,
    bakes_began: BTreeMap<Key, Duration>,
    /// The passes, failures and errors that the analyzer gave in each step.
    answers: BTreeMap<(Key, u32), [u32; 3]>,
    done: BTreeSet<Key>,
    /// The group that each follows, if that had something to do when it entered.
    follows: BTreeMap<Key, String>,
    /// The allocations whose line came to a deployment's version without being replaced for it.
    in_place: BTreeSet<(DeploymentId, AllocationId)>,
    /// The old allocation that each new one, or one before it in its line, started beside.
    pub beside: BTreeMap<AllocationId, AllocationId>,
    /// The zone in which each was placed. One that has failed keeps its wave when its machine is removed.
    zones: BTreeMap<AllocationId, String>,
}

impl Stages {
    /// What a group had achieved in a failed deployment counts in the one that carries it on.
    fn carry_on(&mut self, failed: DeploymentId, key: &Key) {
        let earlier = (failed, key.1.clone());
        self.steps_began.insert(key.clone(), self.last_turn);
        if self.bakes_began.contains_key(&earlier) {
            self.bakes_began.insert(key.clone(), self.last_turn);
        }
        self.done.extend(self.done.contains(&earlier).then(|| key.clone()));
        self.follows.extend(self.follows.get(&earlier).map(|first| (key.clone(), first.clone())));
        let in_place =
            Vec::from_iter(self.in_place.iter().filter(|it| it.0 == failed).map(|it| (key.0, it.1)));
        self.in_place.extend(in_place);
    }
}

/// An amount that is written as a number or as a percentage, which rounds up.
pub fn rounded_up(number: u32, percent: u32, count: u32) -> u32 {
    if percent == 0 { number } else { (0..).find(|it| it * 100 >= percent * count).unwrap() }
}

pub fn surge(group: &Group) -> u32 {
    rounded_up(group.update.max_surge, group.update.max_surge_percent, group.count)
}

/// The highest percentage among the steps up to `number`, and all after the last.
fn percent_at(group: &Group, number: u32) -> u32 {
    let steps = group.update.steps.iter().chain([&Step::Percent(100)]).take(number as usize);
    steps
        .filter_map(|it| if let Step::Percent(percent) = it { Some(*percent) } else { None })
        .max()
        .unwrap_or(0)
}

/// One group in one deployment, in this turn.
struct Part<'a> {
    key: Key,
    job: &'a JobSummary,
    rollout: &'a Deployment,
    group: &'a Group,
    was: Option<&'a GroupProgress>,
    is: &'a GroupProgress,
}

impl Part<'_> {
    /// In the turn that ends a deployment, its version may be placed outside it, and so past its gates.
    fn is_placed_afterwards(&self, it: &Allocation) -> bool {
        !self.rollout.status.is_active() && it.deployment.is_none()
    }
}

impl Checker {
    pub(super) fn note_analysis(&mut self, inquiry: &Inquiry, answer: &Result<Verdict, PortError>) {
        let is_new = |it: &Allocation| it.job_version == inquiry.job_version;
        assert!(
            inquiry.new.iter().all(is_new) && !inquiry.old.iter().any(is_new),
            "sides are mixed: {inquiry:?}"
        );
        let key = ((inquiry.deployment, inquiry.group.clone()), inquiry.step.number);
        let [passes, failures, errors] = self.stages.answers.entry(key).or_default();
        match answer {
            Ok(Verdict::Pass(_)) => *passes += 1,
            Ok(Verdict::Fail(_)) => *failures += 1,
            Ok(_) => {}
            Err(_) => *errors += 1,
        }
    }

    pub(super) fn check_stages(&mut self) {
        let (mut memory, mut happened) = (std::mem::take(&mut self.stages), Vec::new());
        for (_, new) in self.state.allocations.written().filter(|(was, _)| was.is_none()) {
            memory.zones.extend(self.zone_of(new).map(|zone| (new.id, zone.into())));
            let Some(previous) = new.previous else { continue };
            let runs_on = self.state.allocations.get(&previous).is_some_and(|it| it.is_live() && !it.migrate);
            let old = if runs_on { Some(previous) } else { memory.beside.get(&previous).copied() };
            memory.beside.extend(old.map(|old| (new.id, old)));
        }
        let parts = self.parts();
        for part in &parts {
            if let Some(failed) = self.carried_on_by(part.rollout) {
                memory.carry_on(failed.id, &part.key);
                happened.push("deployments carried on");
            }
            // A group gets its steps late if all that it had to replace was on machines that were down.
            let had_no_steps = part.was.is_some_and(|it| it.step.is_none()) && part.is.step.is_some();
            let came_before = |it: &Allocation| had_no_steps && self.state.allocations.was(&it.id).is_some();
            let in_place = Vec::from_iter(
                self.of_new_version(part)
                    .filter(|it| came_before(it) || self.came_in_place(part, it, &memory)),
            );
            memory.in_place.extend(in_place.into_iter().map(|it| (part.rollout.id, it.id)));
            let is_over = part.is.step.as_ref().is_none_or(|it| it.kind == StepKind::Done)
                && part.is.wave.as_ref().is_none_or(|it| it.status == WaveStatus::Done);
            let healthy = self.healthy(part.job, part.rollout, &part.group.name, |_| true);
            if is_over && !part.is.awaits_promotion() && healthy >= part.is.desired_total {
                memory.done.insert(part.key.clone());
            }
        }
        for part in &parts {
            happened.extend(self.check_order(part, &mut memory));
            happened.extend(self.check_surge(part));
            happened.extend(self.check_step(part, &mut memory));
            happened.extend(self.check_wave(part, &mut memory));
        }
        (memory.last_turn, memory.has_just_opened) = (memory.now, false);
        self.stages = memory;
        happened.into_iter().for_each(|what| self.count(what));
    }

    /// The failed deployment of the same version that this one has begun to carry on in this turn.
    pub(super) fn carried_on_by(&self, it: &Deployment) -> Option<&Deployment> {
        let deployments = &self.state.deployments;
        let job = self.state.jobs.get(&it.job).filter(|_| deployments.was(&it.id).is_none())?;
        let known = deployments.keys().copied().chain(self.state.jobs.was(&it.job)?.deployment);
        let earlier = known.filter(|id| *id < it.id).filter_map(|id| deployments.either(&id).last());
        earlier
            .filter(|of| {
                (&of.job, of.job_version) == (&it.job, it.job_version) && of.create_index >= job.create_index
            })
            .max_by_key(|of| of.id)
            .filter(|of| of.status != fleetcore::DeploymentStatus::Successful)
    }

    /// The groups of the deployments that were active at some point of this turn.
    fn parts(&self) -> Vec<Part<'_>> {
        let mut parts = Vec::new();
        for rollout in self.state.deployments.values() {
            let was = self.state.deployments.was(&rollout.id);
            let job =
                self.state.jobs.get(&rollout.job).filter(|job| job.create_index <= rollout.create_index);
            // Only a service has surges, steps, waves or an order.
            let job = job.filter(|it| it.job_type == JobType::Service);
            let Some(job) = job.filter(|_| was.is_none_or(|was| was.status.is_active())) else { continue };
            let was = was.or_else(|| self.carried_on_by(rollout));
            parts.extend(rollout.groups.iter().map(|is| Part {
                key: (rollout.id, is.name.clone()),
                job,
                rollout,
                group: self.spec(job, rollout.job_version).group(&is.name).unwrap(),
                was: was.and_then(|was| was.group(&is.name)),
                is,
            }));
        }
        parts
    }

    fn of_new_version<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = &'a Allocation> {
        // A deployment may fail and be carried on by another within one turn.
        let members = self.state.members(part.job, &part.group.name);
        // A move may begin in the turn in which the deployment ends, and is no part of it.
        members
            .filter(|it| it.deployment.is_some() || !self.moves.contains_key(&it.id))
            .filter(|it| it.job_version == part.rollout.job_version && it.deployment <= Some(part.rollout.id))
    }

    fn just_placed<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = &'a Allocation> {
        self.of_new_version(part).filter(|it| self.state.allocations.was(&it.id).is_none())
    }

    /// Whether it has just taken the version in place, or stands in for one that did, or may have been
    /// placed on an earlier version and updated in place within this turn.
    fn came_in_place(&self, part: &Part, new: &Allocation, memory: &Stages) -> bool {
        if let Some(was) = self.state.allocations.was(&new.id) {
            return was.job_version != new.job_version;
        }
        let Some(old) = new.previous.and_then(|id| self.state.allocations.either(&id).last()) else {
            return false;
        };
        if old.job_version == new.job_version {
            return old.create_index < part.rollout.create_index
                || memory.in_place.contains(&(part.rollout.id, old.id));
        }
        let earlier =
            (old.job_version..new.job_version).filter_map(|it| self.spec(part.job, it).group(&new.group));
        let is_update = old.is_live() || old.desired_description == UPDATING;
        let (task, is_alike) =
            (&part.group.tasks[0], |a: &Task, b: &Task| (&a.env, &a.resources) == (&b.env, &b.resources));
        !is_update && earlier.into_iter().any(|it| is_alike(&it.tasks[0], task))
    }

    /// Whether an allocation of the deployment has awaited rescheduling throughout this turn.
    fn has_dead(&self, part: &Part) -> bool {
        self.of_new_version(part).any(|it| {
            it.deployment == Some(part.rollout.id)
                && awaits_rescheduling(it)
                && self.state.allocations.was(&it.id).is_some_and(awaits_rescheduling)
        })
    }

    fn is_reverting(&self, part: &Part) -> bool {
        self.reverts.contains(&(part.job.create_index, part.rollout.job_version))
    }

    fn check_order(&self, part: &Part, memory: &mut Stages) -> Option<&'static str> {
        let first = part.group.update.after.iter().find(|name| part.rollout.group(name).is_some());
        memory.follows.extend(first.filter(|_| part.was.is_none()).map(|it| (part.key.clone(), it.clone())));
        let first = memory.follows.get(&part.key)?;
        // Each line is judged when it comes to the version, which may be under an earlier deployment.
        let is_first = |it: &&Allocation| {
            let earlier = [Some(it.id), it.previous].into_iter().flatten();
            earlier
                .filter_map(|id| self.state.allocations.was(&id))
                .all(|was| was.job_version != it.job_version)
        };
        let mut placed =
            self.of_new_version(part).filter(is_first).filter(|it| !part.is_placed_afterwards(it));
        let early = placed.next().filter(|_| !self.is_reverting(part))?;
        let is_done = memory.done.contains(&(part.rollout.id, first.clone()));
        assert!(is_done, "{first} is not done, and there is {}", allocation(early));
        part.was?.waits_for.first().map(|_| "groups that waited")
    }

    fn check_surge(&self, part: &Part) -> Option<&'static str> {
        let placed = self.just_placed(part).next().filter(|_| surge(part.group) > 0)?;
        let live = self
            .state
            .members(part.job, &part.group.name)
            .filter(|it| it.is_live() && !it.canary && !is_replaced_in_absence(it));
        let most = part.group.count + surge(part.group);
        assert!(live.count() as u32 <= most, "more than {most} run with {}", allocation(placed));
        Some("surges")
    }

    /// Whether an operator has asked for a move that was not earned.
    fn is_promoted(part: &Part, memory: &mut Stages) -> bool {
        let used = memory.used.entry(part.key.clone()).or_default();
        *used += 1;
        memory.promoted_fully.contains(&part.rollout.id)
            || memory.promotions.get(&part.rollout.id) >= Some(used)
    }

    fn check_step(&self, part: &Part, memory: &mut Stages) -> Option<&'static str> {
        let (Part { key, rollout, group, .. }, steps) = (part, &part.group.update.steps);
        let Some(step) = &part.is.step else {
            let replaces = self.stopped_in_this_turn().any(|old| {
                old.desired_description == UPDATING
                    && self.of_new_version(part).any(|new| Some(new.id) == old.next)
            });
            let is_excused = self.is_reverting(part) || memory.promoted_fully.contains(&rollout.id);
            let skips = replaces && !steps.is_empty() && !is_excused;
            assert!(!skips, "it replaces without its steps: {}", deployment(rollout));
            return None;
        };
        assert!(!self.is_reverting(part), "a revert takes steps: {}", deployment(rollout));
        let percent = percent_at(group, step.number);
        let target = rounded_up(0, percent, group.count);
        let placed = self.of_new_version(part).filter(|it| {
            it.is_live() && it.create_index >= rollout.create_index && !is_replaced_in_absence(it)
        });
        let placed = placed.filter(|it| !memory.in_place.contains(&(rollout.id, it.id)));
        // After a failure the stable version fills the group, and that may be this one.
        let placed = placed.filter(|it| !(part.job.stable && part.is_placed_afterwards(it)));
        assert!(
            placed.count() as u32 <= target && step.target == target,
            "beyond {target}: {}",
            deployment(rollout)
        );
        let has_traffic =
            rollout.status.is_active() || rollout.status == fleetcore::DeploymentStatus::Successful;
        let is_right = if has_traffic {
            (percent..=100).contains(&step.traffic_percent)
        } else {
            step.traffic_percent == 0
        };
        assert!(is_right, "the share is {}%: {}", step.traffic_percent, deployment(rollout));

        let before = part.was.and_then(|it| it.step.as_ref()).map_or(0, |it| it.number);
        assert!(before <= step.number, "it went back from step {before}: {}", deployment(rollout));
        for number in before.max(1)..step.number {
            let [passes, ..] = memory.answers.get(&(key.clone(), number)).copied().unwrap_or_default();
            let is_seen_late =
                memory.has_just_opened && matches!(steps[number as usize - 1], Step::Percent(_));
            let is_earned = (number == before || is_seen_late)
                && match &steps[number as usize - 1] {
                    Step::Percent(percent) => {
                        let needed = rounded_up(0, *percent, group.count).min(part.is.desired_total);
                        self.healthy(part.job, rollout, &group.name, |_| true) >= needed
                    }
                    Step::Bake(time) => memory.now - memory.steps_began[key] >= *time && !self.has_dead(part),
                    Step::Analysis(analysis) => passes >= analysis.passes,
                    _ => false,
                };
            assert!(
                is_earned || Self::is_promoted(part, memory),
                "step {number} is cut short: {}",
                deployment(rollout)
            );
        }
        if before < step.number {
            memory.steps_began.insert(key.clone(), memory.last_turn);
            return Some("steps");
        }
        let Some(Step::Analysis(analysis)) = steps.get(step.number.checked_sub(1)? as usize) else {
            return None;
        };
        let [_, failures, errors] =
            memory.answers.get(&(key.clone(), step.number)).copied().unwrap_or_default();
        assert!(
            step.failures <= failures && step.errors <= errors,
            "answers are invented: {}",
            deployment(rollout)
        );
        let is_fatal = step.failures > analysis.max_failures || step.errors > analysis.max_errors;
        let blame = format!("analysis {:?} of group {:?}: {} - ", analysis.name, group.name, step.reason);
        assert_eq!(is_fatal, rollout.description.contains(&blame), "{step:?}: {}", deployment(rollout));
        is_fatal.then_some("failed analyses")
    }

    /// The zone of its machine, such that those without one come last.
    fn zone_of(&self, it: &Allocation) -> Result<&str, ()> {
        let machine = self.state.machines.either(&it.machine).last();
        machine.and_then(|it| it.profile.attributes.get("zone")).map(String::as_str).ok_or(())
    }

    fn check_wave(&self, part: &Part, memory: &mut Stages) -> Option<&'static str> {
        let (wave, before) = (part.is.wave.as_ref()?, part.was.and_then(|it| it.wave.as_ref()));
        let bake = part.group.update.waves.as_ref().unwrap().bake;
        if wave.status == WaveStatus::Done {
            return None;
        }
        let zone = wave.value.as_deref().ok_or(());
        for new in self.just_placed(part).filter(|it| !part.is_placed_afterwards(it)) {
            let old = new.previous.and_then(|id| self.state.allocations.either(&id).last());
            // What was refilled on the stable version after a failure may take this one in place at once.
            let may_be_refill = self.carried_on_by(part.rollout).is_some();
            assert!(new.previous.is_some() || may_be_refill, "it is added amid waves: {}", allocation(new));
            let Some(old) =
                old.filter(|it| !it.migrate && it.status != ClientStatus::Lost && it.preempted_by.is_none())
            else {
                continue;
            };
            let is_update = old.job_version != new.job_version;
            if is_update && memory.in_place.contains(&(part.rollout.id, new.id)) {
                continue;
            }
            let placed_in = memory.zones.get(&old.id).map(String::as_str).ok_or(());
            let is_due =
                self.zone_of(old) <= zone || (old.status == ClientStatus::Failed && placed_in <= zone);
            assert!(!is_update || (wave.number > 0 && is_due), "before its wave: {}", allocation(old));
            let moves_out = self.state.machines.get(&old.machine).is_none_or(|it| !suits(it, part.group));
            let was_replaced_by_hand = old.desired_description.contains("rescheduled")
                || (self.replaced.contains(&old.id) && !self.state.allocations.contains_key(&old.id));
            // A wave whose last placement is evicted at once may end in the same turn.
            let is_evicted = new.preempted_by.is_some();
            assert!(
                moves_out || was_replaced_by_hand || is_evicted || self.zone_of(new) == zone,
                "outside the wave: {}",
                allocation(new)
            );
        }
        if wave.status == WaveStatus::Baking && before.is_none_or(|it| it.status != WaveStatus::Baking) {
            memory.bakes_began.insert(part.key.clone(), memory.last_turn);
        }
        before.filter(|it| (1..wave.number).contains(&it.number))?;
        assert!(
            !self.has_dead(part),
            "a wave begins beside a failed allocation: {}",
            deployment(part.rollout)
        );
        let began = memory.bakes_began.remove(&part.key).unwrap_or(memory.now);
        let has_baked = memory.now - began >= bake || Self::is_promoted(part, memory);
        assert!(has_baked, "a wave's bake is cut short: {}", deployment(part.rollout));
        Some("later waves")
    }
}
