package fleetcore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"testing"
	"time"
)

// An agent is a runner of one allocation, whose task prints its rendered file whenever it starts.
type agent struct {
	mu       sync.Mutex
	reporter Reporter
	file     string
	output   []byte
	restarts int
}

func (a *agent) Attach(reporter Reporter)               { a.reporter = reporter }
func (a *agent) Stop(context.Context, Assignment) error { return nil }

func (a *agent) Start(_ context.Context, it Assignment) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	rendering, err := a.reporter.Render(it.Allocation.ID, RenderRequest{Task: "server", Running: a.file != ""})
	switch {
	case errors.Is(err, ErrInvalid):
		return fmt.Errorf("%w: %v", ErrRejected, err)
	case err != nil:
		return err
	case len(rendering.Missing) > 0:
		return ErrPending
	}
	text := rendering.Files[0].Text
	if a.file != text && (a.file == "" || it.Allocation.MayRestart) {
		if a.file != "" {
			a.restarts++
		}
		a.file, a.output = text, append(a.output, text...)
	}
	state := TaskState{Name: "server", Status: TaskRunning, Restarts: a.restarts, Outdated: a.file != text}
	return a.reporter.Report(Report{Allocation: it.Allocation.ID, Tasks: []TaskState{state}})
}

func (a *agent) Logs(_ context.Context, _ Assignment, request LogRequest) (LogChunk, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if request.Stream == LogStreamStderr {
		return LogChunk{}, errors.New("the agent is away")
	}
	from, err := strconv.Atoi(request.Cursor)
	if err != nil && request.Tail != nil {
		from = max(0, len(a.output)-int(*request.Tail))
	}
	to := min(len(a.output), from+request.Limit)
	return LogChunk{Data: a.output[from:to], Cursor: strconv.Itoa(to)}, nil
}

func (a *agent) Signal(_ context.Context, _ Assignment, task, signal string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.output = fmt.Appendf(a.output, "%s\x00\xff%s\n", task, signal)
	return nil
}

func (a *agent) Restart(_ context.Context, it Assignment, task string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.restarts++
	state := TaskState{Name: task, Status: TaskRunning, Restarts: a.restarts, Message: "restarted", ExitCode: Ptr(0)}
	return a.reporter.Report(Report{Allocation: it.Allocation.ID, Tasks: []TaskState{state}})
}

func templated(text string) Job {
	job := webJob("1")
	job.Groups[0].Count = 1
	job.Groups[0].Tasks[0].Templates = []Template{{Destination: "local/conf", Data: text}}
	return job
}

func TestAHostsRunnerHasItsTemplatesRenderedFromVariablesAndItsVault(t *testing.T) {
	var secret Secret
	vault := VaultFunc(func(_ context.Context, request SecretRequest) (Secret, error) {
		if request.Path != "kv/db" || request.Job != web.qualified() || request.Task != "server" {
			return nil, fmt.Errorf("%w: %s is not yours", ErrRejected, request.Path)
		}
		return secret, nil
	})
	runner := &agent{}
	engine := withMachines(t, Config{Runner: runner, Vault: vault}, roomy)
	put := func(user string) {
		must(engine.Variables().Set(background, "", "shop/db", map[string]string{"user": user}))
		must(0, engine.Advance(time.Minute))
	}
	must(engine.Jobs().Submit(background, templated(`{{ (nomadVar "shop/db").user }}:{{ (secret "kv/db").Data.data.password }}`)))
	put("ann")
	id := live(engine, "web")[0].ID
	render := func() Rendering {
		return must(engine.Allocations().Render(background, id, RenderRequest{Task: "server"}))
	}
	contains(t, render().Missing[0], "kv/db")
	secret = Secret{"data": map[string]string{"password": "hunter2"}}
	must(0, engine.Advance(time.Minute))
	equal(t, runner.file, "ann:hunter2")
	put("bob")
	equal(t, runner.file, "bob:hunter2")
	task := live(engine, "web")[0].Tasks[0]
	equal(t, []any{task.Restarts, task.Outdated}, []any{1, false})
	for _, value := range []any{secret, render(), render().Files[0], string(must(engine.Export(background)))} {
		hides(t, value)
	}

	runner.file = ""
	must(engine.Jobs().Submit(background, templated(`{{ secret "kv/root" }}`)))
	must(0, engine.Advance(time.Second))
	failed := must(engine.Allocations().List(background, Filter{Status: "failed"})).Items
	contains(t, failed[0].Message, "kv/root is not yours")
}

