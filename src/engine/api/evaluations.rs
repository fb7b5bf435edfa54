use super::Evaluations;
use crate::engine::handle::{Mode, check_batch};
use crate::model::{Error, Evaluation, EvaluationId, Filter, Lease, Page, Plan, Planned, Result};
use crate::scheduler::Leases;
use crate::store::Awaited;

fn leases(leases: &mut Option<Leases>) -> Result<&mut Leases> {
    leases.as_mut().ok_or_else(|| {
        Error::Disabled("a host takes evaluations only from a leading engine whose scheduler is off".into())
    })
}

impl<M: Mode> Evaluations<'_, M> {
    /// Waits for an evaluation, the most urgent first. It comes back for anyone to take unless it is
    /// answered within `evaluation_timeout`. The setting `scheduler` must be off, and a callback may
    /// not wait here.
    pub fn take(&self) -> Result<M::Reply<Lease>> {
        self.0.until(Some(Awaited::FreeEvaluation), |context| {
            Ok(leases(&mut context.controllers.leases)?.take(&mut context.turn))
        })
    }

    /// Takes an evaluation if one is ready now.
    pub fn try_take(&self) -> Result<M::Reply<Option<Lease>>> {
        self.0.between_turns(|context| Ok(leases(&mut context.controllers.leases)?.take(&mut context.turn)))
    }

    /// Stores the plan and completes its evaluation, in one write. If the plan is
    /// [stale](Error::Stale), the evaluation can be taken again; after any other error the lease goes on.
    pub fn answer(&self, plan: Plan) -> Result<M::Reply<Planned>> {
        check_batch(&plan.place).and(check_batch(&plan.stop)).and(check_batch(&plan.update))?;
        self.0
            .command(move |context| leases(&mut context.controllers.leases)?.answer(&mut context.turn, &plan))
    }

    /// Gives an evaluation back unanswered, with its lease's token.
    pub fn release(&self, id: EvaluationId, token: u64) -> Result<M::Reply<()>> {
        self.0.command(move |context| {
            leases(&mut context.controllers.leases)?.release(&context.turn, id, token)
        })
    }

    /// One evaluation.
    pub fn get(&self, id: EvaluationId) -> Result<M::Reply<Evaluation>> {
        self.0.query(move |store| Ok(store.show_evaluation(store.evaluation(id)?)))
    }

    /// A page of evaluations.
    pub fn list(&self, filter: Filter) -> Result<M::Reply<Page<Evaluation>>> {
        self.0.query(move |store| store.list_evaluations(&filter))
    }
}
