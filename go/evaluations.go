package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
)

// A Trigger is what asked for an evaluation.
type Trigger string

// The triggers.
const (
	TriggerJobRegister       Trigger = "job-register"
	TriggerJobDeregister     Trigger = "job-deregister"
	TriggerJobScaling        Trigger = "job-scaling"
	TriggerDeploymentWatcher Trigger = "deployment-watcher"
	TriggerMachineUpdate     Trigger = "node-update"
	TriggerMachineDrain      Trigger = "node-drain"
	TriggerAllocationFailure Trigger = "alloc-failure"
	TriggerAllocationStop    Trigger = "alloc-stop"
	TriggerQueuedAllocations Trigger = "queued-allocs"
	TriggerPreemption        Trigger = "preemption"
	TriggerPeriodicJob       Trigger = "periodic-job"
)

// A Lease is an evaluation that the host has taken. Until it answers, releases it or runs out of
// time, no other evaluation of the job is handed out.
type Lease struct {
	_          growing
	Evaluation Evaluation
	Token      uint64      // Tells this taking of it from any other.
	Job        JobVersion  // The job's current version.
	Deployment *Deployment // That version's newest deployment, whatever its status.
	Index      Index
}

// Plan gives an empty answer to the lease.
func (l Lease) Plan() Plan { return Plan{Evaluation: l.Evaluation.ID, Token: l.Token} }

// A Plan is the host's answer to an evaluation.
type Plan struct {
	_          growing
	Evaluation EvaluationID
	Token      uint64
	Groups     []PlannedGroup // Groups that enter the deployment, which starts if none is active.
	Stop       []AllocationID
	Update     []AllocationID // They take the current version in place, and join the deployment.
	Place      []Placement
	Blocked    []string // Groups that fit nowhere. Their progress deadline starts all the same.
	Finished   bool     // No work remains, so the deployment succeeds once its groups are done.
}

// A PlannedGroup is a group's goal in a deployment. Its other settings come from its [Update].
type PlannedGroup struct {
	_               growing
	Name            string
	DesiredTotal    int
	DesiredCanaries int
}

// A Placement is an allocation that the host's scheduler places.
type Placement struct {
	_          growing
	Group      string
	Index      int    // The number in its name.
	Machine    string // It need not be registered.
	Canary     bool
	Replaces   AllocationID // The allocation that it replaces, which is stopped.
	JobVersion *uint64      // A retained version to run, outside the deployment.
	Ports      []uint16     // Its port numbers, in the order of [Group.Ports]; or none.
}

// Planned is what a [Plan] wrote.
type Planned struct {
	_           growing
	Index       Index
	Deployment  DeploymentID   // The job's active deployment.
	Allocations []AllocationID // The new allocations, in the order of the placements.
}

// Evaluations are the calls about evaluations. Taking them needs [Config.DisableScheduler].
type Evaluations struct{ engine *Engine }

// Evaluations gives the calls about evaluations.
func (e *Engine) Evaluations() Evaluations { return Evaluations{e} }

// Answer stores the plan and completes its evaluation, in one write. After [ErrStale] the
// evaluation can be taken again; after any other error the lease goes on.
func (v Evaluations) Answer(ctx context.Context, plan Plan) (Planned, error) {
	return request[Planned](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_evaluation_answer(f.engine, documents[C.fleetcore_plan](f, "plan", plan), f.wait, f.result, f.err)
	})
}

// Release gives an evaluation back unanswered, with its lease's token.
func (v Evaluations) Release(ctx context.Context, id EvaluationID, token uint64) error {
	return v.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_evaluation_release(f.engine, C.uint64_t(id), C.uint64_t(token), f.wait, nil, f.err)
	})
}

// Take waits for an evaluation, the most urgent first. It comes back unless it is answered within
// [Config.EvaluationTimeout].
func (v Evaluations) Take(ctx context.Context) (Lease, error) {
	return request[Lease](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_evaluation_take(f.engine, f.wait, f.result, f.err)
	})
}

// TryTake takes an evaluation if one is ready now, and gives nil if none is.
func (v Evaluations) TryTake(ctx context.Context) (*Lease, error) {
	return request[*Lease](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_evaluation_try_take(f.engine, f.wait, f.result, f.err)
	})
}

// Get gives one evaluation.
func (v Evaluations) Get(ctx context.Context, id EvaluationID) (Evaluation, error) {
	return request[Evaluation](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_evaluation_get(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// List gives a page of evaluations.
func (v Evaluations) List(ctx context.Context, filter Filter) (Page[Evaluation], error) {
	return request[Page[Evaluation]](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_evaluation_list(f.engine, f.filter(filter), f.wait, f.result, f.err)
	})
}

// All goes through every page of a list. An error ends it.
func (v Evaluations) All(ctx context.Context, filter Filter) iter.Seq2[Evaluation, error] {
	return all(ctx, filter, v.List)
}
