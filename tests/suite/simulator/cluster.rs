//! The cluster: workloads whose pods come and go one at a time, behind a watch that lags and breaks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetcore::workload::{
    ClusterReport, Config, Observation, Owner, PodState, ServiceState, Spec, Status, StatusValue, Workload,
    WorkloadType,
};
use fleetcore::{Call, Cluster, ClusterReporter, PortError};

use super::outside::{self, Link, Outside, Seen, any};

pub enum Due {
    /// The application's pods come a step nearer to what its workload asks for, and it is reported.
    Step(String),
    /// The watch begins, or begins again.
    Watch,
}

/// One application's objects.
#[derive(Debug, Default)]
pub struct Objects {
    /// None once it is deleted, and only its pods are left.
    pub workload: Option<Applied>,
    /// The unit that each pod is marked with, by the pod's id.
    pub pods: BTreeMap<String, String>,
    pub is_exposed: bool,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Applied {
    pub incarnation: u64,
    pub scale: u32,
    pub spec: Spec,
    id: u64,
    generation: u64,
    is_stateful: bool,
}

#[derive(Default)]
pub struct Kube {
    pub applications: BTreeMap<String, Objects>,
    is_watched: bool,
    made: u64,
    /// The pods that were replaced just after they were marked, which happens once to each.
    replaced_unseen: BTreeSet<String>,
    reporter: Option<Arc<dyn ClusterReporter>>,
}

impl Kube {
    pub const ORPHAN: &'static str = "orphan";

    fn tell(&self, report: ClusterReport) {
        self.reporter.iter().for_each(|reporter| reporter.report(vec![report.clone()]));
    }

    fn observe(&self, name: &str) -> ClusterReport {
        let mut seen = Observation::new(name);
        let objects = self.applications.get(name);
        let (workload, pods) = (objects.and_then(|it| it.workload.as_ref()), objects.map(|it| &it.pods));
        if let Some(it) = workload {
            (seen.incarnation, seen.workload_id) = (Some(it.incarnation), it.id.to_string());
            (seen.scale, seen.generation) = (Some(it.scale), Some(it.generation));
            seen.status = Status::new(StatusValue::Active, "");
            seen.service.insert(ServiceState::default()).provider_id = format!("service-{}", it.id);
        }
        for (id, unit) in pods.into_iter().flatten() {
            let mut pod = PodState::default();
            (pod.provider_id, pod.unit) = (id.clone(), unit.clone());
            (pod.stateful, pod.status) = (id.starts_with(name), Status::new(StatusValue::Running, ""));
            seen.pods.push(pod);
        }
        ClusterReport::Application(Box::new(seen))
    }

    /// Adds or removes a pod if one is wanting or over. Returns whether it did.
    fn step(&mut self, name: &str) -> bool {
        let Some(Objects { workload, pods, is_exposed }) = self.applications.get_mut(name) else {
            return false;
        };
        let scale = workload.as_ref().map_or(0, |it| it.scale as usize);
        let is_surplus = |id: &&String| match id.strip_prefix(name) {
            Some(ordinal) => !workload
                .as_ref()
                .is_some_and(|it| it.is_stateful && ordinal[1..].parse::<usize>().unwrap() < scale),
            None => workload.as_ref().is_none_or(|it| it.is_stateful) || pods.len() > scale,
        };
        if let Some(id) = pods.keys().rfind(is_surplus).cloned() {
            pods.remove(&id);
        } else if let Some(workload) = workload.as_ref().filter(|_| pods.len() < scale) {
            self.made += 1;
            let ordinal = (0..).map(|it| format!("{name}-{it}")).find(|id| !pods.contains_key(id));
            pods.insert(
                ordinal.filter(|_| workload.is_stateful).unwrap_or(format!("pod-{}", self.made)),
                "".into(),
            );
        } else {
            if workload.is_none() && !*is_exposed {
                self.applications.remove(name);
            }
            return false;
        }
        true
    }

    /// Objects that the store knows nothing of, which only a sweep finds.
    pub fn add_orphan(&mut self) {
        self.applications.entry(Self::ORPHAN.into()).or_default().workload.get_or_insert_default();
    }

    fn ensure(&mut self, wanted: &Workload) {
        if let Some(info) = &wanted.info {
            self.made += 1;
            let objects = self.applications.entry(wanted.application.clone()).or_default();
            let is_stateful = info.deployment.workload_type == Some(WorkloadType::Stateful);
            objects.workload.get_or_insert(Applied { id: self.made, is_stateful, ..Applied::default() });
        }
        if let Some(it) = self.applications.get_mut(&wanted.application).and_then(|it| it.workload.as_mut()) {
            let before = it.clone();
            (it.incarnation, it.scale) = (wanted.incarnation, wanted.scale);
            wanted.info.iter().for_each(|info| it.spec.clone_from(&info.spec));
            it.generation += u64::from(*it != before);
        }
    }
}

fn no_answer() -> PortError {
    PortError::Failed("the cluster does not answer".into())
}

impl Outside {
    fn stir(&mut self, name: &str) {
        let longest = if self.fails(|it| it.cluster) { 40 } else { 2 };
        self.within(longest, outside::Due::Cluster(Due::Step(name.into())));
    }

