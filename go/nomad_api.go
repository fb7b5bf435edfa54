package fleetcore

/*
#include <fleetcore.h>

bool fleetcore_go_allows(uintptr_t, char *, char *, char *, char *);
void fleetcore_go_forget(uintptr_t);
*/
import "C"

import (
	"context"
	"errors"
	"io"
	"net/http"
	"runtime/cgo"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	longestBody = 8 << 20
	// Each request takes a thread while it is in the library, and Go ends a process that has 10,000.
	mostRequests = 6144
	// How long a client may take to send its body, or to take a part of the response.
	clientPatience = time.Minute
)

// An Action is what a request to a [NomadAPI] wants to do.
type Action string

const (
	// ActionConnect is to use the API at all. Every request asks this first, without a subject.
	ActionConnect Action = "connect"
	// ActionReadJob is to read a job with its environment, and its deployments, allocations and evaluations.
	ActionReadJob Action = "read-job"
	// ActionWriteJob is to submit, plan, revert, scale or stop a job, or steer its deployments. That lets the caller
	// run programs, which can read every variable of the namespace.
	ActionWriteJob Action = "write-job"
	// ActionDispatchJob is to dispatch a parameterized job, or launch a periodic one.
	ActionDispatchJob Action = "dispatch-job"
	// ActionOperateJob is to stop, restart or signal one of a job's allocations.
	ActionOperateJob Action = "operate-job"
	// ActionReadLogs is to read the output of a job's tasks.
	ActionReadLogs Action = "read-logs"
	// ActionReadMachine is to read a machine.
	ActionReadMachine Action = "read-machine"
	// ActionWriteMachine is to cordon or drain a machine.
	ActionWriteMachine Action = "write-machine"
	// ActionReadService is to read a service's instances.
	ActionReadService Action = "read-service"
	// ActionListVariable is to learn that a variable exists.
	ActionListVariable Action = "list-variable"
	// ActionReadVariable is to read a variable's values.
	ActionReadVariable Action = "read-variable"
	// ActionWriteVariable is to set or remove a variable.
	ActionWriteVariable Action = "write-variable"
)

// An Access is one question to an [Authorizer].
type Access struct {
	_         growing
	Token     string // The request's X-Nomad-Token, or its bearer token.
	Action    Action
	Namespace string // The subject's; empty for a machine.
	Subject   string // A job's or machine's id, a service's name or a variable's path.
}

// An Authorizer says who may do what: give either the tokens or Allows. The zero value refuses every request.
type Authorizer struct {
	_          growing
	ReadToken  string // It may change nothing, and sees neither logs nor variables' values.
	WriteToken string // It may do everything.
	// Allows runs on the request's goroutine, once for each item of a list. A panic refuses.
	Allows func(Access) bool
}

// A NomadAPI serves Nomad's HTTP API under /v1/, for the nomad command, Traefik and Nomad's client libraries. It
// must be closed, before or after its engine.
type NomadAPI struct {
	native   *C.fleetcore_nomad_api // Used only inside the gate.
	gate     gate
	requests atomic.Int32
	open     context.Context
	end      context.CancelFunc
	closing  sync.Once
}

// NomadAPI makes the handler. Without the library's feature nomad-api it is [ErrDisabled].
func (e *Engine) NomadAPI(authorizer Authorizer) (*NomadAPI, error) {
	made := new(*C.fleetcore_nomad_api)
	err := e.do(context.Background(), func(f *frame) status {
		table := sized[C.fleetcore_authorizer](f)
		table.read_token, table.write_token = f.text("ReadToken", authorizer.ReadToken), f.text("WriteToken", authorizer.WriteToken)
		if authorizer.Allows != nil {
			table.allows, table.destroy = function(C.fleetcore_go_allows), function(C.fleetcore_go_forget)
			table.context = C.uintptr_t(cgo.NewHandle(authorizer.Allows))
		}
		return C.fleetcore_nomad_api_new(f.engine, table, made, f.err)
	})
	if err != nil {
		return nil, err
	}
	api := &NomadAPI{native: *made}
	api.open, api.end = context.WithCancel(context.Background())
	return api, nil
}

//export fleetcore_go_allows
func fleetcore_go_allows(handle C.uintptr_t, token, action, namespace, subject *C.char) (allowed C.bool) {
	defer func() { _ = recover() }()
	return C.bool(cgo.Handle(handle).Value().(func(Access) bool)(Access{
		Token: C.GoString(token), Action: Action(C.GoString(action)), Namespace: C.GoString(namespace), Subject: C.GoString(subject),
	}))
}

