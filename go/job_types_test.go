package fleetcore

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"
)

// jobOf gives a job of one allocation, after edit has changed its group.
func jobOf(kind JobType, id string, edit func(*Group)) Job {
	group := Group{Name: "app", Count: 1, Tasks: []Task{{Name: "main", Driver: "exec"}}}
	if edit != nil {
		edit(&group)
	}
	return Job{ID: id, Type: kind, Groups: []Group{group}}
}

// withMachines gives an engine on the manual clock, with a machine m0, m1 and so on for each profile.
func withMachines(t *testing.T, config Config, profiles ...Profile) *Engine {
	engine := manual(t, config)
	for i, profile := range profiles {
		must(engine.Machines().Register(background, fmt.Sprint("m", i), profile))
	}
	return engine
}

func live(engine *Engine, job string) []Allocation {
	return must(engine.Allocations().List(background, Filter{Job: JobID{ID: job}, Active: true})).Items
}

func end(engine *Engine, job string, status ClientStatus) {
	for _, allocation := range live(engine, job) {
		must(engine.Allocations().Report(background, Report{Allocation: allocation.ID, Status: status}))
	}
}

func stored(engine *Engine, job JobID) Job {
	return must(engine.Jobs().Versions(background, job))[0].Job
}

func TestABatchJobFailsIsRetriedAndSucceeds(t *testing.T) {
	engine := withMachines(t, Config{JobRetention: Ptr(time.Minute)}, roomy)
	jobs := engine.Jobs()
	must(jobs.Submit(background, jobOf(JobTypeBatch, "web", nil)))
	end(engine, "web", ClientFailed)
	equal(t, must(jobs.Get(background, web)).Outcome, JobOutcomeUnfinished)
	must(0, engine.Advance(5*time.Second))
	end(engine, "web", ClientFailed)
	it := must(jobs.WaitFinished(background, web))
	equal(t, []any{it.JobType, it.Outcome, it.Completed, it.Failed}, []any{JobTypeBatch, JobOutcomeFailed, 0, 1})

	must(jobs.Retry(background, web))
	end(engine, "web", ClientComplete)
	it = must(jobs.WaitFinished(background, web))
	equal(t, []any{it.Outcome, it.Completed, it.Failed}, []any{JobOutcomeSucceeded, 1, 0})
	must(0, engine.Advance(10*time.Minute))
	fails(t, errorOf(jobs.Get(background, web)), ErrNotFound, "web")
}

func TestASystemJobRunsOnEveryMachineAndNeverFinishes(t *testing.T) {
	engine := withMachines(t, Config{}, roomy, roomy)
	must(engine.Jobs().Submit(background, jobOf(JobTypeSystem, "web", nil)))
	equal(t, len(live(engine, "web")), 2)
	must(engine.Machines().Register(background, "late", roomy))
	equal(t, live(engine, "web")[2].Machine, "late")
	fails(t, errorOf(engine.Jobs().WaitFinished(background, web)), ErrConflict, "never finishes")
}

func TestALiteralHasTheDefaultsOfItsType(t *testing.T) {
	for _, kind := range []JobType{JobTypeService, JobTypeBatch, JobTypeSystem, JobTypeSysbatch} {
		engine := manual(t, Config{})
		must(engine.Jobs().Submit(background, jobOf(kind, "web", nil)))
		parsed := must(ParseJob(`{"ID": "web", "Type": "` + string(kind) +
			`", "TaskGroups": [{"Name": "app", "Tasks": [{"Name": "main", "Driver": "exec"}]}]}`))
		equal(t, stored(engine, web), parsed)
		equal(t, []any{parsed.Type, parsed.Kind}, []any{kind, string(kind)})
		equal(t, must(engine.Jobs().DryRun(background, parsed)).Changed, false)
	}

	engine := manual(t, Config{})
	job := jobOf("", "web", func(group *Group) {
		group.Reschedule.Unlimited, group.Tasks[0].Restart.Attempts = Ptr(false), Ptr(1)
	})
	job.Kind = "batch"
	must(engine.Jobs().Submit(background, job))
	job = stored(engine, web)
	equal(t, job.Groups[0].Reschedule.Attempts, 0)
	equal(t, job.Groups[0].Tasks[0].Restart.Interval, 24*time.Hour)
	equal(t, must(engine.Jobs().DryRun(background, job)).Changed, false)
}

