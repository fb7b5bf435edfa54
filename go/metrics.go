package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"time"
)

// Metrics say how an engine is doing. Counters start from zero when it opens.
type Metrics struct {
	_               growing
	QueueDepth      uint64                      // Commands and queries that wait for the control loop.
	QueueCapacity   uint64                      // How many may wait.
	Workers         uint64                      // The size of the worker pool.
	CallsRunning    uint64                      // Callbacks that are running and not overdue.
	CallsQueued     uint64                      // Callbacks that wait for a worker.
	CallsStuck      uint64                      // Callbacks that are overdue and have not returned.
	Calls           uint64                      // Counts the callbacks that were started.
	ProviderErrors  uint64                      // Counts those that failed or timed out.
	Commands        uint64                      // Counts the commands that were answered.
	Turns           uint64                      // Counts the turns of the control loop.
	JournalRefusals uint64                      // Counts the turns that the journal refused.
	CommitTime      Histogram                   // How long the journal took to answer each append.
	Leading         uint64                      // One while the engine leads, and zero while it follows.
	Index           Index                       // The last durable write.
	Records         uint64                      // Stored records of all kinds.
	Machines        uint64                      // Stored machines.
	Jobs            uint64                      // Stored jobs.
	Allocations     uint64                      // Stored allocations, live or ended.
	Deployments     map[DeploymentStatus]uint64 // Stored deployments by status.
	// SuspectedMachines is above zero while the brake holds.
	SuspectedMachines uint64
	prometheus        string
}

// Prometheus gives the metrics, as they were read, in Prometheus's text format.
func (m Metrics) Prometheus() string { return m.prometheus }

// A Histogram is a distribution of durations.
type Histogram struct {
	_       growing
	Count   uint64
	Sum     time.Duration `wire:"sum_ns"`
	Buckets []Bucket      // From the shortest bound up.
}

// A Bucket counts the durations of a [Histogram] up to one bound.
type Bucket struct {
	_      growing
	AtMost time.Duration `wire:"at_most_ns"`
	Count  uint64
}

// Metrics gives counters, gauges and latencies. It never blocks, and still answers after Close.
func (e *Engine) Metrics() (metrics Metrics) {
	err := e.do(context.Background(), func(f *frame) status {
		f.check(C.fleetcore_engine_metrics(f.engine, f.result, f.err))
		metrics.prometheus = C.GoString((*f.result).text)
		return f.answer(&metrics)
	})
	if final := e.final.Load(); err != nil && final != nil {
		return final.metrics
	}
	return metrics
}
