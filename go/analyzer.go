package fleetcore

/*
#include <fleetcore.h>

uint32_t fleetcore_go_analyze(uintptr_t, fleetcore_call *, fleetcore_inquiry *);
*/
import "C"

import "context"

// An Analyzer answers the analysis steps of rollouts, several at once but one at a time for each
// group of a deployment.
type Analyzer interface {
	// Analyze says whether the new allocations are good. [ErrRejected] fails the deployment at once;
	// any other error, like running out of time, counts towards the step's MaxErrors.
	Analyze(ctx context.Context, inquiry Inquiry) (Verdict, error)
}

// An AnalyzerFunc is a function that is an [Analyzer].
type AnalyzerFunc func(ctx context.Context, inquiry Inquiry) (Verdict, error)

// Analyze calls f.
func (f AnalyzerFunc) Analyze(ctx context.Context, inquiry Inquiry) (Verdict, error) {
	return f(ctx, inquiry)
}

// An Inquiry is one question of an analysis step: is the new version good?
type Inquiry struct {
	_          growing
	Name       string            // The analysis's name in the job.
	Args       map[string]string // Its arguments there.
	Deployment DeploymentID
	Job        JobID
	JobVersion uint64
	Group      string
	Step       StepProgress // With the answers so far.
	Old        []Allocation // The group's live allocations of earlier versions; at most 10,000.
	New        []Allocation // Those of the new version, likewise.
}

// A Verdict is an analyzer's answer. The zero value waits.
type Verdict struct {
	kind   uint32
	reason string
}

// Pass says that the new version is good. The reason is for the deployment's status, and may be empty.
func Pass(reason string) Verdict { return Verdict{C.FLEETCORE_VERDICT_PASS, reason} }

// Fail says that the new version is not good.
func Fail(reason string) Verdict { return Verdict{C.FLEETCORE_VERDICT_FAIL, reason} }

// Wait says that it is too early to tell.
func Wait(reason string) Verdict { return Verdict{C.FLEETCORE_VERDICT_WAIT, reason} }

// Passes says whether it came from [Pass].
func (v Verdict) Passes() bool { return v.kind == C.FLEETCORE_VERDICT_PASS }

// Fails says whether it came from [Fail].
func (v Verdict) Fails() bool { return v.kind == C.FLEETCORE_VERDICT_FAIL }

// Reason gives the reason that it was made with.
func (v Verdict) Reason() string { return v.reason }

func (f *frame) analyzer(analyzer Analyzer) *C.fleetcore_analyzer {
	if analyzer == nil {
		return nil
	}
	table := sized[C.fleetcore_analyzer](f)
	table.analyze = function(C.fleetcore_go_analyze)
	return table
}

//export fleetcore_go_analyze
func fleetcore_go_analyze(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_inquiry) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		verdict, err := c.host.(Analyzer).Analyze(c.ctx, argument[Inquiry](c))
		if err == nil {
			c.check(C.fleetcore_call_add_verdict(c.native, C.uint32_t(verdict.kind), c.copy(sanitize(verdict.reason)), c.err))
		}
		return err
	})
}
