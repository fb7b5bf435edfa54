package fleetcore

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"
)

// deployed gives an engine on the manual clock with two machines and version 0 of the job.
func deployed(t *testing.T) *Engine {
	engine := manual(t, Config{RunnerKind: RunnerSimulated, HeartbeatTTL: 24 * time.Hour})
	must(engine.Machines().RegisterAll(background, Registration{Machine: "a", Profile: roomy}, Registration{Machine: "b", Profile: roomy}))
	equal(t, len(must(engine.Jobs().SubmitAll(background, webJob("1")))), 1)
	must(0, engine.Advance(time.Second))
	return engine
}

func TestAnOperatorSteersADeployment(t *testing.T) {
	engine, job := deployed(t), webJob("2")
	jobs, deployments := engine.Jobs(), engine.Deployments()
	job.Groups[0].Update.Canary, job.Groups[0].Update.AutoRevert = 1, true
	job.Groups[0].Update.HealthCheck = HealthCheckManual
	changes := must(jobs.DryRun(background, job)).Groups[0]
	equal(t, changes.Replacements, []Replacement{{Count: 2, ForcedBy: []string{`task "server": env.VERSION`}}})
	must(jobs.Submit(background, job))
	must(0, engine.Advance(0))
	id := must(jobs.Get(background, web)).Deployment

	must(deployments.Pause(background, id))
	equal(t, must(deployments.Get(background, id)).Status, DeploymentPaused)
	must(deployments.Resume(background, id))
	equal(t, must(deployments.Watched(background)), 1)
	fails(t, errorOf(deployments.Promote(background, id)), ErrConflict, "")
	canary := must(engine.Allocations().List(background, Filter{Deployment: id})).Items[0]
	must(deployments.SetHealth(background, id, []AllocationID{canary.ID}, nil))
	equal(t, must(deployments.Wait(background, id)).NeedsPromotion, true)
	must(deployments.PromoteGroups(background, id, "app"))

	must(0, deployments.DisableWatcher(background))
	fails(t, errorOf(deployments.Fail(background, id)), ErrDisabled, "")
	must(0, deployments.EnableWatcher(background))
	equal(t, must(deployments.Fail(background, id)).RevertedTo, Ptr[uint64](0))
	failed := must(deployments.Get(background, id))
	equal(t, failed.EndedAt, engine.Now())
	equal(t, failed.Group("app").ProgressDeadline, 10*time.Minute)
}

func TestAScalingBlockBoundsTheCount(t *testing.T) {
	job := must(ParseJob(`job "web" {
		group "app" {
			scaling {
				min = 2
				max = 3
			}
			task "server" { driver = "exec" }
		}
	}`))
	equal(t, job.Groups[0].Count, 2)
	engine := deployed(t)
	must(engine.Jobs().Submit(background, job))
	must(0, engine.Advance(time.Hour))
	fails(t, errorOf(engine.Jobs().Scale(background, web, "app", 1)), ErrDocument, "scaling min 2")
}

func TestJobsAreScaledRevertedAndPurged(t *testing.T) {
	engine := deployed(t)
	jobs := engine.Jobs()
	equal(t, must(jobs.Scale(background, web, "app", 100)).JobVersion, 1)
	must(0, engine.Advance(time.Second))
	equal(t, must(jobs.Get(background, web)).Shortfalls[0].Unplaced, 46)
	var names []string
	for allocation, err := range engine.Allocations().All(background, Filter{Job: web, Limit: 7}) {
		names = append(names, must(allocation, err).Name)
	}
	equal(t, len(names), 54)
	equal(t, must(jobs.Revert(background, web, 0)).JobVersion, 2)
	equal(t, must(jobs.Evaluate(background, web)).Evaluation != 0, true)
	must(jobs.SetStable(background, web, 0, false))
	equal(t, must(jobs.Versions(background, web))[2].Stable, false)

	index := must(jobs.Purge(background, web)).Index
	fails(t, errorOf(jobs.Get(background, web)), ErrNotFound, "")
	removed := find(must(engine.Changes(background, index-1, 0)).Events, func(e Event) bool { return e.Removed != nil })
	equal(t, removed.Removed.Job, JobID{"default", "web"})
}

