package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"errors"
	"math"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// closeTimeout is how long Close waits for callbacks.
const closeTimeout = 10 * time.Second

// An Engine is a running fleetcore. It must be closed: nothing is freed by the garbage collector.
type Engine struct {
	native          *C.fleetcore_engine // Used only inside the gate.
	gate            gate
	callbackThreads callbackThreads
	fleetID         string
	opened          chan struct{} // Closed when opening has ended, for better or worse.
	exchanges       atomic.Int32  // How many are under way.

	closing  sync.Once
	closed   chan struct{} // Closed when native is freed.
	closeErr error
	final    atomic.Pointer[finalState]

	// The first panic of a callback that has no way to fail: Attach, Detach or the log handler.
	callbackPanic atomic.Pointer[Error]
}

// finalState is what an engine still answers when it is closed.
type finalState struct {
	now        time.Time
	metrics    Metrics
	leadership Leadership
}

// Version gives the version of the linked library.
func Version() string { return C.GoString(C.fleetcore_version()) }

// checkVersion refuses a library that is older than the header, or of another major version. Before
// 1.0, the minor version counts as major.
func checkVersion(header, library uint32) error {
	series := uint32(1_000_000)
	if header < series {
		series = 1_000
	}
	if library/1_000 < header/1_000 || library/series != header/series {
		return errorf(ErrInvalid, "this program was built for fleetcore %s, but is linked with %s",
			C.FLEETCORE_VERSION, Version())
	}
	return nil
}

// Open starts an engine, which carries on with whatever its journal says was under way. The zero
// Config runs the scheduler and the deployment watcher in memory.
//
// Every callback's context has the values of ctx. Its end cancels only what a [Journal] does while
// the engine opens.
func Open(ctx context.Context, config Config) (*Engine, error) {
	if ctx.Err() != nil {
		return nil, interrupted(ctx, ctx.Err().Error())
	}
	if err := checkVersion(C.FLEETCORE_VERSION_NUMBER, uint32(C.fleetcore_version_number())); err != nil {
		return nil, err
	}
	e := &Engine{opened: make(chan struct{}), closed: make(chan struct{})}
	err := native(func(f *frame) status { return e.open(ctx, f, config) })
	if err != nil {
		e.gate.close()
		e.closing.Do(func() { close(e.closed) })
	}
	close(e.opened)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, interrupted(ctx, err.Error())
	case err != nil:
		return nil, err
	}
	if panicked := e.callbackPanic.Load(); panicked != nil {
		_ = e.Close() // It reports the same panic.
		return nil, panicked
	}
	return e, nil
}

func (f *frame) configuration(config Config) *C.char {
	if config.CredentialProvider != nil && reflect.ValueOf(config.EC2.Credentials).IsZero() {
		config.EC2.Credentials.Callback = true
	}
	return f.json("configuration", config)
}

func (e *Engine) open(ctx context.Context, f *frame, config Config) status {
	document, opened, id := f.configuration(config), new(*C.fleetcore_engine), new(*C.char)
	if config.Import == nil {
		f.check(C.fleetcore_engine_open(document, e.ports(ctx, f, config), opened, f.err))
	} else {
		state := f.text("Import", string(config.Import))
		f.check(C.fleetcore_engine_import(document, e.ports(ctx, f, config), state, opened, f.err))
	}
	e.native = *opened
	outcome := C.fleetcore_engine_fleet_id(e.native, id, f.err)
	e.fleetID = C.GoString(*id)
	return outcome
}

// Close is [Engine.Shutdown] with a limit of ten seconds.
func (e *Engine) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return e.Shutdown(ctx)
}

