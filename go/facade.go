package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"sync"
)

// A Caller is who asks for the facade, as the host has established it.
type Caller struct {
	_          growing
	Controller bool // Whether it is one of the controller's own agents. No one else is let in.
}

// An Answer is the outcome of one item of a bulk call.
type Answer[T any] struct {
	_      growing
	Result T
	Error  *ItemError // Nil if the item succeeded.
}

// An ItemError says why one item of a bulk call failed.
type ItemError struct {
	_       growing
	Message string
	Code    ErrorCode
}

func (e *ItemError) Error() string { return e.Message }

// An ErrorCode is the kind of an [ItemError].
type ErrorCode string

// The codes.
const (
	CodeNone         ErrorCode = ""
	CodeNotFound     ErrorCode = "not found"
	CodeUnauthorized ErrorCode = "unauthorized access" // The caller may not ask about this kind of record.
	CodeForbidden    ErrorCode = "forbidden"           // The report is behind what is stored.
)

// A Watch is an event of one of the facade's watchers. Hand it to [Facade.Next] to get the next.
type Watch struct {
	_       growing
	ID      string   // The watcher's.
	Number  uint64   // How many events came before this one.
	Changes []string // The names of the applications concerned, or the new hash of the settings.
}

// A StatusReport is the operator status of the application with this tag.
type StatusReport struct {
	_      growing
	Tag    string
	Status Status
}

// A ServiceReport is an application's service, as the cluster has it.
type ServiceReport struct {
	_          growing
	Tag        string   // The application's.
	ProviderID string   // If it is empty, the stored one stays.
	Addresses  []string // If there are none, the stored ones stay.
	Scale      *int     // How many pods the workload asks for.
	Generation uint64   // The workload's.
}

// A UnitsReport holds all of an application's pods, as the cluster has them.
type UnitsReport struct {
	_          growing
	Tag        string     // The application's.
	Pods       []PodState // Those that are not being deleted, in any order.
	Scale      *int       // How many pods the workload asks for. Without it, no unit is destroyed.
	Generation uint64     // The workload's.
	Status     Status     // The workload's, which becomes the operator status unless it is unknown.
}

// A UnitsUpdate is what came of a [UnitsReport].
type UnitsUpdate struct {
	_          growing
	Units      []PodUnit  // The reported pods that have a unit, in the order of their ids.
	ScaleError *ItemError // Why the scale was refused, if it was. The rest is stored all the same.
}

// A PodUnit gives the tag of a pod's unit.
type PodUnit struct {
	_          growing
	ProviderID string
	Tag        string
}

// A NewUnit is a unit to add.
type NewUnit struct {
	_          growing
	Tag        string // Its application's.
	ProviderID string // Its pod's. If it is empty, the next pod that has no unit takes the unit.
	Number     *int   // If you choose it. No present unit may have it.
}

// A Facade is what a host's own application worker reads, watches and reports through. It must be
// closed, before or after its engine.
//
// Records are named by tags: application-NAME and unit-NAME-N. A bulk call answers each item in
// order, and one that fails does not affect the rest.
type Facade struct {
	engine  *Engine
	native  *C.fleetcore_facade // Used only inside the gate.
	gate    gate
	open    context.Context // Ends when Close begins.
	end     context.CancelFunc
	closing sync.Once
}

// Facade opens the facade. Any caller but a controller gets [ErrDenied].
func (e *Engine) Facade(caller Caller) (*Facade, error) {
	opened := new(*C.fleetcore_facade)
	err := e.do(context.Background(), func(f *frame) status {
		return C.fleetcore_facade_open(f.engine, C.bool(caller.Controller), opened, f.err)
	})
	if err != nil {
		return nil, err
	}
	open, end := context.WithCancel(context.Background())
	return &Facade{engine: e, native: *opened, open: open, end: end}, nil
}

// Close ends the watchers and frees the facade. Waiting calls and later ones are [ErrCancelled]. It
// may race any call, may be repeated, and always returns nil.
func (w *Facade) Close() error {
	w.closing.Do(func() {
		w.end()
		w.gate.close()
		C.fleetcore_facade_free(w.native)
	})
	return nil
}

// facadeRequest makes a request that ends when the facade is closed.
func facadeRequest[T any](ctx context.Context, w *Facade, send func(*frame) status) (answer T, err error) {
	if !w.gate.enter() {
		return answer, errorf(ErrCancelled, "the facade is closed")
	}
	defer w.gate.leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.open, cancel)()
	return request[T](ctx, w.engine, send)
}

func facadeBulk[T any](ctx context.Context, w *Facade, send func(*frame) status) ([]Answer[T], error) {
	return bulk(func(send func(*frame) status) ([]Answer[T], error) { return facadeRequest[[]Answer[T]](ctx, w, send) }, send)
}

