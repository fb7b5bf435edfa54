package fleetcore

/*
#include <fleetcore.h>

uint32_t fleetcore_go_catalog_images(uintptr_t, fleetcore_call *, fleetcore_wanted *);
uint32_t fleetcore_go_catalog_agent(uintptr_t, fleetcore_call *, fleetcore_wanted *);
uint32_t fleetcore_go_catalog_credentials(uintptr_t, fleetcore_call *, fleetcore_launch *);
*/
import "C"

import "context"

// An ImageCatalog knows the host's images. It is asked once for each start of a machine. Without
// one, the image is left to the broker. After [ErrRejected] from either catalog the machine is in
// error; after any other error it waits and asks again, for as long as it takes.
type ImageCatalog interface {
	// Images gives those to choose from. Any that do not match are passed over, so a fixed list will do.
	Images(ctx context.Context, wanted Wanted) ([]Image, error)
}

// An AgentCatalog knows the host's program for machines. It is asked once for each start of a machine.
type AgentCatalog interface {
	// Agent gives nil if the machine gets none.
	Agent(ctx context.Context, wanted Wanted) (*Agent, error)
}

// A CredentialCatalog supplies machines' credentials. Its errors count as those of an [ImageCatalog].
type CredentialCatalog interface {
	// Credentials gives those of a machine that is about to start, or nil for random ones. An empty nonce is
	// made by the engine. It is asked whenever the machine starts afresh, unless its spec has credentials or a
	// token that has been used. The launch has no token, zone or type yet.
	Credentials(ctx context.Context, draft Launch) (*Credentials, error)
}

// Wanted is what a catalog is asked for.
type Wanted struct {
	_            growing
	Base         string // The operating system and channel, such as ubuntu@24.04.
	Arch         string // For images it is empty if any will do.
	Region       string
	Stream       string
	AgentVersion string
}

func (f *frame) catalog(config Config) *C.fleetcore_catalog {
	if config.Images == nil && config.Agents == nil && config.MachineCredentials == nil {
		return nil
	}
	table := sized[C.fleetcore_catalog](f)
	table.images = optionalCallback[ImageCatalog](config.Images, C.fleetcore_go_catalog_images)
	table.agent = optionalCallback[AgentCatalog](config.Agents, C.fleetcore_go_catalog_agent)
	table.credentials = optionalCallback[CredentialCatalog](config.MachineCredentials, C.fleetcore_go_catalog_credentials)
	return table
}

//export fleetcore_go_catalog_images
func fleetcore_go_catalog_images(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_wanted) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		images, err := c.config.Images.Images(c.ctx, argument[Wanted](c))
		return addAll(images, err, func(image Image) {
			c.check(C.fleetcore_call_add_image(c.native, documents[C.fleetcore_image](c.frame, "image", image), c.err))
		})
	})
}

//export fleetcore_go_catalog_agent
func fleetcore_go_catalog_agent(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_wanted) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		agent, err := c.config.Agents.Agent(c.ctx, argument[Wanted](c))
		if err == nil && agent != nil {
			c.check(C.fleetcore_call_add_agent(c.native, documents[C.fleetcore_agent](c.frame, "agent", agent), c.err))
		}
		return err
	})
}

//export fleetcore_go_catalog_credentials
func fleetcore_go_catalog_credentials(handle C.uintptr_t, native *C.fleetcore_call, _ *C.fleetcore_launch) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		given, err := c.config.MachineCredentials.Credentials(c.ctx, argument[Launch](c))
		if err == nil && given != nil {
			c.check(C.fleetcore_call_add_credentials(c.native, c.text("password", given.Password), c.text("nonce", given.Nonce), c.err))
		}
		return err
	})
}
