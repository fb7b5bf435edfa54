package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
	"sync"
)

// Lagged says that the reader was too slow, and events are missing here. It catches up with
// [Engine.Changes].
type Lagged struct {
	_     growing
	Since Index // The last write of which no event is missing.
}

// An Interest says which events a subscription gets. The zero value is every event from now on but
// those of services.
type Interest struct {
	_       growing
	Topics  []Topic // Only these; by default all but TopicServices.
	Job     JobID   // Leaves out the events that are about another job.
	Machine string  // Leaves out the events that are about another machine.
	// Since starts with the present state of each record that changed after this index; zero gives
	// every record.
	Since    *Index
	Capacity int // How many events may wait before the reader has lagged; 4,096 by default.
}

// Changes are a page of the records that changed since an index.
type Changes struct {
	_      growing
	Events []Event // The present state of each such record, and the deletions, in order.
	Index  Index   // The index to ask from next.
	More   bool    // Whether there are more changes already.
	// Deletions up to this index are forgotten. A reader whose copy is older drops it and pages
	// from zero.
	DeletionsKnownFrom Index
}

// Changes gives the records that changed after an index, in pages of about limit (1,000 if zero).
func (e *Engine) Changes(ctx context.Context, since Index, limit int) (Changes, error) {
	return request[Changes](ctx, e, func(f *frame) status {
		return C.fleetcore_engine_changes(f.engine, C.uint64_t(since), C.size_t(f.count("limit", limit)), f.wait, f.result, f.err)
	})
}

// Events follows what happens from the start of the loop, or from interest.Since, until the loop
// ends. The last thing that it yields is the error that stops it: that of ctx, or [ErrShutDown].
func (e *Engine) Events(ctx context.Context, interest Interest) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		subscription, err := e.Subscribe(ctx, interest)
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer subscription.Close()
		subscription.Events(ctx)(yield)
	}
}

// A Subscription is a bounded queue of events, ordered by index. Goroutines may share it; each
// event goes to one of them. A record that changes several times in one turn of the engine gives one
// event, with its last state. The subscription must be closed, before or after its engine.
type Subscription struct {
	native  *C.fleetcore_subscription // Used only inside the gate.
	reader  eventReader               // Likewise.
	gate    gate
	closing sync.Once
}

// Subscribe starts a stream of events. Use it in place of [Engine.Events] to subscribe before you act.
func (e *Engine) Subscribe(ctx context.Context, interest Interest) (*Subscription, error) {
	interest.Job = interest.Job.qualified()
	opened := new(*C.fleetcore_subscription)
	err := e.do(ctx, func(f *frame) status {
		return C.fleetcore_subscription_open(f.engine, documents[C.fleetcore_interest](f, "interest", interest),
			f.wait, opened, f.err)
	})
	if err != nil {
		return nil, err
	}
	return &Subscription{native: *opened}, nil
}

// Next waits for the next event. After the engine's last one it is [ErrShutDown], and once the
// subscription is closed [ErrCancelled].
func (s *Subscription) Next(ctx context.Context) (event Event, err error) {
	_, err = s.take(ctx, &event, func(f *frame, taken **C.fleetcore_event) status {
		return C.fleetcore_subscription_next(s.native, f.wait, taken, f.err)
	})
	return event, err
}

// TryNext takes the next event, and gives nil if none is waiting.
func (s *Subscription) TryNext() (*Event, error) {
	event := new(Event)
	found, err := s.take(context.Background(), event, func(f *frame, taken **C.fleetcore_event) status {
		return C.fleetcore_subscription_try_next(s.native, taken, f.err)
	})
	if !found {
		return nil, err
	}
	return event, err
}

// take reads the event that is waiting, or else whatever next gives.
func (s *Subscription) take(ctx context.Context, event *Event, next func(*frame, **C.fleetcore_event) status) (found bool, err error) {
	if !s.gate.enter() {
		return false, errorf(ErrCancelled, "the subscription is closed")
	}
	defer s.gate.leave()
	if ctx.Err() == nil {
		if taken := s.reader.waiting(s.native); taken != nil {
			return true, s.reader.read(taken, event)
		}
	}
	taken := new(*C.fleetcore_event)
	if err := nativeWithContext(ctx, func(f *frame) status { return next(f, taken) }); *taken == nil {
		return false, err
	}
	return true, s.reader.read(*taken, event)
}

// Events yields what [Subscription.Next] gives, up to and including its first error.
func (s *Subscription) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for {
			if event, err := s.Next(ctx); !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// Close ends the stream, wakes its readers and frees it. It may race any call, may be repeated, and
// always returns nil.
func (s *Subscription) Close() error {
	s.closing.Do(func() {
		C.fleetcore_subscription_close(s.native, nil)
		s.gate.close()
		s.reader.freeSpent()
		C.fleetcore_subscription_free(s.native)
	})
	return nil
}
