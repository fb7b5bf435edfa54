package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"errors"
	"iter"
)

// Applications are the calls about applications, which the worker keeps in a cluster.
type Applications struct{ engine *Engine }

// Applications gives the calls about applications.
func (e *Engine) Applications() Applications { return Applications{e} }

// Deploy adds an application. One whose name was removed a moment ago inherits nothing from it.
func (a Applications) Deploy(ctx context.Context, definition Definition) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_deploy(f.engine, f.json("definition", definition), f.wait, f.result, f.err)
	})
}

// SetSpec sets what the application's pods run. A spec that the cluster finds fault with is
// [ErrDocument], and what is running stays as it is.
func (a Applications) SetSpec(ctx context.Context, name string, spec Spec) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		kind := C.uint32_t(C.FLEETCORE_SPEC_KIND_POD)
		if spec.Raw != "" {
			kind = C.FLEETCORE_SPEC_KIND_RAW
			if spec.Pod != "" {
				f.refuse("spec", errors.New("it has both Pod and Raw"))
			}
		}
		return C.fleetcore_application_set_spec(f.engine, f.text("name", name), kind, f.text("spec", spec.Pod+spec.Raw),
			f.wait, f.result, f.err)
	})
}

// Update makes several changes at once, so that the pods are replaced only once.
func (a Applications) Update(ctx context.Context, name string, update ApplicationUpdate) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_update(f.engine, f.text("name", name), f.json("update", update), f.wait, f.result, f.err)
	})
}

// Scale sets how many pods should run. Until the cluster reports this scale, it cannot report another.
func (a Applications) Scale(ctx context.Context, name string, scale int) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_scale(f.engine, f.text("name", name), C.int64_t(scale), f.wait, f.result, f.err)
	})
}

// Configure sets these settings, and removes those whose value is nil. The rest stay.
func (a Applications) Configure(ctx context.Context, name string, changes ApplicationConfig) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_configure(f.engine, f.text("name", name), f.json("changes", changes), f.wait, f.result, f.err)
	})
}

// Expose routes the host name in the application's settings to its service.
func (a Applications) Expose(ctx context.Context, name string) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_expose(f.engine, f.text("name", name), f.wait, f.result, f.err)
	})
}

// Unexpose removes that route.
func (a Applications) Unexpose(ctx context.Context, name string) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_unexpose(f.engine, f.text("name", name), f.wait, f.result, f.err)
	})
}

var lifeNumbers = map[Life]C.uint32_t{
	LifeAlive: C.FLEETCORE_LIFE_ALIVE, LifeDying: C.FLEETCORE_LIFE_DYING, LifeDead: C.FLEETCORE_LIFE_DEAD,
}

func (f *frame) life(life Life) C.uint32_t {
	number, known := lifeNumbers[life]
	if !known {
		f.refuse("life", errors.New("it is not one of alive, dying, dead"))
	}
	return number
}

// SetLife is for a host that has work of its own to do before [Applications.Remove]. A dying
// application's units stay as they are, and the worker ignores a dead one.
func (a Applications) SetLife(ctx context.Context, name string, life Life) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_set_life(f.engine, f.text("name", name), f.life(life), f.wait, f.result, f.err)
	})
}

// Remove removes the application and its units at once; its claims stay. The worker then deletes its
// objects, and gives notice with [NoticeResourcesCleared].
func (a Applications) Remove(ctx context.Context, name string) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_remove(f.engine, f.text("name", name), f.wait, f.result, f.err)
	})
}

// ForgetStorage drops the record of a storage instance, such as data/0, that has outlived its unit.
// Its claim stays in the cluster.
func (a Applications) ForgetStorage(ctx context.Context, storage string) (Commit, error) {
	return request[Commit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_forget_storage(f.engine, f.text("storage", storage), f.wait, f.result, f.err)
	})
}

// Get says where the application stands.
func (a Applications) Get(ctx context.Context, name string) (Application, error) {
	return request[Application](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_get(f.engine, f.text("name", name), f.wait, f.result, f.err)
	})
}

// List gives a page of applications. The filter takes Prefix, Status, and Active for those alive.
func (a Applications) List(ctx context.Context, filter Filter) (Page[Application], error) {
	return request[Page[Application]](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_list(f.engine, f.filter(filter), f.wait, f.result, f.err)
	})
}

// All pages through [Applications.List]. An error is the last thing that it yields.
func (a Applications) All(ctx context.Context, filter Filter) iter.Seq2[Application, error] {
	return all(ctx, filter, a.List)
}

// Config gives its settings.
func (a Applications) Config(ctx context.Context, name string) (ApplicationConfig, error) {
	return request[ApplicationConfig](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_config(f.engine, f.text("name", name), f.wait, f.result, f.err)
	})
}

// Units gives its units, by number.
func (a Applications) Units(ctx context.Context, name string) ([]Unit, error) {
	return request[[]Unit](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_units(f.engine, f.text("name", name), f.wait, f.result, f.err)
	})
}

// Storage gives its units' storage, and what units under this name have left behind, oldest first. It
// still answers after the application is removed.
func (a Applications) Storage(ctx context.Context, name string) ([]Storage, error) {
	return request[[]Storage](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_storage(f.engine, f.text("name", name), f.wait, f.result, f.err)
	})
}

// WaitApplied waits until the cluster runs all that the application asks for now: its spec is on every
// pod, they are ready, and no other is left. It is [ErrConflict] if only another change can bring that
// about. It needs the built-in worker.
func (a Applications) WaitApplied(ctx context.Context, name string) (Application, error) {
	return request[Application](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_application_wait_applied(f.engine, f.text("name", name),
			f.wait, f.result, f.err)
	})
}
