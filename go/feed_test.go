package fleetcore

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

func results[T any](answers []Answer[T]) (all []any) {
	for _, answer := range answers {
		if answer.Error != nil {
			all = append(all, "failed")
		} else {
			all = append(all, answer.Result)
		}
	}
	return all
}

type vault struct{}

func (vault) Credentials(_ context.Context, draft Launch) (*Credentials, error) {
	return &Credentials{Password: "for " + draft.Machine, Nonce: "once"}, nil
}

func TestAFeedOfMachinesIsRepeatedAndCorrected(t *testing.T) {
	engine := manual(t, Config{BrokerKind: BrokerSimulated, MachineCredentials: vault{}})
	provisioner, row := engine.Provisioner(), map[string]string{"row": "7"}
	count := func(filter Filter) int {
		must(0, engine.Advance(0))
		return len(must(engine.Machines().List(background, filter)).Items)
	}
	specs := []MachineSpec{{ID: "bad", Constraints: "cores=many"}, {ID: "m", Labels: row}}
	must(0, engine.SimulatedBroker().FailStart(fmt.Errorf("over quota: %w", ErrRejected)))
	equal(t, results(must(provisioner.Ensure(background, specs...))), []any{"failed", true})
	equal(t, results(must(provisioner.Ensure(background, specs...))), []any{"failed", false})
	equal(t, count(Filter{Provisioning: "error", Labels: row}), 1)

	must(provisioner.Correct(background, "m", Correction{Constraints: Ptr[MachineConstraints]("cores=2"), Groups: &[]string{"fronts"}}))
	must(provisioner.Retry(background, "m"))
	must(0, engine.Advance(time.Minute))
	equal(t, []int{count(Filter{Provisioning: "error"}), count(Filter{Group: "fronts"})}, []int{0, 1})
	equal(t, must(provisioner.Authenticate(background, "m", Credentials{Password: "for m", Nonce: "once"})), true)
	fails(t, errorOf(provisioner.Correct(background, "m", Correction{Groups: &[]string{}})), ErrConflict, "has its instance")

	must(provisioner.SetModification(background, "m", "error", "no profile"))
	must(engine.Machines().SetLabels(background, "m", nil))
	machine := must(engine.Machines().Get(background, "m"))
	equal(t, []any{machine.Provisioning.Modification, machine.Provisioning.ModificationMessage, len(machine.Labels)},
		[]any{ModificationStatus("error"), "no profile", 0})
	contains(t, must(provisioner.Ensure(background, MachineSpec{ID: "a\x00"}, specs[1]))[0].Error.Message, "may not contain NUL")
	equal(t, results(must(provisioner.EnsureRemoved(background, "absent", "a\xff", "m"))), []any{false, "failed", true})
	equal(t, count(Filter{}), 0)
}

func TestTheSimulatedBrokerHasFaults(t *testing.T) {
	fails(t, manual(t, Config{}).SimulatedBroker().Restock(), ErrDisabled, "simulated")
	engine := manual(t, simulated)
	cloud := engine.SimulatedBroker()
	add := func(spec MachineSpec) *Provisioning {
		must(engine.Provisioner().Add(background, spec))
		must(0, engine.Advance(0))
		return must(engine.Machines().Get(background, spec.ID)).Provisioning
	}
	must(0, errors.Join(cloud.SetZone(Zone{Name: "az1", Unavailable: true}), cloud.RunOut("az2", "")))
	equal(t, add(MachineSpec{ID: "first"}).Zone, "az3")

	old := Instance{ID: "i-9", Zone: "az3"}
	must(0, cloud.Insert(old))
	add(MachineSpec{ID: "old", Instance: &old})
	must(0, errors.Join(engine.Advance(time.Hour), cloud.Hide(old.ID), engine.Advance(time.Hour)))
	equal(t, must(engine.Machines().Get(background, "old")).Provisioning.InstanceStatus, "missing")
	equal(t, len(must(cloud.Instances())), 2)

	must(0, errors.Join(cloud.Destroy(old.ID), cloud.Restock(), cloud.LoseReply()))
	notices := must(engine.Subscribe(background, Interest{Topics: []Topic{TopicNotices}}))
	defer notices.Close()
	add(MachineSpec{ID: "doubted"})
	heard := ""
	for event := must(notices.TryNext()); event != nil; event = must(notices.TryNext()) {
		heard += event.Notice.Message
	}
	contains(t, heard, "machine doubted is unknown")
	equal(t, must(cloud.Instances())[1].Zone, "az2")
}

