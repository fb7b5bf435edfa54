// Progressive rolls out real HTTP servers behind a reverse proxy, under steady load. The proxy
// shifts traffic as the steps' events say, and is the analyzer: it knows each allocation's error
// rate. A good release goes through without a failed request. One that passes its health check but
// fails a tenth of its requests is caught at the first step, and reverted. It needs Linux.
package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

//go:embed shop.nomad.hcl
var jobFile string

// patience is how long a release may take, with its revert.
const patience = 3 * time.Minute

// A shop is an engine on the local provider, with a proxy in front of its one job.
type shop struct {
	root   string // The local provider's directory.
	server string // The program that the job runs.
	engine *fleetcore.Engine
	events *fleetcore.Subscription
	proxy  *proxy
	// The allocations that have not ended, and whether each is meant to run.
	processes map[fleetcore.AllocationID]bool
}

// An outcome is how one release fared.
type outcome struct {
	deployment fleetcore.Deployment
	shares     []int // The share of traffic that each step asked for.
	traffic    traffic
}

// until hands events to the proxy, and then to done, until that says so and nothing is stopping.
func (s *shop) until(ctx context.Context, done func(fleetcore.Event) (bool, error)) error {
	for finished := false; ; {
		event, err := s.events.Next(ctx)
		if err = errors.Join(err, s.proxy.follow(event)); err != nil {
			return err
		}
		if a := event.Allocation; a != nil && a.Status.IsTerminal() {
			delete(s.processes, a.ID)
		} else if a != nil {
			s.processes[a.ID] = a.IsLive()
		}
		if !finished {
			if finished, err = done(event); err != nil {
				return err
			}
		}
		settled := finished
		for _, live := range s.processes {
			settled = settled && live
		}
		if settled {
			return nil
		}
	}
}

// trouble says why no release can go through: there is no machine, or a server does not stay up.
func (s *shop) trouble(event fleetcore.Event) error {
	if m := event.Machine; m != nil && m.Provisioning.Status == fleetcore.MachineError {
		return fmt.Errorf("machine %s failed: %s", m.ID, m.Provisioning.Message)
	}
	a := event.Allocation
	if a == nil || (a.Status != fleetcore.ClientFailed && a.Health != fleetcore.Unhealthy) {
		return nil
	}
	// The local provider moves an allocation's logs to failed/ once it has ended, so that is tried last.
	var printed []byte
	root := os.DirFS(s.root)
	for _, place := range []string{"*", "*/failed"} {
		found, _ := fs.Glob(root, fmt.Sprintf("%s/%d-*/alloc/logs/server.stderr.0", place, a.ID))
		if len(printed) == 0 && len(found) > 0 {
			printed, _ = fs.ReadFile(root, found[0])
		}
	}
	return fmt.Errorf("allocation %s failed: %s\n%s", a.Name, a.Message, bytes.TrimSpace(printed))
}

// libraryPath lets the servers, which are copies of this program, find libfleetcore where it did.
// Tasks inherit no variable unasked, and start in directories of their own.
func libraryPath() (string, error) {
	folders := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
	for i, folder := range folders {
		var err error
		if folders[i], err = filepath.Abs(folder); err != nil {
			return "", err
		}
	}
	return strings.Join(folders, ":"), nil
}

// deploy submits a release, approves it when asked, and follows it through any revert.
func (s *shop) deploy(ctx context.Context, release string) (result outcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	file, err := fleetcore.ReadJobFile(fleetcore.JobSource{Text: jobFile, Variables: map[string]string{"server": s.server, "release": release}})
	if err != nil {
		return result, err
	}
	job, err := file.Job()
	if err != nil {
		return result, err
	}
	commit, err := s.engine.Jobs().Submit(ctx, job)
	if err != nil {
		return result, err
	}
	err = s.until(ctx, func(event fleetcore.Event) (bool, error) {
		deployment := event.Deployment
		if deployment == nil {
			return false, s.trouble(event)
		}
		if deployment.JobVersion == commit.JobVersion {
			result.deployment = *deployment
		}
		if !deployment.Status.IsActive() {
			fmt.Printf("version %d: %s\n", deployment.JobVersion, deployment.Description)
			return deployment.RevertedTo == nil, nil
		}
		group := deployment.Groups[0]
		if group.Step == nil || group.Step.Kind == fleetcore.StepDone || group.Step.Number == len(result.shares) {
			return false, nil
		}
		result.shares = append(result.shares, group.Step.TrafficPercent)
		fmt.Printf("version %d: %3d%% of traffic, %s\n", deployment.JobVersion, group.Step.TrafficPercent, group.Description)
		if !group.AwaitsApproval() {
			return false, nil
		}
		_, err := s.engine.Deployments().Promote(ctx, deployment.ID)
		return false, err
	})
	return result, err
}

// empty stops every process, which closing the engine would leave running.
func (s *shop) empty() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if _, err := s.engine.Machines().Remove(ctx, "local"); err != nil {
		return err
	}
	return s.until(ctx, func(event fleetcore.Event) (bool, error) {
		return event.Removed != nil && event.Removed.Machine == "local", nil
	})
}

// run deploys the release "first" of the program server, and then the others under load.
func run(ctx context.Context, server string, releases ...string) (outcomes []outcome, err error) {
	libraries, err := libraryPath()
	if err != nil {
		return nil, err
	}
	root, err := os.MkdirTemp("", "shop")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(root)
	s := &shop{root: root, server: server, proxy: &proxy{}, processes: map[fleetcore.AllocationID]bool{}}
	s.engine, err = fleetcore.Open(ctx, fleetcore.Config{
		BrokerKind: fleetcore.BrokerLocal, RunnerKind: fleetcore.RunnerLocal,
		Local:    fleetcore.LocalSection{Root: root, Environment: map[string]string{"LD_LIBRARY_PATH": libraries}},
		Analyzer: s.proxy,
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.engine.Close()) }()
	if s.events, err = s.engine.Subscribe(ctx, fleetcore.Interest{}); err != nil {
		return nil, err
	}
	defer s.events.Close()
	if _, err := s.engine.Provisioner().Add(ctx, fleetcore.MachineSpec{ID: "local"}); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.empty()) }()
	if _, err := s.deploy(ctx, "first"); err != nil {
		return nil, err
	}

	front := httptest.NewServer(s.proxy)
	defer front.Close()
	for _, release := range releases {
		stopLoad := startLoad(front.URL)
		result, err := s.deploy(ctx, release)
		if result.traffic = stopLoad(); err != nil {
			return nil, err
		}
		fmt.Printf("release %q: %d of %d requests failed\n", release, result.traffic.failures, result.traffic.requests)
		outcomes = append(outcomes, result)
	}
	return outcomes, nil
}

func main() {
	serveIfAsked()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	server, err := os.Executable()
	if err == nil {
		_, err = run(ctx, server, "good", "flaky")
	}
	if err != nil {
		log.Fatal(err)
	}
}