// WatchApplications watches applications come, go and change their life. The first event names them all.
func (w *Facade) WatchApplications(ctx context.Context) (Watch, error) {
	return facadeRequest[Watch](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_watch_applications(f.engine, w.native, f.wait, f.result, f.err)
	})
}

// WatchSpec watches each application's spec, and the rest of its provisioning info.
func (w *Facade) WatchSpec(ctx context.Context, tags ...string) ([]Answer[Watch], error) {
	return facadeBulk[Watch](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_watch_spec(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// WatchScale watches each application's scale.
func (w *Facade) WatchScale(ctx context.Context, tags ...string) ([]Answer[Watch], error) {
	return facadeBulk[Watch](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_watch_scale(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// WatchTrustHash watches each application's settings. Events after the first carry a hash of them all.
func (w *Facade) WatchTrustHash(ctx context.Context, tags ...string) ([]Answer[Watch], error) {
	return facadeBulk[Watch](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_watch_trust_hash(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// Next waits for the event after last. Changes coalesce meanwhile, and a wait that gives up loses none.
// It fails once the watcher is stopped or its application removed. A callback may not wait here.
func (w *Facade) Next(ctx context.Context, last Watch) (Watch, error) {
	return facadeRequest[Watch](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_next(f.engine, w.native, f.text("ID", last.ID), C.uint64_t(last.Number), f.wait, f.result, f.err)
	})
}

// StopWatcher ends a watcher, and wakes whoever waits on it.
func (w *Facade) StopWatcher(ctx context.Context, id string) error {
	_, err := facadeRequest[struct{}](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_stop_watcher(f.engine, w.native, f.text("id", id), f.wait, f.result, f.err)
	})
	return err
}

// Life gives the life of each application or unit.
func (w *Facade) Life(ctx context.Context, tags ...string) ([]Answer[Life], error) {
	return facadeBulk[Life](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_life(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// Scale says how many pods each application should have.
func (w *Facade) Scale(ctx context.Context, tags ...string) ([]Answer[int], error) {
	return facadeBulk[int](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_scale(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// Config gives each application's settings.
func (w *Facade) Config(ctx context.Context, tags ...string) ([]Answer[ApplicationConfig], error) {
	return facadeBulk[ApplicationConfig](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_config(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// DeploymentMode says who deploys each application's pods.
func (w *Facade) DeploymentMode(ctx context.Context, tags ...string) ([]Answer[DeploymentMode], error) {
	return facadeBulk[DeploymentMode](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_deployment_mode(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// ProvisioningInfo gives everything that shapes each application's pods. One without a spec is
// [CodeNotFound].
func (w *Facade) ProvisioningInfo(ctx context.Context, tags ...string) ([]Answer[ProvisioningInfo], error) {
	return facadeBulk[ProvisioningInfo](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_provisioning_info(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// SetOperatorStatus stores each application's operator status.
func (w *Facade) SetOperatorStatus(ctx context.Context, reports ...StatusReport) ([]Answer[struct{}], error) {
	return facadeBulk[struct{}](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_set_operator_status(f.engine, w.native, bulkJSON(f, reports), f.wait, f.result, f.err)
	})
}

// ClearResources notes that each application has no objects left in the cluster. One that is alive is
// refused.
func (w *Facade) ClearResources(ctx context.Context, tags ...string) ([]Answer[struct{}], error) {
	return facadeBulk[struct{}](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_clear_resources(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}

// UpdateService stores each service's id and addresses, and then its scale, which is [CodeForbidden]
// if it is behind the host's or of an older generation.
func (w *Facade) UpdateService(ctx context.Context, reports ...ServiceReport) ([]Answer[struct{}], error) {
	return facadeBulk[struct{}](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_update_service(f.engine, w.native, bulkJSON(f, reports), f.wait, f.result, f.err)
	})
}

// UpdateUnits reconciles each application's units, storage and scale with its pods. A unit whose pod
// has gone for good is left dying, for [Facade.RemoveUnits].
func (w *Facade) UpdateUnits(ctx context.Context, reports ...UnitsReport) ([]Answer[UnitsUpdate], error) {
	return facadeBulk[UnitsUpdate](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_update_units(f.engine, w.native, bulkJSON(f, reports), f.wait, f.result, f.err)
	})
}

// AddUnits adds units ahead of their pods, and gives their tags. A pod that has no unit gets one anyway.
func (w *Facade) AddUnits(ctx context.Context, units ...NewUnit) ([]Answer[string], error) {
	return facadeBulk[string](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_add_units(f.engine, w.native, bulkJSON(f, units), f.wait, f.result, f.err)
	})
}

// RemoveUnits removes units. The record of a claim stays, without an owner.
func (w *Facade) RemoveUnits(ctx context.Context, tags ...string) ([]Answer[struct{}], error) {
	return facadeBulk[struct{}](ctx, w, func(f *frame) status {
		return C.fleetcore_facade_remove_units(f.engine, w.native, f.bulkTexts(tags), size(tags), f.wait, f.result, f.err)
	})
}
