//! What a host can set.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::docker::{Engine, INFRA_IMAGE};
use super::driver::Driver;
use super::facilities::Facilities;
use super::refusals::{self, Occasion};
use crate::model::{Error, Job, Problem, Profile, Result, Trust};

/// The settings of an executor.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ExecutorSettings {
    /// Variables that every task gets. Without a `PATH`, the system's usual directories make one.
    pub environment: BTreeMap<String, String>,
    /// The names of the host's own variables that every task gets, read once; none by default.
    pub inherit_environment: Vec<String>,
    /// How many failed allocations keep their directory, and how many batch ones that succeeded; 5 of
    /// each by default. With zero, no logs of ended allocations are kept either.
    pub keep_failed: usize,
    /// What a task may have of this host beyond its sandbox or container; nothing by default.
    pub trust: Trust,
    /// The Unix socket of Docker or Podman, for tasks of the drivers `docker` and `podman`. There is none by default,
    /// and such tasks are refused.
    pub docker_socket: String,
    /// The image whose container holds the network of a group in `bridge` mode; `registry.k8s.io/pause:3.10` by
    /// default, or if it is empty.
    pub docker_infra_image: String,
    /// What the machine offers. Its address, cores, devices and each figure of its capacity are measured if they are
    /// empty or zero, as by default. Measured attributes are added. It runs only the drivers that are named, or all that
    /// work if none is.
    pub profile: Profile,
}

impl Default for ExecutorSettings {
    fn default() -> Self {
        Self {
            environment: BTreeMap::new(),
            inherit_environment: Vec::new(),
            keep_failed: 5,
            trust: Trust::default(),
            docker_socket: String::new(),
            docker_infra_image: INFRA_IMAGE.into(),
            profile: Profile::default(),
        }
    }
}

impl fmt::Debug for ExecutorSettings {
    /// Leaves out the environment, which may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExecutorSettings").field("keep_failed", &self.keep_failed).finish_non_exhaustive()
    }
}

impl ExecutorSettings {
    /// What an executor with these settings would refuse in `job`, on this host. It needs no data folder,
    /// and neither runs nor fetches anything of the job.
    pub fn check(&self, job: &Job) -> Vec<Problem> {
        refusals::of_job(job, Occasion::Executor, &Facilities::new(self))
    }

    /// The same for executors on other hosts, as an engine checks a submission. It does not look at this host.
    pub(crate) fn check_elsewhere(&self, job: &Job) -> Vec<Problem> {
        refusals::of_job(job, Occasion::Elsewhere, &Facilities::new(self))
    }

    pub(crate) fn check_for_local_runner(&self, job: &Job) -> Vec<Problem> {
        refusals::of_job(job, Occasion::Submission, &Facilities::new(self))
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.complaint().map_or(Ok(()), |complaint| Err(Error::Invalid(format!("executor: {complaint}"))))
    }

    /// What is wrong with them, if anything is.
    pub(crate) fn complaint(&self) -> Option<String> {
        let mut names = self.environment.keys().chain(&self.inherit_environment);
        match names.find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            Some(name) => Some(format!("{name:?} cannot name an environment variable")),
            None => match self.profile.drivers.iter().find(|name| Driver::named(name).is_none()) {
                Some(name) => Some(format!("there is no driver {name:?}")),
                None => self.trust.complaint().or_else(|| self.engine()?.complaint()),
            },
        }
    }

    /// The same for an engine's copy. It only checks jobs by them, so what says how tasks are run is wrong there.
    pub(crate) fn complaint_for_engine(&self) -> Option<String> {
        let Self {
            environment,
            inherit_environment,
            keep_failed,
            trust: _,
            docker_socket,
            docker_infra_image,
            profile,
        } = self;
        let given = [
            ("environment", !environment.is_empty()),
            ("inherit_environment", !inherit_environment.is_empty()),
            ("keep_failed", *keep_failed != Self::default().keep_failed),
            ("docker_socket", !docker_socket.is_empty()),
            ("docker_infra_image", !["", INFRA_IMAGE].contains(&docker_infra_image.as_str())),
            ("profile", *profile != Profile { drivers: profile.drivers.clone(), ..Profile::default() }),
        ];
        match given.into_iter().find(|(_, is_given)| *is_given) {
            Some((key, _)) => Some(format!(
                "executors.{key} is unused: the engine takes only trust and profile.drivers, by which it checks jobs; \
                 give the rest to each executor"
            )),
            None => self.complaint().map(|complaint| format!("executors: {complaint}")),
        }
    }

    pub(super) fn engine(&self) -> Option<Engine> {
        let infra_image =
            if self.docker_infra_image.is_empty() { INFRA_IMAGE } else { &self.docker_infra_image };
        let engine = Engine { socket: self.docker_socket.clone(), infra_image: infra_image.into() };
        (!engine.socket.is_empty()).then_some(engine)
    }

    /// The variables that every task starts from.
    pub(super) fn base_environment(&self) -> BTreeMap<String, String> {
        let path = ("PATH".into(), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin".into());
        let inherited = self
            .inherit_environment
            .iter()
            .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        [path].into_iter().chain(inherited).chain(self.environment.clone()).collect()
    }
}
