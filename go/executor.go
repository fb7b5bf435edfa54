package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"sync"
	"unsafe"
)

// MaxMessageBytes is the most that a message of an [Executor] has. A server need read no more than that.
const MaxMessageBytes = 4 << 20

// Each exchange that waits takes a thread, and Go ends a process that has 10,000. See also mostRequests.
const mostHeldExchanges = 3000

// ExecutorSettings are the settings of an [Executor]. The zero value measures the machine, runs no
// containers, and trusts jobs with nothing.
type ExecutorSettings struct {
	_                  growing
	Environment        map[string]string // Variables that every task gets.
	InheritEnvironment []string          // The host's own variables that every task gets.
	KeepFailed         *int              // Directories of failed allocations, and of finished ones, that are kept; 5 of each.
	Trust              Trust             // What a task may reach of this host beyond its own directories.
	DockerSocket       string            // The socket of Docker or Podman. Without it, their tasks are refused.
	DockerInfraImage   string            // The image that holds the network of a group in bridge mode.
	// Profile is what the machine offers. Its address, capacity, cores and devices are measured where they are
	// zero. Drivers, if there are any, limit those that it runs.
	Profile Profile
}

// An Executor runs one machine's allocations for an engine elsewhere. The host carries each of its
// messages to [Machines.Exchange], and the answer back. Any goroutine may make any call. It must be closed.
type Executor struct {
	native  *C.fleetcore_executor // Used only inside the gate.
	gate    gate
	closing sync.Once
}

// OpenExecutor locks the folder data, which is created if it is missing, measures this machine, and adopts the
// tasks that an earlier executor left there. Without the library's feature local it is [ErrDisabled].
func OpenExecutor(data string, settings ExecutorSettings) (*Executor, error) {
	if err := checkVersion(C.FLEETCORE_VERSION_NUMBER, uint32(C.fleetcore_version_number())); err != nil {
		return nil, err
	}
	opened := new(*C.fleetcore_executor)
	err := native(func(f *frame) status {
		return C.fleetcore_executor_open(f.text("data", data), f.json("settings", settings), opened, f.err)
	})
	if err != nil {
		return nil, err
	}
	return &Executor{native: *opened}, nil
}

func (e *Executor) do(ctx context.Context, body func(*frame) status) error {
	if !e.gate.enter() {
		return errorf(ErrShutDown, "the executor is closed")
	}
	defer e.gate.leave()
	return nativeWithContext(ctx, body)
}

// Profile gives what the machine offers. Its messages register that, so you need not. After Close it is zero.
func (e *Executor) Profile() (profile Profile) {
	_ = e.do(context.Background(), func(f *frame) status {
		f.check(C.fleetcore_executor_profile(e.native, f.result, f.err))
		return f.answer(&profile)
	})
	return profile
}

// NextMessage waits until a message is due. Send each from a goroutine of its own, since an earlier one may still
// await its answer. Never repeat one: the executor does that itself. After Close it is [ErrShutDown].
func (e *Executor) NextMessage(ctx context.Context) (message []byte, err error) {
	err = e.do(ctx, func(f *frame) status {
		f.check(C.fleetcore_executor_next_message(e.native, f.wait, f.result, f.err))
		return f.answerBytes(&message)
	})
	return message, err
}

// Receive takes an answer, in any order. One of an older epoch, of another fleet or for another machine is
// [ErrConflict], and what is no answer [ErrInvalid]. Neither changes anything.
func (e *Executor) Receive(answer []byte) error {
	return e.do(context.Background(), func(f *frame) status {
		return C.fleetcore_executor_receive(e.native, lend(answer), size(answer), f.err)
	})
}

// StopAll is for a machine that is given up. It stops every task, starts no more, and waits until they have ended.
func (e *Executor) StopAll(ctx context.Context) error {
	return e.do(ctx, func(f *frame) status { return C.fleetcore_executor_stop_all(e.native, f.wait, f.err) })
}

// Close wakes the waiting calls, unlocks the folder and frees the executor. Tasks keep running. It may race any
// call, may be repeated, and always returns nil.
func (e *Executor) Close() error {
	e.closing.Do(func() {
		C.fleetcore_executor_close(e.native, nil)
		e.gate.close()
		C.fleetcore_executor_free(e.native)
	})
	return nil
}

// Exchange takes a message from the [Executor] of a machine that you have authenticated, and answers it. That
// registers the machine, counts as its heartbeat and stores its reports. It needs [Config.Executors]. The answer waits
// for up to five seconds, until there is news, and may hold secrets. While 3,000 wait, further ones do not, and their
// executors ask four times a second.
func (m Machines) Exchange(ctx context.Context, id string, message []byte) (answer []byte, err error) {
	mayWait := m.engine.exchanges.Add(1) <= mostHeldExchanges
	defer m.engine.exchanges.Add(-1)
	err = m.engine.do(ctx, func(f *frame) status {
		wait := f.wait
		if !mayWait {
			wait = sized[C.fleetcore_wait](f)
			wait.nonblocking = true
		}
		f.check(C.fleetcore_machine_exchange(f.engine, f.text("machine", id), lend(message), size(message), wait, f.result, f.err))
		f.check(C.fleetcore_result_wait(*f.result, f.wait, f.err))
		return f.answerBytes(&answer)
	})
	return answer, err
}

// lend gives bytes to a call that does not keep them.
func lend(bytes []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(bytes)) }

// answerBytes copies the bytes of the frame's result.
func (f *frame) answerBytes(target *[]byte) status {
	*target = C.GoBytes(unsafe.Pointer((*f.result).bytes), C.int((*f.result).count))
	return C.FLEETCORE_STATUS_OK
}
