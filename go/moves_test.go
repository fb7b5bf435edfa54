package fleetcore

import (
	"testing"
	"time"
)

func TestARebalanceMakesTheMovesOfItsDryRun(t *testing.T) {
	engine, job := manual(t, Config{RunnerKind: RunnerSimulated}), webJob("1")
	job.Groups[0].Spreads = []Spread{{Attribute: "${node.unique.name}"}}
	must(engine.Machines().Register(background, "a", roomy))
	must(engine.Jobs().Submit(background, job))
	must(0, engine.Advance(time.Minute))
	must(engine.Machines().Register(background, "b", roomy))
	fails(t, errorOf(engine.Jobs().WaitRebalanced(background, web)), ErrNotFound, "rebalance")

	moves := must(engine.Jobs().DryRunRebalance(background, web)).Moves
	equal(t, []any{len(moves), moves[0].Job.ID, moves[0].From, moves[0].To}, []any{1, "web", "a", "b"})
	commit := must(engine.Jobs().Rebalance(background, web))
	equal(t, must(engine.Jobs().Get(background, web)).Rebalance.Status, RebalanceRunning)
	must(0, engine.Advance(time.Minute))
	equal(t, must(engine.Jobs().WaitRebalanced(background, web)), Rebalance{Status: RebalanceSuccessful, MovesBegun: 1, CreateIndex: commit.Index})
	equal(t, must(engine.Allocations().List(background, Filter{Machine: "b"})).Items[0].Previous, moves[0].Allocation)
}

func TestARebalanceIsCancelled(t *testing.T) {
	engine := manual(t, Config{})
	must(engine.Machines().Register(background, "a", roomy))
	must(engine.Jobs().Submit(background, webJob("1")))
	must(engine.Jobs().Rebalance(background, web)) // It waits for the rollout.
	must(engine.Jobs().CancelRebalance(background, web))
	equal(t, must(engine.Jobs().WaitRebalanced(background, web)).Status, RebalanceCancelled)
}

func TestAPoolConsolidatesOntoACheaperMachine(t *testing.T) {
	config, job := simulated, webJob("1")
	config.Simulated.InstanceTypes = []InstanceType{
		{Name: "small", Cores: 1, MemoryMiB: 2048, Cost: 10},
		{Name: "large", Cores: 8, MemoryMiB: 16384, Cost: 30},
	}
	engine := manual(t, config)
	must(engine.Pools().Set(background, PoolSpec{}))
	job.Groups[0].Count, job.Groups[0].Tasks[0].Resources.MemoryMiB = 12, 1000
	must(engine.Jobs().Submit(background, job))
	must(0, engine.Advance(time.Minute))
	must(engine.Jobs().Scale(background, web, "app", 1))
	must(0, engine.Advance(time.Hour))

	plan := must(engine.Pools().DryRunConsolidation(background, "default"))
	equal(t, []any{plan.Cost, plan.CostAfter, plan.Remove, plan.Add[0].InstanceType, plan.Moves[0].To},
		[]any{uint64(30), uint64(10), []string{"default-1"}, "small", plan.Add[0].ID})
	must(engine.Pools().Set(background, PoolSpec{Consolidate: true}))
	must(0, engine.Advance(time.Hour))
	equal(t, must(engine.Pools().Get(background, "default")).Spec.Consolidate, true)
	equal(t, must(engine.Pools().DryRunConsolidation(background, "default")).Cost, 10)
}
