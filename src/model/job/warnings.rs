//! The settings of a valid job that have no effect.

use std::collections::BTreeSet;
use std::fmt::Arguments;

use super::kept::{Actor, Place, STAGGER};
use super::{
    Affinity, Constraint, Extra, Group, Job, JobType, MAX_PROBLEMS, Network, Operand, PayloadRule, Reconcile,
    Service, Spread, Update,
};
use crate::model::text::quoted;
use crate::model::{MachineId, Problem, Profile, Timestamp};

#[derive(Default)]
struct Warnings(Vec<Problem>);

impl Warnings {
    /// `block` is a path that is empty or ends with a dot.
    fn add(&mut self, block: Arguments, key: &str, message: String) {
        if self.0.len() < MAX_PROBLEMS {
            self.0.push(Problem::new(format!("{block}{key}"), message));
        }
    }

    fn no_effect(&mut self, block: Arguments, key: &str, name: &str, why: &str) {
        self.add(block, key, format!("{name} has no effect: {why}"));
    }

    fn kept(&mut self, block: Arguments, place: Place, extra: &Extra) {
        for row in place.rows_in(extra) {
            if let Actor::NoEffect(why) = row.actor {
                self.no_effect(block, row.key, if row.hcl.is_empty() { row.key } else { row.hcl }, why);
            }
        }
    }

    fn placement(
        &mut self,
        job: &Job,
        block: Arguments,
        constraints: &[Constraint],
        affinities: &[Affinity],
        spreads: &[Spread],
    ) {
        let preferences =
            [("Spreads", "spread", spreads.len()), ("Affinities", "affinity", affinities.len())];
        for (key, name, count) in preferences {
            if count > 0 && job.job_type().is_per_machine() {
                self.no_effect(block, key, name, "the job runs on every machine that suits it");
            }
        }
        for (index, constraint) in constraints.iter().enumerate() {
            self.condition(format_args!("{block}Constraints[{index}]."), constraint);
        }
        for (index, affinity) in affinities.iter().enumerate() {
            self.condition(format_args!("{block}Affinities[{index}]."), &affinity.condition);
        }
        for (index, spread) in spreads.iter().enumerate() {
            self.reference(format_args!("{block}Spreads[{index}]."), "Attribute", &spread.attribute);
        }
    }

    fn condition(&mut self, block: Arguments, condition: &Constraint) {
        self.reference(block, "LTarget", &condition.attribute);
        self.reference(block, "RTarget", &condition.value);
    }

    /// For text that is looked up on a machine.
    fn reference(&mut self, block: Arguments, key: &str, text: &str) {
        let Operand::Reference(name) = Operand::new(text) else { return };
        let advice = match name.split_once('.') {
            Some(("attr" | "meta", _)) => return,
            _ if Profile::default().lookup(&MachineId::default(), &name).is_some() => return,
            Some(("device", _)) => "only the conditions inside a device block see a device",
            _ => {
                "use ${attr.KEY}, ${meta.KEY}, ${node.datacenter}, ${node.class}, ${node.pool}, \
                 ${node.unique.id} or ${node.unique.name}"
            }
        };
        self.add(block, key, format!("no machine has {}: {advice}", quoted(text)));
    }

    fn group(&mut self, job: &Job, block: Arguments, group: &Group) {
        self.kept(block, Place::Group, &group.extra);
        self.placement(job, block, &group.constraints, &group.affinities, &group.spreads);
        if group.update.stagger != Update::default().stagger {
            self.no_effect(block, "Update.Stagger", "stagger", STAGGER);
        }
        let disconnect = group.disconnect();
        if disconnect.lost_after.is_zero() && !disconnect.replace {
            self.no_effect(block, "Disconnect.Replace", "replace = false", "it needs lost_after");
        }
        let may_reschedule = group.reschedule.unlimited || group.reschedule.attempts > 0;
        if !disconnect.lost_after.is_zero()
            && disconnect.replace
            && !may_reschedule
            && !job.job_type().is_per_machine()
        {
            let message =
                "nothing is replaced within lost_after, since the reschedule policy allows no attempt";
            self.add(block, "Disconnect.Replace", message.into());
        }
        let is_replaced = !disconnect.lost_after.is_zero() && disconnect.replace && may_reschedule;
        if disconnect.reconcile != Reconcile::default() && !is_replaced {
            let why = "it needs lost_after, replace and a reschedule policy";
            self.no_effect(block, "Disconnect.Reconcile", "reconcile", why);
        }
        let overlaps = job.job_type() == JobType::Service && group.max_surge() + group.canaries() > 0;
        if overlaps && group.ephemeral_disk.is_kept() {
            let message = "a canary or a surge starts beside the old allocation, and so without its data";
            self.add(block, "EphemeralDisk", message.into());
        }
        self.networks(block, &group.networks);
        self.services(block, &group.services);
        for (index, task) in group.tasks.iter().enumerate() {
            let block = format_args!("{block}Tasks[{index}].");
            self.kept(block, Place::Task, &task.extra);
            self.placement(job, block, &task.constraints, &task.affinities, &[]);
            if task.expects_vault_token() {
                let message =
                    "a built-in runner gives the task no Vault token: only its templates read secrets";
                self.add(block, "Vault", message.into());
            }
            if *task.identity("Env") == true {
                let message = "a built-in runner sets no NOMAD_TOKEN: on Kubernetes, the pod gets its service account's token as a file";
                self.add(block, "Identity.Env", message.into());
            }
            let takes_payload = job.parameterized().is_some_and(|it| it.payload != PayloadRule::Forbidden);
            if task.payload_file().is_some() && !takes_payload {
                self.add(block, "DispatchPayload", "no payload will come: the job takes none".into());
            }
            self.services(block, &task.services);
            let block = format_args!("{block}Resources.");
            self.kept(block, Place::Resources, &task.resources.extra);
            self.networks(block, &task.resources.networks);
        }
    }

    fn networks(&mut self, block: Arguments, networks: &[Network]) {
        for (index, network) in networks.iter().enumerate() {
            self.kept(format_args!("{block}Networks[{index}]."), Place::Network, &network.extra);
        }
    }

    fn services(&mut self, block: Arguments, services: &[Service]) {
        for (index, service) in services.iter().enumerate() {
            let block = format_args!("{block}Services[{index}].");
            self.kept(block, Place::Service, &service.extra);
            for (index, check) in service.checks.iter().enumerate() {
                self.kept(format_args!("{block}Checks[{index}]."), Place::Check, &check.extra);
            }
        }
    }
}

impl Job {
    pub(crate) fn schedule_warning(&self, now: Timestamp) -> Option<Problem> {
        self.periodic().filter(|it| it.enabled && it.next_after(now).is_none())?;
        self.locate(vec![Problem::new("Periodic", "nothing will launch: no time to come matches")]).pop()
    }

    /// Its settings that are accepted and that fleetcore does not act on, up to a hundred. A submission
    /// and a dry run return them too.
    pub fn warnings(&self) -> Vec<Problem> {
        let mut warnings = Warnings::default();
        warnings.kept(format_args!(""), Place::Job, &self.extra);
        warnings.placement(self, format_args!(""), &self.constraints, &self.affinities, &self.spreads);
        for (index, group) in self.groups.iter().enumerate() {
            warnings.group(self, format_args!("TaskGroups[{index}]."), group);
        }
        // One setting that several groups inherit is one warning.
        let (mut warnings, mut seen) = (self.locate(warnings.0), BTreeSet::new());
        warnings.retain(|it| seen.insert(it.to_string()));
        warnings
    }
}
