package fleetcore

import (
	"bufio"
	"context"
	"errors"
	"sync"
	"testing"
	"time"
)

// carry is a whole agent, but for the network between Exchange and its caller.
func carry(ctx context.Context, executor *Executor, engine *Engine) error {
	for {
		message, err := executor.NextMessage(ctx)
		if err != nil {
			return err
		}
		go func() {
			if answer, err := engine.Machines().Exchange(ctx, "m1", message); err == nil {
				_ = executor.Receive(answer)
			}
		}()
	}
}

func openExecutor(t *testing.T, data string, settings ExecutorSettings) *Executor {
	executor := must(OpenExecutor(data, settings))
	t.Cleanup(func() {
		_ = executor.StopAll(background) // It fails if the test has closed it.
		must(0, executor.Close())
	})
	return executor
}

func TestAnExecutorRunsAJobAndAdoptsIt(t *testing.T) {
	data, engine := t.TempDir(), start(t, Config{Executors: &ExecutorSettings{}})
	settings := ExecutorSettings{Environment: map[string]string{"WHO": "agent"}, Profile: Profile{Datacenter: "east"}}
	first, ended := openExecutor(t, data, settings), make(chan error)
	go func() { ended <- carry(background, first, engine) }()

	must(engine.Variables().Set(background, "", "shop/db", map[string]string{"user": "ann"}))
	job := webJob("1")
	job.Groups[0].Count = 1
	task := &job.Groups[0].Tasks[0]
	task.Driver, task.Templates = "raw_exec", []Template{{Destination: "local/user", Data: `{{ with nomadVar "shop/db" }}{{ .user }}{{ end }}`}}
	task.Config = map[string]any{"command": "/bin/sh", "args": []string{"-c",
		"trap 'echo hup' HUP; echo $WHO $(cat $NOMAD_TASK_DIR/user); for i in $(seq 1200); do sleep 0.1; done"}}
	must(engine.Jobs().Submit(background, job))
	equal(t, must(engine.Jobs().Wait(background, web, 0)).Status, DeploymentSuccessful)
	offered := must(engine.Machines().Get(background, "m1")).Profile
	equal(t, []any{offered.Datacenter, offered.Capacity.MemoryMiB}, []any{"east", first.Profile().Capacity.MemoryMiB})
	id := must(engine.Allocations().List(background, Filter{})).Items[0].ID
	chunk := must(engine.Allocations().Logs(background, id, LogRequest{Follow: true}))
	equal(t, string(chunk.Data), "agent ann\n")

	must(0, first.Close())
	fails(t, <-ended, ErrShutDown, "")
	second := openExecutor(t, data, settings)
	ctx, cancel := context.WithCancel(background)
	go func() { ended <- carry(ctx, second, engine) }()
	// A task that was started again would repeat its first line.
	for engine.Allocations().Signal(background, id, "", "SIGHUP") != nil {
		time.Sleep(time.Millisecond)
	}
	logs := must(engine.Allocations().OpenLogs(background, id, LogRequest{Cursor: chunk.Cursor, Follow: true}))
	defer logs.Close()
	equal(t, must(bufio.NewReader(logs).ReadString('\n')), "hup\n")
	must(0, second.StopAll(background))
	cancel()
	fails(t, <-ended, context.Canceled, "")
}

func TestExecutorsAndTheirEngineRefuseWhatIsWrong(t *testing.T) {
	data, config := t.TempDir(), Config{Executors: &ExecutorSettings{}}
	fails(t, errorOf(OpenExecutor(data, ExecutorSettings{InheritEnvironment: []string{"A=b"}})), ErrInvalid, "A=b")
	executor, own, other := openExecutor(t, data, ExecutorSettings{}), start(t, config), start(t, config)
	fails(t, executor.Receive(nil), ErrInvalid, "")
	fails(t, errorOf(own.Machines().Exchange(background, "m1", make([]byte, MaxMessageBytes+1))), ErrLimit, "MiB")

	message := must(executor.NextMessage(background))
	fails(t, errorOf(manual(t, Config{}).Machines().Exchange(background, "m1", message)), ErrDisabled, "executors")
	must(0, executor.Receive(must(own.Machines().Exchange(background, "m1", message))))
	fails(t, errorOf(other.Machines().Exchange(background, "m1", must(executor.NextMessage(background)))), ErrConflict, "fleet")
}

func TestExchangesBeyondTheLimitOfThreadsAreStillAnswered(t *testing.T) {
	executor, engine := openExecutor(t, t.TempDir(), ExecutorSettings{}), start(t, Config{Executors: &ExecutorSettings{}})
	engine.exchanges.Store(mostHeldExchanges)
	for range 3 {
		must(0, executor.Receive(must(engine.Machines().Exchange(background, "m1", must(executor.NextMessage(background))))))
	}
	equal(t, must(engine.Machines().Get(background, "m1")).Readiness, ReadinessReady)
}

func TestJobsAreCheckedByTheSettingsOfExecutors(t *testing.T) {
	job, config := webJob("1"), Config{Executors: &ExecutorSettings{}}
	task := &job.Groups[0].Tasks[0]
	task.Driver, task.Config = "docker", map[string]any{"image": "nginx:1.27", "privileged": true}
	fails(t, errorOf(config.CheckJob(job)), ErrDocument, "trust.privileged")
	fails(t, manual(t, config).Jobs().Check(background, job), ErrDocument, "trust.privileged")
	config.Executors.Trust.Privileged = true
	must(config.CheckJob(job))
	config.Executors.Profile.Drivers = []string{"exec"}
	fails(t, errorOf(config.CheckJob(job)), ErrDocument, "is turned off")
	config.Executors.DockerSocket = "/no/such/socket"
	fails(t, errorOf(config.CheckJob(job)), ErrInvalid, "executors.docker_socket is unused")

	local := Config{RunnerKind: RunnerLocal, Local: LocalSection{Root: "/no/such/folder", Trust: TrustAll()}}
	fails(t, errorOf(local.CheckJob(job)), ErrDocument, "docker_socket")
	local.Local.DockerSocket, local.Local.DockerInfraImage = "/no/such/socket", "pause"
	must(local.CheckJob(job))
	local.Local.Drivers = []string{"exec"}
	fails(t, errorOf(local.CheckJob(job)), ErrDocument, "is turned off")
}

func TestCloseRacesEveryMethodOfAnExecutor(t *testing.T) {
	executor := must(OpenExecutor(t.TempDir(), ExecutorSettings{}))
	var begun, ended sync.WaitGroup
	for _, call := range []func() error{
		func() error { return errorOf(executor.NextMessage(background)) },
		func() error { return executor.Receive([]byte("{}")) },
		func() error { executor.Profile(); return executor.StopAll(background) },
	} {
		begun.Add(1)
		ended.Add(1)
		go func() {
			defer ended.Done()
			for begun.Done(); !errors.Is(call(), ErrShutDown); {
			}
		}()
	}
	begun.Wait()
	go executor.Close()
	must(0, executor.Close())
	ended.Wait()
}
