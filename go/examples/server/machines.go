package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

// addMachines acts on -machines and -pool.
func addMachines(ctx context.Context, engine *fleetcore.Engine, hasAgents bool) error {
	wanted := uint(1)
	if hasAgents {
		wanted = 0
	}
	flag.Visit(func(given *flag.Flag) {
		if given.Name == "machines" {
			wanted = *machines
		}
	})
	if *ec2 != "" && wanted > 0 {
		return errors.New("there are no local machines with -ec2: give the pool a minimum")
	}
	if *ec2 == "" && hasAgents {
		go vouchForLocalMachines(ctx, engine)
	}
	for number := range wanted {
		if err := addMachine(ctx, engine, fmt.Sprint("local-", number+1)); err != nil {
			return err
		}
	}
	if *pool == "" {
		return nil
	}
	spec, err := readDocument(*pool, fleetcore.ParsePoolSpec)
	if err == nil {
		_, err = engine.Pools().Set(ctx, spec)
	}
	return err
}

// addMachine adds a local one unless the store has it, and waits until it has been launched.
func addMachine(ctx context.Context, engine *fleetcore.Engine, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	answers, err := engine.Provisioner().Ensure(ctx, fleetcore.MachineSpec{ID: id})
	if err != nil {
		return err
	}
	if answers[0].Error != nil {
		return fmt.Errorf("machine %s: %v", id, answers[0].Error)
	}
	interest := fleetcore.Interest{Topics: []fleetcore.Topic{fleetcore.TopicMachines}, Machine: id, Since: new(fleetcore.Index)}
	for event, err := range engine.Events(ctx, interest) {
		if err != nil {
			return fmt.Errorf("machine %s is not ready: %w", id, err)
		}
		if event.Machine != nil && event.Machine.Readiness != fleetcore.ReadinessPending {
			break
		}
	}
	return nil
}

// vouchForLocalMachines sends their heartbeats, since they have no agent.
func vouchForLocalMachines(ctx context.Context, engine *fleetcore.Engine) {
	for ; ctx.Err() == nil; time.Sleep(heartbeatTTL / 5) {
		for machine, err := range engine.Machines().All(ctx, fleetcore.Filter{Provisioning: fleetcore.MachineStarted}) {
			if err == nil {
				_, err = engine.Machines().Heartbeat(ctx, machine.ID)
			}
			if err != nil && ctx.Err() == nil {
				log.Print(err)
			}
		}
	}
}

func readDocument[T any](file string, parse func(string) (T, error)) (document T, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return document, err
	}
	if document, err = parse(string(text)); err != nil {
		err = fmt.Errorf("%s: %w", file, err)
	}
	return document, err
}
