//! The host's broker and catalog.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::call::{Arguments, CallInfo, Reply, fleetcore_call, fleetcore_outcome};
use super::{Host, table};
use crate::ffi::error::{fleetcore_error, fleetcore_status, guard};
use crate::ffi::inputs::document;
use crate::ffi::pointer::{Bool, Context, Out, Ptr, Text, required};
use crate::ffi::request::to_json;
use crate::ffi::views::{fleetcore_instance, fleetcore_launch, fleetcore_profile, fleetcore_wanted};
use crate::model::{
    Agent, ConstraintRules, Credentials, Error, Image, Instance, InstanceType, Launch, Profile, Result, Zone,
};
use crate::ports::{Broker, BrokerError, Call, Catalog, Completer, PortError, Started, Wanted};

/// Where a broker sends the results of pending launches. It lives until its `destroy` returns.
pub struct fleetcore_completer(Arc<dyn Completer>);

/// Starts, stops and lists instances, which turns the provisioner on. Callbacks that get a call run
/// on the worker pool, several at once, and return a fleetcore_outcome.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_broker {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Required. Starts one instance that carries the launch's tags from its first moment, and adds
    /// it; if the token has made one already, it adds that. After PENDING, complete it by its token.
    /// Every failure but UNKNOWN promises that this call made no instance.
    start: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, launch: Ptr<fleetcore_launch>) -> u32,
    >,
    /// Required. Destroys these instances. One that is unknown or gone is stopped already.
    stop: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, ids: Ptr<Text>, count: usize) -> u32,
    >,
    /// Required. Adds every instance that is not destroyed and either has `fleet` as its
    /// `fleetcore-fleet` tag or is among `ids`. Fail rather than give part of the answer.
    list: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            fleet: Text,
            ids: Ptr<Text>,
            count: usize,
        ) -> u32,
    >,
    /// Adds the zones. With none, launches name no zone.
    zones: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>) -> u32>,
    /// Adds an instance, with just its id and zone, for each of `ids` that it knows.
    instance_zones: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, ids: Ptr<Text>, count: usize) -> u32,
    >,
    /// Adds the zones that the launch's placement implies; none for any.
    derive_zones: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, launch: Ptr<fleetcore_launch>) -> u32,
    >,
    /// Adds the types to choose from. With none, the broker reads a launch's constraints itself.
    instance_types: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>) -> u32>,
    /// Receives the way to complete pending launches, whenever the engine begins to lead.
    attach: Option<extern "C" fn(context: Context, completer: Ptr<fleetcore_completer>)>,
    /// The engine has shut down or no longer leads: end any threads, and leave the instances running.
    detach: Option<extern "C" fn(context: Context)>,
    /// The region, for images and messages.
    region: Text,
    /// Which constraints it supports, as JSON with the keys `unsupported`, `vocabularies`,
    /// `conflicts` and `defaults`. By default it accepts all.
    constraint_rules: Text,
    /// What its instances offer where their type and constraints do not say, or NULL. Pools plan by
    /// it until a machine has reported.
    usual_profile: Ptr<fleetcore_profile>,
    /// Whether the provider makes at most one instance for a token, however often its launch is
    /// given. A launch in doubt is then repeated even while listings fail.
    idempotent: Bool,
}
table!(fleetcore_broker up to usual_profile, requires start stop list);

pub(super) struct HostBroker {
    host: Host<fleetcore_broker>,
    region: String,
    rules: ConstraintRules,
    profile: Option<Profile>,
    /// It is dropped after the destructor has run.
    completer: OnceLock<Box<fleetcore_completer>>,
}

type IdsCallback = extern "C" fn(Context, Ptr<fleetcore_call>, Ptr<Text>, usize) -> u32;
type LaunchCallback = extern "C" fn(Context, Ptr<fleetcore_call>, Ptr<fleetcore_launch>) -> u32;
type PlainCallback = extern "C" fn(Context, Ptr<fleetcore_call>) -> u32;
type CatalogCallback = extern "C" fn(Context, Ptr<fleetcore_call>, Ptr<fleetcore_wanted>) -> u32;

