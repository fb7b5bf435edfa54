//! The host's cluster.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::call::{Arguments, CallInfo, Reply, add, fleetcore_call};
use super::{Host, table};
use crate::config::json;
use crate::ffi::error::{fleetcore_error, fleetcore_status, guard, guard_output};
use crate::ffi::inputs::{fleetcore_observation, required_document};
use crate::ffi::pointer::{Context, Out, OwnedText, Ptr, Text, required};
use crate::ffi::request::to_json;
use crate::model::Problem;
use crate::model::workload::{ClusterReport, Config, Naming, Owner, ProvisioningInfo, Spec, Workload};
use crate::ports::{Call, Cluster, ClusterReporter, PortError};

/// Where a cluster sends its news. It lives until the cluster's `destroy` returns.
pub struct fleetcore_cluster_reporter(Arc<dyn ClusterReporter>, OwnedText);

/// Keeps applications' objects in a cluster, and reports what becomes of them. All but the checks and
/// `detach` are required. Those from `ensure` to `applications` run on the worker pool, several at
/// once but one at a time for each application. They must be safe to repeat, and may not change an
/// object that does not carry the fleet's id. All but `detach` return a fleetcore_outcome.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_cluster {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Receives the way to report and the `owner`, which is JSON with `fleet`, `controller` and
    /// `naming`. It runs when the engine begins to lead, and may neither call the engine nor wait for
    /// the cluster. From now on, report each application when it is first seen and when it changes.
    attach: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            owner: Text,
            reporter: Ptr<fleetcore_cluster_reporter>,
        ) -> u32,
    >,
    /// Creates or updates the objects of fleetcore_call_workload, without waiting for its
    /// pods. A report follows, even if nothing had to change.
    ensure: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, application: Text, scale: u32) -> u32,
    >,
    /// Routes the host name in the settings of fleetcore_call_workload to the application's service.
    expose: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, application: Text) -> u32>,
    /// Removes that route, if there is one.
    unexpose: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, application: Text) -> u32>,
    /// Deletes whichever of its objects exist, except its storage, without waiting for its pods to
    /// end. A report follows, even if there was nothing to delete.
    remove: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, application: Text) -> u32>,
    /// Marks the pod with this provider id as `unit`. A pod that has gone is no error.
    annotate: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            application: Text,
            pod: Text,
            unit: Text,
        ) -> u32,
    >,
    /// Adds each application that has objects of this fleet, storage aside.
    applications: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>) -> u32>,
    /// Adds a problem for whatever is wrong with the spec of fleetcore_call_workload, on the thread that
    /// sets it. Any problem or failure refuses it.
    check: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, application: Text) -> u32>,
    /// The engine has shut down or no longer leads: end any threads, and leave the workloads running.
    detach: Option<extern "C" fn(context: Context)>,
    /// Adds a problem for each of the new settings in fleetcore_call_workload that the cluster cannot use, on the
    /// thread that sets them. Any problem or failure refuses them all.
    check_config:
        Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, application: Text) -> u32>,
}
table!(fleetcore_cluster up to detach, requires attach ensure expose unexpose remove annotate applications);

pub(super) struct HostCluster {
    host: Host<fleetcore_cluster>,
    /// It is dropped after the destructor has run.
    reporter: OnceLock<Box<fleetcore_cluster_reporter>>,
}

type ApplicationCallback = extern "C" fn(Context, Ptr<fleetcore_call>, Text) -> u32;

/// An item of the answer to `applications`.
struct ApplicationName(String);

impl HostCluster {
    pub(super) fn new(host: Host<fleetcore_cluster>) -> Self {
        Self { host, reporter: OnceLock::new() }
    }