// Shutdown refuses further calls, wakes waiting ones, cancels callbacks, joins the engine's threads
// and frees it. Workloads keep running. It may race any call, and may be repeated. Once it has
// succeeded, no callback runs.
//
// If ctx ends first, the error names the callbacks that have not returned. The shutdown goes on,
// and frees the engine when they do return.
//
// If a Detach method or the log handler ever panicked, the engine is freed all the same, and the
// error is [ErrPanic].
func (e *Engine) Shutdown(ctx context.Context) error {
	if e.callbackThreads.hasThisThread() {
		return errorf(ErrReentrant, "a callback may not shut the engine down")
	}
	e.closing.Do(func() { go e.finish() })
	select {
	case <-e.closed:
	case <-ctx.Done():
		err := e.do(context.Background(), func(f *frame) status {
			return C.fleetcore_engine_shutdown(f.engine, 1, f.err)
		})
		if errors.Is(err, ErrTimedOut) {
			// That call only asks who is late, so its millisecond is not how long the caller waited.
			_, late, _ := strings.Cut(err.Error(), "waiting for ")
			return interrupted(ctx, ctx.Err().Error()+": shutdown is still waiting for "+late)
		}
		<-e.closed
	}
	return e.closeErr
}

// finish runs once, and is the only one to free the engine.
func (e *Engine) finish() {
	defer close(e.closed)
	e.closeErr = native(func(f *frame) status { return C.fleetcore_engine_shutdown(e.native, 0, f.err) })
	e.final.Store(&finalState{e.Now(), e.Metrics(), e.Leadership()})
	e.gate.close()
	C.fleetcore_engine_free(e.native)
	if panicked := e.callbackPanic.Load(); panicked != nil && e.closeErr == nil {
		e.closeErr = panicked
	}
}

// FleetID gives the id with which providers mark what belongs to this fleet.
func (e *Engine) FleetID() string { return e.fleetID }

// Now gives the time on the engine's clock, which stands still once the engine is closed.
func (e *Engine) Now() time.Time {
	now := new(C.uint64_t)
	err := e.do(context.Background(), func(f *frame) status { return C.fleetcore_engine_now(f.engine, now, f.err) })
	if final := e.final.Load(); err != nil && final != nil {
		return final.now
	}
	return time.Unix(0, int64(*now)).UTC()
}

// Advance moves the clock of an engine with [Config.ManualClock], in whole milliseconds, running
// timers and callbacks on this goroutine until all is quiet. Commands alone call no broker or
// runner: advance by 0 for that.
func (e *Engine) Advance(duration time.Duration) error {
	return e.do(context.Background(), func(f *frame) status {
		return C.fleetcore_engine_advance(f.engine, f.milliseconds("duration", duration), f.err)
	})
}

func (f *frame) milliseconds(name string, duration time.Duration) C.uint64_t {
	if duration < 0 {
		f.refuse(name, errors.New("it may not be negative"))
	}
	return C.uint64_t(wire.Milliseconds(duration))
}

// Export gives the whole state as JSON, for [Config.Import]. It holds jobs' environments and
// machines' passwords, so keep it private. Other calls go on while it is written.
func (e *Engine) Export(ctx context.Context) (state []byte, err error) {
	err = e.do(ctx, func(f *frame) status {
		f.check(C.fleetcore_engine_export(f.engine, f.wait, f.result, f.err))
		state = []byte(C.GoString((*f.result).text))
		return C.FLEETCORE_STATUS_OK
	})
	return state, err
}

// SetWorkers changes how many callbacks run at once, up to 100. Running ones finish and queued ones
// stay.
func (e *Engine) SetWorkers(ctx context.Context, workers int) error {
	return e.do(ctx, func(f *frame) status {
		return C.fleetcore_engine_set_workers(f.engine, C.size_t(f.count("workers", workers)), f.wait, nil, f.err)
	})
}

// Resume starts every component again that an error has stopped under [OnErrorStop]. Each goes on from
// where it was, and repeats the call that failed.
func (e *Engine) Resume(ctx context.Context) error {
	return e.do(ctx, func(f *frame) status {
		return C.fleetcore_engine_resume(f.engine, f.wait, nil, f.err)
	})
}

// NextTimer says how far the manual clock has to advance until something is due: zero while a callback
// waits to be run. It is not ok if nothing is timed.
func (e *Engine) NextTimer() (dueIn time.Duration, ok bool, err error) {
	due := new(C.int64_t)
	err = e.do(context.Background(), func(f *frame) status { return C.fleetcore_engine_next_timer(f.engine, due, f.err) })
	if err != nil || *due < 0 {
		return 0, false, err
	}
	return time.Duration(min(int64(*due), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond, true, nil
}
