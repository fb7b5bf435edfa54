//! Machines, which Nomad calls nodes.

use std::time::Duration;

use serde_json::{Value, json};

use super::access::Action;
use super::exchange::{Body, Caller, Exchange};
use super::http::{Failure, Outcome, Response, if_found, merged, rfc3339};
use super::lists::{Items, keep, records};
use super::waits::Subject;
use crate::{Capacity, Commit, Filter, Machine, MachineId, Readiness, Topic};

fn show_capacity(it: Capacity) -> Value {
    json!({"Cpu": {"CpuShares": it.cpu_mhz}, "Memory": {"MemoryMB": it.memory_mib}, "Disk": {"DiskMB": it.disk_mib}})
}

impl Caller {
    fn machines(&self) -> Items<'_, Machine> {
        records(Filter::all(), |filter| self.engine.machines().list(filter))
    }

    pub(super) fn machines_by_prefix<'a>(&'a self, prefix: &'a str) -> Items<'a, Machine> {
        keep(self.machines(), move |it| {
            self.api.ids.machine(&it.id).starts_with(prefix)
                && self.may(Action::ReadMachine, "", it.id.as_str())
        })
    }

    /// The machine with this UUID, if the caller may do that to it.
    pub(super) fn machine_id(&self, action: Action, uuid: &str) -> Outcome<MachineId> {
        let ids = &self.api.ids;
        if !ids.machines.lock().contains_key(uuid) {
            let all = self
                .machines()
                .map(|it| it.map(|it| (ids.machine(&it.id), it.id)))
                .collect::<Outcome<_>>()?;
            *ids.machines.lock() = all;
        }
        let id = ids.machines.lock().get(uuid).cloned().ok_or_else(|| Failure::not_found("node"))?;
        self.require(action, "", id.as_str()).map(|()| id)
    }

    fn node_stub(&self, it: &Machine) -> Value {
        let (profile, driver) =
            (&it.profile, json!({"Detected": true, "Healthy": true, "HealthDescription": "Healthy"}));
        let status = match it.readiness {
            Readiness::Ready => "ready",
            Readiness::Pending => "initializing",
            Readiness::Down => "down",
            _ => "disconnected",
        };
        json!({
            "ID": self.api.ids.machine(&it.id),
            "Name": it.id,
            "Address": profile.address,
            "Datacenter": profile.datacenter,
            "NodeClass": profile.class,
            "NodePool": profile.pool,
            "Version": "",
            "Drain": it.draining,
            "SchedulingEligibility": if it.eligible { "eligible" } else { "ineligible" },
            "Status": status,
            "StatusDescription": if it.readiness == Readiness::Suspected { "suspected" } else { "" },
            "Drivers": Value::from_iter(profile.drivers.iter().map(|name| (name, driver.clone()))),
            "NodeResources": show_capacity(profile.capacity),
            "ReservedResources": show_capacity(profile.reserved),
            "CreateIndex": it.create_index,
            "ModifyIndex": it.modify_index,
        })
    }

    pub(super) fn show_node(&self, it: &Machine) -> Value {
        let profile = &it.profile;
        let left = it
            .drain_deadline
            .map_or(0, |at| at.since(self.engine.now()).as_nanos().clamp(1, i64::MAX as u128));
        let drain = json!({"Deadline": left as u64, "ForceDeadline": rfc3339(it.drain_deadline), "IgnoreSystemJobs": false});
        let volumes = profile
            .volumes
            .iter()
            .map(|(name, it)| (name, json!({"Name": name, "Path": it.path, "ReadOnly": it.read_only})));
        let networks = profile
            .host_networks
            .iter()
            .map(|(name, address)| (name, json!({"Name": name, "CIDR": address})));
        let drivers = Value::from_iter(profile.drivers.iter().map(|name| (format!("driver.{name}"), "1")));
        let more = json!({
            // With an address here, the command would dial the machine for logs.
            "HTTPAddr": "",
            "Attributes": merged(drivers, json!(profile.attributes)),
            "Meta": profile.meta,
            "DrainStrategy": it.draining.then_some(drain),
            "HostVolumes": Value::from_iter(volumes),
            "HostNetworks": Value::from_iter(networks),
        });
        merged(self.node_stub(it), more)
    }
}

pub(super) fn list(exchange: &Exchange, _: &str) -> Outcome {
    let index = exchange.block_on(&[Subject::All(Topic::Machines)])?;
    let machines = exchange.machines_by_prefix(exchange.text("prefix"));
    let machines = exchange.in_order(machines, |it| exchange.api.ids.machine(&it.id))?;
    let (filter, has_attributes) = (exchange.filter()?, exchange.flag("os")?);
    let stub = |(token, it): (String, Machine)| {
        let is_wanted = filter.as_ref().map_or(Ok(true), |filter| filter.holds(&exchange.show_node(&it)))?;
        let more = json!({"Attributes": has_attributes.then_some(&it.profile.attributes)});
        Ok(is_wanted.then(|| (token, merged(exchange.node_stub(&it), more))))
    };
    exchange.page_of(machines.into_iter().filter_map(|it| stub(it).transpose()), None, index)
}

pub(super) fn get(exchange: &Exchange, id: &str) -> Outcome {
    let id = exchange.machine_id(Action::ReadMachine, id)?;
    exchange.block_on_record(Subject::OfMachine(Topic::Machines, id.clone()), || {
        let it = if_found(exchange.engine.machines().get(id.clone()))?
            .ok_or_else(|| Failure::not_found("node"))?;
        Ok(Response::json(exchange.show_node(&it), it.modify_index))
    })
}

fn change(exchange: &Exchange, uuid: &str, act: impl FnOnce(MachineId, &Body) -> Outcome<Commit>) -> Outcome {
    let (id, body) = (exchange.machine_id(Action::WriteMachine, uuid)?, exchange.body()?);
    body.check_names("NodeID", uuid)?;
    let commit = act(id, &body)?;
    Ok(Response::json(
        json!({"NodeModifyIndex": commit.index, "EvalIDs": [], "Index": commit.index}),
        commit.index,
    ))
}

pub(super) fn set_eligibility(exchange: &Exchange, uuid: &str) -> Outcome {
    let machines = exchange.engine.machines();
    change(exchange, uuid, |id, body| match &*body.get::<String>("Eligibility")? {
        "ineligible" => Ok(machines.cordon(id)?),
        "eligible" if machines.get(id.clone())?.draining => {
            Err(Failure::bad("can not set node's scheduling eligibility to eligible while it is draining"))
        }
        "eligible" => Ok(machines.uncordon(id)?),
        _ => Err(Failure::bad("Eligibility must be eligible or ineligible")),
    })
}

pub(super) fn drain(exchange: &Exchange, uuid: &str) -> Outcome {
    let machines = exchange.engine.machines();
    change(exchange, uuid, |id, body| match body.optional::<Body>("DrainSpec")? {
        Some(spec) => {
            spec.refuse_flag("IgnoreSystemJobs")?;
            // Zero is no deadline, and less is one that has passed.
            let nanos = Some(spec.get::<i64>("Deadline")?).filter(|it| *it != 0);
            Ok(machines.drain(id, nanos.map(|it| Duration::from_nanos(it.max(0) as u64)))?)
        }
        None if exchange.request.body.is_empty() => Err(Failure::bad("the body lacks DrainSpec")),
        None if body.get("MarkEligible")? => Ok(machines.uncordon(id)?),
        None => Ok(machines.end_drain(id)?),
    })
}
