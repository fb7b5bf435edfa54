package fleetcore

import (
	"context"
	"testing"
	"time"
)

// tidy is a runner that notes the strays that it stops.
type tidy struct {
	hosting
	stopped []Stray
}

func (r *tidy) StopStray(_ context.Context, stray Stray) error {
	r.stopped = append(r.stopped, stray)
	return nil
}

func TestAStrayIsReportedAndStoppedOnceTheStoreIsComplete(t *testing.T) {
	runner := &tidy{}
	engine := manual(t, Config{Runner: runner, FleetID: "shop"})
	events := must(engine.Subscribe(background, Interest{}))
	defer events.Close()
	placed := time.Unix(0, 1_700_000_000_123_456_789)
	must(0, runner.ReportStrays(Stray{Allocation: 1, CreatedAt: placed, Name: "vm-7"}, Stray{Allocation: 2, Name: "vm-8"}))
	must(0, engine.Advance(time.Hour))
	notice := must(events.TryNext()).Notice
	equal(t, []string{string(notice.Kind), notice.Subject}, []string{string(NoticeStrayFound), "vm-7"})
	found := must(engine.Strays(background))
	equal(t, []int{len(found.Allocations), len(runner.stopped)}, []int{2, 0})
	equal(t, []bool{found.Complete, found.Allocations[0].CreatedAt.Equal(placed), found.Allocations[1].CreatedAt.IsZero()}, []bool{false, true, true})

	must(engine.Provisioner().DeclareComplete(background))
	must(0, engine.Advance(0))
	equal(t, runner.stopped, found.Allocations)
	equal(t, len(must(engine.Strays(background)).Allocations), 0)
}

func TestARunnerThatCannotGoOnFailsTheEngine(t *testing.T) {
	runner := &hosting{}
	engine := must(Open(background, Config{Runner: runner, ManualClock: true}))
	defer engine.Close()
	must(0, runner.ReportFailure("the watch is dead"))
	_ = engine.Advance(0)
	fails(t, errorOf(engine.Strays(background)), ErrFailed, "the watch is dead")
}
