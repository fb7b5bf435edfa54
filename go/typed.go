package fleetcore

// #include <fleetcore.h>
//
// // An error is left for the next call to give.
// static fleetcore_event *waiting_event(const fleetcore_subscription *subscription) {
//     fleetcore_event *event = NULL;
//     fleetcore_subscription_try_next(subscription, &event, NULL);
//     return event;
// }
import "C"

import (
	"slices"
	"time"
)

// Allocations' events and reports come by the thousand, so they cross as C structs. All else crosses
// as JSON, and so does one of these if it has a word that the generated readers lack.

// waitingEvent takes the next event if there is one, without the cost of a frame.
func waitingEvent(subscription *C.fleetcore_subscription) *C.fleetcore_event {
	return C.waiting_event(subscription)
}

// readEvent copies an event and frees it.
func readEvent(taken *C.fleetcore_event) (Event, error) {
	defer C.fleetcore_event_free(taken)
	if taken.allocation != nil {
		known := true
		if allocation := readAllocation(taken.allocation, &known); known {
			return Event{Index: Index(taken.index), Allocation: &allocation}, nil
		}
	}
	var event Event
	err := native(func(f *frame) status {
		return f.decode(&event, func(text **C.char) status { return C.fleetcore_event_json(taken, text, f.err) })
	})
	return event, err
}

// wordAt clears known for a number that only a newer library has.
func wordAt[W ~string](words []W, number C.uint32_t, known *bool) W {
	if int(number) < len(words) {
		return words[number]
	}
	*known = false
	return ""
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
