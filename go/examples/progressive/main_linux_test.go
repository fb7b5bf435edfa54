package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

func TestMain(m *testing.M) {
	serveIfAsked()
	m.Run()
}

func TestAGoodReleaseLosesNoRequestAndAFlakyOneIsCaughtAtTheFirstStep(t *testing.T) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	server, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	outcomes, err := run(ctx, server, "good", "flaky")
	if err != nil {
		t.Fatal(err)
	}
	good, flaky := outcomes[0], outcomes[1]
	if good.deployment.Status != fleetcore.DeploymentSuccessful || !slices.Equal(good.shares, []int{25, 25, 50, 50, 50, 100}) {
		t.Errorf("the good release did not go through every step: %+v", good)
	}
	if seen := good.traffic; seen.failures > 0 || seen.releases["first"] < 200 || seen.releases["good"] < 200 {
		t.Errorf("the good release's traffic was %+v", seen)
	}

	caught := regexp.MustCompile(`^Failed due to analysis "error-rate" of group "web": \d+ of \d+ requests failed - rolling back to job version 1$`)
	if !caught.MatchString(flaky.deployment.Description) || !slices.Equal(flaky.shares, []int{25, 25}) {
		t.Errorf("the flaky release was not caught at its first step: %+v", flaky)
	}
	// It had at most a quarter of the requests, and nothing failed but a tenth of those.
	if seen := flaky.traffic; seen.failures < 10 || seen.failures != seen.releases["flaky"]/10 || seen.releases["flaky"] > seen.requests/4+1 {
		t.Errorf("the flaky release's traffic was %+v", seen)
	}
}

func TestAServerThatCannotRunEndsTheExampleWithTheCause(t *testing.T) {
	server := filepath.Join(t.TempDir(), "server")
	if err := os.WriteFile(server, []byte("#!/bin/sh\necho cannot open shared object file >&2\nexit 127\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for program, cause := range map[string]string{
		server:             "exited with code 127\ncannot open shared object file",
		server + "-absent": "No such file or directory",
	} {
		if _, err := run(context.Background(), program); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: expected %q, got %v", program, cause, err)
		}
	}
}

func TestTheCauseIsFoundBeforeAndAfterTheLogsAreMoved(t *testing.T) {
	for _, home := range []string{"m/7-1f", "m/failed/7-1f"} {
		s := &shop{root: t.TempDir()}
		logs := filepath.Join(s.root, home, "alloc/logs")
		if err := os.MkdirAll(logs, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(logs, "server.stderr.0"), []byte("no library\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		err := s.trouble(fleetcore.Event{Allocation: &fleetcore.Allocation{ID: 7, Health: fleetcore.Unhealthy}})
		if err == nil || !strings.HasSuffix(err.Error(), "\nno library") {
			t.Errorf("%s: got %v", home, err)
		}
	}
}
