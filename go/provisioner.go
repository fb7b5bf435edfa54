package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"fmt"
)

// Provisioner holds the calls about the provisioner, which runs if there is a broker.
type Provisioner struct{ engine *Engine }

// Provisioner gives the calls about the provisioner.
func (e *Engine) Provisioner() Provisioner { return Provisioner{e} }

// Add adds all the machines in one write, or none. Each gets an instance from the broker, unless it
// has one.
func (p Provisioner) Add(ctx context.Context, specs ...MachineSpec) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_add(f.engine, documents[C.fleetcore_machine_spec](f, "spec", specs...),
			size(specs), f.wait, f.result, f.err)
	})
}

// Remove begins the removal of all the machines, or of none. Each record goes when its instance has
// been stopped.
func (p Provisioner) Remove(ctx context.Context, ids ...string) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_remove(f.engine, f.texts("machine", ids), size(ids), f.wait, f.result, f.err)
	})
}

// SetKeepInstance says whether the machine's instance is spared when the machine is removed.
func (p Provisioner) SetKeepInstance(ctx context.Context, id string, keep bool) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_set_keep_instance(f.engine, f.text("machine", id), C.bool(keep), f.wait, f.result, f.err)
	})
}

// Complete ends the pending launch with this token, with what [Broker.Start] would have returned.
func (p Provisioner) Complete(ctx context.Context, token string, instance Instance, failure error) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		outcome, started, message := f.launchResult(instance, failure)
		return C.fleetcore_provisioner_complete(f.engine, f.text("token", token), outcome, started, message,
			f.wait, f.result, f.err)
	})
}

// Authenticate says whether the machine is alive and these are its credentials.
func (p Provisioner) Authenticate(ctx context.Context, id string, credentials Credentials) (bool, error) {
	return request[bool](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_authenticate(f.engine, f.text("machine", id),
			f.text("password", credentials.Password), f.text("nonce", credentials.Nonce), f.wait, f.result, f.err)
	})
}

var harvestNumbers = map[Harvest]C.uint32_t{
	HarvestNone:      C.FLEETCORE_HARVEST_NONE,
	HarvestDestroyed: C.FLEETCORE_HARVEST_DESTROYED,
	HarvestUnknown:   C.FLEETCORE_HARVEST_UNKNOWN,
	HarvestAll:       C.FLEETCORE_HARVEST_ALL,
}

// SetHarvest changes which instances are stopped, until the engine is reopened.
func (p Provisioner) SetHarvest(ctx context.Context, harvest Harvest) error {
	return p.engine.do(ctx, func(f *frame) status {
		number, known := harvestNumbers[harvest]
		if !known {
			f.refuse("harvest", fmt.Errorf("%q is not none, destroyed, unknown or all", harvest))
		}
		return C.fleetcore_provisioner_set_harvest(f.engine, number, f.wait, nil, f.err)
	})
}

// ConfirmSweep stops these unknown instances, however many. It is [ErrStale], and stops none,
// unless each is among those of a preview now. If the preview needed confirmation, so does every
// later sweep while an instance that this leaves out, young or old, stays unknown.
func (p Provisioner) ConfirmSweep(ctx context.Context, instances ...string) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_confirm_sweep(f.engine, f.texts("instance", instances), size(instances),
			f.wait, f.result, f.err)
	})
}

// Retry marks a machine's provisioning error as transient, so that it starts afresh.
func (p Provisioner) Retry(ctx context.Context, id string) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_retry(f.engine, f.text("machine", id), f.wait, f.result, f.err)
	})
}

// DeclareComplete declares that the store holds every machine, allocation and application of the
// fleet. Until then no sweep stops anything, and [Engine.Strays] are left alone. It needs no broker.
func (p Provisioner) DeclareComplete(ctx context.Context) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_declare_complete(f.engine, f.wait, f.result, f.err)
	})
}

// PreviewSweep gives the instances that a sweep would stop. It waits for a new listing if the last
// is old; on the manual clock that is [ErrTimedOut].
func (p Provisioner) PreviewSweep(ctx context.Context) (Sweep, error) {
	return request[Sweep](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_preview_sweep(f.engine, f.wait, f.result, f.err)
	})
}

// Resync has the instances listed now, without waiting for the listing.
func (p Provisioner) Resync(ctx context.Context) error {
	return p.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_provisioner_resync(f.engine, f.wait, nil, f.err)
	})
}

// Resume says that the broker's credential is valid again, so that calls to it go on.
func (p Provisioner) Resume(ctx context.Context) error {
	return p.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_provisioner_resume(f.engine, f.wait, nil, f.err)
	})
}

// Status gives the state of the provisioner as a whole.
func (p Provisioner) Status(ctx context.Context) (ProvisionerStatus, error) {
	return request[ProvisionerStatus](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_status(f.engine, f.wait, f.result, f.err)
	})
}

func (p Provisioner) each(ctx context.Context, send func(*frame) status) ([]Answer[bool], error) {
	return bulk(func(send func(*frame) status) ([]Answer[bool], error) {
		return request[[]Answer[bool]](ctx, p.engine, send)
	}, send)
}

// Ensure says that these machines should exist, as often as you like. One that does is left as it is. Each
// answer is whether the machine was added; one that is wrong, or still being removed, fails alone.
func (p Provisioner) Ensure(ctx context.Context, specs ...MachineSpec) ([]Answer[bool], error) {
	return p.each(ctx, func(f *frame) status {
		json := func(i int, spec MachineSpec) *C.char { return f.copy(f.bulkItem(i, spec)) }
		return C.fleetcore_provisioner_ensure(f.engine, documentsOf[C.fleetcore_machine_spec](f, specs, json), size(specs),
			f.wait, f.result, f.err)
	})
}

// EnsureRemoved says that these machines should not exist. Each answer is whether this began the machine's
// removal.
func (p Provisioner) EnsureRemoved(ctx context.Context, ids ...string) ([]Answer[bool], error) {
	return p.each(ctx, func(f *frame) status {
		return C.fleetcore_provisioner_ensure_removed(f.engine, f.bulkTexts(ids), size(ids),
			f.wait, f.result, f.err)
	})
}

// A Correction says what to change of a machine that has no instance yet. What is nil stays.
type Correction struct {
	_           growing
	Constraints *MachineConstraints // In place of all that it had.
	Groups      *[]string
}

// Correct changes a machine that has no instance and no launch under way. One that is in error stays so
// until [Provisioner.Retry].
func (p Provisioner) Correct(ctx context.Context, id string, correction Correction) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		return C.fleetcore_provisioner_correct(f.engine, f.text("machine", id),
			documents[C.fleetcore_correction](f, "correction", correction),
			f.wait, f.result, f.err)
	})
}

var modificationNumbers = map[ModificationStatus]C.uint32_t{
	"idle":    C.FLEETCORE_MODIFICATION_STATUS_IDLE,
	"applied": C.FLEETCORE_MODIFICATION_STATUS_APPLIED,
	"error":   C.FLEETCORE_MODIFICATION_STATUS_ERROR,
}

// SetModification stores how your own changes to the machine stand. It is idle again when the machine
// starts afresh.
func (p Provisioner) SetModification(ctx context.Context, id string, to ModificationStatus, message string) (Commit, error) {
	return request[Commit](ctx, p.engine, func(f *frame) status {
		number, known := modificationNumbers[to]
		if !known {
			f.refuse("status", fmt.Errorf("%q is not idle, applied or error", to))
		}
		return C.fleetcore_provisioner_set_modification(f.engine, f.text("machine", id), number,
			f.text("message", message), f.wait, f.result, f.err)
	})
}
