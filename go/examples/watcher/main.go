// Watcher is an existing controller that uses only the deployment watcher. Its toy scheduler takes
// evaluations and writes allocations; fleetcore keeps the deadlines and reverts what fails.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

// release is a job without tasks. Only the host understands its payload.
func release(payload string) fleetcore.Job {
	group := fleetcore.Group{Name: "web", Count: 2, Update: fleetcore.Update{AutoRevert: true}}
	return fleetcore.Job{ID: "shop", Payload: payload, Groups: []fleetcore.Group{group}}
}

// schedule answers one evaluation: it replaces all that runs another version, at once.
func schedule(ctx context.Context, engine *fleetcore.Engine, lease fleetcore.Lease) error {
	plan, group := lease.Plan(), lease.Job.Job.Groups[0]
	plan.Finished = true
	if lease.Deployment == nil {
		for old, err := range engine.Allocations().All(ctx, fleetcore.Filter{Job: lease.Evaluation.Job, Active: true}) {
			if err != nil {
				return err
			}
			plan.Stop = append(plan.Stop, old.ID)
		}
		plan.Groups = []fleetcore.PlannedGroup{{Name: group.Name, DesiredTotal: group.Count}}
		for i := range group.Count {
			plan.Place = append(plan.Place, fleetcore.Placement{Group: group.Name, Index: i, Machine: fmt.Sprint("host-", i)})
		}
	}
	planned, err := engine.Evaluations().Answer(ctx, plan)
	if errors.Is(err, fleetcore.ErrStale) {
		return nil // The evaluation comes back.
	}
	if err != nil || lease.Job.Job.Payload == "hangs" {
		return err
	}
	// Here the controller would start them, and later hear that they work.
	for _, id := range planned.Allocations {
		report := fleetcore.Report{Allocation: id, Status: fleetcore.ClientRunning, Health: fleetcore.Healthy}
		if _, err := engine.Allocations().Report(ctx, report); err != nil {
			return err
		}
	}
	return nil
}

func run(ctx context.Context) error {
	engine, err := fleetcore.Open(ctx, fleetcore.Config{DisableScheduler: true})
	if err != nil {
		return err
	}
	defer engine.Close()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for ctx.Err() == nil {
			lease, err := engine.Evaluations().Take(ctx)
			if err == nil {
				err = schedule(ctx, engine, lease)
			}
			if err != nil {
				stop(err)
			}
		}
	}()

	for _, job := range []fleetcore.Job{release("v1"), release("v2")} {
		commit, err := engine.Jobs().Submit(ctx, job)
		if err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		deployment, err := engine.Jobs().Wait(ctx, job.JobID(), commit.JobVersion)
		if err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		fmt.Println(job.Payload, deployment.Status)
		if deployment.Status != fleetcore.DeploymentSuccessful {
			return errors.New(deployment.Description)
		}
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
