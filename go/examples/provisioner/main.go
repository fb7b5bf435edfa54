// Provisioner is an existing controller that uses only the provisioner, with its own machine ids and
// its own broker. It gets zone spread, retries, and neither leaks nor duplicates.
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"
	"sync"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

// cloud stands for the controller's client of its provider.
type cloud struct {
	mu        sync.Mutex
	instances map[string]fleetcore.Instance
}

func (c *cloud) Zones(context.Context) ([]fleetcore.Zone, error) {
	return []fleetcore.Zone{{Name: "east"}, {Name: "west"}}, nil
}

func (c *cloud) Start(_ context.Context, launch fleetcore.Launch) (fleetcore.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Named by its token, a repeated launch makes no second instance.
	instance := fleetcore.Instance{ID: "i-" + launch.Token, Zone: launch.Zone, Tags: launch.Tags}
	c.instances[instance.ID] = instance
	return instance, nil
}

func (c *cloud) Stop(_ context.Context, ids []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		delete(c.instances, id)
	}
	return nil
}

func (c *cloud) List(context.Context, string, []string) ([]fleetcore.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.instances)), nil
}

func run(ctx context.Context) error {
	provider := &cloud{instances: map[string]fleetcore.Instance{}}
	engine, err := fleetcore.Open(ctx, fleetcore.Config{Broker: provider, DisableScheduler: true, DisableWatcher: true})
	if err != nil {
		return err
	}
	defer engine.Close()

	ids := []string{"db-0", "db-1", "db-2", "db-3"}
	for _, id := range ids {
		spec := fleetcore.MachineSpec{ID: id, Constraints: "cores=2 mem=4G", Groups: []string{"db"}}
		if _, err := engine.Provisioner().Add(ctx, spec); err != nil {
			return err
		}
	}

	zones, removed := map[string]int{}, 0
	running := map[string]bool{}
	machines := fleetcore.Interest{Topics: []fleetcore.Topic{fleetcore.TopicMachines}, Since: new(fleetcore.Index)}
	for event, err := range engine.Events(ctx, machines) {
		switch machine := event.Machine; {
		case err != nil:
			return err
		case event.Removed != nil:
			removed++
		case machine != nil && machine.Provisioning.Status == fleetcore.MachineError:
			return fmt.Errorf("machine %s failed: %s", machine.ID, machine.Provisioning.Message)
		case machine != nil && machine.Provisioning.Instance != nil && !running[machine.ID]:
			running[machine.ID] = true
			zones[machine.Provisioning.Zone]++
			if len(running) == len(ids) {
				fmt.Println("running:", zones)
				if _, err := engine.Provisioner().Remove(ctx, ids...); err != nil {
					return err
				}
			}
		}
		if removed == len(ids) {
			break
		}
	}
	left, err := provider.List(ctx, engine.FleetID(), nil)
	fmt.Println("instances left:", len(left))
	return err
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
