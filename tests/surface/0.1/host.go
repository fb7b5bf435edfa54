// A host written against release 0.1. It must go on compiling and passing: do not edit it. It runs in
// its own folder.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

var (
	ctx     = context.Background()
	profile = fleetcore.Profile{
		Drivers:  []string{"own"},
		Capacity: fleetcore.Capacity{CPUMHz: 4000, MemoryMiB: 8192, DiskMiB: 10240},
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func expect[T any](got, wanted T) {
	if !reflect.DeepEqual(got, wanted) {
		log.Panicf("got %v, wanted %v", got, wanted)
	}
}

// The manual clock runs every callback on the goroutine that calls, so no port needs a lock.

type cloud struct {
	instances map[string]fleetcore.Instance
	completer fleetcore.Completer
}

func (c *cloud) Start(ctx context.Context, launch fleetcore.Launch) (fleetcore.Instance, error) {
	instance := fleetcore.Instance{ID: launch.Token, Zone: launch.Zone, Tags: launch.Tags, Profile: &profile}
	if launch.Image != nil {
		instance.DisplayName = launch.Image.ID
	}
	c.instances[instance.ID] = instance
	must(0, fleetcore.SetStatus(ctx, "booting"))
	must(0, c.completer.CompleteAfter(time.Second, launch.Token, instance, nil))
	return fleetcore.Instance{}, fleetcore.ErrPending
}

func (c *cloud) Stop(_ context.Context, ids []string) error {
	for _, id := range ids {
		delete(c.instances, id)
	}
	return nil
}

func (c *cloud) List(context.Context, string, []string) ([]fleetcore.Instance, error) {
	return slices.Collect(maps.Values(c.instances)), nil
}

func (c *cloud) Zones(context.Context) ([]fleetcore.Zone, error) {
	return []fleetcore.Zone{{Name: "east"}, {Name: "west"}}, nil
}

func (c *cloud) UsualProfile() fleetcore.Profile      { return profile }
func (c *cloud) Attach(completer fleetcore.Completer) { c.completer = completer }

type catalog struct{}

func (catalog) Images(context.Context, fleetcore.Wanted) ([]fleetcore.Image, error) {
	return []fleetcore.Image{{ID: "golden"}}, nil
}

func (catalog) Agent(context.Context, fleetcore.Wanted) (*fleetcore.Agent, error) { return nil, nil }

type runner struct {
	running  map[fleetcore.AllocationID]any
	reporter fleetcore.Reporter
}

func (r *runner) Attach(reporter fleetcore.Reporter) { r.reporter = reporter }

func (r *runner) Start(_ context.Context, it fleetcore.Assignment) error {
	r.running[it.Allocation.ID] = it.Tasks[0].Config["release"]
	must(0, r.reporter.Report(fleetcore.Report{Allocation: it.Allocation.ID, Status: fleetcore.ClientRunning}))
	return fleetcore.ErrPending
}

func (r *runner) Stop(_ context.Context, it fleetcore.Assignment) error {
	delete(r.running, it.Allocation.ID)
	return nil
}

type analyzer struct{}

func (analyzer) Analyze(_ context.Context, inquiry fleetcore.Inquiry) (fleetcore.Verdict, error) {
	return fleetcore.Fail("too many " + inquiry.Name), nil
}

type journal struct {
	head    fleetcore.Head
	batches []fleetcore.Batch
}

func (j *journal) Head(context.Context) (fleetcore.Head, error) { return j.head, nil }

func (j *journal) Claim(context.Context) (fleetcore.Head, error) {
	j.head.Epoch++
	return j.head, nil
}

func (j *journal) Read(_ context.Context, from uint64) ([]fleetcore.Batch, error) {
	return slices.DeleteFunc(slices.Clone(j.batches), func(it fleetcore.Batch) bool { return it.Number < from }), nil
}

func (j *journal) Append(_ context.Context, batch fleetcore.Batch) error {
	if batch.Epoch != j.head.Epoch {
		return fleetcore.ErrFenced
	}
	j.head.Number, j.batches = batch.Number, append(j.batches, batch)
	return nil
}

func (j *journal) Trim(ctx context.Context, _, before uint64) (err error) {
	j.batches, err = j.Read(ctx, before)
	return err
}

// Campaign lets every bid win, since one engine runs at a time.
func (j *journal) Campaign(_ context.Context, bid fleetcore.Bid) (fleetcore.Term, error) {
	if bid.Epoch == 0 {
		j.head.Epoch++
	}
	return fleetcore.Term{Epoch: j.head.Epoch, Won: true}, nil
}

func (j *journal) Resign(context.Context, uint64) error { return nil }

var _ fleetcore.Election = (*journal)(nil)

type cluster struct {
	workloads map[string]bool
	reporter  fleetcore.ClusterReporter
}

func (c *cluster) Attach(_ fleetcore.Owner, reporter fleetcore.ClusterReporter) error {
	c.reporter = reporter
	return reporter.Report(fleetcore.ClusterReport{InStep: true})
}

func (c *cluster) Ensure(_ context.Context, workload fleetcore.Workload) error {
	c.workloads[workload.Application] = true
	seen := fleetcore.Observation{Application: workload.Application, WorkloadID: "w", Scale: &workload.Scale}
	for i := range workload.Scale {
		seen.Pods = append(seen.Pods, fleetcore.PodState{ProviderID: fmt.Sprint("pod-", i)})
	}
	return c.reporter.Report(fleetcore.ClusterReport{Application: &seen})
}

func (c *cluster) Expose(context.Context, string, fleetcore.ApplicationConfig) error {
	return fmt.Errorf("%w: there is no ingress", fleetcore.ErrRejected)
}

func (c *cluster) Unexpose(context.Context, string) error                 { return nil }
func (c *cluster) Annotate(context.Context, string, string, string) error { return nil }

func (c *cluster) Remove(_ context.Context, application string) error {
	delete(c.workloads, application)
	return c.reporter.Report(fleetcore.ClusterReport{Application: &fleetcore.Observation{Application: application}})
}

func (c *cluster) Applications(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(c.workloads)), nil
}

type vault struct{}

func (vault) Credentials(context.Context) (fleetcore.AWSCredentials, error) {
	return fleetcore.AWSCredentials{}, errors.New("the vault is sealed")
}

func open(config fleetcore.Config) *fleetcore.Engine {
	config.ManualClock = true
	engine := must(fleetcore.Open(ctx, config))
	must(0, engine.Advance(time.Second))
	return engine
}

func job(path, release string) fleetcore.Job {
	source := fleetcore.JobSource{Path: path, Variables: map[string]string{"release": release}}
	return must(must(fleetcore.ReadJobFile(source)).Job())
}

func ended(engine *fleetcore.Engine, version uint64) *fleetcore.Deployment {
	return must(engine.Jobs().Wait(ctx, fleetcore.JobID{ID: "web"}, version))
}

func aPlatformProvisionsRollsOutRevertsAndReopens() {
	var lines strings.Builder
	agents := &runner{running: map[fleetcore.AllocationID]any{}}
	config := fleetcore.Config{
		Broker: &cloud{instances: map[string]fleetcore.Instance{}}, Runner: agents, Analyzer: analyzer{},
		Journal: &journal{}, Logger: slog.New(slog.NewTextHandler(&lines, nil)),
	}
	engine := open(config)
	must(engine.Pools().Set(ctx, fleetcore.PoolSpec{Maximum: fleetcore.Ptr(2)}))
	for _, release := range []string{"good", "bad"} {
		must(engine.Jobs().Submit(ctx, job("analysed.nomad.hcl", release)))
		must(0, engine.Advance(time.Minute))
	}
	must(0, engine.Shutdown(ctx))

	engine = open(config)
	defer engine.Close()
	expect(ended(engine, 0).Status, fleetcore.DeploymentSuccessful)
	expect(*ended(engine, 1).RevertedTo, 0)
	expect(strings.Contains(ended(engine, 1).Description, "too many errors"), true)
	expect(slices.Collect(maps.Values(agents.running)), []any{"good", "good"})
	expect(engine.Leadership().Leading && lines.Len() > 0, true)
}

func aControllerHasItsMachinesLaunchedAndStopped() {
	broker := &cloud{instances: map[string]fleetcore.Instance{}}
	engine := open(fleetcore.Config{
		Broker: broker, Images: catalog{}, Agents: catalog{}, DisableScheduler: true, DisableWatcher: true,
	})
	defer engine.Close()
	for _, id := range []string{"db-0", "db-1"} {
		must(engine.Provisioner().Add(ctx, fleetcore.MachineSpec{ID: id, Constraints: "cores=2", Groups: []string{"db"}}))
	}
	must(0, engine.Advance(time.Minute))
	images := map[string]string{}
	for machine, err := range engine.Machines().All(ctx, fleetcore.Filter{}) {
		instance := must(machine, err).Provisioning.Instance
		images[instance.Zone] = instance.DisplayName
	}
	expect(images, map[string]string{"east": "golden", "west": "golden"})

	must(engine.Provisioner().Remove(ctx, "db-0", "db-1"))
	must(0, engine.Advance(time.Minute))
	_, err := engine.Machines().Get(ctx, "db-0")
	expect(len(broker.instances) == 0 && errors.Is(err, fleetcore.ErrNotFound), true)
}

func anAgentReadsItsAssignmentsAndReports() {
	engine := open(fleetcore.Config{})
	defer engine.Close()
	events := must(engine.Subscribe(ctx, fleetcore.Interest{Topics: []fleetcore.Topic{fleetcore.TopicDeployments}}))
	defer events.Close()
	must(engine.Machines().Register(ctx, "box", profile))
	expect(must(engine.Jobs().DryRun(ctx, job("web.nomad.hcl", "good"))).Groups[0].Create, 2)
	must(engine.Jobs().Submit(ctx, job("web.nomad.hcl", "good")))
	for _, it := range must(engine.Machines().Assignments(ctx, "box")).Items {
		expect(it.Allocation.Ports[0].Label, "http")
		must(engine.Allocations().Report(ctx, fleetcore.Report{Allocation: it.Allocation.ID, Status: fleetcore.ClientRunning}))
	}
	must(0, engine.Advance(time.Minute))
	var status fleetcore.DeploymentStatus
	for event := must(events.TryNext()); event != nil; event = must(events.TryNext()) {
		status = event.Deployment.Status
	}
	expect(status, fleetcore.DeploymentSuccessful)
}

func aSchedulerOfTheHostsOwnAnswersEvaluations() {
	engine := open(fleetcore.Config{DisableScheduler: true})
	defer engine.Close()
	must(engine.Jobs().Submit(ctx, job("web.nomad.hcl", "good")))
	evaluations := engine.Evaluations()
	for lease := must(evaluations.TryTake(ctx)); lease != nil; lease = must(evaluations.TryTake(ctx)) {
		plan := lease.Plan()
		if plan.Finished = lease.Deployment != nil; !plan.Finished {
			plan.Groups = []fleetcore.PlannedGroup{{Name: "app", DesiredTotal: 2}}
			plan.Place = []fleetcore.Placement{{Group: "app", Machine: "box"}, {Group: "app", Index: 1, Machine: "box"}}
		}
		for _, id := range must(evaluations.Answer(ctx, plan)).Allocations {
			report := fleetcore.Report{Allocation: id, Status: fleetcore.ClientRunning, Health: fleetcore.Healthy}
			must(engine.Allocations().Report(ctx, report))
		}
	}
	expect(ended(engine, 0).Status, fleetcore.DeploymentSuccessful)
}

func applicationsAreKeptInACluster() {
	pods := &cluster{workloads: map[string]bool{}}
	engine := open(fleetcore.Config{Cluster: pods})
	defer engine.Close()
	shop := fleetcore.Definition{Name: "shop", Scale: fleetcore.Ptr(2), Spec: fleetcore.Spec{Pod: "version: 3"}}
	must(engine.Applications().Deploy(ctx, shop))
	must(0, engine.Advance(time.Minute))
	expect(must(engine.Applications().Units(ctx, "shop"))[1].ProviderID, "pod-1")
	facade := must(engine.Facade(fleetcore.Caller{Controller: true}))
	defer facade.Close()
	expect(must(facade.Scale(ctx, "application-shop"))[0].Result, 2)

	must(engine.Applications().Remove(ctx, "shop"))
	must(0, engine.Advance(time.Minute))
	expect(len(pods.workloads), 0)
}

// Without credentials no request is made.
func theEC2BrokerAsksTheHostForCredentials() {
	engine := open(fleetcore.Config{
		BrokerKind: fleetcore.BrokerEC2, CredentialProvider: vault{},
		EC2: fleetcore.EC2Settings{Region: "nowhere-1", Endpoint: "https://ec2.invalid"},
	})
	defer engine.Close()
	must(engine.Provisioner().Add(ctx, fleetcore.MachineSpec{ID: "m"}))
	must(0, engine.Advance(0))
	expect(strings.Contains(must(engine.Provisioner().Status(ctx)).Failing, "the vault is sealed"), true)
}

func main() {
	aPlatformProvisionsRollsOutRevertsAndReopens()
	aControllerHasItsMachinesLaunchedAndStopped()
	anAgentReadsItsAssignmentsAndReports()
	aSchedulerOfTheHostsOwnAnswersEvaluations()
	applicationsAreKeptInACluster()
	theEC2BrokerAsksTheHostForCredentials()
	fmt.Println("the Go host of release 0.1 passes")
}
