package fleetcore

// #include <fleetcore.h>
//
// // It takes integers, which cgo need not check. An error is left for the next call to give.
// static fleetcore_event *waiting_event(uintptr_t subscription, uintptr_t spent) {
//     fleetcore_event *event = NULL;
//     fleetcore_event_free((fleetcore_event *)spent);
//     fleetcore_subscription_try_next((const fleetcore_subscription *)subscription, &event, NULL);
//     return event;
// }
import "C"

import (
	"slices"
	"sync"
	"time"
	"unsafe"
)

// Allocations' events and reports come by the thousand, so they cross as C structs. All else crosses
// as JSON, and so does one of these if it has a word that the generated readers lack.

// An eventReader takes one subscription's events, each with one call into C and no frame.
type eventReader struct {
	mu    sync.Mutex
	spent *C.fleetcore_event // It has been read, and is freed by the call that takes the next.
	structReader
}

// waiting takes the next event if there is one.
func (r *eventReader) waiting(subscription *C.fleetcore_subscription) *C.fleetcore_event {
	r.mu.Lock()
	spent := r.spent
	r.spent = nil
	r.mu.Unlock()
	return C.waiting_event(C.uintptr_t(uintptr(unsafe.Pointer(subscription))), C.uintptr_t(uintptr(unsafe.Pointer(spent))))
}

// read copies an event, and takes it over.
func (r *eventReader) read(taken *C.fleetcore_event, event *Event) error {
	if taken.allocation != nil {
		index := Index(taken.index)
		if allocation := r.allocation(taken); allocation != nil {
			event.Index, event.Allocation = index, allocation
			return nil
		}
	}
	defer C.fleetcore_event_free(taken)
	var decoded Event
	err := native(func(f *frame) status {
		return f.decode(&decoded, func(text **C.char) status { return C.fleetcore_event_json(taken, text, f.err) })
	})
	*event = decoded
	return err
}

// allocation gives nil, and leaves the event to the caller, if that has an unknown word.
func (r *eventReader) allocation(taken *C.fleetcore_event) *Allocation {
	allocation := new(Allocation)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.texts, r.metUnknownWord = 0, false
	if r.readAllocation(taken.allocation, allocation); r.metUnknownWord {
		return nil
	}
	r.freeSpent()
	r.spent = taken
	return allocation
}

func (r *eventReader) freeSpent() {
	if r.spent != nil {
		C.fleetcore_event_free(r.spent)
		r.spent = nil
	}
}

// A structReader copies records from C. Its methods for them are generated.
type structReader struct {
	// The first texts of the record before, in order. Neighbours mostly have the same job and group.
	recent         [8]string
	texts          int // How many have been read of this record.
	metUnknownWord bool
}

func (r *structReader) text(text *C.char) string {
	position := r.texts
	r.texts++
	switch {
	case *text == 0:
		return ""
	case position >= len(r.recent):
		return C.GoString(text)
	case !isText(text, r.recent[position]):
		r.recent[position] = C.GoString(text)
	}
	return r.recent[position]
}

// isText reads nothing beyond the NUL, since known has none.
func isText(text *C.char, known string) bool {
	for i := range len(known) {
		if *(*byte)(unsafe.Add(unsafe.Pointer(text), i)) != known[i] {
			return false
		}
	}
	return *(*byte)(unsafe.Add(unsafe.Pointer(text), len(known))) == 0
}

// wordAt notes a number that only a newer library has.
func wordAt[W ~string](r *structReader, words []W, number C.uint32_t) W {
	if int(number) < len(words) {
		return words[number]
	}
	r.metUnknownWord = true
	return ""
}

// listFor gives a list of count zero items, which is nil if there are none.
func listFor[T any](count C.size_t) []T {
	if count == 0 {
		return nil
	}
	return make([]T, count)
}

func ptrIf[T any](isSet bool, value T) *T {
	if !isSet {
		return nil
	}
	return Ptr(value)
}

func timeAt(nanos C.uint64_t) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(nanos)).UTC()
}

// reports gives the library's structs for the reports. One with text in it goes as JSON.
func (f *frame) reports(reports []Report) *C.fleetcore_report {
	structs, first := array[C.fleetcore_report](f, len(reports))
	for i := range reports {
		report, it := &reports[i], &structs[i]
		it.size = C.sizeof_fleetcore_report
		status, health := slices.Index(clientStatusWords, report.Status), 0
		if report.Health != "" {
			health = slices.Index(healthWords, report.Health)
		}
		if status < 0 || health < 0 || len(report.Message)+len(report.Tasks)+len(report.Checks) > 0 {
			it.json = f.json("report", *report)
		} else {
			it.allocation, it.status, it.health = C.uint64_t(report.Allocation), C.uint32_t(status), C.uint32_t(health)
		}
	}
	return first
}
