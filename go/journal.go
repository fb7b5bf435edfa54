package fleetcore

/*
#include <fleetcore.h>

uint32_t fleetcore_go_journal_claim(uintptr_t, fleetcore_call *, uint64_t *, uint64_t *);
uint32_t fleetcore_go_journal_head(uintptr_t, fleetcore_call *, uint64_t *, uint64_t *);
uint32_t fleetcore_go_journal_read(uintptr_t, fleetcore_call *, uint64_t);
uint32_t fleetcore_go_journal_append(uintptr_t, fleetcore_call *, uint64_t, uint64_t, uint8_t *, size_t);
uint32_t fleetcore_go_journal_trim(uintptr_t, fleetcore_call *, uint64_t, uint64_t);
uint32_t fleetcore_go_journal_campaign(uintptr_t, fleetcore_call *, fleetcore_bid *);
uint32_t fleetcore_go_journal_resign(uintptr_t, fleetcore_call *, uint64_t);
uint32_t fleetcore_go_journal_holder(uintptr_t, fleetcore_call *, uint64_t);
*/
import "C"

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"unsafe"
)

// A Journal is a durable, ordered log of batches that one engine at a time may extend. Trim may run
// beside any call; the rest is called one at a time. No method may call the engine. Once the engine
// has opened, their contexts end only when they return, so set time limits of your own. Several engines
// can share one that is also an [Election].
type Journal interface {
	// Claim durably raises the epoch by one, which fences every earlier writer, and answers as Head
	// does.
	Claim(ctx context.Context) (Head, error)
	// Head says where the journal stands. A batch that it does not count may not appear later.
	Head(ctx context.Context) (Head, error)
	// Read gives some batches in order, from the first one held whose number is at least from. It
	// gives none only if there is none.
	Read(ctx context.Context, from uint64) ([]Batch, error)
	// Append stores the batch atomically, if its epoch is the newest and its number the next, and
	// returns nil once that is durable. [ErrFenced] says that there is a newer epoch, and
	// [ErrRejected] that the batch is not stored and never will be. After any other error the engine
	// holds all output until Head has told it whether the batch was stored.
	Append(ctx context.Context, batch Batch) error
	// Trim forgets the batches before a number, oldest first, unless epoch was fenced.
	Trim(ctx context.Context, epoch, before uint64) error
}

// A Head says where a journal stands. It is zero in a new one.
type Head struct {
	_      keyed
	Epoch  uint64 // The newest epoch that was claimed.
	Number uint64 // The number of the last batch.
}

// A Batch holds one turn's writes.
type Batch struct {
	_      growing
	Epoch  uint64 // The epoch of the engine that wrote it.
	Number uint64 // Its place in the journal. Numbers count from 1, without gaps.
	Bytes  []byte // Opaque, and the journal's to keep.
}

func (f *frame) journal(journal Journal) *C.fleetcore_journal {
	if journal == nil {
		return nil
	}
	table := sized[C.fleetcore_journal](f)
	table.claim = function(C.fleetcore_go_journal_claim)
	table.head = function(C.fleetcore_go_journal_head)
	table.read = function(C.fleetcore_go_journal_read)
	table.append = function(C.fleetcore_go_journal_append)
	table.trim = function(C.fleetcore_go_journal_trim)
	table.campaign = optionalCallback[Election](journal, C.fleetcore_go_journal_campaign)
	table.resign = optionalCallback[Election](journal, C.fleetcore_go_journal_resign)
	table.holder = optionalCallback[LeaseReader](journal, C.fleetcore_go_journal_holder)
	return table
}

func serveHead(handle C.uintptr_t, native *C.fleetcore_call, epoch, number *C.uint64_t,
	method func(Journal, context.Context) (Head, error)) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		head, err := method(c.host.(Journal), c.ctx)
		*epoch, *number = C.uint64_t(head.Epoch), C.uint64_t(head.Number)
		return err
	})
}

//export fleetcore_go_journal_claim
func fleetcore_go_journal_claim(handle C.uintptr_t, native *C.fleetcore_call, epoch, number *C.uint64_t) C.uint32_t {
	return serveHead(handle, native, epoch, number, Journal.Claim)
}

//export fleetcore_go_journal_head
func fleetcore_go_journal_head(handle C.uintptr_t, native *C.fleetcore_call, epoch, number *C.uint64_t) C.uint32_t {
	return serveHead(handle, native, epoch, number, Journal.Head)
}

//export fleetcore_go_journal_read
func fleetcore_go_journal_read(handle C.uintptr_t, native *C.fleetcore_call, from C.uint64_t) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		batches, err := c.host.(Journal).Read(c.ctx, uint64(from))
		return addAll(batches, err, func(batch Batch) {
			content, first := array[byte](c.frame, len(batch.Bytes))
			copy(content, batch.Bytes)
			c.check(C.fleetcore_call_add_batch(c.native, C.uint64_t(batch.Epoch), C.uint64_t(batch.Number),
				(*C.uint8_t)(first), size(content), c.err))
		})
	})
}

//export fleetcore_go_journal_append
func fleetcore_go_journal_append(handle C.uintptr_t, native *C.fleetcore_call, epoch, number C.uint64_t,
	first *C.uint8_t, length C.size_t) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		content := bytes.Clone(unsafe.Slice((*byte)(first), length))
		err := c.host.(Journal).Append(c.ctx, Batch{Epoch: uint64(epoch), Number: uint64(number), Bytes: content})
		if err == nil || errors.Is(err, ErrFenced) || errors.Is(err, ErrRejected) || errors.Is(err, ErrOutcomeUnknown) {
			return err
		}
		// A database's plain error, such as a lost connection, does not promise that nothing was stored.
		return fmt.Errorf("%w: %v", ErrOutcomeUnknown, err)
	})
}

//export fleetcore_go_journal_trim
func fleetcore_go_journal_trim(handle C.uintptr_t, native *C.fleetcore_call, epoch, before C.uint64_t) C.uint32_t {
	return serve(handle, native, func(c *call) error { return c.host.(Journal).Trim(c.ctx, uint64(epoch), uint64(before)) })
}
