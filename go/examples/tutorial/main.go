// Tutorial is the program of docs/tutorial.md: an orchestrator of one job, which takes its commands
// from standard input. It keeps its state in the folder "fleet", and runs web servers as processes
// that outlive it, so give the command "stop" before you leave. It needs Linux.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

//go:embed web.nomad.hcl
var jobFile string

var web = fleetcore.JobID{ID: "web"}

func main() {
	if len(os.Args) == 3 && os.Args[1] == "serve" {
		serve(os.Args[2])
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// serve is what the job runs: a web server that answers with its release and its process id.
func serve(release string) {
	if release == "broken" {
		fmt.Fprintln(os.Stderr, "this release cannot start")
		os.Exit(1)
	}
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "%s from pid %d\n", release, os.Getpid())
	})
	log.Fatal(http.ListenAndServe(os.Getenv("NOMAD_ADDR_http"), nil))
}

// run opens the engine, and obeys commands until "stop" or the end of the input.
func run(ctx context.Context) error {
	if err := os.MkdirAll("fleet", 0o700); err != nil {
		return err
	}
	engine, err := fleetcore.Open(ctx, fleetcore.Config{
		JournalKind: fleetcore.JournalFile,
		BrokerKind:  fleetcore.BrokerLocal,
		RunnerKind:  fleetcore.RunnerLocal,
		File:        fleetcore.FileSection{Path: "fleet/store"},
		Local: fleetcore.LocalSection{
			Root:               "fleet/machines",
			InheritEnvironment: []string{"LD_LIBRARY_PATH"}, // The servers link the library too.
		},
	})
	if err != nil {
		return err
	}
	defer engine.Close()

	answers, err := engine.Provisioner().Ensure(ctx, fleetcore.MachineSpec{ID: "m1"})
	if err != nil {
		return err
	}
	if err := answers[0].Error; err != nil {
		return err
	}

	input := bufio.NewScanner(os.Stdin)
	for fmt.Print("> "); input.Scan(); fmt.Print("> ") {
		switch command, release, _ := strings.Cut(strings.TrimSpace(input.Text()), " "); {
		case command == "deploy" && release != "":
			err = deploy(ctx, engine, release)
		case command == "promote":
			err = promote(ctx, engine)
		case command == "status":
			err = status(ctx, engine)
		case command == "stop":
			return stop(ctx, engine)
		default:
			err = errors.New("the commands are: deploy RELEASE, promote, status, stop")
		}
		if err != nil {
			fmt.Println(err)
		}
	}
	return input.Err()
}

// deploy submits the job with this release, and follows the rollout.
func deploy(ctx context.Context, engine *fleetcore.Engine, release string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}

	variables := map[string]string{"program": program, "release": release}
	file, err := fleetcore.ReadJobFile(fleetcore.JobSource{Text: jobFile, Variables: variables})
	if err != nil {
		return err
	}
	commit, err := engine.Jobs().SubmitFile(ctx, file)
	if err != nil {
		return err
	}
	return follow(ctx, engine, commit.JobVersion)
}

// follow waits until a version's deployment has ended or needs promotion, and then for any revert.
func follow(ctx context.Context, engine *fleetcore.Engine, version uint64) error {
	deployment, err := engine.Jobs().Wait(ctx, web, version)
	if err != nil || deployment == nil {
		return err
	}
	fmt.Printf("version %d: %s\n", version, deployment.Description)

	if deployment.Status == fleetcore.DeploymentFailed {
		if err := explain(ctx, engine, deployment.ID); err != nil {
			return err
		}
	}
	if deployment.RevertedTo != nil {
		return follow(ctx, engine, version+1)
	}
	return nil
}

// explain prints the standard error of a deployment's unhealthy allocations.
func explain(ctx context.Context, engine *fleetcore.Engine, id fleetcore.DeploymentID) error {
	page, err := engine.Allocations().List(ctx, fleetcore.Filter{Deployment: id})
	if err != nil {
		return err
	}
	for _, allocation := range page.Items {
		if allocation.Health != fleetcore.Unhealthy {
			continue
		}

		request := fleetcore.LogRequest{Task: "server", Stream: fleetcore.LogStreamStderr}
		logs, err := engine.Allocations().Logs(ctx, allocation.ID, request)
		if err != nil {
			return err
		}
		fmt.Printf("#%d %s wrote: %s\n", allocation.ID, allocation.Name, strings.TrimSpace(string(logs.Data)))
	}
	return nil
}

// promote accepts the canary of the deployment that is under way, and follows the rest of it.
func promote(ctx context.Context, engine *fleetcore.Engine) error {
	active, err := engine.Deployments().List(ctx, fleetcore.Filter{Job: web, Active: true})
	if err != nil {
		return err
	}
	if len(active.Items) == 0 {
		return errors.New("no deployment is under way")
	}
	deployment := active.Items[0]
	if _, err := engine.Deployments().Promote(ctx, deployment.ID); err != nil {
		return err
	}
	return follow(ctx, engine, deployment.JobVersion)
}

// status lists the job's live allocations, each with what its server answers.
func status(ctx context.Context, engine *fleetcore.Engine) error {
	for allocation, err := range engine.Allocations().All(ctx, fleetcore.Filter{Job: web, Active: true}) {
		if err != nil {
			return err
		}
		port, _ := allocation.Port("http")
		url := fmt.Sprintf("http://%s:%d", allocation.Address, port)
		fmt.Printf("#%d %s version %d at %s: %s", allocation.ID, allocation.Name, allocation.JobVersion, url, get(url))
		if allocation.Canary {
			fmt.Print(" (canary)")
		}
		fmt.Println()
	}
	return nil
}

// get gives a server's answer, or why there is none.
func get(url string) string {
	client := http.Client{Timeout: 10 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(body))
}

// stop ends the job's processes, which closing the engine would leave running.
func stop(ctx context.Context, engine *fleetcore.Engine) error {
	if _, err := engine.Jobs().Stop(ctx, web); err != nil && !errors.Is(err, fleetcore.ErrNotFound) {
		return err
	}
	if err := engine.Jobs().WaitStopped(ctx, web); err != nil {
		return err
	}
	fmt.Println("every server has stopped")
	return nil
}
