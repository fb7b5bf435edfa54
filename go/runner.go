package fleetcore

/*
#include <fleetcore.h>

uint32_t fleetcore_go_runner_start(uintptr_t, fleetcore_call *, fleetcore_assignment *);
uint32_t fleetcore_go_runner_stop(uintptr_t, fleetcore_call *, fleetcore_assignment *);
uint32_t fleetcore_go_runner_check(uintptr_t, fleetcore_call *, fleetcore_job *);
uint32_t fleetcore_go_runner_stop_stray(uintptr_t, fleetcore_call *, fleetcore_stray *);
uint32_t fleetcore_go_runner_logs(uintptr_t, fleetcore_call *, fleetcore_assignment *, fleetcore_log_request *);
uint32_t fleetcore_go_runner_signal(uintptr_t, fleetcore_call *, fleetcore_assignment *, char *, char *);
uint32_t fleetcore_go_runner_restart(uintptr_t, fleetcore_call *, fleetcore_assignment *, char *);
void fleetcore_go_runner_attach(uintptr_t, fleetcore_reporter *);
*/
import "C"

import (
	"context"
	"math"
	"time"
)

// A Runner starts and stops allocations, several at once but one call at a time for each. Both
// methods must be safe to repeat. After [ErrPending] the runner reports the status itself; any other
// error but [ErrRejected] has the call repeated with backoff. It may also be a [JobChecker],
// [RunnerAttacher], [LogReader], [TaskSignaler], [TaskRestarter], [StrayStopper] or [Detacher].
type Runner interface {
	// Start makes the allocation run, and is called again after an update in place, when one with a
	// service gets a verdict, when a value that was rendered for it has changed, and when its MayRestart
	// changes. Nil marks it running, and [ErrRejected] failed.
	Start(ctx context.Context, assignment Assignment) error
	// Stop makes the allocation stop; one that is unknown is stopped already. Nil marks it complete.
	// It is also called for one that was lost, or is reported as running after its end.
	Stop(ctx context.Context, assignment Assignment) error
}

// A JobChecker is a runner that cannot honour every job.
type JobChecker interface {
	// Check runs on the submitting goroutine. Any problem refuses the job.
	Check(ctx context.Context, job Job) []Problem
}

// A LogReader is a runner that keeps its tasks' output.
type LogReader interface {
	// Logs reads a task's output, also after its allocation has ended. It does not wait for more. The request
	// names a task of the group, and has a Limit above zero. The chunk's Ended is not read.
	Logs(ctx context.Context, assignment Assignment, request LogRequest) (LogChunk, error)
}

// A TaskSignaler is a runner that can signal its tasks.
type TaskSignaler interface {
	// Signal sends a signal, such as SIGHUP, to the task, or to every task that runs if that is empty.
	// It is not repeated.
	Signal(ctx context.Context, assignment Assignment, task, signal string) error
}

// A TaskRestarter is a runner that can restart its tasks.
type TaskRestarter interface {
	// Restart begins to restart the task, or every task that runs if that is empty, without using an
	// attempt of its restart policy. It is not repeated.
	Restart(ctx context.Context, assignment Assignment, task string) error
}

// A RunnerAttacher is a runner that has news of its own, such as checks and exits.
type RunnerAttacher interface {
	// Attach receives the way to report, whenever the engine begins to lead.
	Attach(Reporter)
}