    fn invoke<I: Send + 'static>(
        &self,
        callback: Option<ApplicationCallback>,
        info: CallInfo,
        application: &str,
    ) -> Reply<I> {
        self.host.invoke(callback, info, |callback, call, arena| {
            callback(self.host.table.context, call, arena.text(application))
        })
    }

    fn with_config<I: Send + 'static>(
        &self,
        callback: Option<ApplicationCallback>,
        call: Option<&dyn Call>,
        application: &str,
        config: &Config,
    ) -> Reply<I> {
        let json = || {
            to_json(&Arguments {
                application: Some(application),
                config: Some(config),
                ..Arguments::default()
            })
        };
        let workload =
            Workload { application: application.into(), config: config.clone(), ..Workload::default() };
        self.invoke(
            callback,
            CallInfo { call, json: Some(&json), status: None, workload: Some(&workload) },
            application,
        )
    }

    /// Runs a callback whose only argument is the application.
    fn invoke_for_application(
        &self,
        callback: Option<ApplicationCallback>,
        call: &dyn Call,
        application: &str,
    ) -> Result<(), PortError> {
        let json = || to_json(&Arguments { application: Some(application), ..Arguments::default() });
        done(self.invoke(callback, CallInfo::new(call, &json), application))
    }
}

fn done(reply: Reply<()>) -> Result<(), PortError> {
    reply.for_port().map(drop)
}

impl Cluster for HostCluster {
    fn check(&self, application: &str, spec: &Spec) -> Vec<Problem> {
        let json = || {
            to_json(&Arguments { application: Some(application), spec: Some(spec), ..Arguments::default() })
        };
        let workload = Workload::new(application, 0, ProvisioningInfo::new(spec.clone()));
        let info = CallInfo { json: Some(&json), workload: Some(&workload), ..CallInfo::default() };
        self.invoke(self.host.table.check, info, application).for_check()
    }

    fn check_config(&self, application: &str, config: &Config, _: &Naming) -> Vec<Problem> {
        self.with_config(self.host.table.check_config, None, application, config).for_check()
    }

    fn attach(&self, owner: &Owner, reporter: Arc<dyn ClusterReporter>) -> Result<(), PortError> {
        let reporter = self
            .reporter
            .get_or_init(|| Box::new(fleetcore_cluster_reporter(reporter, OwnedText::new(&owner.fleet))));
        done(self.host.invoke(self.host.table.attach, CallInfo::default(), |attach, call, arena| {
            attach(self.host.table.context, call, arena.text(to_json(owner)), Ptr::to(reporter))
        }))
    }

    fn ensure(&self, call: &dyn Call, workload: &Workload) -> Result<(), PortError> {
        done(self.host.invoke(
            self.host.table.ensure,
            CallInfo { workload: Some(workload), ..CallInfo::new(call, &|| to_json(workload)) },
            |ensure, call, arena| {
                ensure(self.host.table.context, call, arena.text(&workload.application), workload.scale)
            },
        ))
    }

    fn expose(&self, call: &dyn Call, application: &str, config: &Config) -> Result<(), PortError> {
        done(self.with_config(self.host.table.expose, Some(call), application, config))
    }

    fn unexpose(&self, call: &dyn Call, application: &str) -> Result<(), PortError> {
        self.invoke_for_application(self.host.table.unexpose, call, application)
    }

    fn remove(&self, call: &dyn Call, application: &str) -> Result<(), PortError> {
        self.invoke_for_application(self.host.table.remove, call, application)
    }

    fn annotate(&self, call: &dyn Call, application: &str, pod: &str, unit: &str) -> Result<(), PortError> {
        let json = || {
            to_json(&Arguments {
                application: Some(application),
                pod: Some(pod),
                unit: Some(unit),
                ..Arguments::default()
            })
        };
        done(self.host.invoke(
            self.host.table.annotate,
            CallInfo::new(call, &json),
            |annotate, call, arena| {
                annotate(
                    self.host.table.context,
                    call,
                    arena.text(application),
                    arena.text(pod),
                    arena.text(unit),
                )
            },
        ))
    }

