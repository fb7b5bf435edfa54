//! The host's cluster.

use std::sync::{Arc, OnceLock};

use serde_json::json;

use super::call::{CallInfo, Reply, add, fleetcore_call};
use super::{Host, table};
use crate::ffi::error::{fleetcore_error, fleetcore_status, guard};
use crate::ffi::inputs::required_document;
use crate::ffi::pointer::{Arena, Context, Out, Ptr, Text, required};
use crate::ffi::request::to_json;
use crate::model::Problem;
use crate::model::workload::{Config, Owner, Spec, Workload};
use crate::ports::{Call, Cluster, ClusterReporter, PortError};

/// Where a cluster sends its news. It lives until the cluster's `destroy` returns.
pub struct fleetcore_cluster_reporter(Arc<dyn ClusterReporter>);

/// Keeps applications' objects in a cluster, and reports what becomes of them. All but `check` and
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
    /// Creates or updates the objects of the workload in the call's JSON, without waiting for its
    /// pods. A report follows, even if nothing had to change.
    ensure: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, application: Text, scale: u32) -> u32,
    >,
    /// Routes the host name in the `config` of the call's JSON to the application's service.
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
    /// Adds a problem for whatever is wrong with the `spec` of the call's JSON, on the thread that
    /// sets it. Any problem or failure refuses it.
    check: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, application: Text) -> u32>,
    /// The engine has shut down or no longer leads: end any threads, and leave the workloads running.
    detach: Option<extern "C" fn(context: Context)>,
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
        self.host.invoke(callback, info, |callback, call| {
            callback(self.host.table.context, call, Arena::default().text(application))
        })
    }

    /// Runs a callback whose only argument is the application.
    fn invoke_for_application(
        &self,
        callback: Option<ApplicationCallback>,
        call: &dyn Call,
        application: &str,
    ) -> Result<(), PortError> {
        let json = || to_json(&json!({"application": application}));
        done(self.invoke(callback, CallInfo::new(call, &json), application))
    }
}

fn done(reply: Reply<()>) -> Result<(), PortError> {
    reply.for_port().map(drop)
}

impl Cluster for HostCluster {
    fn check(&self, application: &str, spec: &Spec) -> Vec<Problem> {
        let json = || to_json(&json!({"application": application, "spec": spec}));
        let info = CallInfo { json: Some(&json), ..CallInfo::default() };
        self.invoke(self.host.table.check, info, application).for_check()
    }

    fn attach(&self, owner: &Owner, reporter: Arc<dyn ClusterReporter>) -> Result<(), PortError> {
        let reporter = self.reporter.get_or_init(|| Box::new(fleetcore_cluster_reporter(reporter)));
        done(self.host.invoke(self.host.table.attach, CallInfo::default(), |attach, call| {
            attach(self.host.table.context, call, Arena::default().text(to_json(owner)), Ptr::to(reporter))
        }))
    }

    fn ensure(&self, call: &dyn Call, workload: &Workload) -> Result<(), PortError> {
        done(self.host.invoke(
            self.host.table.ensure,
            CallInfo::new(call, &|| to_json(workload)),
            |ensure, call| {
                ensure(
                    self.host.table.context,
                    call,
                    Arena::default().text(&workload.application),
                    workload.scale,
                )
            },
        ))
    }

    fn expose(&self, call: &dyn Call, application: &str, config: &Config) -> Result<(), PortError> {
        let json = || to_json(&json!({"application": application, "config": config}));
        done(self.invoke(self.host.table.expose, CallInfo::new(call, &json), application))
    }

    fn unexpose(&self, call: &dyn Call, application: &str) -> Result<(), PortError> {
        self.invoke_for_application(self.host.table.unexpose, call, application)
    }

    fn remove(&self, call: &dyn Call, application: &str) -> Result<(), PortError> {
        self.invoke_for_application(self.host.table.remove, call, application)
    }

    fn annotate(&self, call: &dyn Call, application: &str, pod: &str, unit: &str) -> Result<(), PortError> {
        let json = || to_json(&json!({"application": application, "pod": pod, "unit": unit}));
        done(self.host.invoke(self.host.table.annotate, CallInfo::new(call, &json), |annotate, call| {
            let arena = Arena::default();
            annotate(
                self.host.table.context,
                call,
                arena.text(application),
                arena.text(pod),
                arena.text(unit),
            )
        }))
    }

    fn applications(&self, call: &dyn Call) -> Result<Vec<String>, PortError> {
        let reply = self.host.invoke(
            self.host.table.applications,
            CallInfo::new(call, &|| to_json(&())),
            |list, call| list(self.host.table.context, call),
        );
        Ok(reply.for_port()?.into_iter().map(|ApplicationName(name)| name).collect())
    }

    fn detach(&self) {
        if let Some(detach) = self.host.table.detach {
            detach(self.host.table.context);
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
/// and after trouble. After shutdown it does nothing.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cluster_reporter_report(
    reporter: Option<&fleetcore_cluster_reporter>,
    reports: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(reporter, "reporter")?.0.report(required_document(reports, "reports")?);
        Ok(())
    })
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