impl HostBroker {
    pub(super) fn new(host: Host<fleetcore_broker>) -> Result<Self> {
        let region = host.table.region.string("region")?;
        let rules = document(host.table.constraint_rules, "constraint_rules")?.unwrap_or_default();
        let profile = host.table.usual_profile.optional_record()?;
        Ok(Self { host, region, rules, profile, completer: OnceLock::new() })
    }

    fn invoke_with_ids<I: Send + 'static>(
        &self,
        callback: Option<IdsCallback>,
        call: &dyn Call,
        ids: &[String],
    ) -> Reply<I> {
        self.host.invoke(
            callback,
            CallInfo::new(call, &|| to_json(&Arguments { ids: Some(ids), ..Arguments::default() })),
            |callback, call, arena| callback(self.host.table.context, call, arena.texts(ids), ids.len()),
        )
    }

    fn invoke_with_launch<I: Send + 'static>(
        &self,
        callback: Option<LaunchCallback>,
        call: &dyn Call,
        launch: &Launch,
        status: Option<&dyn Fn(&str)>,
    ) -> Reply<I> {
        self.host.invoke(
            callback,
            CallInfo { status, ..CallInfo::new(call, &|| to_json(launch)) },
            |callback, call, arena| callback(self.host.table.context, call, arena.one(launch)),
        )
    }

    fn invoke_plain<I: Send + 'static>(&self, callback: Option<PlainCallback>, call: &dyn Call) -> Reply<I> {
        self.host.invoke(callback, CallInfo::new(call, &|| to_json(&())), |callback, call, _| {
            callback(self.host.table.context, call)
        })
    }
}

impl Broker for HostBroker {
    fn start(&self, call: &dyn Call, launch: &Launch, status: &dyn Fn(&str)) -> Result<Started, BrokerError> {
        let reply: Reply<Instance> =
            self.invoke_with_launch(self.host.table.start, call, launch, Some(status));
        if fleetcore_outcome::Pending.is(reply.outcome) {
            return Ok(Started::Pending);
        }
        let [instance] = reply.for_broker()?.try_into().map_err(|instances: Vec<_>| {
            BrokerError::Unknown(format!("the broker's start added {} instances, not one", instances.len()))
        })?;
        Ok(instance.into())
    }

    fn stop(&self, call: &dyn Call, ids: &[String]) -> Result<(), BrokerError> {
        self.invoke_with_ids::<()>(self.host.table.stop, call, ids).for_broker().map(drop)
    }

    fn list(&self, call: &dyn Call, fleet: &str, ids: &[String]) -> Result<Vec<Instance>, BrokerError> {
        let json = || to_json(&Arguments { fleet: Some(fleet), ids: Some(ids), ..Arguments::default() });
        let reply =
            self.host.invoke(self.host.table.list, CallInfo::new(call, &json), |list, call, arena| {
                list(self.host.table.context, call, arena.text(fleet), arena.texts(ids), ids.len())
            });
        reply.for_broker()
    }

    fn zones(&self, call: &dyn Call) -> Result<Vec<Zone>, BrokerError> {
        self.invoke_plain(self.host.table.zones, call).for_broker()
    }

    fn instance_zones(
        &self,
        call: &dyn Call,
        ids: &[String],
    ) -> Result<BTreeMap<String, String>, BrokerError> {
        let instances =
            self.invoke_with_ids::<Instance>(self.host.table.instance_zones, call, ids).for_broker()?;
        Ok(instances.into_iter().map(|instance| (instance.id, instance.zone)).collect())
    }

    fn derive_zones(&self, call: &dyn Call, launch: &Launch) -> Result<Vec<String>, BrokerError> {
        let zones =
            self.invoke_with_launch::<Zone>(self.host.table.derive_zones, call, launch, None).for_broker()?;
        Ok(zones.into_iter().map(|zone| zone.name).collect())
    }

    fn instance_types(&self, call: &dyn Call) -> Result<Vec<InstanceType>, BrokerError> {
        self.invoke_plain(self.host.table.instance_types, call).for_broker()
    }

    fn constraint_rules(&self) -> ConstraintRules {
        self.rules.clone()
    }

    fn region(&self) -> String {
        self.region.clone()
    }

    fn usual_profile(&self) -> Option<Profile> {
        self.profile.clone()
    }

