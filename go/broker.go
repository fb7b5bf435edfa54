package fleetcore

/*
#include <fleetcore.h>

uint32_t fleetcore_go_broker_start(uintptr_t, fleetcore_call *, fleetcore_launch *);
uint32_t fleetcore_go_broker_stop(uintptr_t, fleetcore_call *, uintptr_t, size_t);
uint32_t fleetcore_go_broker_list(uintptr_t, fleetcore_call *, char *, uintptr_t, size_t);
uint32_t fleetcore_go_broker_zones(uintptr_t, fleetcore_call *);
uint32_t fleetcore_go_broker_instance_zones(uintptr_t, fleetcore_call *, uintptr_t, size_t);
uint32_t fleetcore_go_broker_derive_zones(uintptr_t, fleetcore_call *, fleetcore_launch *);
uint32_t fleetcore_go_broker_instance_types(uintptr_t, fleetcore_call *);
void fleetcore_go_broker_attach(uintptr_t, fleetcore_completer *);
*/
import "C"

import (
	"context"
	"time"
)

// A Broker starts, stops and lists instances. It may also be a [ZoneLister], [InstanceLocator],
// [ZoneDeriver], [InstanceTypeLister], [ConstrainedBroker], [RegionalBroker], [ProfiledBroker],
// [IdempotentBroker], [BrokerAttacher] or [Detacher]. Its errors tell the engine what to do: see
// [ErrPending] and the values with it.
type Broker interface {
	// Start starts one instance that carries launch.Tags from its first moment. If the token has made
	// one already, it answers with that. Every error but [ErrOutcomeUnknown] and [ErrPending]
	// promises that this call made no instance. [SetStatus] shows its progress.
	Start(ctx context.Context, launch Launch) (Instance, error)
	// Stop destroys the instances with these ids. One that is unknown or gone is stopped already.
	Stop(ctx context.Context, ids []string) error
	// List gives every instance that is not destroyed and either has fleet as its [FleetTag] or is
	// among takenOver. It must fail rather than give part of the answer.
	List(ctx context.Context, fleet string, takenOver []string) ([]Instance, error)
}

// A ZoneLister is a broker with zones, over which machines are spread.
type ZoneLister interface {
	Zones(ctx context.Context) ([]Zone, error)
}

// An InstanceLocator is a broker that can find the zones of instances whose zone nobody gave.
type InstanceLocator interface {
	// InstanceZones gives the zones of those of ids that it knows, by id.
	InstanceZones(ctx context.Context, ids []string) (map[string]string, error)
}

// A ZoneDeriver is a broker with placement directives of its own.
type ZoneDeriver interface {
	// DeriveZones gives the zones that launch.Placement implies; none for any.
	DeriveZones(ctx context.Context, launch Launch) ([]string, error)
}

// An InstanceTypeLister is a broker that has the engine choose each launch's type.
type InstanceTypeLister interface {
	InstanceTypes(ctx context.Context) ([]InstanceType, error)
}

// A ConstrainedBroker is a broker that does not support every constraint. [Open] asks it once.
type ConstrainedBroker interface {
	ConstraintRules() ConstraintRules
}

// A RegionalBroker is a broker with a region, for images and messages. [Open] asks it once.
type RegionalBroker interface {
	Region() string
}

// A ProfiledBroker is a broker that knows what its instances offer where their type and constraints
// do not say. Pools plan by that until a machine has reported. [Open] asks it once.
type ProfiledBroker interface {
	UsualProfile() Profile
}

// An IdempotentBroker is a broker that can say that its provider makes at most one instance for a
// token. A launch in doubt is then repeated even while listings fail. [Open] asks it once.
type IdempotentBroker interface {
	IsIdempotent() bool
}

// A BrokerAttacher is a broker whose Start may return [ErrPending].
type BrokerAttacher interface {
	// Attach receives the way to complete pending launches, whenever the engine begins to lead.
	Attach(Completer)
}

// A Completer takes the results of pending launches, as [Broker.Start] would have returned them.
// Any goroutine may call it, even before Start has returned. It does not wait for a result to be
// stored, blocks while the engine's queue is full, and does nothing after shutdown.
type Completer interface {
	sealed
	Complete(token string, instance Instance, failure error) error
	// CompleteAfter delivers the result when delay has passed on the engine's clock.
	CompleteAfter(delay time.Duration, token string, instance Instance, failure error) error
}

func (f *frame) broker(broker Broker) *C.fleetcore_broker {
	if broker == nil {
		return nil
	}
	table := sized[C.fleetcore_broker](f)
	table.start = function(C.fleetcore_go_broker_start)
	table.stop = function(C.fleetcore_go_broker_stop)
	table.list = function(C.fleetcore_go_broker_list)
	table.zones = optionalCallback[ZoneLister](broker, C.fleetcore_go_broker_zones)
	table.instance_zones = optionalCallback[InstanceLocator](broker, C.fleetcore_go_broker_instance_zones)
	table.derive_zones = optionalCallback[ZoneDeriver](broker, C.fleetcore_go_broker_derive_zones)
	table.instance_types = optionalCallback[InstanceTypeLister](broker, C.fleetcore_go_broker_instance_types)
	table.attach = optionalCallback[BrokerAttacher](broker, C.fleetcore_go_broker_attach)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abort:
			panic(cause)
		default:
			panic(abort{errorf(ErrPanic, "panic in the broker's Region, ConstraintRules, UsualProfile or IsIdempotent: %v", cause)})
		}
	}()
	if regional, ok := broker.(RegionalBroker); ok {
		table.region = f.text("region", regional.Region())
	}
	if constrained, ok := broker.(ConstrainedBroker); ok {
		table.constraint_rules = f.json("constraint rules", constrained.ConstraintRules())
	}
	if profiled, ok := broker.(ProfiledBroker); ok {
		table.usual_profile = documents[C.fleetcore_profile](f, "usual profile", profiled.UsualProfile())
	}
	if idempotent, ok := broker.(IdempotentBroker); ok {
		table.idempotent = C.bool(idempotent.IsIdempotent())
	}
	return table
}

