package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
)

// String leaves the items out.
func (v Variable) String() string { return fmt.Sprintf("Variable{%s, in %s}", v.Path, v.Namespace) }

// GoString leaves the items out.
func (v Variable) GoString() string { return v.String() }

// LogValue leaves the items out.
func (v Variable) LogValue() slog.Value { return slog.StringValue(v.String()) }

// Variables are the calls about the values that templates read. An empty namespace is "default", except in a [NameFilter].
type Variables struct{ engine *Engine }

// Variables gives the calls about variables.
func (e *Engine) Variables() Variables { return Variables{e} }

// Set creates a variable, or replaces all its items. The commit's Index is its ModifyIndex.
func (v Variables) Set(ctx context.Context, namespace, path string, items map[string]string) (Commit, error) {
	return request[Commit](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_variable_set(f.engine, f.text("namespace", namespace), f.text("path", path),
			f.pairs("items", items), C.size_t(len(items)), f.wait, f.result, f.err)
	})
}

// SetIf is [ErrStale] unless index is the variable's ModifyIndex, or is zero and there is no such variable.
func (v Variables) SetIf(ctx context.Context, namespace, path string, items map[string]string, index Index) (Commit, error) {
	return request[Commit](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_variable_set_if(f.engine, f.text("namespace", namespace), f.text("path", path),
			f.pairs("items", items), C.size_t(len(items)), C.uint64_t(index), f.wait, f.result, f.err)
	})
}

// Remove removes a variable, if there is one.
func (v Variables) Remove(ctx context.Context, namespace, path string) (Commit, error) {
	return request[Commit](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_variable_remove(f.engine, f.text("namespace", namespace), f.text("path", path),
			f.wait, f.result, f.err)
	})
}

// RemoveIf removes it on the condition of [Variables.SetIf].
func (v Variables) RemoveIf(ctx context.Context, namespace, path string, index Index) (Commit, error) {
	return request[Commit](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_variable_remove_if(f.engine, f.text("namespace", namespace), f.text("path", path),
			C.uint64_t(index), f.wait, f.result, f.err)
	})
}

// Get gives one variable, with its items.
func (v Variables) Get(ctx context.Context, namespace, path string) (Variable, error) {
	return request[Variable](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_variable_get(f.engine, f.text("namespace", namespace), f.text("path", path),
			f.wait, f.result, f.err)
	})
}

// List gives a page of variables, without their items.
func (v Variables) List(ctx context.Context, filter NameFilter) (NamePage[VariableSummary], error) {
	return request[NamePage[VariableSummary]](ctx, v.engine, func(f *frame) status {
		return C.fleetcore_variable_list(f.engine, documents[C.fleetcore_name_filter](f, "filter", filter), f.wait, f.result, f.err)
	})
}

// All goes through every page of a list. An error ends it.
func (v Variables) All(ctx context.Context, filter NameFilter) iter.Seq2[VariableSummary, error] {
	return allNames(ctx, filter, v.List)
}
