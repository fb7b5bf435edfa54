package fleetcore_test

// The Go that the manual quotes.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

type oneInstanceCloud struct{}

func (oneInstanceCloud) Start(context.Context, fleetcore.Launch) (fleetcore.Instance, error) {
	capacity := fleetcore.Capacity{CPUMHz: 4000, MemoryMiB: 8192, DiskMiB: 10240}
	return fleetcore.Instance{ID: "i-1", Profile: &fleetcore.Profile{Drivers: []string{"exec"}, Capacity: capacity}}, nil
}
func (oneInstanceCloud) Stop(context.Context, []string) error { return nil }
func (oneInstanceCloud) List(context.Context, string, []string) ([]fleetcore.Instance, error) {
	return []fleetcore.Instance{{ID: "i-1"}}, nil
}

type willingAgents struct{}

func (willingAgents) Start(context.Context, fleetcore.Assignment) error { return nil }
func (willingAgents) Stop(context.Context, fleetcore.Assignment) error  { return nil }

func rollOut(ctx context.Context, cloud fleetcore.Broker, agents fleetcore.Runner, text string) error {
	engine, err := fleetcore.Open(ctx, fleetcore.Config{Broker: cloud, Runner: agents, Logger: slog.Default()})
	if err != nil {
		return err
	}
	defer engine.Close()

	if _, err := engine.Provisioner().Add(ctx, fleetcore.MachineSpec{ID: "m1"}); err != nil {
		return err
	}
	job, err := fleetcore.ParseJob(text)
	if err != nil {
		return err
	}
	commit, err := engine.Jobs().Submit(ctx, job)
	if err != nil {
		return err
	}
	deployment, err := engine.Jobs().Wait(ctx, job.JobID(), commit.JobVersion)

	if err == nil && deployment.Status != fleetcore.DeploymentSuccessful {
		err = errors.New(deployment.Description)
	}
	return err
}

func TestTheManualsRolloutSucceeds(t *testing.T) {
	const text = `job "web" {
		update { min_healthy_time = "0s" }
		task "server" { driver = "exec" }
	}`
	if err := rollOut(context.Background(), oneInstanceCloud{}, willingAgents{}, text); err != nil {
		t.Fatal(err)
	}
}

func showDeployments(ctx context.Context, engine *fleetcore.Engine, index fleetcore.Index, show func(string)) error {
	for event, err := range engine.Events(ctx, fleetcore.Interest{Since: &index}) {
		switch {
		case err != nil:
			return err // The context ended, or the engine shut down.
		case event.Deployment != nil:
			show(event.Deployment.Description)
		case event.Lagged != nil:
			// Catch up with engine.Changes(ctx, event.Lagged.Since, 0).
		}
	}
	return nil
}

func TestTheManualsEventLoopEndsWithTheEngine(t *testing.T) {
	ctx := context.Background()
	engine, err := fleetcore.Open(ctx, fleetcore.Config{})
	check(err)
	job := webJob("serve")
	job.Groups[0].Update = fleetcore.Update{Canary: 1, MinHealthyTime: fleetcore.Ptr[time.Duration](0)}
	_, err = engine.Jobs().Submit(ctx, job)
	check(err)

	var shown string
	err = showDeployments(ctx, engine, 0, func(description string) {
		shown = description
		check(engine.Close())
	})
	if shown != "Deployment is running" || !errors.Is(err, fleetcore.ErrShutDown) {
		t.Fatal(shown, err)
	}
}

func followLogs(ctx context.Context, engine *fleetcore.Engine, id fleetcore.AllocationID, out io.Writer) error {
	logs, err := engine.Allocations().OpenLogs(ctx, id, fleetcore.LogRequest{Task: "server", Follow: true})
	if err != nil {
		return err
	}
	defer logs.Close()
	_, err = io.Copy(out, logs)
	return err
}

func TestTheManualFollowsATaskToItsEnd(t *testing.T) {
	ctx, local := context.Background(), fleetcore.LocalSection{Root: t.TempDir()}
	engine, err := fleetcore.Open(ctx, fleetcore.Config{BrokerKind: fleetcore.BrokerLocal, RunnerKind: fleetcore.RunnerLocal, Local: local})
	check(err)
	defer engine.Close()
	task := fleetcore.Task{Name: "server", Driver: "raw_exec", Config: map[string]any{"command": "echo", "args": []string{"hello"}}}
	groups := []fleetcore.Group{{Name: "app", Count: 1, Tasks: []fleetcore.Task{task}}}
	_, err = engine.Jobs().Submit(ctx, fleetcore.Job{ID: "once", Type: fleetcore.JobTypeBatch, Groups: groups})
	check(err)
	_, err = engine.Provisioner().Add(ctx, fleetcore.MachineSpec{ID: "m1"})
	check(err)

	var out strings.Builder
	for event, err := range engine.Events(ctx, fleetcore.Interest{Since: new(fleetcore.Index)}) {
		if check(err); event.Allocation != nil {
			check(followLogs(ctx, engine, event.Allocation.ID, &out))
			break
		}
	}
	if out.String() != "hello\n" {
		t.Fatal(out.String())
	}
}

func deployShop(ctx context.Context, path, yaml string) (*fleetcore.Engine, error) {
	engine, err := fleetcore.Open(ctx, fleetcore.Config{
		ClusterKind:  fleetcore.ClusterKubernetes,
		Kubernetes:   fleetcore.KubernetesSettings{Access: fleetcore.KubernetesAccess{Kubeconfig: path}},
		Applications: fleetcore.ApplicationSettings{WorkloadStorage: "standard"},
	})
	if err != nil {
		return nil, err
	}
	_, err = engine.Applications().Deploy(ctx, fleetcore.Definition{Name: "shop", Spec: fleetcore.Spec{Pod: yaml}})
	return engine, err
}

func TestTheManualsApplicationIsAccepted(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer silent.Close()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	check(os.WriteFile(path, fmt.Appendf(nil, `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		users: [{name: u, user: {token: t}}], clusters: [{name: c, cluster: {server: "https://%s"}}]}`, silent.Addr()), 0o600))

	engine, err := deployShop(context.Background(), path, "{version: 3, containers: [{name: web, image: nginx}]}")
	if errors.Is(err, fleetcore.ErrDisabled) && os.Getenv("CI") != "true" {
		t.Skip("build with FEATURES=default")
	}
	if err != nil {
		t.Fatal(err)
	}
	check(engine.Close())
}
