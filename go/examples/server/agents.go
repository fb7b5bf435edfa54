package main

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

const (
	longestToken = 4 << 10
	// An exchange takes a thread while it waits. Go ends a process that has 10,000, and Nomad's API may take 6,144.
	mostExchanges    = 3072
	mostForOneAgent  = 32
	transferPatience = time.Minute
)

// A refusal is an error with its HTTP status.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

// agents serves the two routes under /agent/. A request gives its machine's name and password by basic authentication.
type agents struct {
	members
	mutex sync.Mutex
	open  map[string]int // How many exchanges each machine has open.
	total int
}

func (a *agents) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	connection, deadline := http.NewResponseController(w), time.Now().Add(transferPatience)
	_ = errors.Join(connection.SetReadDeadline(deadline), connection.SetWriteDeadline(deadline))
	if answer, err := a.answer(w, r); err != nil {
		http.Error(w, err.Error(), statusOf(err))
	} else {
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(answer)
	}
}

func (a *agents) answer(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	user, password, _ := r.BasicAuth()
	name, _ := url.QueryUnescape(user)
	switch r.Method + " " + r.URL.Path {
	case "POST /agent/join":
		token, err := io.ReadAll(http.MaxBytesReader(w, r.Body, longestToken))
		if err != nil {
			return nil, err
		}
		return nil, a.join(r.Context(), name, password, strings.TrimSpace(string(token)))
	case "POST /agent/exchange":
		if err := a.authenticate(r.Context(), name, password); err != nil {
			return nil, err
		}
		defer a.count(name, -1)
		if !a.count(name, +1) {
			return nil, refusal{http.StatusTooManyRequests, "too many exchanges are open"}
		}
		message, err := io.ReadAll(http.MaxBytesReader(w, r.Body, fleetcore.MaxMessageBytes))
		if err != nil {
			return nil, err
		}
		// The library confines the message and its answer to this machine's work.
		return a.engine.Machines().Exchange(r.Context(), name, message)
	}
	return nil, refusal{http.StatusNotFound, "there is no such route"}
}

// count says whether the open exchanges are within their limits.
func (a *agents) count(name string, change int) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.total += change
	if a.open[name] += change; a.open[name] == 0 {
		delete(a.open, name)
	}
	return a.open[name] <= mostForOneAgent && a.total <= mostExchanges
}

func statusOf(err error) int {
	var refused refusal
	switch {
	case errors.As(err, &refused):
		return refused.status
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, fleetcore.ErrInvalid), errors.Is(err, fleetcore.ErrLimit):
		return http.StatusBadRequest
	case errors.Is(err, fleetcore.ErrConflict):
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}
