package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
	"time"
)

// An AllocationID identifies an allocation. Zero is none.
type AllocationID uint64

// A DesiredStatus is what the scheduler wants of an allocation.
type DesiredStatus string

// The scheduler's wishes.
const (
	DesiredRun   DesiredStatus = "run"
	DesiredStop  DesiredStatus = "stop"
	DesiredEvict DesiredStatus = "evict"
)

// A ClientStatus is what an allocation is doing, as last reported.
type ClientStatus string

// The statuses of an allocation.
const (
	ClientPending  ClientStatus = "pending"
	ClientRunning  ClientStatus = "running"
	ClientComplete ClientStatus = "complete" // Stopped, or finished well.
	ClientFailed   ClientStatus = "failed"
	ClientLost     ClientStatus = "lost"    // Its machine went down.
	ClientUnknown  ClientStatus = "unknown" // Out of contact, and possibly running.
)

// IsTerminal says whether it never changes again.
func (s ClientStatus) IsTerminal() bool {
	return s == ClientComplete || s == ClientFailed || s == ClientLost
}

// Health is the verdict on an allocation.
type Health string

// The verdicts.
const (
	HealthUnset Health = "unset"
	Healthy     Health = "healthy"
	Unhealthy   Health = "unhealthy"
)

// An Allocation is one copy of a job's group on one machine, as of one index.
type Allocation struct {
	_                  growing
	ID                 AllocationID
	Name               string // job.group[index]. A replacement inherits it.
	Job                JobID
	JobVersion         uint64
	Group              string
	Index              int // The number in its name.
	Machine            string
	Address            string // Where its ports are reached.
	Ports              []Port
	Deployment         DeploymentID
	Desired            DesiredStatus
	DesiredDescription string // Why the scheduler stopped it.
	Status             ClientStatus
	Message            string // The reason last given for its status or verdict.
	Health             Health // Its rollout's verdict. An update in place clears it; a check that fails later leaves it.
	HealthAt           time.Time
	Canary             bool         // Whether it is a canary that awaits promotion.
	PlacedAsCanary     bool         // Whether it ever was one.
	Reschedule         bool         // Whether the watcher permits its replacement once it has failed.
	Migrate            bool         // Whether a drain wants it moved.
	Reschedules        int          // How many failed allocations came before it in its line.
	Previous           AllocationID // The allocation that it replaces.
	Next               AllocationID // The allocation that replaces it.
	Tasks              []TaskState
	Checks             []CheckState
	CreatedAt          time.Time
	CreateIndex        Index
	ModifyIndex        Index
}

// IsLive says whether it should run and has not ended.
func (a Allocation) IsLive() bool { return a.Desired == DesiredRun && !a.Status.IsTerminal() }

// Port gives the machine's port for a label.
func (a Allocation) Port(label string) (port uint16, ok bool) {
	if found := find(a.Ports, func(port Port) bool { return port.Label == label }); found != nil {
		return found.Value, true
	}
	return 0, false
}

// A Port is a port given to an allocation.
type Port struct {
	_     growing
	Label string
	Value uint16 // The port on the machine.
	To    uint16 // The port inside the task's network; Value unless the job maps it.
}

// An Assignment is an allocation with all that is needed to run it.
type Assignment struct {
	_          growing
	Allocation Allocation
	Job        Job             // Its version of the job.
	Profile    Profile         // Its machine's.
	Instance   string          // The broker's id for the machine's instance, if there is one.
	Tasks      []ResolvedTask  // The group's tasks, in order.
	Checks     []ResolvedCheck // The group's checks, and then each task's.
}

// Group gives the allocation's group.
func (a Assignment) Group() *Group { return a.Job.Group(a.Allocation.Group) }

// A ResolvedTask is a task as one allocation runs it, with everything interpolated.
type ResolvedTask struct {
	_           growing
	Name        string
	Driver      string
	Config      map[string]any
	Environment map[string]string // The NOMAD_* variables, and then the task's own.
}

// A ResolvedCheck is a check as one allocation runs it, interpolated with the variables of its task,
// or else of the group's first. Its other settings, such as those of TLS and gRPC, are in the job.
type ResolvedCheck struct {
	_        growing
	Name     string // What to report it as.
	Kind     string // http, tcp, script or grpc.
	Task     string // The task that declares it or that it names, if there is one.
	Port     string // The label, or the number, of its port.
	Protocol string // http or https; empty for http.
	Method   string // Empty for GET.
	Path     string
	Headers  map[string][]string
	Body     string
	Command  string
	Args     []string
	Interval time.Duration
	Timeout  time.Duration
}

// A Report is news about one allocation. Whatever it leaves out stays as it was, and a status alone
// is enough. Reports about an allocation that has ended, or is unknown, are ignored.
type Report struct {
	_          growing
	Allocation AllocationID
	Status     ClientStatus
	Message    string       // Why it has that status.
	Health     Health       // A verdict of the host's own, in place of the one that the engine derives.
	Tasks      []TaskState  // The tasks that changed.
	Checks     []CheckState // The checks that changed.
}

// A TaskStatus says where a task is.
type TaskStatus string

// The statuses of a task.
const (
	TaskPending  TaskStatus = "pending" // Not started yet, or waiting to restart.
	TaskRunning  TaskStatus = "running"
	TaskComplete TaskStatus = "complete"
	TaskFailed   TaskStatus = "failed"
)

// A TaskState is the state of one task of an allocation.
type TaskState struct {
	_        growing
	Name     string
	Status   TaskStatus
	Restarts int // A rise starts MinHealthyTime afresh.
	Message  string
}

// A CheckStatus is the last result of a check.
type CheckStatus string

// The results of a check.
const (
	CheckPending CheckStatus = "pending"
	CheckPassing CheckStatus = "passing"
	CheckWarning CheckStatus = "warning"
	CheckFailing CheckStatus = "failing"
)

// A CheckState is the state of one check of an allocation.
type CheckState struct {
	_       growing
	Name    string // That of one of the assignment's Checks.
	Status  CheckStatus
	Message string
}

// Allocations are the calls about allocations.
type Allocations struct{ engine *Engine }

// Allocations gives the calls about allocations.
func (e *Engine) Allocations() Allocations { return Allocations{e} }

// Report stores what the host's agents say about their allocations, in one write.
func (a Allocations) Report(ctx context.Context, reports ...Report) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_report(f.engine, f.reports(reports), size(reports), f.wait, f.result, f.err)
	})
}

// Replace stops one allocation and places another under its name.
func (a Allocations) Replace(ctx context.Context, id AllocationID) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_replace(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// Get gives one allocation.
func (a Allocations) Get(ctx context.Context, id AllocationID) (Allocation, error) {
	return request[Allocation](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_get(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// Assignment gives one allocation with all that is needed to run it.
func (a Allocations) Assignment(ctx context.Context, id AllocationID) (Assignment, error) {
	return request[Assignment](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_assignment(f.engine, C.uint64_t(id), f.wait, f.result, f.err)
	})
}

// List gives a page of allocations.
func (a Allocations) List(ctx context.Context, filter Filter) (Page[Allocation], error) {
	return request[Page[Allocation]](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_list(f.engine, f.filter(filter), f.wait, f.result, f.err)
	})
}

// All goes through every page of a list. An error ends it.
func (a Allocations) All(ctx context.Context, filter Filter) iter.Seq2[Allocation, error] {
	return all(ctx, filter, a.List)
}