    pub fn cluster_acts(&mut self, due: Due) {
        match due {
            Due::Step(name) => {
                if self.kube.step(&name) {
                    self.stir(&name);
                }
                if self.kube.is_watched {
                    self.kube.tell(self.kube.observe(&name));
                } else {
                    self.stir(&name);
                }
            }
            Due::Watch => {
                self.kube.is_watched = true;
                self.kube.applications.keys().for_each(|name| self.kube.tell(self.kube.observe(name)));
                self.kube.tell(ClusterReport::InStep);
            }
        }
    }

    pub fn break_the_watch(&mut self) {
        self.kube.is_watched = false;
        self.kube.tell(ClusterReport::Trouble(no_answer().to_string()));
        self.within(20, outside::Due::Cluster(Due::Watch));
    }

    pub fn kill_a_pod(&mut self) -> Option<String> {
        let pods =
            self.kube.applications.iter().flat_map(|(name, it)| it.pods.keys().map(move |id| (name, id)));
        let pods = Vec::from_iter(pods.map(|(name, id)| (name.clone(), id.clone())));
        let (name, pod) = any(self.random(), pods)?;
        self.kube.applications.get_mut(&name)?.pods.remove(&pod);
        // The watch may not see the pod go before its replacement comes.
        if self.kube.is_watched && self.random().bool() {
            self.kube.tell(self.kube.observe(&name));
        }
        self.stir(&name);
        Some(pod)
    }
}

impl Link {
    /// A call that may fail before or after its effect.
    fn ask_cluster<T>(&self, effect: impl FnOnce(&mut Outside) -> T) -> Result<T, PortError> {
        let answer = self.call(|outside| {
            let answer = (!outside.fails(|it| it.cluster)).then(|| effect(outside));
            answer.filter(|_| !outside.fails(|it| it.cluster))
        });
        answer.flatten().ok_or_else(no_answer)
    }

    fn edit_objects(&self, name: &str, edit: impl FnOnce(&mut Objects)) -> Result<(), PortError> {
        self.ask_cluster(|outside| {
            outside.kube.applications.get_mut(name).map(edit);
            outside.stir(name);
        })
    }
}

impl Cluster for Link {
    fn attach(&self, _: &Owner, reporter: Arc<dyn ClusterReporter>) -> Result<(), PortError> {
        let mut outside = self.lock();
        (outside.kube.reporter, outside.kube.is_watched) = (Some(reporter), false);
        outside.within(2, outside::Due::Cluster(Due::Watch));
        Ok(())
    }

    fn ensure(&self, _: &dyn Call, workload: &Workload) -> Result<(), PortError> {
        self.ask_cluster(|outside| {
            outside.seen.push(Seen::Ensure(workload.application.clone(), workload.scale));
            outside.kube.ensure(workload);
            outside.stir(&workload.application);
        })
    }

    fn expose(&self, _: &dyn Call, application: &str, _: &Config) -> Result<(), PortError> {
        self.edit_objects(application, |it| it.is_exposed = true)
    }

    fn unexpose(&self, _: &dyn Call, application: &str) -> Result<(), PortError> {
        self.edit_objects(application, |it| it.is_exposed = false)
    }

    fn remove(&self, _: &dyn Call, application: &str) -> Result<(), PortError> {
        self.ask_cluster(|outside| {
            let deleted = outside.kube.applications.get_mut(application).and_then(|it| it.workload.take());
            outside.seen.push(Seen::Delete(application.into(), deleted.map(|it| it.incarnation)));
            outside.stir(application);
        })
    }

    fn annotate(&self, _: &dyn Call, application: &str, pod: &str, unit: &str) -> Result<(), PortError> {
        self.ask_cluster(|outside| {
            // A stateful pod may be replaced before the watch has seen its mark.
            let is_replaced = pod.starts_with(application)
                && outside.fails(|it| 2 * it.cluster)
                && outside.kube.replaced_unseen.insert(pod.into());
            let mark = outside.kube.applications.get_mut(application).and_then(|it| it.pods.get_mut(pod));
            mark.into_iter().for_each(|mark| *mark = if is_replaced { "" } else { unit }.into());
            outside.stir(application);
        })
    }

    fn applications(&self, _: &dyn Call) -> Result<Vec<String>, PortError> {
        self.ask_cluster(|outside| outside.kube.applications.keys().cloned().collect())
    }
}
