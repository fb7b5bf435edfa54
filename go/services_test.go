package fleetcore

import (
	"bytes"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func collect[T any](items iter.Seq2[T, error]) (all []T) {
	for item, err := range items {
		all = append(all, must(item, err))
	}
	return all
}

// hides fails if printing or logging the value shows the word hunter2.
func hides(t *testing.T, value any) {
	t.Helper()
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %v", value, []any{value})
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	if strings.Contains(out.String(), "hunter2") {
		t.Fatalf("a value is shown: %s", &out)
	}
}

func TestAVariableIsSetOnAConditionAndOnlyGetHasItsItems(t *testing.T) {
	engine := manual(t, Config{})
	variables, items := engine.Variables(), map[string]string{"password": "hunter2"}
	events := must(engine.Subscribe(background, Interest{Topics: []Topic{TopicVariables}}))
	defer events.Close()
	index := must(variables.SetIf(background, "", "shop/db", items, 0)).Index
	fails(t, errorOf(variables.SetIf(background, "", "shop/db", items, 0)), ErrStale, "shop/db")
	variable := must(variables.Get(background, "default", "shop/db"))
	equal(t, variable.Items, items)
	equal(t, variable.ModifyIndex, index)
	hides(t, variable)
	hides(t, &variable)
	equal(t, must(events.TryNext()).Variable.Path, "shop/db")
	fails(t, errorOf(variables.Get(background, "other", "shop/db")), ErrNotFound, "shop/db")

	must(variables.Set(background, "other", "shop/api", items))
	listed := collect(variables.All(background, NameFilter{Prefix: "shop/", Limit: 1}))
	equal(t, []string{listed[0].Path, listed[1].Path}, []string{"shop/db", "shop/api"})
	equal(t, len(must(variables.List(background, NameFilter{Namespace: "other"})).Items), 1)

	fails(t, errorOf(variables.RemoveIf(background, "", "shop/db", index+1)), ErrStale, "shop/db")
	must(variables.RemoveIf(background, "", "shop/db", index))
	must(events.TryNext())
	equal(t, must(events.TryNext()).Removed.Variable.Path, "shop/db")
	must(variables.Remove(background, "other", "shop/api"))
	equal(t, len(collect(variables.All(background, NameFilter{}))), 0)
}

func TestAServiceIsInterpolatedForTheRunnerAndListedWhileItRuns(t *testing.T) {
	profile := roomy
	profile.Address = "192.0.2.1"
	engine := withMachines(t, Config{}, profile)
	events := must(engine.Subscribe(background, Interest{Topics: []Topic{TopicServices}}))
	defer events.Close()
	job := webJob("1")
	job.Groups[0].Networks = []Network{{DynamicPorts: []PortRequest{{Label: "http"}}}}
	job.Groups[0].Services = []Service{{
		Name: "${NOMAD_JOB_NAME}-x", Port: "http", Tags: []string{"n${NOMAD_ALLOC_INDEX}"},
		Checks: []Check{{Kind: "tcp", Interval: 5 * time.Second, Timeout: time.Second}},
	}}
	must(engine.Jobs().Submit(background, job))
	assignments := must(engine.Machines().Assignments(background, "m0")).Items
	for _, it := range assignments {
		equal(t, it.Services[0].Name, "web-x")
		equal(t, []any{it.Checks[0].Address, it.Checks[0].PortNumber}, []any{"192.0.2.1", it.Allocation.Ports[0].Value})
		checks := []CheckState{{Name: it.Checks[0].Name, Status: CheckPassing}}
		must(engine.Allocations().Report(background, Report{Allocation: it.Allocation.ID, Status: ClientRunning, Checks: checks}))
	}
	equal(t, must(events.TryNext()).Service.Name, "web-x")
	equal(t, collect(engine.Services().All(background, NameFilter{})), []ServiceSummary{{Namespace: "default", Name: "web-x", Tags: []string{"n0", "n1"}}})
	equal(t, len(collect(engine.Services().AllInstances(background, "", "web-x", ServiceInstanceFilter{Limit: 1}))), 2)
	tagged := must(engine.Services().Instances(background, "", "web-x", ServiceInstanceFilter{Tag: "n1"})).Items
	equal(t, []any{len(tagged), tagged[0].Status, tagged[0].Port}, []any{1, CheckPassing, assignments[1].Allocation.Ports[0].Value})

	must(engine.Jobs().Stop(background, web))
	event := must(events.TryNext())
	for event.Removed == nil {
		event = must(events.TryNext())
	}
	equal(t, event.Removed.Service.Name, "web-x")
	stopping := must(engine.Machines().Assignments(background, "m0")).Stopping
	equal(t, stopping, []AllocationID{assignments[0].Allocation.ID, assignments[1].Allocation.ID})
}
