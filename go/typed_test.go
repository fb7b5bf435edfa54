package fleetcore

import (
	"reflect"
	"testing"
	"time"
)

// Events cross as structs and answers as JSON, so each must say what the other does, in every field.
func TestAnAllocationsEventIsWhatAQueryGives(t *testing.T) {
	engine, seen := manual(t, Config{}), map[string]bool{}
	events := must(engine.Subscribe(background, Interest{Topics: []Topic{TopicAllocations}}))
	defer events.Close()
	compare := func(_ Commit, err error) {
		must(0, err)
		latest := map[AllocationID]Allocation{}
		for event := must(events.TryNext()); event != nil; event = must(events.TryNext()) {
			equal(t, event.Index, event.Allocation.ModifyIndex)
			latest[event.Allocation.ID] = *event.Allocation
		}
		for id, allocation := range latest {
			equal(t, allocation, must(engine.Allocations().Get(background, id)))
			for i, field := range reflect.VisibleFields(reflect.TypeFor[Allocation]()) {
				if field.IsExported() && !reflect.ValueOf(allocation).Field(i).IsZero() {
					seen[field.Name] = true
				}
			}
		}
	}
	submit := func(version string) {
		job := webJob(version)
		job.Groups[0].Count, job.Groups[0].Update.Canary = 2, 1
		job.Groups[0].Networks = []Network{{DynamicPorts: []PortRequest{{Label: "http", To: 80}}}}
		compare(engine.Jobs().Submit(background, job))
	}
	profile := roomy
	profile.Address = "192.0.2.1"
	must(engine.Machines().Register(background, "m", profile))
	submit("1")
	compare(engine.Allocations().Report(background, Report{Allocation: 1, Status: ClientRunning, Health: Healthy},
		Report{Allocation: 2, Health: Healthy}))
	equal(t, must(engine.Allocations().Get(background, 1)).Status, ClientRunning)
	equal(t, must(engine.Allocations().Get(background, 2)).Status, ClientPending)
	submit("2")
	compare(engine.Allocations().Report(background, Report{Allocation: 3, Status: ClientFailed, Message: "it fell",
		Tasks:  []TaskState{{Name: "server", Status: TaskFailed, Restarts: 2, Message: "exit 1"}},
		Checks: []CheckState{{Name: "alive", Status: CheckWarning, Message: "slow"}}}))
	compare(Commit{}, engine.Advance(time.Minute))
	compare(engine.Machines().Drain(background, "m", time.Second))
	// A later field need not be set here: Rust and the generator both copy a field by its name and type.
	if len(seen) < 28 {
		t.Errorf("the allocations had only these fields: %v", seen)
	}
	fails(t, errorOf(engine.Allocations().Report(background, Report{Allocation: 1, Health: "fine"})), ErrInvalid, "fine")
}
