//! The service catalog.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::access::Action;
use super::exchange::{Caller, Exchange};
use super::http::{Failure, Outcome, Response};
use super::lists::{Items, keep, names, through};
use super::waits::Subject;
use crate::{
    Allocation, CheckStatus, Filter, Index, NameFilter, ServiceInstance, ServiceInstanceFilter, Topic,
};

impl Caller {
    pub(super) fn show_instance(&self, it: &ServiceInstance) -> Value {
        json!({
            "ID": it.id,
            "ServiceName": it.name,
            "Namespace": it.job.namespace,
            "NodeID": self.api.ids.machine(&it.machine),
            "Datacenter": it.datacenter,
            "JobID": it.job.id,
            "AllocID": self.api.ids.show(it.allocation),
            "Tags": it.tags,
            "Address": it.address,
            "Port": it.port,
        })
    }

    fn instances<'a>(&'a self, namespace: &'a str, name: &'a str) -> Items<'a, ServiceInstance> {
        through(0, move |after| {
            let filter = ServiceInstanceFilter { after, ..ServiceInstanceFilter::default() };
            self.engine.services().instances(namespace, name, filter).map(|page| (page.items, page.next))
        })
    }
}

impl Exchange<'_> {
    /// The instances that these allocations have in the catalog.
    fn instances_of(&self, allocations: Items<Allocation>, index: Index) -> Outcome {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for allocation in allocations {
            for it in self.assignment(&allocation?)?.services() {
                wanted.entry((it.job.namespace, it.name)).or_default().push(it.allocation);
            }
        }
        let mut all = Vec::new();
        for ((namespace, name), ids) in
            wanted.iter().filter(|(it, _)| self.may(Action::ReadService, &it.0, &it.1))
        {
            for it in keep(self.instances(namespace, name), |it| ids.binary_search(&it.allocation).is_ok()) {
                all.push(it);
            }
        }
        let all = self.in_order(Box::new(all.into_iter()), |it| it.id.clone())?;
        self.page(all.into_iter().map(|(token, it)| Ok((token, self.show_instance(&it)))), index)
    }
}

/// A load balancer sends requests to whatever is listed, and the answer has no field for health. So an instance is
/// left out until its checks pass, and while they fail.
pub(super) fn takes_requests(it: &ServiceInstance) -> bool {
    matches!(it.status, CheckStatus::Passing | CheckStatus::Warning)
}

pub(super) fn list(exchange: &Exchange, _: &str) -> Outcome {
    if exchange.flag("reverse")? || exchange.number("per_page")?.is_some_and(|it| it > 0) {
        return Err(Failure::unserved("pages of services' names"));
    }
    let index = exchange.block_on(&[Subject::All(Topic::Services)])?;
    let mut filter = NameFilter::all().prefix(exchange.text("prefix"));
    filter.namespace = exchange.listed_namespace();
    let (expression, mut namespaces) = (exchange.filter()?, BTreeMap::<_, Vec<_>>::new());
    let all = names(filter, |filter| exchange.engine.services().list(filter));
    for it in keep(all, |it| exchange.may(Action::ReadService, &it.namespace, &it.name)) {
        let it = it?;
        let shown = json!({"ServiceName": it.name, "Tags": it.tags, "Namespace": it.namespace});
        if expression.as_ref().map_or(Ok(true), |expression| expression.holds(&shown))? {
            namespaces.entry(it.namespace).or_default().push(shown);
        }
    }
    let all = namespaces.into_iter().map(|(name, services)| json!({"Namespace": name, "Services": services}));
    Ok(Response::json(Value::from_iter(all), index))
}

pub(super) fn instances(exchange: &Exchange, name: &str) -> Outcome {
    let namespace = exchange.namespace();
    exchange.require(Action::ReadService, namespace, name)?;
    let index = exchange.block_on(&[Subject::Named(Topic::Services, namespace.into(), name.into())])?;
    let mut all =
        exchange.in_order(keep(exchange.instances(namespace, name), takes_requests), |it| it.id.clone())?;
    if !exchange.text("choose").is_empty() {
        let read =
            exchange.text("choose").split_once('|').and_then(|(count, key)| Some((count.parse().ok()?, key)));
        let (count, key) = read.ok_or_else(|| Failure::bad("choose must be NUMBER|KEY"))?;
        all.sort_by_cached_key(|(id, _)| <[u8; 32]>::from(Sha256::digest([key, id].join("|"))));
        all.truncate(count);
        all.sort_by(|a, b| a.0.cmp(&b.0));
    }
    exchange.page(all.into_iter().map(|(token, it)| Ok((token, exchange.show_instance(&it)))), index)
}

pub(super) fn of_job(exchange: &Exchange, id: &str) -> Outcome {
    let job = exchange.job(Action::ReadJob, id)?;
    let index = exchange.block_on(&[Subject::OfJob(Topic::Allocations, job.clone())])?;
    exchange.summary(&job)?;
    exchange.instances_of(exchange.records(Filter::job(job).active()), index)
}

pub(super) fn of_allocation(exchange: &Exchange, id: &str) -> Outcome {
    let allocation = exchange.allocation(Action::ReadJob, id)?;
    let index = exchange.block_on(&[Subject::OfJob(Topic::Allocations, allocation.job.clone())])?;
    exchange.instances_of(Box::new([Ok(allocation)].into_iter()), index)
}
