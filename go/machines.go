package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
	"time"
)

// A Capacity is an amount of each resource that placement accounts for.
type Capacity struct {
	_         keyed
	CPUMHz    int64 // Over all cores.
	MemoryMiB int64
	DiskMiB   int64
}

// A Profile is what a ready machine offers.
type Profile struct {
	_              growing
	Name           string            // ${node.unique.name}; the machine's id by default.
	Address        string            // Where its allocations' ports are reached.
	Datacenter     string            // ${node.datacenter}; dc1 by default.
	Class          string            // ${node.class}.
	Pool           string            // ${node.pool}; "default" by default.
	Attributes     map[string]string // ${attr.KEY}.
	Meta           map[string]string // ${meta.KEY}.
	Drivers        []string          // The task drivers that it can run.
	Capacity       Capacity          // All that it has. An allocation takes 300 MiB of disk by default.
	Reserved       Capacity          // What allocations may not use.
	Cores          int               // Needed only by tasks that ask for cores.
	ReservedPorts  []uint16
	MinDynamicPort uint16 // 20000 by default.
	MaxDynamicPort uint16 // 32000 by default.
	Devices        []Device
	Volumes        map[string]HostVolume // By the name that a group gives as a volume's Source.
	HostNetworks   map[string]string     // Its further addresses, by the name that a port gives as its HostNetwork.
}

// A Registration is a machine that is ready.
type Registration struct {
	_       growing
	Machine string
	Profile Profile
}

// Assignments are what should run on one machine. Anything else on it should stop.
type Assignments struct {
	_     growing
	Items []Assignment
	Index Index // Subscribe from it to follow them.
	// Stopping are the allocations whose stop awaits a report. Report each complete once it does not run,
	// even if it never did.
	Stopping []AllocationID
}

// NoDeadline makes [Machines.Drain] wait for healthy replacements however long they take.
const NoDeadline time.Duration = -1

// Machines are the calls about machines, whether the host or the provisioner added them.
type Machines struct{ engine *Engine }

// Machines gives the calls about machines.
func (e *Engine) Machines() Machines { return Machines{e} }

// Register reports a machine ready for allocations. A new id adds a machine that needs no broker.
// Registering again updates the profile, and brings back one that was down.
func (m Machines) Register(ctx context.Context, id string, profile Profile) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_register(f.engine, f.text("machine", id),
			documents[C.fleetcore_profile](f, "profile", profile), f.wait, f.result, f.err)
	})
}

// RegisterAll registers all the machines in one write, or none.
func (m Machines) RegisterAll(ctx context.Context, machines ...Registration) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		items, first := array[C.fleetcore_registration](f, len(machines))
		for i, machine := range machines {
			items[i] = C.fleetcore_registration{
				size:    C.sizeof_fleetcore_registration,
				machine: f.text("machine", machine.Machine),
				profile: documents[C.fleetcore_profile](f, "profile", machine.Profile),
			}
		}
		return C.fleetcore_machine_register_all(f.engine, first, size(items), f.wait, f.result, f.err)
	})
}

// Heartbeat gives these machines a fresh time to live, and answers with those that must register
// again. It needs [Config.HeartbeatTTL].
func (m Machines) Heartbeat(ctx context.Context, ids ...string) ([]string, error) {
	return request[[]string](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_heartbeat(f.engine, f.texts("machine", ids), size(ids), f.wait, f.result, f.err)
	})
}

// Drain cordons a machine and moves its allocations away, at the pace of each group's [Migrate].
// After the deadline the rest move at once; a negative one, such as [NoDeadline], never comes.
func (m Machines) Drain(ctx context.Context, id string, deadline time.Duration) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		milliseconds := C.int64_t(-1)
		if deadline >= 0 {
			milliseconds = C.int64_t(f.milliseconds("deadline", deadline))
		}
		return C.fleetcore_machine_drain(f.engine, f.text("machine", id), milliseconds, f.wait, f.result, f.err)
	})
}

// SetDown reports a machine down. Its allocations are lost and replaced.
func (m Machines) SetDown(ctx context.Context, id string) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_set_down(f.engine, f.text("machine", id), f.wait, f.result, f.err)
	})
}

// SetSuspectedDown confirms that every suspected machine is down. Their allocations are lost and replaced.
func (m Machines) SetSuspectedDown(ctx context.Context) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_set_suspected_down(f.engine, f.wait, f.result, f.err)
	})
}

// Cordon keeps new allocations off a machine. Those on it stay.
func (m Machines) Cordon(ctx context.Context, id string) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_cordon(f.engine, f.text("machine", id), f.wait, f.result, f.err)
	})
}

// Uncordon makes a machine eligible again, and ends its drain.
func (m Machines) Uncordon(ctx context.Context, id string) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_uncordon(f.engine, f.text("machine", id), f.wait, f.result, f.err)
	})
}

// EndDrain calls a machine's drain off, and leaves it cordoned.
func (m Machines) EndDrain(ctx context.Context, id string) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_end_drain(f.engine, f.text("machine", id), f.wait, f.result, f.err)
	})
}

// Remove removes a machine. Allocations still on it are lost and replaced. The record of a
// provisioned one stays until its instance has been stopped.
func (m Machines) Remove(ctx context.Context, id string) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_remove(f.engine, f.text("machine", id), f.wait, f.result, f.err)
	})
}

// Get gives one machine.
func (m Machines) Get(ctx context.Context, id string) (Machine, error) {
	return request[Machine](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_get(f.engine, f.text("machine", id), f.wait, f.result, f.err)
	})
}

// List gives a page of machines.
func (m Machines) List(ctx context.Context, filter Filter) (Page[Machine], error) {
	return request[Page[Machine]](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_list(f.engine, f.filter(filter), f.wait, f.result, f.err)
	})
}

// All goes through every page of a list. An error ends it.
func (m Machines) All(ctx context.Context, filter Filter) iter.Seq2[Machine, error] {
	return all(ctx, filter, m.List)
}

// Assignments says what should run on a machine, for a host without a runner.
func (m Machines) Assignments(ctx context.Context, id string) (Assignments, error) {
	return request[Assignments](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_assignments(f.engine, f.text("machine", id), f.wait, f.result, f.err)
	})
}

// SetLabels replaces the machine's labels.
func (m Machines) SetLabels(ctx context.Context, id string, labels map[string]string) (Commit, error) {
	return request[Commit](ctx, m.engine, func(f *frame) status {
		return C.fleetcore_machine_set_labels(f.engine, f.text("machine", id), f.pairs("labels", labels), C.size_t(len(labels)),
			f.wait, f.result, f.err)
	})
}
