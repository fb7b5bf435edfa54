package fleetcore

import "github.com/fleetcore/fleetcore/go/internal/wire"

// ParseEC2Settings reads the EC2 broker's settings from their JSON document. Bad syntax, an unknown key or a value
// of the wrong type is [ErrInvalid]. [Open] checks the rest.
func ParseEC2Settings(text string) (EC2Settings, error) { return parseDocument[EC2Settings](text) }

// ParsePoolSpec reads a pool's spec from its JSON document. Bad syntax, an unknown key or a value of the wrong
// type is [ErrInvalid]. [Pools.Set] checks the rest.
func ParsePoolSpec(text string) (PoolSpec, error) { return parseDocument[PoolSpec](text) }

func parseDocument[T any](text string) (T, error) {
	var value, none T
	if err := wire.ReadDocument(text, &value); err != nil {
		return none, errorf(ErrInvalid, "%v", err)
	}
	return value, nil
}
