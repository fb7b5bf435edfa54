//! Turns controllers' effects into calls to ports, and ports' news into outcomes.

mod analyzer;
mod broker;
mod cluster;
mod runner;
mod sink;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use self::sink::Sink;
use super::controllers::Controllers;
use super::pool::Order;
use super::ports::Ports;
use super::shared::Shared;
use crate::control::Controller;
use crate::model::Result;

/// Gives each port its way to speak. If the cluster refuses, none is attached.
pub(super) fn attach(ports: &Ports, shared: &Arc<Shared>, fleet_id: &str) -> Result<()> {
    cluster::attach(ports, shared, fleet_id)?;
    ports.is_attached.store(true, Ordering::SeqCst);
    shared.lease.note_attachment(shared.clock.now());
    if let Some(broker) = &ports.broker {
        broker.attach(Arc::new(Sink::new(shared)));
    }
    if let Some(runner) = &ports.runner {
        runner.attach(Arc::new(runner::RunnerSink { sink: Sink::new(shared), fleet_id: fleet_id.into() }));
    }
    Ok(())
}

/// The calls that the turn has asked for.
pub(super) fn take_orders(controllers: &mut Controllers, ports: &Ports, shared: &Arc<Shared>) -> Vec<Order> {
    let (settings, mut work, mut orders) = (&shared.settings, Vec::new(), Vec::new());
    if let Some(port) = &ports.broker {
        work.extend(effects(&mut controllers.provisioner).map(|it| broker::work(port, ports, shared, it)));
    }
    if let Some(port) = &ports.runner {
        orders.extend(effects(&mut controllers.dispatcher).map(|it| runner::order(port, settings, it)));
        work.extend(effects(&mut controllers.strays).map(|it| runner::stray_work(port, settings, it)));
    }
    if let Some(port) = &ports.cluster {
        work.extend(effects(&mut controllers.applications).map(|it| cluster::work(port, settings, it)));
    }
    work.extend(effects(&mut controllers.stages).map(|it| analyzer::work(ports.analyzer.clone(), it)));
    work.into_iter().map(Order::from).chain(orders).collect()
}

fn effects<C: Controller>(controller: &mut Option<C>) -> impl Iterator<Item = C::Effect> {
    std::iter::from_fn(move || controller.as_mut()?.poll_effect())
}