// A Reporter takes a runner's news, in order. Any goroutine may call it. It does not wait for them
// to be stored, blocks while the engine's queue is full, and does nothing after shutdown.
type Reporter interface {
	sealed
	Report(reports ...Report) error
	// ReportAfter delivers the reports when delay has passed on the engine's clock.
	ReportAfter(delay time.Duration, reports ...Report) error
	// ReportMachines is for a runner that brings its own machines: these are all of them now. One that
	// it reported before, even to an earlier engine, and now leaves out is removed. They need no heartbeats.
	ReportMachines(machines ...MachineReport) error
	// ReportTrouble publishes a notice about a failure outside any call, such as a broken connection.
	ReportTrouble(cause string) error
	// ReportStrays gives all that the runner has of this fleet and has had no call about since it was
	// attached. It may include allocations that the store knows: the engine tells which are strays, and
	// calls the [StrayStopper] when one is to go. Each report replaces the last.
	ReportStrays(found ...Stray) error
	// ReportFailure says that the runner can no longer follow its allocations. This fails the engine,
	// which would otherwise act on stale reports.
	ReportFailure(cause string) error
	// Render renders a task's templates, and has the runner's Start called when something that they read
	// changes or appears. It blocks for up to [Config.CallTimeout], or until the engine ends or ceases to lead.
	// [ErrInvalid] means that a template is at fault, and should fail the task. After any other error, ask
	// again later.
	Render(id AllocationID, request RenderRequest) (Rendering, error)
	// FleetID is the id with which to mark what belongs to this fleet.
	FleetID() string
	// IsLeading says whether the engine still has the lead under which it last attached the runner.
	// Ask before changing anything outside a call, in Detach too. It never blocks.
	IsLeading() bool
	// HasEnded says whether the fleet has had the allocation and it has ended, even if its record is
	// gone. Nothing should run for it then. It is a query, which times out after a second. A store that
	// was imported, or began empty under a given id or seed, says no until it is declared complete.
	HasEnded(id AllocationID) (bool, error)
}

// A MachineReport is one of a runner's own machines.
type MachineReport struct {
	_       growing
	Machine string
	Profile Profile
	Closed  bool // It takes no new allocations. This is apart from the host's own cordon.
	Down    bool // Its allocations are lost, unless most machines are down, late or left out at once.
	Late    bool // It has stopped answering, and will be reported down if that lasts.
}

func (f *frame) runner(runner Runner) *C.fleetcore_runner {
	if runner == nil {
		return nil
	}
	table := sized[C.fleetcore_runner](f)
	table.start = function(C.fleetcore_go_runner_start)
	table.stop = function(C.fleetcore_go_runner_stop)
	table.check = optionalCallback[JobChecker](runner, C.fleetcore_go_runner_check)
	table.attach = optionalCallback[RunnerAttacher](runner, C.fleetcore_go_runner_attach)
	table.stop_stray = optionalCallback[StrayStopper](runner, C.fleetcore_go_runner_stop_stray)
	table.logs = optionalCallback[LogReader](runner, C.fleetcore_go_runner_logs)
	table.signal = optionalCallback[TaskSignaler](runner, C.fleetcore_go_runner_signal)
	table.restart = optionalCallback[TaskRestarter](runner, C.fleetcore_go_runner_restart)
	return table
}

//export fleetcore_go_runner_start
func fleetcore_go_runner_start(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_assignment) C.uint32_t {
	return serve(handle, native, func(c *call) error { return c.host.(Runner).Start(c.ctx, argument[Assignment](c)) })
}

//export fleetcore_go_runner_stop
func fleetcore_go_runner_stop(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_assignment) C.uint32_t {
	return serve(handle, native, func(c *call) error { return c.host.(Runner).Stop(c.ctx, argument[Assignment](c)) })
}

//export fleetcore_go_runner_stop_stray
func fleetcore_go_runner_stop_stray(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_stray) C.uint32_t {
	return serve(handle, native, func(c *call) error { return c.host.(StrayStopper).StopStray(c.ctx, argument[Stray](c)) })
}

var logStreamWords = map[C.uint32_t]LogStream{
	C.FLEETCORE_LOG_STREAM_STDOUT: LogStreamStdout, C.FLEETCORE_LOG_STREAM_STDERR: LogStreamStderr,
}

//export fleetcore_go_runner_logs
func fleetcore_go_runner_logs(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_assignment, it *C.fleetcore_log_request) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		chunk, err := c.host.(LogReader).Logs(c.ctx, argument[Assignment](c), LogRequest{
			Task:   C.GoString(it.task),
			Stream: logStreamWords[it.stream],
			Cursor: C.GoString(it.cursor),
			Tail:   ptrIf(bool(it.has_tail), int64(min(it.tail, math.MaxInt64))),
			Limit:  int(it.limit),
		})
		if err == nil {
			data, first := array[byte](c.frame, len(chunk.Data))
			copy(data, chunk.Data)
			c.check(C.fleetcore_call_add_log_chunk(c.native, (*C.uint8_t)(first), size(data), c.text("Cursor", chunk.Cursor), c.err))
		}
		return err
	})
}