func TestAHostsRunnerIsOperated(t *testing.T) {
	engine := start(t, Config{Runner: &agent{}})
	allocations := engine.Allocations()
	must(engine.Machines().Register(background, "m", roomy))
	must(engine.Jobs().Submit(background, templated("hello\n")))
	must(engine.Jobs().Wait(background, web, 0))
	id := live(engine, "web")[0].ID
	equal(t, string(must(allocations.Logs(background, id, LogRequest{Tail: Ptr[int64](3)})).Data), "lo\n")
	equal(t, string(must(io.ReadAll(must(allocations.OpenLogs(background, id, LogRequest{Limit: 4}))))), "hello\n")
	fails(t, errorOf(allocations.OpenLogs(background, id, LogRequest{Stream: LogStreamStderr})), ErrProvider, "the agent is away")
	fails(t, errorOf(allocations.OpenLogs(background, id, LogRequest{Task: "other"})), ErrNotFound, "other")

	must(0, allocations.Restart(background, id, "server"))
	restarted := await(t, engine, func(event Event) bool { return event.Allocation != nil && event.Allocation.Tasks[0].Restarts == 1 })
	task := restarted.Allocation.Tasks[0]
	equal(t, []any{*task.ExitCode, task.Events[len(task.Events)-1].Message, task.StartedAt.IsZero()}, []any{0, "restarted", false})
	equal(t, task, must(allocations.Get(background, id)).Tasks[0])

	// A reader that follows ends with Close, with its context, or with the task.
	follow := LogRequest{Follow: true, Tail: Ptr[int64](0)}
	ctx, cancel := context.WithCancel(background)
	closed, cancelled := must(allocations.OpenLogs(background, id, follow)), must(allocations.OpenLogs(ctx, id, follow))
	ended := must(allocations.OpenLogs(background, id, follow))
	defer ended.Close()
	must(0, allocations.Signal(background, id, "server", "hup"))
	for reader, end := range map[io.Reader]func(){closed: func() { must(0, closed.Close()) }, cancelled: cancel} {
		equal(t, must(bufio.NewReader(reader).ReadString('\n')), "server\x00\xffSIGHUP\n")
		time.AfterFunc(time.Millisecond, end)
		fails(t, errorOf(io.ReadAll(reader)), context.Canceled, "")
	}
	must(engine.Jobs().Stop(background, web))
	equal(t, string(must(io.ReadAll(ended))), "server\x00\xffSIGHUP\n")
}

func TestARunnerNeedNotBeOperable(t *testing.T) {
	engine := withMachines(t, Config{Runner: &fakeRunner{hook: on("", nil)}}, roomy)
	must(engine.Jobs().Submit(background, webJob("1")))
	must(0, engine.Advance(0))
	fails(t, errorOf(engine.Allocations().Logs(background, 1, LogRequest{})), ErrInvalid, "cannot read logs")
	fails(t, engine.Allocations().Signal(background, 1, "", "SIGHUP"), ErrInvalid, "cannot send signals")
	fails(t, engine.Allocations().Restart(background, 1, ""), ErrInvalid, "cannot restart")
}

func TestTheLocalRunnerRendersATemplateAndIsOperated(t *testing.T) {
	engine := start(t, Config{BrokerKind: BrokerLocal, RunnerKind: RunnerLocal, Local: LocalSection{Root: t.TempDir()}})
	ctx, cancel := context.WithTimeout(background, time.Minute)
	defer cancel()
	run := func(job Job, script string) AllocationID {
		task := &job.Groups[0].Tasks[0]
		task.Driver, task.Config = "raw_exec", map[string]any{"command": "/bin/sh", "args": []string{"-c", script}}
		must(engine.Jobs().Submit(ctx, job))
		t.Cleanup(func() {
			must(engine.Jobs().Stop(background, job.JobID()))
			must(0, engine.Jobs().WaitStopped(background, job.JobID()))
		})
		must(engine.Jobs().Wait(ctx, job.JobID(), 0))
		return live(engine, job.ID)[0].ID
	}
	must(engine.Provisioner().Add(ctx, MachineSpec{ID: "m"}))
	must(engine.Variables().Set(ctx, "", "shop/db", map[string]string{"user": "ann"}))
	db := templated("unused")
	db.ID, db.Groups[0].Services = "db", []Service{{Name: "db", Port: "sql"}}
	db.Groups[0].Networks = []Network{{DynamicPorts: []PortRequest{{Label: "sql"}}}}
	run(db, "exec sleep 120")
	port := must(engine.Services().Instances(ctx, "", "db", ServiceInstanceFilter{})).Items[0].Port
	job := templated(`{{ (nomadVar "shop/db").user }}@{{ range nomadService "db" }}{{ .Port }}{{ end }}` + "\n")
	job.Groups[0].Tasks[0].Templates[0].Wait = &TemplateWait{Min: Ptr(time.Millisecond), Max: Ptr(time.Millisecond)}
	job.Groups[0].Tasks[0].Templates[0].Splay = new(time.Duration)
	id := run(job, "trap 'echo hup' HUP; cat $NOMAD_TASK_DIR/conf; for i in $(seq 1200); do sleep 0.1; done")

	output := must(engine.Allocations().OpenLogs(ctx, id, LogRequest{Follow: true}))
	defer output.Close()
	lines := bufio.NewReader(output)
	equal(t, must(lines.ReadString('\n')), fmt.Sprintf("ann@%d\n", port))
	must(0, engine.Allocations().Signal(ctx, id, "server", "SIGHUP"))
	equal(t, must(lines.ReadString('\n')), "hup\n")
	must(0, engine.Allocations().Restart(ctx, id, ""))
	equal(t, must(lines.ReadString('\n')), fmt.Sprintf("ann@%d\n", port))
	must(engine.Variables().Set(ctx, "", "shop/db", map[string]string{"user": "bob"}))
	equal(t, must(lines.ReadString('\n')), fmt.Sprintf("bob@%d\n", port))
	must(engine.Jobs().Stop(ctx, web))
	equal(t, string(must(io.ReadAll(lines))), "")
}
