package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"io"
	"time"
)

// A LogRequest says which part of a task's output to read.
type LogRequest struct {
	_      growing
	Task   string    // It may be empty if the group has only one.
	Stream LogStream // Standard output by default.
	Cursor string    // Where to go on: that of the chunk before. Empty is the oldest output that is kept.
	Tail   *int64    // Without a cursor, starts this many bytes before the end.
	Limit  int       // The most bytes in a chunk: 64 KiB by default, and never more than 1 MiB.
	Follow bool      // Whether to wait until there is some output, or the task has ended.
}

// A LogChunk is a part of a task's output.
type LogChunk struct {
	_      growing
	Data   []byte // Empty if there is no more for now.
	Cursor string // Where the next chunk starts. Only the runner that gave it can read it.
	Ended  bool   // Whether the task has ended and there is no more to read.
}

// Logs has the runner read a part of a task's output, also after the allocation has ended.
func (a Allocations) Logs(ctx context.Context, id AllocationID, which LogRequest) (LogChunk, error) {
	return request[LogChunk](ctx, a.engine, func(f *frame) status {
		return C.fleetcore_allocation_logs(f.engine, C.uint64_t(id), documents[C.fleetcore_log_request](f, "request", which),
			f.wait, f.result, f.err)
	})
}

// OpenLogs gives a task's output as a stream. That has io.EOF at the end of what there is now; or with
// [LogRequest.Follow], once the task has ended. The end of ctx, and Close from any goroutine, wake a Read that waits.
func (a Allocations) OpenLogs(ctx context.Context, id AllocationID, which LogRequest) (io.ReadCloser, error) {
	stream := &logStream{allocations: a, id: id, next: which}
	stream.ctx, stream.cancel = context.WithCancel(ctx)
	// This finds a wrong request, and fixes where a tail starts.
	stream.next.Follow = false
	if err := stream.fetch(); err != nil {
		stream.cancel()
		return nil, err
	}
	stream.next.Follow = which.Follow
	return stream, nil
}

type logStream struct {
	allocations Allocations
	id          AllocationID
	ctx         context.Context
	cancel      context.CancelFunc
	next        LogRequest
	chunk       LogChunk // Less what has been read of it.
}

func (s *logStream) fetch() error {
	chunk, err := s.allocations.Logs(s.ctx, s.id, s.next)
	if err == nil {
		s.chunk, s.next.Cursor = chunk, chunk.Cursor
	}
	return err
}

func (s *logStream) Read(buffer []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, interrupted(s.ctx, err.Error())
	}
	for len(s.chunk.Data) == 0 && len(buffer) > 0 {
		if s.chunk.Ended {
			return 0, io.EOF
		}
		if err := s.fetch(); err != nil {
			return 0, err
		}
		if len(s.chunk.Data) == 0 && !s.chunk.Ended {
			if !s.next.Follow {
				return 0, io.EOF
			}
			// On the manual clock, and in a callback, the library does not wait.
			select {
			case <-s.ctx.Done():
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	count := copy(buffer, s.chunk.Data)
	s.chunk.Data = s.chunk.Data[count:]
	return count, nil
}

func (s *logStream) Close() error {
	s.cancel()
	return nil
}
