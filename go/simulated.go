package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"errors"
)

// A SimulatedBroker has the faults of the broker [BrokerSimulated]. With any other, each call is [ErrDisabled].
type SimulatedBroker struct{ engine *Engine }

// SimulatedBroker gives the faults of the simulated broker.
func (e *Engine) SimulatedBroker() SimulatedBroker { return SimulatedBroker{e} }

// Instances gives those that exist, by id, whether or not listings show them.
func (s SimulatedBroker) Instances() ([]Instance, error) {
	return request[[]Instance](context.Background(), s.engine, func(f *frame) status {
		return C.fleetcore_simulated_instances(f.engine, f.result, f.err)
	})
}

// FailStart makes one more start fail as if [Broker.Start] had returned failure, having made nothing.
func (s SimulatedBroker) FailStart(failure error) error {
	return s.engine.do(context.Background(), func(f *frame) status {
		if failure == nil {
			f.refuse("failure", errors.New("it is nil"))
		}
		outcome, _, message := f.launchResult(Instance{}, failure)
		return C.fleetcore_simulated_fail_start(f.engine, outcome, message, f.err)
	})
}

// Insert makes an instance exist as it is given, in place of any with its id.
func (s SimulatedBroker) Insert(instance Instance) error {
	return s.engine.do(context.Background(), func(f *frame) status {
		return C.fleetcore_simulated_insert(f.engine, documents[C.fleetcore_instance](f, "instance", instance), f.err)
	})
}

// Destroy makes an instance vanish.
func (s SimulatedBroker) Destroy(id string) error {
	return s.engine.do(context.Background(), func(f *frame) status {
		return C.fleetcore_simulated_destroy(f.engine, f.text("id", id), f.err)
	})
}

// Hide makes listings leave out the instances with these ids, and show all others.
func (s SimulatedBroker) Hide(ids ...string) error {
	return s.engine.do(context.Background(), func(f *frame) status {
		return C.fleetcore_simulated_hide(f.engine, f.texts("id", ids), size(ids), f.err)
	})
}

// SetZone adds a zone, or changes whether it is available.
func (s SimulatedBroker) SetZone(zone Zone) error {
	return s.engine.do(context.Background(), func(f *frame) status {
		return C.fleetcore_simulated_set_zone(f.engine, f.text("zone", zone.Name), C.bool(!zone.Unavailable), f.err)
	})
}

// RunOut makes a zone run out of an instance type, or of every type if that is empty.
func (s SimulatedBroker) RunOut(zone, instanceType string) error {
	return s.engine.do(context.Background(), func(f *frame) status {
		return C.fleetcore_simulated_run_out(f.engine, f.text("zone", zone), f.text("instance type", instanceType), f.err)
	})
}

// Restock ends every shortage.
func (s SimulatedBroker) Restock() error {
	return s.engine.do(context.Background(), func(f *frame) status {
		return C.fleetcore_simulated_restock(f.engine, f.err)
	})
}

// LoseReply makes one more start create its instance and then give no answer.
func (s SimulatedBroker) LoseReply() error {
	return s.engine.do(context.Background(), func(f *frame) status {
		return C.fleetcore_simulated_lose_reply(f.engine, f.err)
	})
}