func TestMachinesAreCordonedDrainedAndRemoved(t *testing.T) {
	engine := deployed(t)
	machines := engine.Machines()
	get := func() Machine { return must(machines.Get(background, "a")) }
	must(machines.Cordon(background, "a"))
	equal(t, get().Eligible, false)
	must(machines.Uncordon(background, "a"))
	equal(t, get().Eligible, true)
	must(machines.SetDown(background, "b"))
	equal(t, must(machines.Heartbeat(background, "a", "b")), []string{"b"})
	must(0, engine.Advance(time.Second))

	assignment := must(machines.Assignments(background, "a")).Items[0]
	equal(t, must(engine.Allocations().Assignment(background, assignment.Allocation.ID)), assignment)
	equal(t, assignment.Tasks[0].Environment["NOMAD_GROUP_NAME"], assignment.Group().Name)
	commit := must(engine.Allocations().Replace(background, assignment.Allocation.ID))
	equal(t, must(engine.Evaluations().Get(background, commit.Evaluation)).Trigger, TriggerAllocationStop)

	must(machines.Drain(background, "a", NoDeadline))
	equal(t, get().DrainDeadline, time.Time{})
	must(machines.Drain(background, "a", time.Hour))
	equal(t, get().DrainDeadline, engine.Now().Add(time.Hour))
	must(machines.Remove(background, "b"))
	equal(t, len(must(machines.List(background, Filter{})).Items), 1)
}

func TestAnAssignmentsChecksAreInterpolated(t *testing.T) {
	engine, job := deployed(t), webJob("1")
	check := Check{Kind: "http", Path: "/${VERSION}/${NOMAD_TASK_NAME}", Interval: 5 * time.Second, Timeout: time.Second}
	check.Extra = Extra{"Header": map[string]any{"X-Job": []string{"${NOMAD_JOB_NAME}", "b"}}, "Body": "${node.unique.id}", "Protocol": "https"}
	script := Check{Kind: "script", Command: "/bin/${NOMAD_TASK_NAME}", Args: []string{"${VERSION}"}, Interval: time.Minute, Timeout: time.Second}
	job.ID, job.Groups[0].Count = "checked", 1
	job.Groups[0].Services = []Service{{Name: "front", Port: "http", Checks: []Check{check}}}
	job.Groups[0].Networks = []Network{{DynamicPorts: []PortRequest{{Label: "http"}}}}
	job.Groups[0].Tasks = append(job.Groups[0].Tasks, Task{Name: "side", Driver: "exec", Services: []Service{{Name: "back", Checks: []Check{script}}}})
	must(engine.Jobs().Submit(background, job))
	must(0, engine.Advance(0))
	allocation := must(engine.Allocations().List(background, Filter{Job: job.JobID()})).Items[0]
	checks := must(engine.Allocations().Assignment(background, allocation.ID)).Checks
	equal(t, checks[0], ResolvedCheck{
		Name: "front", Kind: "http", Port: "http", Path: "/1/server", Headers: map[string][]string{"X-Job": {"checked", "b"}},
		Protocol: "https", Body: allocation.Machine, Interval: 5 * time.Second, Timeout: time.Second,
		Address: allocation.Address, PortNumber: allocation.Ports[0].Value,
	})
	equal(t, []any{checks[1].Task, checks[1].Command, checks[1].Args}, []any{"side", "/bin/side", []string{"${VERSION}"}})
}

func TestAGroupWorksOutItsPercentages(t *testing.T) {
	paces := func(update Update) []int {
		group := Group{Count: 7, Update: update}
		return []int{group.MaxParallel(), group.MaxSurge(), group.Canaries()}
	}
	equal(t, paces(Update{}), []int{1, 0, 0})
	equal(t, paces(Update{MaxParallel: Ptr(0), MaxSurge: 2, Canary: 3}), []int{0, 2, 3})
	equal(t, paces(Update{MaxParallelPercent: 50, MaxSurgePercent: 50, CanaryPercent: 1}), []int{3, 4, 1})
	equal(t, paces(Update{MaxParallelPercent: 1, CanaryPercent: 100}), []int{1, 0, 7})
}

func TestAVerdictCanBeRead(t *testing.T) {
	read := func(v Verdict) []any { return []any{v.Passes(), v.Fails(), v.Reason()} }
	equal(t, read(Pass("a")), []any{true, false, "a"})
	equal(t, read(Fail("b")), []any{false, true, "b"})
	equal(t, read(Wait("c")), []any{false, false, "c"})
}

