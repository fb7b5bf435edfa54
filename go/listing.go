package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
)

// An Index is a position in the store's history. Every write takes the next one.
type Index uint64

// A Commit is what a command wrote. By the time that a caller has it, the write is durable.
type Commit struct {
	_          growing
	Index      Index        // An index at which the command has taken effect.
	Evaluation EvaluationID // The evaluation that it created, if any.
	JobVersion uint64       // The job's current version afterwards, if it concerned a job.
	RevertedTo *uint64      // The version that it restored, as a new version of the job.
	Child      JobID        // The child that a dispatch or a launch made, or found.
	Warnings   string       // For a submission, the job's settings that have no effect, one a line.
}

// A Filter says which records to list. A record must match every field that is set; a field that
// its kind does not have is an error.
type Filter struct {
	_            growing
	Job          JobID             // Only those of this job.
	Namespace    string            // Only those of jobs in this namespace.
	Prefix       string            // Only machines whose id starts with this, or records whose job's does.
	Group        string            // Only allocations of this group, or machines in this distribution group.
	Machine      string            // Only allocations on this machine.
	Deployment   DeploymentID      // Only allocations or evaluations of this deployment.
	Status       string            // Only those whose status, or for machines readiness, is this word.
	Provisioning MachineStatus     // Only provisioned machines with this status.
	Labels       map[string]string // Only machines, deployments or allocations that have all of these.
	// Active leaves only live allocations, active deployments, open evaluations, jobs that are not
	// dead, or machines that take allocations.
	Active bool
	After  uint64 // Where to go on: the Next of the page before.
	Limit  int    // The most records in a page: 1,000 by default, and never more than 10,000.
}

// A Page holds some records, oldest first.
type Page[T any] struct {
	_     growing
	Items []T     // A page that is not the last may be short, or even empty.
	Next  *uint64 // The After of the next page; nil on the last.
	Index Index   // The index that the page reflects.
}

func (f *frame) filter(filter Filter) *C.fleetcore_filter {
	filter.Job = filter.Job.qualified()
	return documents[C.fleetcore_filter](f, "filter", filter)
}

// A NameFilter says which services or variables to list.
type NameFilter struct {
	_         growing
	Namespace string // Only those in this namespace; by default, those of every one.
	Prefix    string // Only services whose name starts with this, or variables whose path does.
	After     string // Where to go on: the Next of the page before.
	Limit     int    // The most in a page: 1,000 by default, and never more than 10,000.
}

// A NamePage holds some services or variables, by namespace and then by name or path.
type NamePage[T any] struct {
	_     growing
	Items []T
	Next  string // The After of the next page; empty on the last.
	Index Index  // The index that the page reflects.
}

// pages goes through a list whose pages each give the filter of the next, or nil. An error is the last thing that it yields.
func pages[T, F any](first F, page func(F) ([]T, *F, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for filter := &first; filter != nil; {
			items, next, err := page(*filter)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			filter = next
		}
	}
}

func all[T any](ctx context.Context, filter Filter, list func(context.Context, Filter) (Page[T], error)) iter.Seq2[T, error] {
	return pages(filter, func(filter Filter) ([]T, *Filter, error) {
		page, err := list(ctx, filter)
		if page.Next != nil {
			filter.After = *page.Next
		}
		return page.Items, ptrIf(page.Next != nil, filter), err
	})
}

func allNames[T any](ctx context.Context, filter NameFilter, list func(context.Context, NameFilter) (NamePage[T], error)) iter.Seq2[T, error] {
	return pages(filter, func(filter NameFilter) ([]T, *NameFilter, error) {
		page, err := list(ctx, filter)
		filter.After = page.Next
		return page.Items, ptrIf(page.Next != "", filter), err
	})
}