    fn is_idempotent(&self) -> bool {
        self.host.table.idempotent.get()
    }

    fn attach(&self, completer: Arc<dyn Completer>) {
        let completer = self.completer.get_or_init(|| Box::new(fleetcore_completer(completer)));
        if let Some(attach) = self.host.table.attach {
            self.host.notify(|| attach(self.host.table.context, Ptr::to(completer)));
        }
    }

    fn detach(&self) {
        if let Some(detach) = self.host.table.detach {
            self.host.notify(|| detach(self.host.table.context));
        }
    }
}

/// How the host says that a pending launch ended.
pub(in crate::ffi) fn launch_result(
    outcome: u32,
    instance: Ptr<fleetcore_instance>,
    message: Text,
) -> Result<Result<Instance, BrokerError>> {
    match fleetcore_outcome::broker_error(outcome) {
        Some(failure) => Ok(Err(failure(message.get("message")?.into()))),
        None if fleetcore_outcome::Done.is(outcome) => instance.record("instance").map(Ok),
        None => Err(Error::Invalid(format!("{outcome} is not a fleetcore_outcome that ends a launch"))),
    }
}

/// Like fleetcore_provisioner_complete, without waiting for the result to be stored. With a
/// `delay_ms` it arrives that much later on the engine's clock. It may be called even before `start`
/// has returned. After shutdown it does nothing.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_completer_complete(
    completer: Option<&fleetcore_completer>,
    token: Text,
    outcome: u32,
    instance: Ptr<fleetcore_instance>,
    message: Text,
    delay_ms: u64,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let (completer, token) = (&required(completer, "completer")?.0, token.get("token")?);
        let result = launch_result(outcome, instance, message)?;
        match delay_ms {
            0 => completer.complete(token, result),
            _ => completer.complete_after(Duration::from_millis(delay_ms), token, result),
        }
        Ok(())
    })
}

/// The host's images and agents. It is asked on the worker pool, once for each start of a machine.
/// All its callbacks are optional, and return a fleetcore_outcome. After FAILED the machine waits and
/// asks again, for as long as it takes; after REJECTED it is in error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_catalog {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Adds the images to choose from; those that do not match are passed over. Without this
    /// callback, the image is left to the broker.
    images: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, wanted: Ptr<fleetcore_wanted>) -> u32,
    >,
    /// Adds the agent, if machines get one.
    agent: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, wanted: Ptr<fleetcore_wanted>) -> u32,
    >,
    /// Answers with fleetcore_call_add_credentials, or with nothing for random ones. It is asked whenever a machine
    /// starts afresh, unless its spec has credentials or a token that has been used. The launch has no token, zone or
    /// type yet.
    credentials: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, launch: Ptr<fleetcore_launch>) -> u32,
    >,
}
table!(fleetcore_catalog up to agent, requires);

impl Host<fleetcore_catalog> {
    fn invoke_with_wanted<I: Send + 'static>(
        &self,
        callback: Option<CatalogCallback>,
        call: &dyn Call,
        wanted: &Wanted,
    ) -> Reply<I> {
        self.invoke(callback, CallInfo::new(call, &|| to_json(wanted)), |callback, call, arena| {
            callback(self.table.context, call, arena.one(wanted))
        })
    }
}

impl Catalog for Host<fleetcore_catalog> {
    fn images(&self, call: &dyn Call, wanted: &Wanted) -> Result<Option<Vec<Image>>, PortError> {
        self.table
            .images
            .map(|images| self.invoke_with_wanted(Some(images), call, wanted).for_port())
            .transpose()
    }

    fn agent(&self, call: &dyn Call, wanted: &Wanted) -> Result<Option<Agent>, PortError> {
        Ok(self.invoke_with_wanted(self.table.agent, call, wanted).for_port()?.pop())
    }

    fn credentials(&self, call: &dyn Call, draft: &Launch) -> Result<Option<Credentials>, PortError> {
        let reply = self.invoke(
            self.table.credentials,
            CallInfo::new(call, &|| to_json(draft)),
            |callback, call, arena| callback(self.table.context, call, arena.one(draft)),
        );
        Ok(reply.for_port()?.pop())
    }
}
