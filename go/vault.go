package fleetcore

/*
#include <fleetcore.h>

uint32_t fleetcore_go_secret(uintptr_t, fleetcore_call *, fleetcore_secret_request *);
*/
import "C"

import (
	"context"
	"log/slog"
)

// A Vault answers the secret function of templates, whenever a task starts. The engine holds the answers in memory
// while the allocation lives, and never journals them.
type Vault interface {
	// Secret gives nil if the secret does not exist yet. The task then waits and the call is repeated, as after
	// any error but [ErrRejected], which fails the task. An error's text is shown, so keep values out of it.
	Secret(ctx context.Context, request SecretRequest) (Secret, error)
}

// A VaultFunc is a function that is a [Vault].
type VaultFunc func(ctx context.Context, request SecretRequest) (Secret, error)

// Secret calls f.
func (f VaultFunc) Secret(ctx context.Context, request SecretRequest) (Secret, error) {
	return f(ctx, request)
}

// A Secret is what a template's secret gives as .Data. Its values are text, numbers, booleans, and slices and maps
// of those.
type Secret map[string]any

// String leaves the values out.
func (Secret) String() string { return "Secret{...}" }

// GoString leaves the values out.
func (s Secret) GoString() string { return s.String() }

// LogValue leaves the values out.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

func (f *frame) vault(vault Vault) *C.fleetcore_vault {
	if vault == nil {
		return nil
	}
	table := sized[C.fleetcore_vault](f)
	table.secret = function(C.fleetcore_go_secret)
	return table
}

//export fleetcore_go_secret
func fleetcore_go_secret(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_secret_request) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		secret, err := c.host.(Vault).Secret(c.ctx, argument[SecretRequest](c))
		if err == nil && secret != nil {
			c.check(C.fleetcore_call_add_secret(c.native, documents[C.fleetcore_secret](c.frame, "secret", secret), c.err))
		}
		return err
	})
}
