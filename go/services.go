package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
)

// An ServiceInstanceFilter says which instances of a service to list.
type ServiceInstanceFilter struct {
	_     growing
	Tag   string // Only those with this tag.
	After uint64 // Where to go on: the Next of the page before.
	Limit int    // About the most in a page, which never ends inside one allocation: 1,000 by default, and at most 10,000.
}

// Services are the calls about the service catalog. An empty namespace is "default", except in a [NameFilter].
type Services struct{ engine *Engine }

// Services gives the calls about the service catalog.
func (e *Engine) Services() Services { return Services{e} }

// List gives a page of the names that have an instance, each with its instances' tags.
func (s Services) List(ctx context.Context, filter NameFilter) (NamePage[ServiceSummary], error) {
	return request[NamePage[ServiceSummary]](ctx, s.engine, func(f *frame) status {
		return C.fleetcore_service_list(f.engine, documents[C.fleetcore_name_filter](f, "filter", filter), f.wait, f.result, f.err)
	})
}

// All goes through every page of a list. An error ends it.
func (s Services) All(ctx context.Context, filter NameFilter) iter.Seq2[ServiceSummary, error] {
	return allNames(ctx, filter, s.List)
}

// Instances gives a page of a service's instances, whatever their checks say. An unknown name has none.
func (s Services) Instances(ctx context.Context, namespace, name string, filter ServiceInstanceFilter) (Page[ServiceInstance], error) {
	return request[Page[ServiceInstance]](ctx, s.engine, func(f *frame) status {
		return C.fleetcore_service_instances(f.engine, f.text("namespace", namespace), f.text("name", name),
			documents[C.fleetcore_service_instance_filter](f, "filter", filter), f.wait, f.result, f.err)
	})
}

// AllInstances goes through every page of them. An error ends it.
func (s Services) AllInstances(ctx context.Context, namespace, name string, filter ServiceInstanceFilter) iter.Seq2[ServiceInstance, error] {
	return pages(filter, func(filter ServiceInstanceFilter) ([]ServiceInstance, *ServiceInstanceFilter, error) {
		page, err := s.Instances(ctx, namespace, name, filter)
		if page.Next != nil {
			filter.After = *page.Next
		}
		return page.Items, ptrIf(page.Next != nil, filter), err
	})
}
