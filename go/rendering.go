package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"fmt"
	"log/slog"
)

// A RenderRequest says which task's templates to render, and what only its runner knows.
type RenderRequest struct {
	_           growing
	Task        string
	Environment map[string]string // The runner's own variables for it, such as NOMAD_TASK_DIR. The job's are added.
	Sources     map[string]string // The text of each template that has a Source, under that source as the job wrote it.
	Running     bool              // Whether the task runs already. It then gets the secrets that it started with.
}

// Render renders a task's templates, for a host that runs the task itself. [ErrInvalid] means that the request or
// a template is at fault.
func (a Allocations) Render(ctx context.Context, id AllocationID, which RenderRequest) (Rendering, error) {
	return request[Rendering](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_render(f.engine, C.uint64_t(id), documents[C.fleetcore_render_request](f, "request", which),
			f.wait, f.result, f.err)
	})
}

// String leaves the values out.
func (r Rendering) String() string {
	return fmt.Sprintf("Rendering{%v, missing %q}", r.Files, r.Missing)
}

// GoString leaves the values out.
func (r Rendering) GoString() string { return r.String() }

// LogValue leaves the values out.
func (r Rendering) LogValue() slog.Value { return slog.StringValue(r.String()) }

// String leaves the text out.
func (f RenderedFile) String() string { return fmt.Sprintf("RenderedFile{%s}", f.Path) }

// GoString leaves the text out.
func (f RenderedFile) GoString() string { return f.String() }

// LogValue leaves the text out.
func (f RenderedFile) LogValue() slog.Value { return slog.StringValue(f.String()) }
