package fleetcore

/*
#include <fleetcore.h>
*/
import "C"

import (
	"context"
	"time"
)

// A Stray is what a runner has for an allocation about which it has had no call. A store that starts
// empty or from an export gives an earlier store's ids again, so only the id and the time together say
// which allocation it is.
type Stray struct {
	_          growing
	Allocation AllocationID
	CreatedAt  time.Time // The allocation's. If zero, this is left alone while any allocation with that id may run.
	Name       string    // What the runner calls it, such as its pod or directory.
}

// Strays are what the runner and the cluster have of this fleet, and the store does not know.
type Strays struct {
	_            growing
	Complete     bool // Whether the host has declared the store complete, so that these are being stopped.
	Allocations  []Stray
	Applications []string
}

// A StrayStopper is a runner that calls [Reporter.ReportStrays].
type StrayStopper interface {
	// StopStray stops what the runner has reported, and reports nothing about that allocation's id,
	// which another allocation may have. It is repeated until it returns nil or [ErrRejected], or the
	// stray is left out of a report.
	StopStray(ctx context.Context, stray Stray) error
}

// Strays gives what is in no record, as far as the runner and the cluster have said. It is left alone
// until [Provisioner.DeclareComplete]. Only the leader answers.
func (e *Engine) Strays(ctx context.Context) (Strays, error) {
	return request[Strays](ctx, e, func(f *frame) status {
		return C.fleetcore_engine_strays(f.engine, f.wait, f.result, f.err)
	})
}

func (r reporter) ReportStrays(found ...Stray) error {
	return r.port.send(func(f *frame) status {
		items, first := array[C.fleetcore_stray](f, len(found))
		for i, stray := range found {
			items[i] = C.fleetcore_stray{
				size:       C.sizeof_fleetcore_stray,
				allocation: C.uint64_t(stray.Allocation),
				name:       f.text("name", stray.Name),
			}
			if !stray.CreatedAt.IsZero() {
				items[i].created_at = C.uint64_t(stray.CreatedAt.UnixNano())
			}
		}
		return C.fleetcore_reporter_report_strays(r.native, first, size(items), f.err)
	})
}
