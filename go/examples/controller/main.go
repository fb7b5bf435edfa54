// Controller is a small platform with a broker and a runner of its own. It provisions machines, rolls
// out a job, promotes a canary, and sees a broken version reverted.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

const jobFile = `
variable "greeting" { type = string }

job "greeter" {
  group "web" {
    count = 3
    update {
      canary            = 1
      min_healthy_time  = "10ms"
      progress_deadline = "0s" # The first unhealthy allocation fails the deployment.
      auto_revert       = true
    }
    task "server" {
      driver = "goroutine"
      config { greeting = var.greeting }
    }
  }
}`

// explain prints why a deployment's allocations failed.
func explain(ctx context.Context, engine *fleetcore.Engine, deployment *fleetcore.Deployment) error {
	for allocation, err := range engine.Allocations().All(ctx, fleetcore.Filter{Job: deployment.Job}) {
		if err != nil {
			return err
		}
		if allocation.Deployment == deployment.ID && allocation.Health == fleetcore.Unhealthy {
			fmt.Printf("version %d: %s failed: %s\n", allocation.JobVersion, allocation.Name, allocation.Message)
		}
	}
	return nil
}

// follow promotes a version's canaries, and waits for its deployment and for any revert.
func follow(ctx context.Context, engine *fleetcore.Engine, job fleetcore.JobID, version uint64) error {
	for {
		deployment, err := engine.Jobs().Wait(ctx, job, version)
		switch {
		case err != nil || deployment == nil:
			return err
		case deployment.NeedsPromotion:
			fmt.Printf("version %d: promoting\n", version)
			if _, err := engine.Deployments().Promote(ctx, deployment.ID); err != nil {
				return err
			}
			continue
		}
		if err := explain(ctx, engine, deployment); err != nil {
			return err
		}
		fmt.Printf("version %d: %s\n", version, deployment.Description)
		if deployment.RevertedTo == nil {
			return nil
		}
		version++
	}
}

func deploy(ctx context.Context, engine *fleetcore.Engine, greeting string) error {
	// Without a progress deadline, a rollout that has no room would wait for ever.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	file, err := fleetcore.ReadJobFile(fleetcore.JobSource{Text: jobFile, Variables: map[string]string{"greeting": greeting}})
	if err != nil {
		return err
	}
	job, err := file.Job()
	if err != nil {
		return err
	}
	commit, err := engine.Jobs().Submit(ctx, job)
	if err != nil {
		return err
	}
	return follow(ctx, engine, job.JobID(), commit.JobVersion)
}

func run(ctx context.Context) (err error) {
	engine, err := fleetcore.Open(ctx, fleetcore.Config{
		Broker: &rack{powered: map[string]fleetcore.Instance{}},
		Runner: &goroutines{running: map[fleetcore.AllocationID]context.CancelFunc{}},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()

	if _, err := engine.Provisioner().Add(ctx, fleetcore.MachineSpec{ID: "m1"}, fleetcore.MachineSpec{ID: "m2"}); err != nil {
		return err
	}
	for _, greeting := range []string{"hello", "good day", ""} {
		if err := deploy(ctx, engine, greeting); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}