// instanceIDs are the arguments of the callbacks that are about several instances.
type instanceIDs struct {
	Fleet string
	IDs   []string
}

func (c *call) addInstance(instance Instance) {
	c.check(C.fleetcore_call_add_instance(c.native, documents[C.fleetcore_instance](c.frame, "instance", instance), c.err))
}

func (c *call) addZone(zone Zone) {
	c.check(C.fleetcore_call_add_zone(c.native, c.text("zone", zone.Name), C.bool(!zone.Unavailable), c.err))
}

// addAll answers with the items, unless the host failed.
func addAll[T any](items []T, err error, add func(T)) error {
	if err == nil {
		for _, item := range items {
			add(item)
		}
	}
	return err
}

//export fleetcore_go_broker_start
func fleetcore_go_broker_start(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_launch) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		instance, err := c.host.(Broker).Start(c.ctx, argument[Launch](c))
		return addAll([]Instance{instance}, err, c.addInstance)
	})
}

//export fleetcore_go_broker_stop
func fleetcore_go_broker_stop(handle C.uintptr_t, native *C.fleetcore_call, ids C.uintptr_t, count C.size_t) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		return c.host.(Broker).Stop(c.ctx, argument[instanceIDs](c).IDs)
	})
}

//export fleetcore_go_broker_list
func fleetcore_go_broker_list(handle C.uintptr_t, native *C.fleetcore_call, _ *C.char, ids C.uintptr_t, count C.size_t) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		asked := argument[instanceIDs](c)
		instances, err := c.host.(Broker).List(c.ctx, asked.Fleet, asked.IDs)
		return addAll(instances, err, c.addInstance)
	})
}

//export fleetcore_go_broker_zones
func fleetcore_go_broker_zones(handle C.uintptr_t, native *C.fleetcore_call) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		zones, err := c.host.(ZoneLister).Zones(c.ctx)
		return addAll(zones, err, c.addZone)
	})
}

//export fleetcore_go_broker_instance_zones
func fleetcore_go_broker_instance_zones(handle C.uintptr_t, native *C.fleetcore_call, ids C.uintptr_t, count C.size_t) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		zones, err := c.host.(InstanceLocator).InstanceZones(c.ctx, argument[instanceIDs](c).IDs)
		if err != nil {
			return err
		}
		for id, zone := range zones {
			c.addInstance(Instance{ID: id, Zone: zone})
		}
		return nil
	})
}

//export fleetcore_go_broker_derive_zones
func fleetcore_go_broker_derive_zones(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_launch) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		names, err := c.host.(ZoneDeriver).DeriveZones(c.ctx, argument[Launch](c))
		return addAll(names, err, func(name string) { c.addZone(Zone{Name: name}) })
	})
}

//export fleetcore_go_broker_instance_types
func fleetcore_go_broker_instance_types(handle C.uintptr_t, native *C.fleetcore_call) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		types, err := c.host.(InstanceTypeLister).InstanceTypes(c.ctx)
		return addAll(types, err, func(kind InstanceType) {
			c.check(C.fleetcore_call_add_instance_type(c.native, documents[C.fleetcore_instance_type](c.frame, "type", kind), c.err))
		})
	})
}

//export fleetcore_go_broker_attach
func fleetcore_go_broker_attach(handle C.uintptr_t, native *C.fleetcore_completer) {
	p := portOf(handle)
	p.notify("the broker's Attach", func() { p.host.(BrokerAttacher).Attach(completer{p, native}) })
}

type completer struct {
	port   *port
	native *C.fleetcore_completer
}

func (completer) sealed() {}

func (c completer) Complete(token string, instance Instance, failure error) error {
	return c.CompleteAfter(0, token, instance, failure)
}

func (c completer) CompleteAfter(delay time.Duration, token string, instance Instance, failure error) error {
	return c.port.send(func(f *frame) status {
		outcome, started, message := f.launchResult(instance, failure)
		return C.fleetcore_completer_complete(c.native, f.text("token", token), outcome, started, message,
			f.milliseconds("delay", delay), f.err)
	})
}

// launchResult gives the result of a launch as its outcome, instance and message.
func (f *frame) launchResult(instance Instance, failure error) (C.uint32_t, *C.fleetcore_instance, *C.char) {
	if failure != nil {
		return outcomeOf(failure), nil, f.copy(sanitize(failure.Error()))
	}
	return C.FLEETCORE_OUTCOME_DONE, documents[C.fleetcore_instance](f, "instance", instance), nil
}
