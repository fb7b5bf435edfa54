package fleetcore

/*
#include <fleetcore.h>

// Each port's file declares the functions that it exports, to take their addresses. An array that
// is read from the call's JSON is declared as an integer: an empty one's pointer is no address.
void fleetcore_go_destroy(uintptr_t);
void fleetcore_go_detach(uintptr_t);
void fleetcore_go_wake(uintptr_t);
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"runtime/cgo"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// What a callback's error can match, as that of fmt.Errorf("%w: no m5.large", ErrShortage) does. An
// error that matches none says that the call had no effect and may work later.
var (
	// ErrPending is no failure: the work is under way, holds no worker, and will be reported through
	// the [Reporter] or [Completer]. It is for a runner, and for a broker's Start.
	ErrPending = errors.New("pending")
	// ErrRejected says that repeating cannot help until the request changes.
	ErrRejected = errors.New("rejected")
	// ErrOutcomeUnknown says that the call may have had its effect. A panic, a context's error and
	// an error whose Timeout method is true count as this.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrZoneIndependent says that a launch may work later, and that the zone makes no difference.
	ErrZoneIndependent = errors.New("failed in any zone")
	// ErrShortage says that the zone has run out of this instance type.
	ErrShortage = errors.New("shortage")
	// ErrThrottled says that the provider wants fewer calls. No retry is spent.
	ErrThrottled = errors.New("throttled")
	// ErrInvalidCredential suspends calls to the broker until [Provisioner.Resume].
	ErrInvalidCredential = errors.New("invalid credential")
	// ErrFenced says that a newer epoch has claimed the journal.
	ErrFenced = errors.New("fenced")
)

// Doubt comes first, so that it wins in an error that matches several.
var outcomes = []struct {
	err     error
	outcome C.uint32_t
}{
	{ErrOutcomeUnknown, C.FLEETCORE_OUTCOME_UNKNOWN},
	{ErrPending, C.FLEETCORE_OUTCOME_PENDING},
	{ErrRejected, C.FLEETCORE_OUTCOME_REJECTED},
	{ErrZoneIndependent, C.FLEETCORE_OUTCOME_ZONE_INDEPENDENT},
	{ErrShortage, C.FLEETCORE_OUTCOME_SHORTAGE},
	{ErrThrottled, C.FLEETCORE_OUTCOME_THROTTLED},
	{ErrInvalidCredential, C.FLEETCORE_OUTCOME_INVALID_CREDENTIAL},
	{ErrFenced, C.FLEETCORE_OUTCOME_FENCED},
	{context.Canceled, C.FLEETCORE_OUTCOME_UNKNOWN},
}

func outcomeOf(err error) C.uint32_t {
	if err == nil {
		return C.FLEETCORE_OUTCOME_DONE
	}
	for _, known := range outcomes {
		if errors.Is(err, known.err) {
			return known.outcome
		}
	}
	var timeout interface{ Timeout() bool }
	if errors.As(err, &timeout) && timeout.Timeout() {
		return C.FLEETCORE_OUTCOME_UNKNOWN
	}
	return C.FLEETCORE_OUTCOME_FAILED
}

// sanitize mends a message that must get through, whatever bytes it has.
func sanitize(message string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(message, "\x00", "\uFFFD"), "\uFFFD")
}

// A Detacher is a [Broker], [Runner] or [Cluster] that wants to know when the engine has shut down
// or no longer leads. It is attached again if the engine leads again.
type Detacher interface {
	// Detach ends the port's goroutines, and leaves its instances and workloads running.
	Detach()
}

// A port is what a callback table's context stands for.
type port struct {
	engine      *Engine
	config      *Config
	host        any             // The host's broker, runner, cluster, analyzer, vault or journal.
	ctx         context.Context // Open's.
	barsReentry bool            // Whether its callbacks may not call the engine.
	gate        gate            // Guards the table's reporter or completer.
}

// A function is a C function pointer, as cgo has it.
type function = *[0]byte

// ports makes the callback tables. It comes last among the arguments of the opening, and makes the
// handles last, because only the library's call of destroy deletes them.
func (e *Engine) ports(ctx context.Context, f *frame, config Config) *C.fleetcore_ports {
	ports := sized[C.fleetcore_ports](f)
	ports.broker, ports.runner = f.broker(config.Broker), f.runner(config.Runner)
	ports.journal, ports.catalog, ports.logger = f.journal(config.Journal), f.catalog(config), f.logger(config.Logger)
	ports.credentials = f.credentialProvider(config.CredentialProvider)
	ports.cluster = f.cluster(config.Cluster)
	ports.analyzer, ports.vault = f.analyzer(config.Analyzer), f.vault(config.Vault)
	config.Import = nil
	adopt := func(host any) (C.uintptr_t, function) {
		handle := cgo.NewHandle(&port{engine: e, config: &config, host: host, ctx: ctx})
		return C.uintptr_t(handle), function(C.fleetcore_go_destroy)
	}
	if table := ports.broker; table != nil {
		table.context, table.destroy = adopt(config.Broker)
		table.detach = function(C.fleetcore_go_detach)
	}
	if table := ports.runner; table != nil {
		table.context, table.destroy = adopt(config.Runner)
		table.detach = function(C.fleetcore_go_detach)
	}
	if table := ports.cluster; table != nil {
		table.context, table.destroy = adopt(config.Cluster)
		table.detach = function(C.fleetcore_go_detach)
	}
	if table := ports.journal; table != nil {
		table.context, table.destroy = adopt(config.Journal)
		portOf(table.context).barsReentry = true
	}
	if table := ports.analyzer; table != nil {
		table.context, table.destroy = adopt(config.Analyzer)
	}
	if table := ports.vault; table != nil {
		table.context, table.destroy = adopt(config.Vault)
	}
	if table := ports.catalog; table != nil {
		table.context, table.destroy = adopt(nil)
	}
	if table := ports.credentials; table != nil {
		table.context, table.destroy = adopt(nil)
	}
	if table := ports.logger; table != nil {
		table.context, table.destroy = adopt(nil)
	}
	return ports
}

// optionalCallback gives an optional callback, if the host has the interface I.
func optionalCallback[I any](host any, callback unsafe.Pointer) function {
	if _, ok := host.(I); ok {
		return function(callback)
	}
	return nil
}

func portOf(handle C.uintptr_t) *port { return cgo.Handle(handle).Value().(*port) }

//export fleetcore_go_destroy
func fleetcore_go_destroy(handle C.uintptr_t) {
	portOf(handle).gate.close()
	cgo.Handle(handle).Delete()
}

//export fleetcore_go_detach
func fleetcore_go_detach(handle C.uintptr_t) {
	p := portOf(handle)
	if detacher, ok := p.host.(Detacher); ok {
		p.notify("Detach", detacher.Detach)
	}
}

// notify runs a callback that has no way to fail. Open or Shutdown reports its panic.
func (p *port) notify(name string, run func()) {
	defer p.engine.callbackThreads.enter()()
	defer func() {
		if cause := recover(); cause != nil {
			p.engine.callbackPanic.CompareAndSwap(nil, errorf(ErrPanic, "panic in %s: %v\n%s", name, cause, debug.Stack()))
		}
	}()
	run()
}

// send runs a call of the table's reporter or completer, which does nothing after shutdown.
func (p *port) send(body func(*frame) status) error {
	if !p.gate.enter() {
		return nil
	}
	defer p.gate.leave()
	return native(body)
}

// A call is one running callback.
type call struct {
	*frame
	*port
	ctx    context.Context
	native *C.fleetcore_call // Other goroutines use it only inside the gate.
	gate   gate
	epoch  uint64
}

type callKey struct{}

var (
	// The cancel function of each running callback. The library may wake one between the end of its
	// Go part and its return, when a cgo.Handle would be invalid.
	cancelFuncs sync.Map
	lastCall    atomic.Uintptr
)

//export fleetcore_go_wake
func fleetcore_go_wake(number C.uintptr_t) {
	if cancel, ok := cancelFuncs.Load(uintptr(number)); ok {
		cancel.(context.CancelFunc)()
	}
}

// serve is the body of every callback that has a call. Nothing that run does escapes it.
func serve(handle C.uintptr_t, nativeCall *C.fleetcore_call, run func(*call) error) (outcome C.uint32_t) {
	c := &call{port: portOf(handle), native: nativeCall}
	defer c.port.engine.callbackThreads.enter()()
	fail := func(message string) {
		_ = native(func(f *frame) status { // It fails only for text that is not sanitized.
			return C.fleetcore_call_set_message(nativeCall, f.copy(sanitize(message)), f.err)
		})
	}
	defer func() {
		c.gate.close()
		if cause := recover(); cause != nil {
			outcome = C.FLEETCORE_OUTCOME_UNKNOWN
			fail(fmt.Sprintf("panic: %v", cause))
			c.logPanic(cause)
		}
	}()
	var failure error
	if err := native(func(f *frame) status {
		c.frame = f
		c.begin()
		failure = run(c)
		return C.FLEETCORE_STATUS_OK
	}); err != nil {
		failure = fmt.Errorf("%w: a wrong answer: %v", ErrOutcomeUnknown, err)
	}
	if failure != nil {
		fail(failure.Error())
	}
	return outcomeOf(failure)
}

// begin makes the context, which ends with the frame.
func (c *call) begin() {
	timeout, epoch, number := new(C.uint64_t), new(C.uint64_t), lastCall.Add(1)
	c.check(C.fleetcore_call_timeout(c.native, timeout, c.err))
	c.check(C.fleetcore_call_epoch(c.native, epoch, c.err))
	c.epoch = uint64(*epoch)
	ctx := context.WithoutCancel(c.port.ctx)
	if c.barsReentry && !c.port.engine.hasOpened() {
		ctx = c.port.ctx
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, callKey{}, c))
	c.onExit(cancel)
	if limit := time.Duration(*timeout); limit > 0 && limit < 1<<63/1_000_000 && !c.config.ManualClock {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, limit*time.Millisecond)
		c.onExit(stop)
	}
	c.ctx = ctx
	cancelFuncs.Store(number, cancel)
	c.onExit(func() { cancelFuncs.Delete(number) })
	c.check(C.fleetcore_call_on_cancel(c.native, function(C.fleetcore_go_wake), C.uintptr_t(number), c.err))
}

// argument reads the call's arguments.
func argument[T any](c *call) (value T) {
	c.decode(&value, func(text **C.char) status { return C.fleetcore_call_json(c.native, text, c.err) })
	return value
}

// logPanic keeps the stack, which has no place in a record.
func (c *call) logPanic(cause any) {
	if logger := c.config.Logger; logger != nil {
		stack := string(debug.Stack())
		c.notify("the log handler", func() { logger.Error("a callback panicked", "panic", cause, "stack", stack) })
	}
}

func (e *Engine) hasOpened() bool {
	select {
	case <-e.opened:
		return true
	default:
		return false
	}
}

// EngineFrom gives the engine that calls a broker, runner, analyzer, vault or catalog with this context. A callback
// can start before [Open] has returned, and this waits for that. It is nil for a journal's context,
// and for one that is no callback's.
func EngineFrom(ctx context.Context) *Engine {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok || c.barsReentry {
		return nil
	}
	<-c.port.engine.opened
	return c.port.engine
}

// EpochFrom gives the journal epoch of the engine that calls with this context, with which a
// provider can refuse a deposed engine. It is zero for a journal's context and a [JobChecker]'s.
func EpochFrom(ctx context.Context) uint64 {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		return c.epoch
	}
	return 0
}

// SetStatus shows a message in the record of the machine that is being started. Only the goroutine
// of [Broker.Start] may call it, with that call's context.
func SetStatus(ctx context.Context, message string) error {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok || !c.gate.enter() {
		return errorf(ErrInvalid, "SetStatus needs the context of a running Broker.Start")
	}
	defer c.gate.leave()
	return native(func(f *frame) status {
		return C.fleetcore_call_set_status(c.native, f.text("message", message), f.err)
	})
}