//export fleetcore_go_forget
func fleetcore_go_forget(handle C.uintptr_t) { cgo.Handle(handle).Delete() }

// ServeHTTP answers one request. It sets the connection's deadlines itself, since a blocking query or a stream
// outlasts a server's usual time-outs.
func (a *NomadAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A writer that has no deadlines, such as a test's, can do without.
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(clientPatience))
	var body []byte
	if r.ContentLength != 0 && a.admits(r) {
		var err error
		if body, err = io.ReadAll(io.LimitReader(r.Body, longestBody+1)); err != nil {
			http.Error(w, "cannot read the body: "+err.Error(), http.StatusBadRequest)
			return
		}
	} else if r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
		http.Error(w, "Permission denied", http.StatusForbidden)
		return
	}
	if len(body) <= longestBody {
		_ = connection.SetReadDeadline(time.Time{})
	}
	_ = connection.SetWriteDeadline(time.Time{})

	defer a.requests.Add(-1)
	if a.requests.Add(1) > mostRequests {
		http.Error(w, "too many requests are open", http.StatusTooManyRequests)
		return
	}
	begun := false
	err := a.exchange(r, r.Method, r.URL.RequestURI(), body, func(f *frame, response *C.fleetcore_http_response) {
		begun = true
		f.send(w, response)
	})
	switch {
	case err != nil && !begun:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case err != nil && r.Context().Err() == nil:
		// The client must not take what it has for the whole body.
		panic(http.ErrAbortHandler)
	}
}

// admits says whether the client may use the API at all, so that nobody else has a body held in memory.
func (a *NomadAPI) admits(r *http.Request) bool {
	refused := false
	// If this fails, so does the request itself, and says why.
	_ = a.exchange(r, http.MethodGet, "/v1/status/leader", nil, func(_ *frame, response *C.fleetcore_http_response) {
		refused = response.status == http.StatusForbidden
	})
	return !refused
}

// exchange has the library answer a request with the token of r.
func (a *NomadAPI) exchange(r *http.Request, method, target string, body []byte, use func(*frame, *C.fleetcore_http_response)) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(a.open, cancel)()
	return nativeWithContext(ctx, func(f *frame) status {
		request, response := f.httpRequest(r.Header, body), new(*C.fleetcore_http_response)
		request.method, request.target = f.copy(sanitize(method)), f.copy(sanitize(target))
		// The response needs no gate, so a client that reads slowly does not hold Close up.
		if !a.gate.enter() {
			panic(abort{errorf(ErrShutDown, "the API is closed")})
		}
		outcome := C.fleetcore_nomad_api_handle(a.native, request, f.wait.cancel, response, f.err)
		a.gate.leave()
		f.check(outcome)
		defer C.fleetcore_http_response_free(*response)
		use(f, *response)
		return outcome
	})
}

func (f *frame) httpRequest(header http.Header, body []byte) *C.fleetcore_http_request {
	request, headers := sized[C.fleetcore_http_request](f), map[string]string{}
	for _, name := range []string{"X-Nomad-Token", "Authorization"} {
		if value := header.Get(name); value != "" {
			headers[name] = sanitize(value)
		}
	}
	request.headers, request.header_count = f.pairs("headers", headers), C.size_t(len(headers))
	bytes, first := array[byte](f, len(body))
	request.body, request.body_length = (*C.uint8_t)(first), C.size_t(copy(bytes, body))
	return request
}

func (f *frame) send(w http.ResponseWriter, response *C.fleetcore_http_response) {
	for _, header := range unsafe.Slice(response.headers, response.header_count) {
		w.Header().Set(C.GoString(header.key), C.GoString(header.value))
	}
	w.WriteHeader(int(response.status))
	connection, part, length := http.NewResponseController(w), new(*C.uint8_t), new(C.size_t)
	for *part, *length = response.body, response.body_length; *part != nil; {
		var err error
		_ = connection.SetWriteDeadline(time.Now().Add(clientPatience))
		if *length > 0 {
			_, err = w.Write(C.GoBytes(unsafe.Pointer(*part), C.int(*length)))
		}
		if err == nil && response.streams {
			err = connection.Flush()
		}
		if err != nil && !errors.Is(err, http.ErrNotSupported) {
			panic(abort{err})
		}
		f.check(C.fleetcore_http_response_next(response, part, length, f.err))
	}
}

// Close ends the open requests and frees the API. It may race them, may be repeated, and always returns nil.
func (a *NomadAPI) Close() error {
	a.closing.Do(func() {
		a.end()
		a.gate.close()
		C.fleetcore_nomad_api_free(a.native)
	})
	return nil
}