func TestAPeriodicJobLaunchesOnTheClockAndOnRequest(t *testing.T) {
	engine, job := withMachines(t, Config{}, roomy), jobOf(JobTypeBatch, "web", nil)
	jobs, began := engine.Jobs(), engine.Now()
	job.Periodic = &Periodic{Crons: []string{"0 10 * * *"}, TimeZone: "Asia/Tokyo", ProhibitOverlap: true}
	equal(t, must(jobs.Submit(background, job)).Evaluation, 0)
	equal(t, must(jobs.Get(background, web)).NextLaunch.Sub(began), time.Hour)
	must(0, engine.Advance(25*time.Hour+time.Second))
	equal(t, must(jobs.Get(background, web)).Children.Running, 1)
	first := JobID{ID: fmt.Sprint("web/periodic-", began.Unix()+3600)}
	equal(t, must(jobs.Get(background, first)).Parent, job.JobID())
	equal(t, []bool{stored(engine, web).IsParent(), stored(engine, first).IsParent()}, []bool{true, false})

	child := must(jobs.Launch(background, web)).Child
	end(engine, child.ID, ClientComplete)
	equal(t, must(jobs.WaitFinished(background, child)).Outcome, JobOutcomeSucceeded)
	equal(t, must(jobs.Get(background, web)).Children, Children{Running: 1, Dead: 1})

	job = stored(engine, web)
	job.Periodic.Disabled = true
	must(jobs.Submit(background, job))
	fails(t, errorOf(jobs.Launch(background, web)), ErrConflict, "not enabled")
	job.Periodic.Crons = []string{"never"}
	fails(t, job.Validate(), ErrDocument, "Periodic.Specs[0]")
}

// A recordingRunner keeps what it is asked to start.
type recordingRunner struct{ started []Assignment }

func (r *recordingRunner) Stop(context.Context, Assignment) error { return nil }
func (r *recordingRunner) Start(_ context.Context, it Assignment) error {
	r.started = append(r.started, it)
	return nil
}

func TestADispatchBringsItsMetaAndEveryByteOfItsPayloadToTheRunner(t *testing.T) {
	runner := &recordingRunner{}
	engine := withMachines(t, Config{Runner: runner}, roomy)
	jobs, job := engine.Jobs(), jobOf(JobTypeBatch, "web", func(group *Group) {
		group.Tasks[0].Extra = Extra{"DispatchPayload": map[string]any{"File": "in.bin"}}
	})
	job.Namespace, job.Parameterized = "team", &Parameterized{Payload: PayloadRequired, MetaRequired: []string{"input"}}
	must(jobs.Submit(background, job))
	dispatch := Dispatch{Meta: map[string]string{"input": "a"}, IdempotencyToken: "once", IDPrefix: "run", Priority: 70}
	fails(t, errorOf(jobs.Dispatch(background, job.JobID(), dispatch)), ErrInvalid, "requires a payload")
	dispatch.Payload = make([]byte, 16385)
	fails(t, errorOf(jobs.Dispatch(background, job.JobID(), dispatch)), ErrLimit, "16384")
	dispatch.Payload = nil
	for value := range 256 {
		dispatch.Payload = append(dispatch.Payload, byte(value))
	}
	child := must(jobs.Dispatch(background, job.JobID(), dispatch)).Child
	contains(t, child.String(), "team/web/dispatch-run-")
	equal(t, must(jobs.Dispatch(background, job.JobID(), dispatch)).Child, child)

	must(0, engine.Advance(0))
	equal(t, len(runner.started), 1)
	it := runner.started[0]
	equal(t, it.DispatchedPayload, dispatch.Payload)
	equal(t, []string{it.Tasks[0].PayloadFile, it.Tasks[0].Environment["NOMAD_META_input"]}, []string{"in.bin", "a"})
	equal(t, it.Job, stored(engine, child))
	equal(t, []any{it.Job.IsDispatched(), it.Job.IsParent(), it.Job.Priority}, []any{true, false, 70})
	equal(t, it.Job.Parameterized, job.Parameterized)
}

func TestTheDryRunNamesWhatWouldBeEvictedAsTheSettingsAllow(t *testing.T) {
	large := func(group *Group) { group.Tasks[0].Resources.MemoryMiB = 8000 }
	for _, it := range []struct {
		kind       JobType
		preemption Preemption
		victims    int
	}{
		{JobTypeSystem, Preemption{}, 1}, {JobTypeSystem, Preemption{DisableSystem: true}, 0},
		{JobTypeService, Preemption{}, 0}, {JobTypeService, Preemption{Service: true}, 1},
	} {
		engine, low := withMachines(t, Config{Preemption: it.preemption}, roomy), jobOf(JobTypeBatch, "low", large)
		low.Priority = 10
		must(engine.Jobs().Submit(background, low))
		victims, job := live(engine, "low"), jobOf(it.kind, "web", large)
		preempted := must(engine.Jobs().DryRun(background, job)).Preempted
		if equal(t, len(preempted), it.victims); it.victims == 0 {
			continue
		}
		equal(t, preempted, victims)
		events := must(engine.Subscribe(background, Interest{Job: web, Topics: []Topic{TopicAllocations}}))
		must(engine.Jobs().Submit(background, job))
		winner := must(events.TryNext()).Allocation
		must(0, events.Close())
		equal(t, winner.Preempted, []AllocationID{victims[0].ID})
		equal(t, must(engine.Allocations().Get(background, victims[0].ID)).PreemptedBy, winner.ID)
	}
}