func TestASweepStopsUnknownInstancesOnceConfirmed(t *testing.T) {
	config := fakes(calm)
	config.Provisioner = ProvisionerSettings{MinUnknownAge: new(time.Duration), MaxSweep: Ptr(1)}
	engine, broker := manual(t, config), config.Broker.(*fakeBroker)
	provisioner := engine.Provisioner()
	must(provisioner.Add(background, MachineSpec{ID: "kept"}))
	must(0, engine.Advance(0))
	must(provisioner.SetKeepInstance(background, "kept", true))
	must(provisioner.Remove(background, "kept"))
	for _, id := range []string{"x", "y"} {
		broker.instances[id] = Instance{ID: id, Tags: map[string]string{FleetTag: engine.FleetID()}}
	}
	fails(t, provisioner.SetHarvest(background, "most"), ErrInvalid, "most")
	must(0, provisioner.SetHarvest(background, HarvestAll))
	must(provisioner.DeclareComplete(background))
	must(0, provisioner.Resync(background))
	must(0, engine.Advance(5*time.Minute))
	sweep := must(provisioner.PreviewSweep(background))
	equal(t, []any{len(sweep.Instances), sweep.NeedsConfirmation}, []any{2, true})
	must(provisioner.ConfirmSweep(background, "x", "y"))
	must(0, engine.Advance(0))
	equal(t, len(broker.instances), 1)
}

func TestAReleasedEvaluationComesBackAndItsOldLeaseIsStale(t *testing.T) {
	engine := manual(t, Config{DisableScheduler: true})
	must(engine.Jobs().Submit(background, webJob("1")))
	first := must(engine.Evaluations().Take(background))
	equal(t, must(engine.Evaluations().TryTake(background)), nil)
	must(0, engine.Evaluations().Release(background, first.Evaluation.ID, first.Token))
	must(0, engine.Advance(time.Minute))
	equal(t, must(engine.Evaluations().Take(background)).Evaluation.ID, first.Evaluation.ID)
	fails(t, errorOf(engine.Evaluations().Answer(background, first.Plan())), ErrStale, "")
}

func TestAnExportOpensAnotherEngine(t *testing.T) {
	engine := deployed(t)
	copied := manual(t, Config{Import: must(engine.Export(background))})
	equal(t, copied.FleetID(), engine.FleetID())
	equal(t, must(copied.Jobs().Versions(background, web)), must(engine.Jobs().Versions(background, web)))
	equal(t, copied.Metrics().Deployments[DeploymentSuccessful], 1)
	contains(t, copied.Metrics().Prometheus(), "\nfleetcore_machines 2\n")
}

func TestASlowReaderIsToldThatItLagged(t *testing.T) {
	engine := manual(t, Config{})
	subscription := must(engine.Subscribe(background, Interest{Capacity: 2}))
	defer subscription.Close()
	for i := range 5 {
		must(engine.Machines().Register(background, fmt.Sprint(i), roomy))
	}
	seen := 0
	for event := must(subscription.Next(background)); ; event = must(subscription.Next(background)) {
		if event.Lagged != nil {
			equal(t, seen+len(must(engine.Changes(background, event.Lagged.Since, 0)).Events), 5)
			return
		}
		seen++
	}
}

func TestTextIsNeverCutShortOrAltered(t *testing.T) {
	engine := deployed(t)
	for text, why := range map[string]string{"a\x00secret": "may not contain NUL", "a\xff": "must be UTF-8"} {
		nested := webJob("1")
		nested.Groups[0].Tasks[0].Config = map[string]any{"args": []any{map[string]string{text: ""}}}
		for _, err := range []error{
			errorOf(engine.Machines().Cordon(background, text)),
			errorOf(engine.Machines().Heartbeat(background, "a", text)),
			errorOf(engine.Machines().Register(background, "c", Profile{Class: text})),
			errorOf(engine.Machines().List(background, Filter{Prefix: text})),
			errorOf(engine.Jobs().Get(background, JobID{Namespace: text, ID: "web"})),
			errorOf(engine.Jobs().Submit(background, webJob(text))),
			errorOf(engine.Jobs().Submit(background, nested)),
			errorOf(engine.Allocations().Report(background, Report{Allocation: 1, Message: text})),
			errorOf(ParseJob(text)),
			errorOf(MachineConstraints(text).Parse()),
			errorOf(Open(background, Config{FleetID: text})),
			errorOf(Open(background, Config{Import: []byte(text)})),
		} {
			fails(t, err, ErrInvalid, why)
		}
	}
	equal(t, must(engine.Machines().Get(background, "a")).Eligible, true)
}

