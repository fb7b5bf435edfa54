package fleetcore

// #include <fleetcore.h>
import "C"

import "context"

// Rebalance moves as few of a service's allocations as restore its spread, within each group's [Migrate] and
// after any rollout or drain. It returns at once, and the job's summary says how it stands. Asking again begins
// afresh. A stopped job, or one of another type, is [ErrConflict].
func (j Jobs) Rebalance(ctx context.Context, job JobID) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_rebalance(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// DryRunRebalance gives the moves that [Jobs.Rebalance] would make as things stand.
func (j Jobs) DryRunRebalance(ctx context.Context, job JobID) (RebalanceDryRun, error) {
	return request[RebalanceDryRun](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_dry_run_rebalance(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// CancelRebalance ends the job's rebalance, if one is running. The moves that are under way go on.
func (j Jobs) CancelRebalance(ctx context.Context, job JobID) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_cancel_rebalance(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// WaitRebalanced waits until the job's latest rebalance has ended. It is [ErrNotFound] if the job never had one.
func (j Jobs) WaitRebalanced(ctx context.Context, job JobID) (Rebalance, error) {
	return request[Rebalance](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_wait_rebalanced(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// DryRunConsolidation says what consolidating the pool would do next, whether or not [PoolSpec.Consolidate] is set,
// if its machines had been calm for long enough.
func (p Pools) DryRunConsolidation(ctx context.Context, name string) (ConsolidationDryRun, error) {
	return request[ConsolidationDryRun](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_pool_dry_run_consolidation(f.engine, f.text("pool", name), f.wait, f.result, f.err)
	})
}