func TestASingletonIsNotReplacedUntilItIsLost(t *testing.T) {
	engine := withMachines(t, Config{}, roomy, roomy)
	must(engine.Jobs().Submit(background, jobOf(JobTypeService, "web", func(group *Group) {
		group.Disconnect = &Disconnect{LostAfter: 12 * time.Hour, Replace: Ptr(false), Reconcile: ReconcileKeepOriginal}
	})))
	first := live(engine, "web")[0]
	must(engine.Allocations().Report(background, Report{Allocation: first.ID, Status: ClientRunning, Health: Healthy}))
	must(engine.Machines().SetDown(background, first.Machine))
	must(0, engine.Advance(11*time.Hour))
	equal(t, must(engine.Machines().Get(background, first.Machine)).Readiness, ReadinessDisconnected)
	equal(t, []any{len(live(engine, "web")), live(engine, "web")[0].Status}, []any{1, ClientUnknown})
	must(0, engine.Advance(time.Hour))
	equal(t, live(engine, "web")[0].Previous, first.ID)
}

func TestSettingsWithoutEffectAreWarnedOf(t *testing.T) {
	engine := manual(t, Config{})
	file := must(ReadJobFile(JobSource{Path: "web.hcl", Text: "job \"web\" {\n  all_at_once = true\n  task \"t\" { driver = \"exec\" }\n}"}))
	warnings := must(engine.Jobs().DryRunFile(background, file)).Warnings
	contains(t, warnings, "web.hcl:2:")
	contains(t, warnings, "all_at_once has no effect")
	equal(t, must(engine.Jobs().SubmitFile(background, file)).Warnings, warnings)
	equal(t, must(engine.Jobs().Submit(background, webJob("1"))).Warnings, "")
}

func TestABlockIsTakenFromExtraUnlessItsFieldWasChanged(t *testing.T) {
	engine := manual(t, Config{})
	submit := func(job Job) (Job, *Group) {
		must(engine.Jobs().Submit(background, job))
		job = stored(engine, web)
		return job, &job.Groups[0]
	}
	job, group := submit(jobOf("", "web", func(group *Group) {
		group.Extra = Extra{
			"Disconnect": map[string]any{"LostAfter": time.Hour, "StopOnClientAfter": 0},
			"Volumes":    map[string]any{"data": map[string]any{"Source": "disk", "ReadOnly": false, "AttachmentMode": "file-system"}},
		}
		group.Tasks[0].Resources.Extra = Extra{"Devices": []any{map[string]any{"Name": "gpu", "Count": 2}}}
	}))
	equal(t, group.Disconnect.LostAfter, time.Hour)
	equal(t, group.Volumes["data"], VolumeRequest{Source: "disk", Extra: Extra{"AttachmentMode": "file-system"}})
	equal(t, group.Tasks[0].Resources.Devices, []TaskDevice{{Name: "gpu", Count: 2}})
	equal(t, group.Tasks[0].Resources.Extra["Devices"], any([]any{map[string]any{"Name": "gpu", "Count": json.Number("2")}}))
	equal(t, must(engine.Jobs().DryRun(background, job)).Changed, false)

	group.Extra["Disconnect"].(map[string]any)["LostAfter"] = 2 * time.Hour
	delete(group.Extra, "Volumes")
	group.Tasks[0].Resources.Devices[0].Count = 3
	job, group = submit(job)
	equal(t, []any{group.Disconnect.LostAfter, len(group.Volumes), group.Tasks[0].Resources.Devices[0].Count}, []any{2 * time.Hour, 0, 3})

	group.Disconnect, group.Tasks[0].Resources.Devices = nil, slices.Delete(group.Tasks[0].Resources.Devices, 0, 1)
	_, group = submit(job)
	equal(t, len(group.Extra)+len(group.Tasks[0].Resources.Extra), 0)
}

// Version 0.1 stored these blocks without checking them.
func TestAStoredBlockOfAnotherFormIsReadAsExtraAlone(t *testing.T) {
	var group Group
	must(0, unmarshal(`{"Name": "app", "Disconnect": {"Replace": false, "LostAfter": "1h"}}`, &group))
	equal(t, group.Disconnect, nil)
	equal(t, group.Extra, Extra{"Disconnect": map[string]any{"Replace": false, "LostAfter": "1h"}})
}
