package fleetcore

// #include <stdlib.h>
// #include <fleetcore.h>
import "C"

import (
	"context"
	"errors"
	"unsafe"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// The one path into the library. To add a command or query, hand request a closure that makes the C
// call with the arguments that a frame gives, and name the Go type of the answer's JSON.

type status = C.fleetcore_status

// A frame holds the arguments and outputs of one or more C calls. Arguments are copied to C memory,
// so the library never sees a Go pointer that it could keep.
type frame struct {
	engine   *C.fleetcore_engine
	wait     *C.fleetcore_wait
	result   **C.fleetcore_result
	err      **C.fleetcore_error
	cleanups []func()
	unsent   map[int]error // The items of a bulk call that C cannot be given, by position.
}

// An abort is the panic with which a frame abandons a call whose argument cannot be passed.
type abort struct{ err error }

// native runs body with a frame, which is valid until it returns.
func native(body func(*frame) status) (err error) {
	f := &frame{result: new(*C.fleetcore_result), err: new(*C.fleetcore_error)}
	defer func() {
		C.fleetcore_result_free(*f.result)
		for _, cleanup := range f.cleanups {
			cleanup()
		}
		if cause := recover(); cause != nil {
			aborted, ok := cause.(abort)
			if !ok {
				panic(cause)
			}
			err = aborted.err
		}
	}()
	f.check(body(f))
	return nil
}

// check abandons the frame unless a C call succeeded.
func (f *frame) check(outcome status) {
	if outcome != C.FLEETCORE_STATUS_OK {
		panic(abort{takeError(*f.err)})
	}
}

// refuse abandons the frame if the named argument is wrong.
func (f *frame) refuse(name string, err error) {
	if err != nil {
		panic(abort{errorf(ErrInvalid, "%s: %v", name, err)})
	}
}

func (f *frame) onExit(cleanup func()) { f.cleanups = append(f.cleanups, cleanup) }

// array gives count zeroed items in C memory, and the first of them, which is nil if there is none.
func array[T any](f *frame, count int) ([]T, *T) {
	if count == 0 {
		return nil, nil
	}
	var item T
	size := uintptr(count) * unsafe.Sizeof(item)
	memory := C.malloc(C.size_t(size))
	f.onExit(func() { C.free(memory) })
	clear(unsafe.Slice((*byte)(memory), size))
	return unsafe.Slice((*T)(memory), count), (*T)(memory)
}

// sized gives one zeroed struct in C memory, with its leading size set.
func sized[T any](f *frame) *T {
	_, first := array[T](f, 1)
	*(*C.size_t)(unsafe.Pointer(first)) = C.size_t(unsafe.Sizeof(*first))
	return first
}

// documents gives an array of the library's input structs, each with its item in the json member.
func documents[N, T any](f *frame, name string, items ...T) *N {
	return documentsOf[N](f, items, func(_ int, item T) *C.char { return f.json(name, item) })
}

func documentsOf[N, T any](f *frame, items []T, write func(int, T) *C.char) *N {
	type leading struct {
		size C.size_t
		json *C.char
	}
	structs, first := array[N](f, len(items))
	for i, item := range items {
		*(*leading)(unsafe.Pointer(&structs[i])) = leading{C.size_t(unsafe.Sizeof(*first)), write(i, item)}
	}
	return first
}

func (f *frame) copy(text string) *C.char {
	copied := C.CString(text)
	f.onExit(func() { C.free(unsafe.Pointer(copied)) })
	return copied
}

func (f *frame) text(name, text string) *C.char {
	f.refuse(name, wire.CheckText(text))
	return f.copy(text)
}

// optional gives NULL for empty text.
func (f *frame) optional(name, text string) *C.char {
	if text == "" {
		return nil
	}
	return f.text(name, text)
}

func (f *frame) texts(name string, texts []string) **C.char {
	items, first := array[*C.char](f, len(texts))
	for i, text := range texts {
		items[i] = f.text(name, text)
	}
	return first
}

func (f *frame) pairs(name string, entries map[string]string) *C.fleetcore_pair {
	pairs, first := array[C.fleetcore_pair](f, len(entries))
	for key, value := range entries {
		pairs[0].key, pairs[0].value = f.text(name, key), f.text(name, value)
		pairs = pairs[1:]
	}
	return first
}

func (f *frame) json(name string, value any) *C.char {
	text, err := wire.Marshal(value)
	f.refuse(name, err)
	return f.copy(string(text))
}

func (f *frame) count(name string, count int) C.uint32_t {
	if count < 0 || int64(count) > 1<<32-1 {
		f.refuse(name, errors.New("it is negative or too large"))
	}
	return C.uint32_t(count)
}

func size[T any](items []T) C.size_t { return C.size_t(len(items)) }

// decode reads the JSON that one of the library's *_json calls gives.
func (f *frame) decode(target any, get func(**C.char) status) status {
	text := new(*C.char)
	f.check(get(text))
	if err := unmarshal(C.GoString(*text), target); err != nil {
		panic(abort{err})
	}
	return C.FLEETCORE_STATUS_OK
}

func unmarshal(text string, target any) error {
	if err := wire.Unmarshal(text, target); err != nil {
		return errorf(ErrPanic, "cannot read the library's answer: %v", err)
	}
	return nil
}

// answer reads the result of the frame's request.
func (f *frame) answer(target any) status {
	return f.decode(target, func(text **C.char) status { return C.fleetcore_result_json(*f.result, text, f.err) })
}

// nativeWithContext runs body with a frame whose wait ends with ctx.
func nativeWithContext(ctx context.Context, body func(*frame) status) error {
	if ctx.Err() != nil {
		return interrupted(ctx, ctx.Err().Error())
	}
	err := native(func(f *frame) status {
		if ctx.Done() != nil {
			f.cancelWith(ctx)
		}
		return body(f)
	})
	if errors.Is(err, ErrCancelled) && ctx.Err() != nil {
		return interrupted(ctx, ctx.Err().Error())
	}
	return err
}

func (f *frame) cancelWith(ctx context.Context) {
	cancel, fired := new(*C.fleetcore_cancel), make(chan struct{})
	f.check(C.fleetcore_cancel_new(cancel, f.err))
	stop := context.AfterFunc(ctx, func() {
		C.fleetcore_cancel_fire(*cancel, nil)
		close(fired)
	})
	f.onExit(func() {
		if !stop() {
			<-fired
		}
		C.fleetcore_cancel_free(*cancel)
	})
	f.wait = sized[C.fleetcore_wait](f)
	f.wait.cancel = *cancel
}

// interrupted is the error of a call whose context has ended.
func interrupted(ctx context.Context, message string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return &Error{Kind: ErrTimedOut, Message: message, cause: ctx.Err()}
	}
	return &Error{Kind: ErrCancelled, Message: message, cause: ctx.Err()}
}

// do runs body with a frame that has the engine. It stays on the caller's thread, by which the
// library knows a callback.
func (e *Engine) do(ctx context.Context, body func(*frame) status) error {
	if !e.gate.enter() {
		return errorf(ErrShutDown, "%v", ErrShutDown)
	}
	defer e.gate.leave()
	return nativeWithContext(ctx, func(f *frame) status {
		f.engine = e.native
		outcome := body(f)
		f.markIfStale(ctx)
		return outcome
	})
}

// request makes a command or query, and reads its answer as a T.
func request[T any](ctx context.Context, e *Engine, send func(*frame) status) (T, error) {
	var answer T
	err := e.do(ctx, func(f *frame) status {
		f.check(send(f))
		return f.answer(&answer)
	})
	return answer, err
}

// requestWithoutEngine is like request, for a call that needs no engine.
func requestWithoutEngine[T any](send func(*frame) status) (T, error) {
	var answer T
	err := native(func(f *frame) status {
		f.check(send(f))
		return f.answer(&answer)
	})
	return answer, err
}
