package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
	"time"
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

// IsLive says whether it should run and has not ended.
func (a Allocation) IsLive() bool { return a.Desired == DesiredRun && !a.Status.IsTerminal() }

// Port gives the machine's port for a label.
func (a Allocation) Port(label string) (port uint16, ok bool) {
	if found := find(a.Ports, func(port Port) bool { return port.Label == label }); found != nil {
		return found.Value, true
	}
	return 0, false
}

// An Assignment is an allocation with all that is needed to run it.
type Assignment struct {
	_          growing
	Allocation Allocation
	Job        Job               // Its version of the job.
	Profile    Profile           // Its machine's.
	Instance   string            // The broker's id for the machine's instance, if there is one.
	Tasks      []ResolvedTask    // The group's tasks, in order.
	Checks     []ResolvedCheck   // The group's checks, and then each task's.
	Services   []ServiceInstance // Likewise its services, whether or not they run.
	// DispatchedPayload is what its job was dispatched with, to be written to each task's PayloadFile.
	DispatchedPayload []byte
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
	PayloadFile string            // Where it wants a dispatch's payload, under its local directory; empty for nowhere.
}

// A ResolvedCheck is a check as one allocation runs it, interpolated with the variables of its task,
// or else of the group's first. Its other settings, such as those of TLS and gRPC, are in the job.
type ResolvedCheck struct {
	_          growing
	Name       string // What to report it as.
	Kind       string // http, tcp, script or grpc.
	Task       string // The task that declares it or that it names, if there is one.
	Port       string // The label, or the number, of its port.
	Protocol   string // http or https; empty for http.
	Method     string // Empty for GET.
	Path       string
	Headers    map[string][]string
	Body       string
	Command    string
	Args       []string
	Interval   time.Duration
	Timeout    time.Duration
	Address    string // The host to probe: its service's own if that has one, and else its port's.
	PortNumber uint16 // The number of its port there; zero if it has none.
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

// SetLabels replaces the allocation's labels. Its replacement starts with none.
func (a Allocations) SetLabels(ctx context.Context, id AllocationID, labels map[string]string) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_set_labels(f.engine, C.uint64_t(id), f.pairs("labels", labels), C.size_t(len(labels)),
			f.wait, f.result, f.err)
	})
}

// Interpolate replaces each ${NAME} of the task's environment in text, and each ${node.KEY}, ${attr.KEY}
// and ${meta.KEY} of its machine. Unknown references stay as they are.
func (a Allocations) Interpolate(ctx context.Context, id AllocationID, task, text string) (string, error) {
	return request[string](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_interpolate(f.engine, C.uint64_t(id), f.text("task", task), f.text("text", text),
			f.wait, f.result, f.err)
	})
}

// Signal has the runner send a signal, such as SIGHUP, to a task; or to every one that runs if task is empty.
func (a Allocations) Signal(ctx context.Context, id AllocationID, task, signal string) error {
	return a.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_allocation_signal(f.engine, C.uint64_t(id), f.text("task", task), f.text("signal", signal), f.wait, nil, f.err)
	})
}

// Restart has the runner begin to restart a task in place; or every one that runs if task is empty. It uses no
// attempt of the task's restart policy.
func (a Allocations) Restart(ctx context.Context, id AllocationID, task string) error {
	return a.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_allocation_restart(f.engine, C.uint64_t(id), f.text("task", task), f.wait, nil, f.err)
	})
}
