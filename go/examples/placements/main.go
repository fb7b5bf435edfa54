// Placements is an existing controller that calls into the scheduling core. It registers its own
// machines, submits a job with its own driver's name and reads typed placements, with no callbacks.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

var job = fleetcore.Job{ID: "api", Groups: []fleetcore.Group{{
	Name:        "web",
	Count:       2,
	Constraints: []fleetcore.Constraint{{Operator: "distinct_hosts", Value: "true"}},
	Networks:    []fleetcore.Network{{StaticPorts: []fleetcore.PortRequest{{Label: "http", Value: 8080}}}},
	Update:      fleetcore.Update{MinHealthyTime: new(time.Duration)},
	Tasks: []fleetcore.Task{{
		Name:   "server",
		Driver: "microvm",
		Config: map[string]any{"image": "api:1", "listen": ":${NOMAD_PORT_http}"},
	}},
}}}

func run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	engine, err := fleetcore.Open(ctx, fleetcore.Config{})
	if err != nil {
		return err
	}
	defer engine.Close()

	hosts := []string{"rack-1", "rack-2"}
	profile := fleetcore.Profile{
		Drivers:  []string{"microvm"},
		Capacity: fleetcore.Capacity{CPUMHz: 4000, MemoryMiB: 8192, DiskMiB: 10240},
	}
	for _, host := range hosts {
		if _, err := engine.Machines().Register(ctx, host, profile); err != nil {
			return err
		}
	}
	commit, err := engine.Jobs().Submit(ctx, job)
	if err != nil {
		return err
	}
	// The deployment begins in the write that places its first allocations.
	for event, err := range engine.Events(ctx, fleetcore.Interest{Since: new(fleetcore.Index)}) {
		if err != nil {
			return err
		}
		if event.Evaluation != nil && len(event.Evaluation.Shortfalls) > 0 {
			return fmt.Errorf("cannot place the job: %v", event.Evaluation.Shortfalls[0].Reasons)
		}
		if event.Deployment != nil {
			break
		}
	}

	for _, host := range hosts {
		assignments, err := engine.Machines().Assignments(ctx, host)
		if err != nil {
			return err
		}
		for _, assignment := range assignments.Items {
			// Here the controller would tell its agent, and later hear back from it.
			task := assignment.Tasks[0]
			fmt.Println(host, "runs", task.Driver, task.Config["image"], "on", task.Config["listen"])
			report := fleetcore.Report{Allocation: assignment.Allocation.ID, Status: fleetcore.ClientRunning}
			if _, err := engine.Allocations().Report(ctx, report); err != nil {
				return err
			}
		}
	}
	deployment, err := engine.Jobs().Wait(ctx, job.JobID(), commit.JobVersion)
	if err != nil {
		return err
	}
	fmt.Println(deployment.Description)
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
