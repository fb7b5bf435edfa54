package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"time"
)

// A PoolSpec is what a host asks of a pool: a set of machines that grows with blocked work and
// shrinks when it is idle.
type PoolSpec struct {
	_            growing
	Name         string             // The node pool of the jobs that it serves; default by default.
	Minimum      int                // How many machines it keeps when there is no work.
	Maximum      *int               // How many it may have, starting and leaving ones included; 10.
	Constraints  MachineConstraints // What each machine must have.
	Zones        []string           // The zones that it may use; all by default.
	Base         string             // Its machines' operating system and channel, such as ubuntu@24.04.
	Tags         map[string]string
	Spaces       map[string][]Subnet // The subnets of each network space that the constraints name.
	Profile      PoolProfile
	ReadyTimeout time.Duration  // How long a machine may be starting or down; 10 minutes.
	IdleTime     *time.Duration // How long a machine stays empty before it is removed; 5 minutes.
	// Consolidate moves services to remove machines, or to replace them by cheaper ones. It needs the built-in scheduler.
	Consolidate bool
}

// A PoolProfile is what a pool's machines offer. Drivers, Capacity and Devices say what to expect of a
// machine, whose own report then counts. The rest is added to each machine's profile.
type PoolProfile struct {
	_          growing
	Drivers    []string
	Capacity   Capacity // For where the instance type does not give it.
	Reserved   Capacity // The least that each machine keeps from allocations.
	Datacenter string
	Class      string
	Attributes map[string]string
	Meta       map[string]string
	Devices    []Device // For where the instance type lists none, with any ids.
}

// Pools holds the calls about pools, which need a broker.
type Pools struct{ engine *Engine }

// Pools gives the calls about pools.
func (e *Engine) Pools() Pools { return Pools{e} }

// Set creates the pool, or changes the one of that name.
func (p Pools) Set(ctx context.Context, spec PoolSpec) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_pool_set(f.engine, documents[C.fleetcore_pool_spec](f, "spec", spec), f.wait, f.result, f.err)
	})
}

// Remove drains and removes the pool's machines. Its record goes with the last of them.
func (p Pools) Remove(ctx context.Context, name string) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_pool_remove(f.engine, f.text("pool", name), f.wait, f.result, f.err)
	})
}

// Get gives one pool.
func (p Pools) Get(ctx context.Context, name string) (Pool, error) {
	return request[Pool](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_pool_get(f.engine, f.text("pool", name), f.wait, f.result, f.err)
	})
}

// List gives every pool.
func (p Pools) List(ctx context.Context) ([]Pool, error) {
	return request[[]Pool](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_pool_list(f.engine, f.wait, f.result, f.err)
	})
}

// WaitRemoved waits until there is no pool of this name.
func (p Pools) WaitRemoved(ctx context.Context, name string) error {
	return p.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_pool_wait_removed(f.engine, f.text("name", name), f.wait, nil, f.err)
	})
}