//export fleetcore_go_runner_signal
func fleetcore_go_runner_signal(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_assignment, task, signal *C.char) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		return c.host.(TaskSignaler).Signal(c.ctx, argument[Assignment](c), C.GoString(task), C.GoString(signal))
	})
}

//export fleetcore_go_runner_restart
func fleetcore_go_runner_restart(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_assignment, task *C.char) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		return c.host.(TaskRestarter).Restart(c.ctx, argument[Assignment](c), C.GoString(task))
	})
}

//export fleetcore_go_runner_check
func fleetcore_go_runner_check(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_job) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		return addAll(c.host.(JobChecker).Check(c.ctx, argument[Job](c)), nil, c.addProblem)
	})
}

func (c *call) addProblem(problem Problem) {
	c.check(C.fleetcore_call_add_problem(c.native, c.copy(sanitize(problem.Path)), c.copy(sanitize(problem.Message)), c.err))
}

//export fleetcore_go_runner_attach
func fleetcore_go_runner_attach(handle C.uintptr_t, native *C.fleetcore_reporter) {
	p := portOf(handle)
	var id *C.char
	C.fleetcore_reporter_fleet_id(native, &id, nil) // It fails only for a null argument.
	p.notify("the runner's Attach", func() { p.host.(RunnerAttacher).Attach(reporter{p, native, C.GoString(id)}) })
}

type reporter struct {
	port    *port
	native  *C.fleetcore_reporter
	fleetID string
}

func (reporter) sealed() {}

func (r reporter) FleetID() string { return r.fleetID }

func (r reporter) IsLeading() bool {
	var leading C.bool
	// It fails only for a null argument.
	_ = r.port.send(func(*frame) status { return C.fleetcore_reporter_is_leading(r.native, &leading, nil) })
	return bool(leading)
}

func (r reporter) HasEnded(id AllocationID) (bool, error) {
	if !r.port.gate.enter() {
		return false, errorf(ErrShutDown, "the engine has shut down")
	}
	defer r.port.gate.leave()
	var ended C.bool
	err := native(func(f *frame) status {
		return C.fleetcore_reporter_has_ended(r.native, C.uint64_t(id), &ended, f.err)
	})
	return bool(ended), err
}

func (r reporter) Render(id AllocationID, request RenderRequest) (Rendering, error) {
	if !r.port.gate.enter() {
		return Rendering{}, errorf(ErrShutDown, "the engine has shut down")
	}
	defer r.port.gate.leave()
	return requestWithoutEngine[Rendering](func(f *frame) status {
		return C.fleetcore_reporter_render(r.native, C.uint64_t(id),
			documents[C.fleetcore_render_request](f, "request", request), f.result, f.err)
	})
}

func (r reporter) Report(reports ...Report) error { return r.ReportAfter(0, reports...) }

func (r reporter) ReportAfter(delay time.Duration, reports ...Report) error {
	return r.port.send(func(f *frame) status {
		return C.fleetcore_reporter_report(r.native, f.reports(reports),
			size(reports), f.milliseconds("delay", delay), f.err)
	})
}

func (r reporter) ReportMachines(machines ...MachineReport) error {
	return r.port.send(func(f *frame) status {
		items, first := array[C.fleetcore_machine_report](f, len(machines))
		for i, machine := range machines {
			items[i] = C.fleetcore_machine_report{
				size:    C.sizeof_fleetcore_machine_report,
				machine: f.text("machine", machine.Machine),
				profile: documents[C.fleetcore_profile](f, "profile", machine.Profile),
				closed:  C.bool(machine.Closed),
				down:    C.bool(machine.Down),
			}
			if machine.Late {
				items[i].late = 1
			}
		}
		return C.fleetcore_reporter_report_machines(r.native, first, size(items), f.err)
	})
}

func (r reporter) ReportTrouble(cause string) error {
	return r.port.send(func(f *frame) status {
		return C.fleetcore_reporter_report_trouble(r.native, f.text("cause", sanitize(cause)), f.err)
	})
}

func (r reporter) ReportFailure(cause string) error {
	return r.port.send(func(f *frame) status {
		return C.fleetcore_reporter_report_failure(r.native, f.text("cause", sanitize(cause)), f.err)
	})
}