func TestWrongNumbersAreRefusedByName(t *testing.T) {
	engine := deployed(t)
	fails(t, errorOf(engine.Jobs().Scale(background, web, "app", -1)), ErrInvalid, "count")
	fails(t, engine.Advance(-time.Second), ErrInvalid, "negative")
	fails(t, errorOf(Open(background, Config{CallTimeout: -1})), ErrInvalid, "call_timeout_ms")
	fails(t, errorOf(Open(background, Config{Workers: -1})), ErrInvalid, "workers")
	fails(t, errorOf(Open(background, Config{File: FileSection{Path: "store"}})), ErrInvalid, "unused")
	job := webJob("1")
	job.Extra = Extra{}
	job.Extra["Loop"] = job.Extra
	fails(t, job.Validate(), ErrInvalid, "nested too deeply")
}

func TestALibraryOfAnotherVersionIsRefused(t *testing.T) {
	for versions, fits := range map[[2]uint32]bool{{1_005, 1_000}: true, {1_000, 2_000}: false, {2_000, 1_000}: false,
		{1_001_000, 1_002_000}: true, {1_002_000, 1_001_000}: false, {1_001_000, 2_001_000}: false} {
		equal(t, checkVersion(versions[0], versions[1]) == nil, fits)
	}
}

const fullJob = `
variable "tag" { type = string }
job "web" {
  constraint { distinct_hosts = true }
  affinity {
    attribute = "${meta.rack}"
    value     = "r1"
    weight    = -20
  }
  spread {
    attribute = "${node.datacenter}"
    target "dc1" { percent = 60 }
  }
  group "app" {
    count = 0
    update { max_parallel = 0 }
    restart { attempts = 0 }
    reschedule {
      attempts  = 0
      unlimited = false
    }
    network {
      port "http" { to = 80 }
    }
    service {
      port = "http"
      check {
        type     = "http"
        path     = "/"
        interval = "2s"
        timeout  = "1s"
      }
    }
    task "server" {
      driver       = "exec"
      kill_timeout = "0s"
      config {
        image = var.tag
        big   = 9007199254740993
        ratio = 0.5
        none  = []
        motd  = file("motd")
      }
      resources { cores = 2 }
      template {
        data        = "x"
        destination = "y"
      }
    }
  }
}`

func TestAJobComesBackAsItWent(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "web.nomad.hcl")
	must(0, errors.Join(os.WriteFile(path, []byte(fullJob), 0o600), os.WriteFile(filepath.Join(folder, "motd"), []byte("hi"), 0o600)))
	file := must(ReadJobFile(JobSource{Path: path, Environment: []string{"OTHER=\xff", "NOMAD_VAR_tag=v1"}}))
	job := must(file.Job())
	task := job.Group("app").Task("server")
	equal(t, task.Config, map[string]any{"image": "v1", "big": json.Number("9007199254740993"), "ratio": json.Number("0.5"),
		"none": []any{}, "motd": "hi"})
	equal(t, task.Extra["Templates"] != nil, true)
	equal(t, job.Groups[0].Ports()[0].To, 80)
	equal(t, must(ParseJob(file.JSON())).Groups[0].Services, job.Groups[0].Services)

	engine := manual(t, Config{})
	must(engine.Jobs().Submit(background, job))
	equal(t, must(engine.Jobs().Versions(background, web))[0].Job, job)
}

func TestALiteralJobHasTheDefaultsOfAFile(t *testing.T) {
	engine := manual(t, Config{})
	literal := Job{ID: "web", Groups: []Group{{Name: "app", Count: 1, Tasks: []Task{{Name: "server", Driver: "exec"}}}}}
	must(engine.Jobs().Submit(background, literal))
	parsed := must(ParseJob(`{"Job": {"ID": "web", "TaskGroups": [{"Name": "app", "Tasks": [{"Name": "server", "Driver": "exec"}]}]}}`))
	equal(t, must(engine.Jobs().DryRun(background, parsed)).Changed, false)
	literal.Priority = 101
	fails(t, literal.Validate(), ErrDocument, "riority")
}

// fill sets every field, other than the host's ports, to something that is not zero.
func fill(value reflect.Value) {
	switch {
	case value.Type() == reflect.TypeFor[time.Duration]():
		value.SetInt(int64(time.Minute))
	case value.Kind() == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem())
	case value.Kind() == reflect.Struct && value.Type() != reflect.TypeFor[time.Time]():
		for i := range value.NumField() {
			if value.Field(i).CanSet() && value.Type().Field(i).Tag.Get("wire") != "-" {
				fill(value.Field(i))
			}
		}
	case value.CanInt():
		value.SetInt(3)
	}
}

