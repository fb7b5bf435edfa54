package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// Periodic has a batch or sysbatch job launch a copy of itself on a schedule.
type Periodic struct {
	_ wire.Pascal
	// Crons are cron expressions, of which the earliest match counts. Six fields end with the year, and
	// seven also begin with the second.
	Crons           []string `wire:"Specs"`
	Cron            string   `wire:"Spec"` // The older way to give one expression, in place of Crons.
	TimeZone        string   // An IANA name such as Europe/Berlin; UTC by default.
	ProhibitOverlap bool     // Whether a launch is dropped while an earlier child has not ended.
	Disabled        bool     `wire:"Enabled,not"`
	Extra           Extra    `wire:",rest"`
}

// A PayloadRule says whether a dispatch brings a payload.
type PayloadRule string

// The rules.
const (
	PayloadOptional  PayloadRule = "optional" // The default.
	PayloadRequired  PayloadRule = "required"
	PayloadForbidden PayloadRule = "forbidden"
)

// Parameterized has a batch or sysbatch job run a copy of itself for each [Dispatch].
type Parameterized struct {
	_            wire.Pascal
	Payload      PayloadRule
	MetaRequired []string // The keys of meta that a dispatch must give.
	MetaOptional []string // Those that it may give.
	Extra        Extra    `wire:",rest"`
}

// A Dispatch is one run of a parameterized job.
type Dispatch struct {
	_       growing
	Meta    map[string]string // The values reach its tasks as they are written.
	Payload []byte            // Up to 16,384 bytes, for the tasks that have a dispatch_payload.
	// While the child of an earlier dispatch with this token is kept, that child is the answer and nothing runs.
	IdempotencyToken string
	IDPrefix         string `wire:"id_prefix"` // Goes into the child's id, after "dispatch-".
	Priority         int    // The child's; the job's own by default.
}

// IsDispatched says whether a dispatch made it. Such a job keeps its Parameterized, and cannot be submitted.
func (j Job) IsDispatched() bool { return j.Extra["Dispatched"] == true }

// IsParent says whether it runs nothing itself, and only has children that are launched or dispatched.
func (j Job) IsParent() bool { return j.Periodic != nil || j.Parameterized != nil && !j.IsDispatched() }

// Dispatch runs a child of a parameterized job, which the commit names.
func (j Jobs) Dispatch(ctx context.Context, job JobID, dispatch Dispatch) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_dispatch(f.engine, f.namespace(job), f.text("job", job.ID),
			documents[C.fleetcore_dispatch](f, "dispatch", dispatch), f.wait, f.result, f.err)
	})
}

// Launch launches a child of a periodic job now, even beside one that runs, and names it in the commit.
// Two launches in one second make one child.
func (j Jobs) Launch(ctx context.Context, job JobID) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_launch(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}
