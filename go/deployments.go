package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
	"time"
)

// IsActive says whether it can still change.
func (s DeploymentStatus) IsActive() bool { return s == DeploymentRunning || s == DeploymentPaused }

// Group gives the progress of the group of this name, or nil.
func (d Deployment) Group(name string) *GroupProgress {
	return find(d.Groups, func(group GroupProgress) bool { return group.Name == name })
}

// GroupProgress says how far one group is in a deployment. The four fields from PlacedCanaries on
// count all that were ever placed or judged, whether or not they still run.
type GroupProgress struct {
	_                growing
	Name             string
	AutoRevert       bool
	AutoPromote      bool
	ProgressDeadline time.Duration `wire:"progress_deadline_ns"` // Zero for no limit.
	ProgressBy       time.Time     // When that time runs out. It keeps its last value while the deadline does not run.
	Promoted         bool
	DesiredCanaries  int
	DesiredTotal     int
	PlacedCanaries   int
	Placed           int
	Healthy          int
	Unhealthy        int

	MaxSurge    int           // How many replacements may run beside the old allocations.
	WaitsFor    []string      // The groups that must be done before it begins, and are not yet.
	Step        *StepProgress // Where it is among its steps, if this rollout has any.
	Wave        *WaveProgress // Where it is among its waves, if this rollout has any.
	Shortfall   string        // Why its surge or its wave finds no room.
	Description string        // What holds it back, such as "step 2 of 5: baking for 10m0s"; or empty.
}

// AwaitsPromotion says whether it wants canaries and has not been promoted.
func (g GroupProgress) AwaitsPromotion() bool { return g.DesiredCanaries > 0 && !g.Promoted }

// AwaitsApproval says whether it is at a step that waits for a promotion.
func (g GroupProgress) AwaitsApproval() bool { return g.Step != nil && g.Step.Kind == StepApproval }

// Deployments are the calls about deployments and their watcher.
type Deployments struct{ engine *Engine }

// Deployments gives the calls about deployments.
func (e *Engine) Deployments() Deployments { return Deployments{e} }

func (f *frame) allocations(ids []AllocationID) *C.uint64_t {
	numbers, first := array[C.uint64_t](f, len(ids))
	for i, id := range ids {
		numbers[i] = C.uint64_t(id)
	}
	return first
}

// SetHealth gives verdicts on allocations as an operator. Unlike a report, an unhealthy one fails
// the deployment at once.
func (d Deployments) SetHealth(ctx context.Context, id DeploymentID, healthy, unhealthy []AllocationID) (Commit, error) {
	return request[Commit](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_set_health(f.engine, C.uint64_t(id), f.allocations(healthy), size(healthy),
			f.allocations(unhealthy), size(unhealthy), f.wait, f.result, f.err)
	})
}

// PromoteGroups promotes the named groups, or moves them one step on.
func (d Deployments) PromoteGroups(ctx context.Context, id DeploymentID, groups ...string) (Commit, error) {
	return request[Commit](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_promote_groups(f.engine, C.uint64_t(id), f.texts("groups", groups), size(groups),
			f.wait, f.result, f.err)
	})
}

// Promote promotes every group. Each must have its canaries live and healthy. A group with steps
// moves one step on, unless it is another group that waits for the promotion.
func (d Deployments) Promote(ctx context.Context, id DeploymentID) (Commit, error) {
	return request[Commit](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_promote(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// PromoteFully promotes every group, and skips the steps and waves that are left. Groups keep their order.
func (d Deployments) PromoteFully(ctx context.Context, id DeploymentID) (Commit, error) {
	return request[Commit](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_promote_fully(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// Pause holds the deployment: nothing more is replaced, and no progress deadline, bake or analysis runs.
func (d Deployments) Pause(ctx context.Context, id DeploymentID) (Commit, error) {
	return request[Commit](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_pause(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// Resume lets the deployment go on, with a fresh progress deadline.
func (d Deployments) Resume(ctx context.Context, id DeploymentID) (Commit, error) {
	return request[Commit](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_resume(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// Fail fails the deployment, and reverts the job if any group has AutoRevert.
func (d Deployments) Fail(ctx context.Context, id DeploymentID) (Commit, error) {
	return request[Commit](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_fail(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// Get gives one deployment.
func (d Deployments) Get(ctx context.Context, id DeploymentID) (Deployment, error) {
	return request[Deployment](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_get(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// List gives a page of deployments.
func (d Deployments) List(ctx context.Context, filter Filter) (Page[Deployment], error) {
	return request[Page[Deployment]](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_list(f.engine, f.filter(filter), f.wait, f.result, f.err)
	})
}

// All goes through every page of a list. An error ends it.
func (d Deployments) All(ctx context.Context, filter Filter) iter.Seq2[Deployment, error] {
	return all(ctx, filter, d.List)
}

// Wait waits until the deployment has ended or needs promotion.
func (d Deployments) Wait(ctx context.Context, id DeploymentID) (Deployment, error) {
	return request[Deployment](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_wait(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// EnableWatcher starts the deployment watcher from what is stored, so that overdue deadlines fire
// at once.
func (d Deployments) EnableWatcher(ctx context.Context) error {
	return d.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_deployment_enable_watcher(f.engine, f.wait, nil, f.err)
	})
}

// DisableWatcher stops the deployment watcher. Commands on deployments fail until it is enabled.
func (d Deployments) DisableWatcher(ctx context.Context) error {
	return d.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_deployment_disable_watcher(f.engine, f.wait, nil, f.err)
	})
}

// Watched says how many deployments the watcher is watching.
func (d Deployments) Watched(ctx context.Context) (int, error) {
	return request[int](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_watched(f.engine, f.wait, f.result, f.err)
	})
}

// SetLabels replaces the deployment's labels.
func (d Deployments) SetLabels(ctx context.Context, id DeploymentID, labels map[string]string) (Commit, error) {
	return request[Commit](ctx, d.engine, func(f *frame) status {
		return C.fleetcore_deployment_set_labels(f.engine, C.uint64_t(id), f.pairs("labels", labels), C.size_t(len(labels)),
			f.wait, f.result, f.err)
	})
}