func TestAJobIsChangedOnConditionLabelledAndAwaited(t *testing.T) {
	engine := start(t, simulated)
	jobs, row := engine.Jobs(), map[string]string{"row": "7"}
	must(engine.Machines().Register(background, "own", roomy))
	read := must(jobs.SubmitIf(background, webJob("1"), 0)).Index
	fails(t, errorOf(jobs.SubmitIf(background, webJob("2"), 0)), ErrStale, "exists already")
	deployment := must(jobs.Wait(background, web, 0))
	id := must(engine.Allocations().List(background, Filter{})).Items[1].ID
	must(engine.Allocations().SetLabels(background, id, row))
	must(engine.Deployments().SetLabels(background, deployment.ID, row))
	found := must(engine.Allocations().List(background, Filter{Labels: row})).Items
	equal(t, []any{len(found), found[0].ID, found[0].Labels, found[0].Serving}, []any{1, id, row, true})
	equal(t, must(engine.Deployments().Get(background, deployment.ID)).Labels, row)
	equal(t, must(engine.Allocations().Interpolate(background, id, "server", "${VERSION} ${x}")), "1 ${x}")

	must(jobs.ScaleIf(background, web, "app", 1, read))
	fails(t, errorOf(jobs.ScaleIf(background, web, "app", 3, read)), ErrStale, "got version 1")
	must(jobs.Stop(background, web))
	must(0, jobs.WaitStopped(background, web))
	equal(t, must(engine.Allocations().Get(background, id)).Status, "complete")

	must(engine.Pools().Set(background, PoolSpec{Name: "spare", Minimum: 1, Maximum: Ptr(1)}))
	must(engine.Pools().Remove(background, "spare"))
	must(0, engine.Pools().WaitRemoved(background, "spare"))
	fails(t, errorOf(engine.Pools().Get(background, "spare")), ErrNotFound, "spare")
}

func TestARunnersRefusalNamesTheLineOfAFileThatIsSubmittedAsRead(t *testing.T) {
	text := "job \"web\" {\n meta { motd = file(\"motd.txt\") }\n group \"app\" {\n  task \"server\" { driver = \"exec\" }\n }\n}\n"
	file := must(ReadJobFile(JobSource{Path: "web.hcl", Text: text, Files: map[string]string{"motd.txt": "hello"}}))
	equal(t, must(file.Job()).Meta["motd"], "hello")
	refusing := &fakeRunner{hook: on("Runner.Check", func(context.Context) error { return errors.New("too big") })}
	jobs := manual(t, Config{Runner: refusing}).Jobs()
	fails(t, errorOf(jobs.SubmitFile(background, file)), ErrDocument, "web.hcl:3:")
	fails(t, errorOf(jobs.SubmitFileIf(background, file, 0)), ErrDocument, "web.hcl:3:")
	fails(t, errorOf(jobs.DryRunFile(background, file)), ErrDocument, "web.hcl:3:")
	fails(t, errorOf(jobs.SubmitFile(background, nil)), ErrInvalid, "nil")
	must(manual(t, simulated).Jobs().SubmitFileIf(background, file, 0))
}

type pickyCluster struct{ *fakeCluster }

func (pickyCluster) CheckConfig(_ context.Context, _ string, config ApplicationConfig) (problems []Problem) {
	for key := range config {
		problems = append(problems, Problem{Path: key, Message: "is unknown here"})
	}
	return problems
}

func TestAWorkerThatAClosedWatchEndedIsResumed(t *testing.T) {
	cluster := newCluster(harmless)
	engine := manual(t, Config{Cluster: pickyCluster{cluster}, OnError: OnErrorStop})
	applications := engine.Applications()
	must(applications.Deploy(background, shop))
	fails(t, errorOf(applications.Configure(background, "shop", ApplicationConfig{"size": 7})), ErrDocument, "size: is unknown here")
	due, ok, err := engine.NextTimer()
	equal(t, []any{due, ok, err, len(cluster.workloads)}, []any{time.Duration(0), true, nil, 0})
	must(0, engine.Advance(0))

	must(0, cluster.reporter.Report(ClusterReport{WatchClosed: true}))
	must(applications.Scale(background, "shop", 2))
	must(0, engine.Advance(time.Hour))
	equal(t, cluster.workloads["shop"].Scale, 1)
	must(0, engine.Resume(background))
	must(0, engine.Advance(0))
	equal(t, cluster.workloads["shop"].Scale, 2)
}

func TestAWaitEndsWhenThePodsRunTheSpec(t *testing.T) {
	applications := start(t, Config{Cluster: newCluster(harmless), Workers: 1}).Applications()
	must(applications.Deploy(background, shop))
	equal(t, must(applications.WaitApplied(background, "shop")).Status.Value, StatusActive)
	equal(t, must(applications.Units(background, "shop"))[0].ContainerStatus.Value, StatusRunning)
}

func TestAnItemThatCannotCrossFailsAlone(t *testing.T) {
	engine := manual(t, Config{})
	must(engine.Applications().Deploy(background, shop))
	facade := must(engine.Facade(Caller{Controller: true}))
	defer facade.Close()
	equal(t, results(must(facade.Scale(background, "a\x00", "application-shop"))), []any{"failed", 1})
	units := []NewUnit{{Tag: "application-shop", ProviderID: "a\xff"}, {Tag: "application-shop", Number: Ptr(7)}}
	answers := must(facade.AddUnits(background, units...))
	equal(t, results(answers), []any{"failed", "unit-shop-7"})
	contains(t, answers[0].Error.Message, "UTF-8")
}