func TestTheLibraryTakesEverySetting(t *testing.T) {
	config := Config{BrokerKind: BrokerSimulated, ManualClockStart: time.Unix(86400, 0).UTC()}
	fill(reflect.ValueOf(&config.Provisioner).Elem())
	fill(reflect.ValueOf(&config.Quotas).Elem())
	fill(reflect.ValueOf(&config.Simulated).Elem())
	config.Simulated.Profile, config.Simulated.WithoutProfile, config.Workers = nil, true, 3
	engine := manual(t, config)
	equal(t, engine.Now(), config.ManualClockStart)
	equal(t, engine.Metrics().Workers, 3)
	must(engine.Provisioner().Add(background, MachineSpec{ID: "m"}))
	for _, want := range []InstanceStatus{InstanceAllocating, InstanceRunning} {
		must(0, engine.Advance(30*time.Second))
		machine := must(engine.Machines().Get(background, "m"))
		equal(t, []any{machine.Provisioning.InstanceStatus, machine.Readiness}, []any{want, ReadinessPending})
	}
}

func TestTheLocalProviderRunsRealProcesses(t *testing.T) {
	engine := start(t, Config{BrokerKind: BrokerLocal, RunnerKind: RunnerLocal, Local: LocalSection{Root: t.TempDir()}})
	job := webJob("1")
	job.Groups[0].Tasks[0].Driver = "raw_exec"
	job.Groups[0].Tasks[0].Config = map[string]any{"command": "/bin/sleep", "args": []string{"60"}}
	must(engine.Provisioner().Add(background, MachineSpec{ID: "m"}))
	must(engine.Jobs().Submit(background, job))
	equal(t, must(engine.Jobs().Wait(background, web, 0)).Status, DeploymentSuccessful)
	must(engine.Jobs().Stop(background, web))
	complete := map[AllocationID]bool{}
	await(t, engine, func(event Event) bool {
		if event.Allocation != nil && event.Allocation.Status == ClientComplete {
			complete[event.Allocation.ID] = true
		}
		return len(complete) == 2
	})
}

func TestConstraintsAreCheckedMergedAndMatched(t *testing.T) {
	equal(t, must(MachineConstraints("spaces=a,^b allocate-public-ip=false").Parse()), ConstraintValues{
		Canonical: "spaces=a,^b allocate-public-ip=false", Spaces: []string{"a"}, NegatedSpaces: []string{"b"}, AllocatePublicIP: Ptr(false)})
	equal(t, must(MachineConstraints("mem=1G").Merge("cores=2")), "cores=2 mem=1024M")
	fails(t, errorOf(MachineConstraints("mem=1G").Merge("mem=2G")), ErrInvalid, "already set")

	rules := ConstraintRules{Unsupported: []ConstraintKey{KeyTags}, Conflicts: [][2]ConstraintKey{{KeyMem, KeyInstanceType}}}
	equal(t, must(rules.Validate("tags=x cores=1")), []ConstraintKey{KeyTags})
	fails(t, errorOf(rules.Validate("mem=1G instance-type=m")), ErrInvalid, "ambiguous")
	equal(t, must(rules.Merge("instance-type=m", "mem=1G cores=2")), "cores=2 instance-type=m")

	types := must((&fakeBroker{hook: calm}).InstanceTypes(background))
	equal(t, must(MachineConstraints("cores=2").Matching(types, "north")), types[1:])
	fails(t, errorOf(MachineConstraints("cores=9").Matching(types, "north")), ErrInvalid, "north")
}

func TestVariableFilesComeFromDiskOrMemoryInOrder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "disk.hcl")
	must(0, os.WriteFile(path, []byte("a = \"disk\"\nb = \"disk\""), 0o600))
	source := JobSource{Text: `
		variable "a" {}
		variable "b" {}
		job "web" {
			meta { from = "${var.a} ${var.b}" }
			group "app" {
				task "server" { driver = "exec" }
			}
		}`}
	source.VariableFiles = []VariableFile{{Text: `a = "first"`}, {Path: path}, {Text: `{"b": "last"}`}}
	equal(t, must(must(ReadJobFile(source)).Job()).Meta["from"], "disk last")

	source.VariableFiles = append(source.VariableFiles, VariableFile{Path: "named.hcl", Text: "\nc = 1"})
	fails(t, errorOf(ReadJobFile(source)), ErrDocument, "named.hcl:2:")
}