    fn applications(&self, call: &dyn Call) -> Result<Vec<String>, PortError> {
        let reply = self.host.invoke(
            self.host.table.applications,
            CallInfo::new(call, &|| to_json(&())),
            |list, call, _| list(self.host.table.context, call),
        );
        Ok(reply.for_port()?.into_iter().map(|ApplicationName(name)| name).collect())
    }

    fn detach(&self) {
        if let Some(detach) = self.host.table.detach {
            self.host.notify(|| detach(self.host.table.context));
        }
    }
}

/// Adds an application to the answer.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_application(
    call: Ptr<fleetcore_call>,
    name: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || Ok(ApplicationName(name.get("name")?.into())))
}

/// Queues reports, in order, without waiting for them to be stored. `reports` is a JSON array of
/// `{"application": OBSERVATION}`, the whole present state of one; `{"trouble": REASON}`, when the
/// cluster cannot be watched; and `"in_step"`, once every application has been reported, at first
/// and after trouble; and `"watch_closed"`. The four functions below need no JSON. After shutdown it does nothing.
/// If an item is wrong, the error names it, and the others but `"in_step"` are queued all the same.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cluster_reporter_report(
    reporter: Option<&fleetcore_cluster_reporter>,
    reports: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let (reporter, mut read, mut refusals) = (&required(reporter, "reporter")?.0, Vec::new(), Vec::new());
        for (position, item) in required_document::<Vec<Value>>(reports, "reports")?.into_iter().enumerate() {
            match json::from_value("reports", &format!("[{position}]"), item) {
                Ok(report) => read.push(report),
                Err(error) => refusals.push(error),
            }
        }
        // What was refused may be an application that has not been reported.
        read.retain(|report| refusals.is_empty() || *report != ClusterReport::InStep);
        reporter.report(read);
        Ok(refusals.into_iter().next().map_or(Ok(()), Err)?)
    })
}

fn report(
    reporter: Option<&fleetcore_cluster_reporter>,
    error: Out<Box<fleetcore_error>>,
    read: impl FnOnce() -> crate::Result<ClusterReport>,
) -> fleetcore_status {
    guard(error, || {
        required(reporter, "reporter")?.0.report(vec![read()?]);
        Ok(())
    })
}

/// Reports the whole present state of one application. It replaces every earlier one.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cluster_reporter_observe(
    reporter: Option<&fleetcore_cluster_reporter>,
    observation: Ptr<fleetcore_observation>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    report(reporter, error, || Ok(ClusterReport::Application(observation.record("observation")?.into())))
}

/// The cluster cannot be watched. Observations are stale until it is in step again.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cluster_reporter_report_trouble(
    reporter: Option<&fleetcore_cluster_reporter>,
    cause: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    report(reporter, error, || Ok(ClusterReport::Trouble(cause.get("cause")?.into())))
}

/// Every application that has objects has been reported. Say so after the first look, and when trouble ends.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cluster_reporter_report_in_step(
    reporter: Option<&fleetcore_cluster_reporter>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    report(reporter, error, || Ok(ClusterReport::InStep))
}

/// A watch has closed, so that changes may have been missed. The worker ends under `on_error` = `stop`, and by
/// default lists and ensures every application again.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cluster_reporter_report_watch_closed(
    reporter: Option<&fleetcore_cluster_reporter>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    report(reporter, error, || Ok(ClusterReport::WatchClosed))
}

/// The id that the fleet's objects carry.
/// [Never blocks. Any thread. `*id` lives as long as the reporter.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cluster_reporter_fleet_id(
    reporter: Option<&fleetcore_cluster_reporter>,
    id: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((id, "id"), error, || Ok(required(reporter, "reporter")?.1.text()))
}

/// The cluster's reports have ended for good. This fails the engine, which would otherwise act on stale
/// reports.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cluster_reporter_report_failure(
    reporter: Option<&fleetcore_cluster_reporter>,
    cause: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(reporter, "reporter")?.0.report_failure(cause.get("cause")?.into());
        Ok(())
    })
}
