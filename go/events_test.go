package fleetcore

import "testing"

func TestASubscriptionForOneMachineHearsOnlyOfItsRemovedAllocations(t *testing.T) {
	engine, other := manual(t, Config{}), webJob("1")
	other.ID = "other"
	must(engine.Machines().Register(background, "a", roomy))
	must(engine.Jobs().Submit(background, other))
	must(engine.Machines().Cordon(background, "a"))
	must(engine.Machines().Register(background, "b", roomy))
	must(engine.Jobs().Submit(background, webJob("1")))

	events := must(engine.Subscribe(background, Interest{Topics: []Topic{TopicAllocations}, Machine: "b"}))
	defer events.Close()
	must(engine.Jobs().Purge(background, other.JobID()))
	must(engine.Jobs().Purge(background, web))
	must(0, engine.Advance(0))
	var removed []AllocationID
	for event := must(events.TryNext()); event != nil; event = must(events.TryNext()) {
		if event.Removed != nil {
			removed = append(removed, event.Removed.Allocation)
		}
	}
	equal(t, removed, []AllocationID{3, 4})
}
