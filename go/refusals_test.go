package fleetcore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"
)

// refusing gives an engine with one running job, and the switch that has its journal refuse writes.
func refusing(t *testing.T) (*Engine, Reporter, *atomic.Bool) {
	full := new(atomic.Bool)
	config := fakes(on("Journal.Append", func(context.Context) error {
		if full.Load() {
			return ErrRejected
		}
		return nil
	}))
	config.Workers = 4
	engine := manual(t, config)
	must(0, errors.Join(provoke(engine), engine.Advance(time.Second)))
	return engine, config.Runner.(*fakeRunner).reporter, full
}

func TestSettingsStayAsTheyWereWhenTheirTurnIsRefused(t *testing.T) {
	engine, reporter, full := refusing(t)
	harvest := must(engine.Provisioner().Status(background)).Harvest
	full.Store(true)
	// The report waits for the journal, so each turn has something to write.
	must(0, reporter.Report(Report{Allocation: 1, Message: "waiting"}))
	fails(t, engine.Provisioner().SetHarvest(background, HarvestNone), ErrJournal, "")
	fails(t, engine.SetWorkers(background, 3), ErrJournal, "")
	fails(t, engine.Deployments().DisableWatcher(background), ErrJournal, "")
	full.Store(false)
	must(0, engine.Advance(time.Second))
	equal(t, must(engine.Provisioner().Status(background)).Harvest, harvest)
	equal(t, engine.Metrics().Workers, 4)
	must(engine.Deployments().Watched(background))
}

func TestReportsAreMergedAndNotLostWhileTheJournalRefuses(t *testing.T) {
	const rounds = 3000
	engine, reporter, full := refusing(t)
	before := must(engine.Allocations().Get(background, 1)).ModifyIndex
	full.Store(true)
	must(0, reporter.Report(Report{Allocation: 2, Message: "once"}))
	must(0, engine.Advance(0))
	for round := range rounds {
		must(0, reporter.Report(Report{Allocation: 1, Message: fmt.Sprint(round)}))
	}
	must(0, engine.Advance(2*time.Second))
	full.Store(false)
	must(0, engine.Advance(2*time.Second))
	after := must(engine.Allocations().Get(background, 1))
	equal(t, after.Message, fmt.Sprint(rounds-1))
	equal(t, must(engine.Allocations().Get(background, 2)).Message, "once")
	// Each report that is left is a write with an index of its own.
	equal(t, after.ModifyIndex-before < rounds/2, true)
}
