//! What consolidating a pool would do, if its machines were calm and nothing paced it.

use std::collections::BTreeMap;

use super::board::Place;
use super::planner::{Catalog, Planner, Standing, Stay, Step};
use super::site::Origin;
use crate::model::{ConsolidationDryRun, MachineId, PlannedMachine};
use crate::rules;
use crate::store::Store;

/// The most machines and allocations of a dry run on the control loop.
const SHORT: (usize, usize) = (100, 2000);

impl Catalog {
    pub(crate) fn is_long_dry_run(store: &Store) -> bool {
        store.machines.len() > SHORT.0 || store.allocations.len() > SHORT.1
    }

    pub(crate) fn dry_run(&self, store: &Store) -> ConsolidationDryRun {
        let Some(pool) = store.pools.get(self.pool) else { return ConsolidationDryRun::default() };
        let serving = store.machines.iter().filter(|it| super::pool_of(store, it) == pool.spec.name);
        let calm = Standing { may_give: true, may_take: true };
        let mut planner = Planner::new(store, self, serving.map(|it| (it, calm)));
        planner.is_paced = false;
        let (mut steps, mut stays) = (Vec::new(), BTreeMap::new());
        for key in planner.sources.clone() {
            match planner.alone(key) {
                Ok(step) => steps.push(step),
                Err(why) => drop(stays.insert(key, why)),
            }
        }
        steps.extend(planner.sources.clone().into_iter().filter_map(|key| planner.together(key)));

        let mut plan =
            ConsolidationDryRun { cost: planner.cost, cost_after: planner.cost, ..Default::default() };
        for step in &steps {
            for key in &step.sources {
                plan.cost_after = plan.cost_after.saturating_sub(planner.cost_of(*key));
                stays.remove(key);
            }
            show(store, step, &mut plan);
        }
        for (key, why) in stays {
            let why = match why {
                _ if planner.board.is_awaiting(key) => "it is to take other work".into(),
                Stay::Held(_, why) => why,
                Stay::NoGain { is_bounded: true, .. } => {
                    "its work has no cheaper place within the pool's minimum and maximum".into()
                }
                _ => "its work has no cheaper place".into(),
            };
            plan.notes.push(format!("machine {} stays: {why}", store.machines[key].name));
        }
        plan.notes.extend(self.caveat.clone());
        plan
    }
}

fn show(store: &Store, step: &Step, plan: &mut ConsolidationDryRun) {
    let name = |place| match place {
        Place::Machine(key) => store.machines[key].name.clone(),
        Place::New(number) => MachineId::from(format!("(new machine {})", number + 1)),
    };
    plan.remove.extend(step.sources.iter().map(|key| name(Place::Machine(*key))));
    for (place, site) in &step.draft.sites {
        if let Origin::Shape(shape) = site.origin {
            let (instance_type, zone) = (shape.instance_type.clone(), shape.zone.clone());
            plan.add.push(PlannedMachine { id: name(*place), instance_type, zone });
            plan.cost_after = plan.cost_after.saturating_add(shape.cost);
        }
    }
    for it in step.draft.moves() {
        plan.moves.push(rules::show_move(
            store,
            &store.allocations[it.allocation],
            name(it.to),
            it.stops_first,
        ));
    }
}
